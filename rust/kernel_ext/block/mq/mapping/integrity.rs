// SPDX-License-Identifier: GPL-2.0

//! Mapping a request's integrity buffer, which holds the metadata of its blocks.

use super::{
    ranges::HostRanges,
    state::Recorder, //
};
use crate::{
    block::{
        mq::{
            raw::{
                Buffers,
                RequestRef, //
            },
            Operations, //
        },
        Status,
    },
    dma::Segment, //
};

/// Maps the metadata of `request`, and passes each segment to `add`. Stops at the first failure.
///
/// # Safety
///
/// `recorder` must be the one for the metadata of `request`.
pub(super) unsafe fn map<T: Operations>(
    recorder: &mut Recorder<'_>,
    request: RequestRef<'_, T>,
    mut add: impl FnMut(Segment) -> Result<(), Status>,
) -> Result<(), Status> {
    let buffers = || request.bios().filter_map(|bio| bio.metadata());

    // Only the block layer's iterator can find the route to peer-to-peer memory.
    #[cfg(CONFIG_PCI_P2PDMA)]
    if buffers()
        .next()
        .is_some_and(|first| first.starts_in_peer_memory())
    {
        if !request.metadata_fits_dma_iter() {
            return Err(Status::Invalid);
        }
        let mut iter = core::mem::MaybeUninit::uninit();
        // SAFETY: The caller passes the request's recorder, and the metadata was checked above.
        let mut segments = unsafe {
            super::generic::RecordedSegments::<T, true>::start(recorder, request, &mut iter)
        }?;
        return segments.try_for_each(add).and(segments.outcome());
    }

    // The range that is still growing, and has not been mapped yet.
    let mut pending = None;
    for buffer in buffers() {
        if buffer.has_peer_memory() {
            return Err(Status::Invalid);
        }
        let pages = recorder.dma().mapper.pages;
        // SAFETY: The buffer has no peer-to-peer memory, as checked above.
        let (first, rest) = unsafe { HostRanges::split(pages, buffer, Buffers::EMPTY) };
        for next in core::iter::once(first).chain(rest) {
            match &mut pending {
                None => pending = Some(next),
                Some(range) => {
                    if !range.merge(next) {
                        add(recorder.map_next(core::mem::replace(range, next))?)?;
                    }
                }
            }
        }
    }
    add(recorder.map_next(pending.ok_or(Status::Invalid)?)?)
}
