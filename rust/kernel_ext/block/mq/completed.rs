// SPDX-License-Identifier: GPL-2.0

//! Requests that the device has completed and that blk-mq has not got back yet.

#[cfg(CONFIG_IOMMU_DMA)]
use super::mapping::{
    gather,
    Mapper, //
};
use super::{
    CommandId,
    HwQueue,
    Op,
    Operations,
    OwnedRequest, //
};
use crate::{
    bindings,
    block::{
        zone,
        Status, //
    },
    time::to_msecs,
};
use core::{
    marker::PhantomData,
    ops::Deref,
    ptr, //
};
use kernel::{
    prelude::*,
    time::Msecs,
    types::Opaque, //
};

/// A request that the device no longer uses. Every way of ending it unmaps it first.
///
/// # Invariants
///
/// The request has been started.
pub struct CompletedRequest<'q, T: Operations> {
    owned: OwnedRequest<T>,
    _queue: PhantomData<&'q HwQueue<T>>,
}

impl<T: Operations> CompletedRequest<'_, T> {
    /// # Safety
    ///
    /// The request must have been started.
    #[inline(always)]
    pub(super) unsafe fn new(owned: OwnedRequest<T>) -> Self {
        // INVARIANT: The caller passes a started request.
        Self {
            owned,
            _queue: PhantomData,
        }
    }

    /// Returns the driver's data for this request.
    #[inline(always)]
    pub fn pdu_mut(&mut self) -> &mut T::Pdu {
        &mut self.owned.data_mut().pdu
    }

    /// Returns the id under which the request was in flight.
    pub fn id(&self) -> Option<CommandId> {
        // SAFETY: `self` owns the request, so it is valid and its tag does not change.
        let tag = unsafe { (*self.owned.as_raw()).tag };
        self.hw_queue().last_id(tag)
    }

    /// Returns the request's timeout.
    pub fn timeout(&self) -> Msecs {
        // SAFETY: `self` owns the request, so it is valid. Starting it has set the field.
        to_msecs(unsafe { (*self.owned.as_raw()).timeout } as usize)
    }

    /// Returns how long the request's timer has been running.
    pub fn age(&self) -> Msecs {
        // SAFETY: `self` owns the request, so it is valid. Starting it has set its deadline.
        to_msecs(unsafe { bindings::blk_rq_timer_age(self.owned.as_raw()) })
    }

    /// Fails the request with `status`.
    #[inline]
    pub fn fail(self, status: Status) {
        self.owned.end(Err(status));
    }

    /// Ends a passthrough request without an error, so that its sender goes by the PDU alone. Any
    /// other request fails.
    pub fn end_passthrough(self) {
        if !self.is_passthrough() {
            return self.fail(Status::IoError);
        }
        self.owned.end(Ok(()));
    }

    /// Ends a request of a [path](crate::block::multipath), and has the head disk try its bios
    /// again.
    pub fn fail_over(self) {
        self.owned.fail_over();
    }

    /// Makes blk-mq dispatch the request again after `delay`.
    pub fn requeue(mut self, delay: Msecs) {
        self.owned.unmap();
        // SAFETY: We own the request, which is started and unmapped, and transfer it to blk-mq.
        unsafe { bindings::blk_mq_requeue_after(self.owned.into_raw(), delay as usize) }
    }
}

impl<T: Operations> Deref for CompletedRequest<'_, T> {
    type Target = OwnedRequest<T>;

    #[inline(always)]
    fn deref(&self) -> &OwnedRequest<T> {
        &self.owned
    }
}

/// A request that the device has completed without an error. Only such a request can succeed.
///
/// # Invariants
///
/// An entry of the request's completion ring has reported its success.
pub struct SucceededRequest<'q, T: Operations>(CompletedRequest<'q, T>);

impl<'q, T: Operations> SucceededRequest<'q, T> {
    /// `done` must meet the type invariant.
    #[inline(always)]
    pub(super) fn new(done: CompletedRequest<'q, T>) -> Self {
        Self(done)
    }

    /// Returns the driver's data for this request.
    #[inline(always)]
    pub fn pdu_mut(&mut self) -> &mut T::Pdu {
        self.0.pdu_mut()
    }

