// SPDX-License-Identifier: GPL-2.0

//! Unmapping a batch of requests with one flush of the IOMMU's TLB.
//!
//! In strict mode the DMA API flushes once for each mapping. Since Linux 7.3 it does so even in
//! lazy mode for a range that `dma_iova_link` has made. Here all ranges of a batch leave the page
//! tables first, and one flush follows. Only then are their addresses freed and their requests
//! ended, so nobody gets a buffer back while the device can reach it.

use super::{
    Mapper,
    MappingMut,
    RequestMapping, //
};
use crate::{
    bindings,
    block::mq::{
        request::OwnedList,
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
    // SAFETY: The caller transfers the requests, which are from a `TagSet<T>`.
    let mut list = unsafe { OwnedList::<T>::from_raw(first) };
    let mapper = list
        .first()
        .and_then(|it| it.hctx().hw_queue().mapper_if_any());
    let domain = mapper.map_or(core::ptr::null_mut(), |mapper: &Mapper| mapper.domain);
    let mut storage = MaybeUninit::uninit();
    let gather = storage.as_mut_ptr();
    // SAFETY: `gather` points to a local of the right type.
    unsafe { bindings::iommu_iotlb_gather_init(gather) };

    for_each(&mut list, |mut it| match it.mapping.state.iova() {
        Some((iova, len)) if it.dma.mapper.domain == domain => {
            // The range was linked in whole pages of the IOMMU.
            let (address, mask) = (iova.addr as usize, it.dma.mapper.merge_boundary);
            let bytes = ((address & mask).wrapping_add(len as usize).wrapping_sub(1) | mask)
                .wrapping_add(1);
            // SAFETY: By `can_gather` the range is live in this domain, and needs no sync. It is
            // only freed below, after the flush.
            unsafe { bindings::iommu_unmap_fast(domain, address & !mask, bytes, gather) };
        }
        _ => it.release(),
    });
    // SAFETY: The first request has this domain, and keeps its device bound.
    unsafe { bindings::iommu_iotlb_sync(domain, gather) };
    for_each(&mut list, |mut it| {
        if let Some(mut iova) = it.recorder().take_iova() {
            // SAFETY: The range was allocated for this device. Any that was still recorded has been
            // unlinked and flushed above.
            unsafe { bindings::dma_iova_free(it.dma.mapper.dev, &mut iova) };
        }
        it.release();
    });
    // SAFETY: The requests are unmapped, and we transfer them: `list` is not used again.
    unsafe { bindings::blk_mq_end_request_batch(batch) };
}

#[inline(always)]
fn for_each<T: Operations>(list: &mut OwnedList<T>, mut f: impl FnMut(MappingMut<'_, T>)) {
    let visit = |request: &mut _| {
        if let Some(mapping) = RequestMapping::of(request) {
            f(mapping.split().0);
        }
        true
    };
    // SAFETY: `visit` does not replace the request, and does not let `f` reach it.
    unsafe { list.visit_while(visit) };
}
