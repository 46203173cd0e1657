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

/// Merges `ahead` with the adjacent ranges that follow it, and returns the result. Leaves the first
/// range that is not adjacent in `ahead`.
///
/// Merging is required: adjacent ranges may meet inside a page, and the IOMMU can only join ranges
/// at page boundaries.
#[inline(always)]
fn next_merged(ahead: &mut Option<PhysRange>, bvecs: &mut BvecIter) -> Option<PhysRange> {
    let mut range = (*ahead)?;
    loop {
        *ahead = bvecs.next();
        // Both are part of one request, whose length has 32 bits, so the sum cannot wrap.
        match *ahead {
            Some(next) if range.is_followed_by(next) => {
                range.len = range.len.wrapping_add(next.len);
            }
            _ => return Some(range),
        }
    }
}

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
    let (dev, mut iova) = (mapper.dev, bindings::dma_iova_state::default());
    // SAFETY: The caller owns the request, so it is valid.
    let has_gap = unsafe { bindings::req_phys_gap_mask(request) } & mapper.merge_boundary != 0;
    if has_gap {
        return None;
    }
    // SAFETY: The caller owns the request, so it is valid.
    let (len, direction) = unsafe { ((*request).__data_len, super::direction_of(request)) };
    // SAFETY: The caller owns the request throughout this call, and it has data.
    let mut bvecs = unsafe { BvecIter::new(mapper, request) };
    let mut ahead = bvecs.next();
    let first = ahead?.phys;
    // SAFETY: The device is bound, and `iova` is a local that holds no range yet.
    if !unsafe { bindings::dma_iova_try_alloc(dev, &mut iova, first, len as usize) } {
        return None;
    }

    let mut linked: usize = 0;
    while let Some(PhysRange { phys, len }) = next_merged(&mut ahead, &mut bvecs) {
        let len = len as usize;
        // SAFETY: The ranges are the request's host memory, and their lengths add up to that of
        // `iova`. The buffer has no gap, so they meet only at the IOMMU's page boundaries.
        if unsafe { bindings::dma_iova_link(dev, &mut iova, phys, linked, len, direction, 0) } != 0
        {
            break;
        }
        linked = linked.wrapping_add(len);
    }
    // SAFETY: The first `linked` bytes of `iova` were linked above.
    if linked != len as usize || unsafe { bindings::dma_iova_sync(dev, &mut iova, 0, linked) } != 0
    {
        // SAFETY: `iova` was allocated above, and `linked` bytes of it are linked in `direction`.
        // The device has not been told of it.
        unsafe { bindings::dma_iova_destroy(dev, &mut iova, linked, direction, 0) };
        return None;
    }
    // SAFETY: All `len` bytes of the request's host memory were linked above.
    unsafe { state.record_iova(iova, len, false) };
    let address = crate::dma::widen(iova.addr);
    Some(Segment { address, len })
}