    /// Gives up the success, so that the request can be failed or requeued.
    #[inline(always)]
    pub fn into_failed(self) -> CompletedRequest<'q, T> {
        self.0
    }

    /// Records the sector at which a zone append has written its data.
    ///
    /// Fails with [`EINVAL`] unless the request is a zone append and the data lies within its zone.
    pub fn set_append_sector(&mut self, sector: u64) -> Result {
        if self.op() != Op::Zone(zone::Op::Append) {
            return Err(EINVAL);
        }
        let (raw, extent) = (self.0.owned.as_raw(), self.extent());
        // SAFETY: The request keeps its queue alive. Only disks get zone appends, and a disk's
        // limits change only while its queue is frozen, which waits for this request.
        let zone_sectors = u64::from(unsafe { (*(*raw).q).limits.chunk_sectors });
        // A zoned disk's `chunk_sectors` is its zone size, which is a power of two.
        let zone_start = extent.sector & zone_sectors.wrapping_neg();
        let offset = sector.checked_sub(zone_start).ok_or(EINVAL)?;
        let end = offset.saturating_add((extent.bytes >> bindings::SECTOR_SHIFT).into());
        if offset >= zone_sectors || end > zone_sectors {
            return Err(EINVAL);
        }
        // SAFETY: `self` owns the request. blk-mq reads the result of an append from this field,
        // and indexes its zone tables with it, which the check above keeps in range.
        unsafe { (*raw).__sector = sector };
        Ok(())
    }

    /// Sends the request to the CPU that submitted it, if blk-mq wants it to end there. Otherwise
    /// returns it, for the caller to end.
    ///
    /// The other CPU calls [`Operations::complete`], so store the result in the PDU first.
    #[inline(always)]
    pub fn complete_remote(self) -> Option<Self> {
        let raw = self.0.owned.into_raw();
        // SAFETY: We own the request, which is started by the type invariant. If the function
        // returns true it has taken the request, and otherwise we still own it.
        unsafe {
            (!bindings::blk_mq_complete_request_remote(raw))
                .then(|| Self(CompletedRequest::new(OwnedRequest::from_raw(raw))))
        }
    }

    /// Ends the request with success, as part of `batch` if blk-mq allows that.
    #[inline(always)]
    pub fn end(mut self, batch: Option<&Batch>) {
        let batch = batch.map_or(ptr::null_mut(), |batch| batch.0.get());
        #[cfg(CONFIG_IOMMU_DMA)]
        if self.can_gather() {
            let raw = self.0.owned.as_raw();
            // SAFETY: We own the request, which is fit for this callback as checked above. The
            // batch is null, or by its invariant is valid and will be ended.
            if unsafe { bindings::blk_mq_add_to_batch(raw, batch, Some(gather::end_batch::<T>)) } {
                return core::mem::forget(self);
            }
        }
        self.0.owned.unmap();
        let (raw, end) = (self.0.owned.into_raw(), bindings::blk_mq_end_request_batch);
        // SAFETY: We own the request, and exactly one of the two calls takes it. The batch is null,
        // or by its invariant is valid and will be ended.
        unsafe {
            if !bindings::blk_mq_add_to_batch(raw, batch, Some(end)) {
                bindings::blk_mq_end_request(raw, bindings::BLK_STS_OK);
            }
        }
    }

    #[cfg(CONFIG_IOMMU_DMA)]
    #[inline(always)]
    fn can_gather(&self) -> bool {
        let mapping = &self.0.owned.data().mapping;
        mapping.has_iova() && (self.hw_queue().mapper_if_any()).is_some_and(Mapper::can_gather)
    }
}

// There is no `DerefMut`, through which a request that has failed could be swapped in.
impl<'q, T: Operations> Deref for SucceededRequest<'q, T> {
    type Target = CompletedRequest<'q, T>;

    #[inline(always)]
    fn deref(&self) -> &CompletedRequest<'q, T> {
        &self.0
    }
}

/// Successful requests that are ended together (`struct io_comp_batch`).
///
/// # Invariants
///
/// The batch is valid and belongs to the current thread, which will end the requests in it.
#[repr(transparent)]
pub struct Batch(Opaque<bindings::io_comp_batch>);

impl Batch {
    #[inline(always)]
    pub(super) fn as_raw(&self) -> *const bindings::io_comp_batch {
        self.0.get()
    }

    /// Calls `fill` with an empty batch, and then ends the requests that it has added.
    #[inline(always)]
    pub fn with<R>(fill: impl FnOnce(&Self) -> R) -> R {
        // INVARIANT: All zeroes is an empty batch, and it is ended below.
        let batch = Self(Opaque::zeroed());
        let result = fill(&batch);
        let raw = batch.0.get();
        // SAFETY: The batch is a local that is no longer borrowed. Only
        // `SucceededRequest::end` adds to it, which gives it requests and the function that
        // ends them.
        unsafe {
            if let Some(end) = (*raw).complete {
                end(raw);
            }
        }
        result
    }
}
