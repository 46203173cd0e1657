// SPDX-License-Identifier: GPL-2.0

//! Mapping a scattered buffer as one contiguous range of I/O virtual addresses (IOVAs).

use super::{
    ranges::PhysRange,
    state::Recorder, //
};
use crate::{
    bindings,
    dma::Segment, //
};

/// Maps a buffer of `len` bytes as one segment. If that is not possible, nothing is left mapped.
///
/// # Safety
///
/// The buffer must be the command's, and consist of `first` and then of `rest`. Ranges that are not
/// adjacent must meet at the IOMMU's page boundaries.
#[inline(always)]
pub(super) unsafe fn map<'a>(
    mut recorder: Recorder<'_>,
    len: u32,
    first: PhysRange<'a>,
    rest: impl Iterator<Item = PhysRange<'a>>,
) -> Option<Segment> {
    let (dev, direction) = (recorder.dma().mapper.dev, recorder.dma().direction());
    let mut iova = bindings::dma_iova_state::default();
    // SAFETY: A mapper keeps its device bound, and `iova` is a local that holds no range yet.
    if !unsafe { bindings::dma_iova_try_alloc(dev, &mut iova, first.phys(), len as usize) } {
        return None;
    }

    let (raw, mut range, mut linked) = (&raw mut iova, first, 0usize);
    let link = |range: PhysRange<'_>, at| {
        let (phys, len) = (range.phys(), range.len() as usize);
        // SAFETY: The ranges are host memory. The caller guarantees that their lengths add up to
        // that of `iova`, and that they meet only at the IOMMU's page boundaries.
        unsafe { bindings::dma_iova_link(dev, raw, phys, at, len, direction, 0) == 0 }
    };
    'link: {
        for next in rest {
            // Adjacent ranges may meet inside a page, where the IOMMU cannot join them.
            if range.merge(next) {
                continue;
            }
            if !link(range, linked) {
                break 'link;
            }
            (linked, range) = (linked.wrapping_add(range.len() as usize), next);
        }
        if link(range, linked) {
            linked = linked.wrapping_add(range.len() as usize);
        }
    }
    // SAFETY: The first `linked` bytes of `iova` were linked above.
    if linked != len as usize || unsafe { bindings::dma_iova_sync(dev, raw, 0, linked) } != 0 {
        // SAFETY: `iova` was allocated above, and `linked` bytes of it are linked in `direction`.
        // The device has not been told of it.
        unsafe { bindings::dma_iova_destroy(dev, raw, linked, direction, 0) };
        return None;
    }
    // SAFETY: All `len` bytes of the command's host memory were linked above, with its `dma`.
    unsafe { recorder.set_iova(iova, len, false) };
    let address = crate::dma::widen(iova.addr);
    Some(Segment { address, len })
}
