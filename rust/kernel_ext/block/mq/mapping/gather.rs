// SPDX-License-Identifier: GPL-2.0

//! Unmapping a batch of requests with one flush of the IOMMU's TLB.
//!
//! In strict mode the DMA API flushes once for each mapping. Since Linux 7.3 it does so even in
//! lazy mode for a range that `dma_iova_link` has made. Here all ranges of a batch leave the page
//! tables first, and one flush follows. Only then are their addresses freed and their requests
//! ended, so nobody gets a buffer back while the device can reach it.

use super::{
    Mapper,
    Mapping, //
};
use crate::{
    bindings,
    block::mq::{
        request::{
            next_in_list,
            RequestData, //
        },
        HwQueue,
        Operations, //
    },
};
use core::mem::MaybeUninit;

/// Unmaps the requests of `batch`, and ends them. This is a `complete` callback of the batch.
///
/// # Safety
///
/// The caller must transfer the batch's requests, which must be one or more completed requests of a
/// `TagSet<T>` whose mappers [can gather](Mapper::can_gather).
pub(in crate::block::mq) unsafe extern "C" fn end_batch<T: Operations>(
    batch: *mut bindings::io_comp_batch,
) {
    // SAFETY: The caller passes a valid batch.
    let first = unsafe { (*batch).req_list.head };
    let mut storage = MaybeUninit::uninit();
    let gather = storage.as_mut_ptr();
    // SAFETY: A batch with a callback has a request, which keeps its `TagSet<T>` alive.
    let hw = unsafe { HwQueue::<T>::of((*first).mq_hctx) };
    let domain = hw
        .mapper_if_any()
        .map_or(core::ptr::null_mut(), |mapper| mapper.domain);
    // SAFETY: `gather` points to a local of the right type.
    unsafe { bindings::iommu_iotlb_gather_init(gather) };

    let unlink = |request, mapping: &mut Mapping, mapper: &Mapper| match mapping.state.iova_mut() {
        Some((iova, len)) if mapper.domain == domain => {
            // The range was linked in whole pages of the IOMMU.
            let (address, mask) = (iova.addr as usize, mapper.merge_boundary);
            let bytes = ((address & mask).wrapping_add(len as usize).wrapping_sub(1) | mask)
                .wrapping_add(1);
            // SAFETY: By `can_gather` the range is live in this domain, and needs no sync. It is
            // only freed below, after the flush.
            unsafe { bindings::iommu_unmap_fast(mapper.domain, address & !mask, bytes, gather) };
        }
        // SAFETY: We own the request, and these are its mapping and its mapper.
        _ => unsafe { mapping.release(mapper, request) },
    };
    // SAFETY: The caller transfers the requests, which are from a `TagSet<T>`.
    unsafe { for_each::<T>(first, unlink) };
    // SAFETY: The first request has this domain, and keeps its device bound.
    unsafe { bindings::iommu_iotlb_sync(domain, gather) };
    let free = |request, mapping: &mut Mapping, mapper: &Mapper| {
        // SAFETY: Any range that is still recorded was unlinked and flushed above.
        unsafe { mapping.state.free_unlinked(mapper) };
        // SAFETY: We own the request, and these are its mapping and its mapper.
        unsafe { mapping.release(mapper, request) };
    };
    // SAFETY: We still own the requests.
    unsafe { for_each::<T>(first, free) };
    // SAFETY: The requests are unmapped, and we transfer them.
    unsafe { bindings::blk_mq_end_request_batch(batch) };
}

/// Calls `f` with each request of a list, its mapping and its mapper.
///
/// # Safety
///
/// The caller must own the requests from `request` on, which must be from a `TagSet<T>`.
#[inline(always)]
unsafe fn for_each<T: Operations>(
    mut request: *mut bindings::request,
    mut f: impl FnMut(*mut bindings::request, &mut Mapping, &Mapper),
) {
    while !request.is_null() {
        // SAFETY: The caller owns the request, which keeps its `TagSet<T>` alive.
        let hw = unsafe { HwQueue::<T>::of((*request).mq_hctx) };
        if let Some(mapper) = hw.mapper_if_any() {
            // SAFETY: The caller owns the request, so nothing else refers to its data.
            let data = unsafe { &mut *RequestData::<T>::of(request) };
            f(request, &mut data.mapping, mapper);
        }
        // SAFETY: The caller owns the request, which is on a list.
        request = unsafe { next_in_list(request) };
    }
}
