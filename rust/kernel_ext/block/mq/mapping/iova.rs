// SPDX-License-Identifier: GPL-2.0

//! Mapping a scattered buffer as one contiguous range of I/O virtual addresses (IOVAs).

use super::{
    BvecIter, //
    DmaState,
    Mapper,
    PhysRange,
};
use crate::{
    bindings,
    dma::Segment, //
};
use core::num::NonZeroU32;

/// Most vectors of a scattered buffer are this long, and such ones are quicker to take.
const PAGE: NonZeroU32 = NonZeroU32::MIN.saturating_add(kernel::page::PAGE_SIZE as u32 - 1);

/// Maps the whole buffer as one segment. If that is not possible, nothing is left mapped.
///
/// # Safety
///
/// The caller must own `request`, which must have data, in host memory. `state` must be that
/// request's and empty, and `mapper` must be that of its hardware queue.
#[inline]
pub(super) unsafe fn map(
    state: &mut DmaState,
    mapper: &Mapper,
    request: *mut bindings::request,
) -> Option<Segment> {
    // SAFETY: The caller owns the request, so it is valid.
    if unsafe { bindings::req_phys_gap_mask(request) } & mapper.merge_boundary != 0 {
        return None;
    }
    // SAFETY: The caller owns the request throughout this call, and it has data.
    let mut bvecs = unsafe { BvecIter::new(mapper, request) };
    let first = bvecs.next()?;
    let rest = core::iter::from_fn(
        #[inline(always)]
        || bvecs.next_of_len(PAGE).or_else(|| bvecs.next()),
    );
    // SAFETY: The caller's promises are those that this needs, and the buffer has no gap.
    unsafe { map_ranges(state, mapper, request, first, rest) }
}

/// As [`map`], for a buffer that consists of `first` and then of `rest`.
///
/// # Safety
///
/// As for [`map`]. The ranges must be the request's, and those that are not adjacent must meet at
/// the IOMMU's page boundaries.
#[inline(always)]
pub(super) unsafe fn map_ranges(
    state: &mut DmaState,
    mapper: &Mapper,
    request: *mut bindings::request,
    first: PhysRange,
    rest: impl Iterator<Item = PhysRange>,
) -> Option<Segment> {
    let (dev, mut iova) = (mapper.dev, bindings::dma_iova_state::default());
    // SAFETY: The caller owns the request, so it is valid.
    let (len, direction) = unsafe { ((*request).__data_len, super::direction_of(request)) };
    // SAFETY: The device is bound, and `iova` is a local that holds no range yet.
    if !unsafe { bindings::dma_iova_try_alloc(dev, &mut iova, first.phys, len as usize) } {
        return None;
    }

    let (raw, mut range, mut linked) = (&raw mut iova, first, 0usize);
    // SAFETY: The ranges are the request's host memory, and their lengths add up to that of `iova`.
    // They meet only at the IOMMU's page boundaries.
    let link = |range: PhysRange, at| unsafe {
        bindings::dma_iova_link(dev, raw, range.phys, at, range.len as usize, direction, 0) == 0
    };
    'link: {
        for next in rest {
            // Adjacent ranges may meet inside a page, where the IOMMU cannot join them. All are
            // part of one request, whose length has 32 bits, so no sum wraps.
            if range.is_followed_by(next) {
                range.len = range.len.wrapping_add(next.len);
            } else if link(range, linked) {
                (linked, range) = (linked.wrapping_add(range.len as usize), next);
            } else {
                break 'link;
            }
        }
        if link(range, linked) {
            linked = linked.wrapping_add(range.len as usize);
        }
    }
    // SAFETY: The first `linked` bytes of `iova` were linked above.
    if linked != len as usize || unsafe { bindings::dma_iova_sync(dev, raw, 0, linked) } != 0 {
        // SAFETY: `iova` was allocated above, and `linked` bytes of it are linked in `direction`.
        // The device has not been told of it.
        unsafe { bindings::dma_iova_destroy(dev, raw, linked, direction, 0) };
        return None;
    }
    // SAFETY: All `len` bytes of the request's host memory were linked above.
    unsafe { state.record_iova(iova, len, false) };
    let address = crate::dma::widen(iova.addr);
    Some(Segment { address, len })
}
