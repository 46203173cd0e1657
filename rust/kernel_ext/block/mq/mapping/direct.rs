// SPDX-License-Identifier: GPL-2.0

//! Mapping for a device whose mappings need no unmapping, so that nothing has to be recorded.

use super::{
    dma::Dma,
    ranges::{
        HostRanges,
        PhysRange, //
    },
    Segments,
};
use crate::{
    bindings,
    dma::Segment, //
};

/// An iterator that maps each `bio_vec` of a buffer as one segment.
pub(super) struct DirectSegments<'a> {
    /// A copy of the mapper's, which the compiler can keep in a register.
    is_identity: bool,
    dma: Dma<'a>,
    /// `None` once it has been returned.
    first: Option<PhysRange<'a>>,
    rest: HostRanges<'a>,
    failed: &'a mut bool,
}

impl<'a> DirectSegments<'a> {
    /// Creates the iterator. If a segment cannot be mapped, or would need unmapping, the iterator
    /// sets `failed` and the caller must discard all segments. It leaves nothing to unmap.
    #[inline(always)]
    pub(super) fn new(
        dma: Dma<'a>,
        (first, rest): (PhysRange<'a>, HostRanges<'a>),
        failed: &'a mut bool,
    ) -> Self {
        Self {
            is_identity: dma.mapper.is_identity,
            dma,
            first: Some(first),
            rest,
            failed,
        }
    }

    #[inline(always)]
    fn map(&mut self, range: PhysRange<'_>) -> Option<Segment> {
        if self.is_identity {
            return Some(range.as_segment());
        }
        if let Some(vec) = self.dma.map(range) {
            if self.dma.mapper.needs_no_unmap() {
                return Some(vec.segment());
            }
            // This mapping may have bounced, so undo it. The earlier ones passed the check.
            let skip_copy = bindings::DMA_ATTR_SKIP_CPU_SYNC as usize;
            // SAFETY: The range was mapped above with `dma`, and the device has not seen it.
            unsafe { self.dma.unmap(vec, skip_copy) };
        }
        *self.failed = true;
        None
    }
}

impl Iterator for DirectSegments<'_> {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        let range = match self.first.take() {
            Some(first) => first,
            None => self.rest.next()?,
        };
        self.map(range)
    }
}

impl Segments for DirectSegments<'_> {
    #[inline(always)]
    fn next_of_len(&mut self, len: u32) -> Option<u64> {
        if self.first.is_some() {
            return None;
        }
        let range = self.rest.next_of_len(len)?;
        Some(self.map(range)?.address)
    }
}
