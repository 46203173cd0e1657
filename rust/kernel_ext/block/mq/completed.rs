// SPDX-License-Identifier: GPL-2.0

//! Requests that the device has completed and that blk-mq has not got back yet.

#[cfg(CONFIG_IOMMU_DMA)]
use super::mapping::{
    gather,
    Mapper, //
};
use super::{
    CommandId,
    CqEntry,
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
    /// `raw` must be started, and be fit for [`OwnedRequest::from_raw`].
    #[inline(always)]
    pub(super) unsafe fn from_raw(raw: *mut bindings::request) -> Self {
        // INVARIANT: The caller passes a started request.
        Self {
            // SAFETY: The caller transfers a dispatched request of a `TagSet<T>`.
            owned: unsafe { OwnedRequest::from_raw(raw) },
            _queue: PhantomData,
        }
    }

    /// Returns the driver's data for this request.
    #[inline(always)]
    pub fn pdu_mut(&mut self) -> &mut T::Pdu {
        self.owned.pdu_mut()
    }

    /// Returns the id under which the request was in flight.
    pub fn id(&self) -> Option<CommandId> {
        self.hw_queue().last_id(self.request().tag())
    }

    /// Returns the request's timeout.
    pub fn timeout(&self) -> Msecs {
        self.request().timer().period
    }

    /// Returns how long the request's timer has been running.
    pub fn age(&self) -> Msecs {
        self.request().timer().age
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

/// A request that the device has completed without an error. With a device, no other block request
/// can succeed.
///
/// # Invariants
///
/// An entry of the request's completion ring has reported its success.
pub struct SucceededRequest<'q, T: Operations>(CompletedRequest<'q, T>);

impl<'q, T: Operations> SucceededRequest<'q, T> {
    /// Returns `done` as the error unless `entry`, which has completed it, reports success.
    #[inline(always)]
    pub(super) fn new(
        done: CompletedRequest<'q, T>,
        entry: CqEntry,
    ) -> Result<Self, CompletedRequest<'q, T>> {
        if entry.status & T::CQ_ENTRY.error_mask != 0 {
            // This keeps the test a branch, which the driver's `match` then shares.
            crate::atomic::compiler_barrier();
            return Err(done);
        }
        // INVARIANT: The entry reports success.
        Ok(Self(done))
    }

    /// # Safety
    ///
    /// [`Self::complete_remote`] must have given up `raw`, which the caller transfers.
    #[inline(always)]
    pub(super) unsafe fn from_raw(raw: *mut bindings::request) -> Self {
        // INVARIANT: The request was a `SucceededRequest` before.
        // SAFETY: It was a `CompletedRequest` too, has not ended since, and is ours again.
        Self(unsafe { CompletedRequest::from_raw(raw) })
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
        let (raw, extent) = (self.as_raw(), self.extent());
        let zone_sectors = u64::from(self.request().queue().zone_sectors());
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
        // SAFETY: We own the request, which is started. If the function returns true it has taken
        // the request, which we then forget without another access.
        if unsafe { bindings::blk_mq_complete_request_remote(self.as_raw()) } {
            core::mem::forget(self);
            return None;
        }
        Some(self)
    }

    /// Ends the request with success, as part of `batch` if blk-mq allows that.
    #[inline(always)]
    pub fn end(mut self, batch: Option<&Batch>) {
        #[cfg(CONFIG_IOMMU_DMA)]
        // SAFETY: This callback unmaps the requests for which `can_gather` holds.
        if self.can_gather() && unsafe { self.add_to(batch, gather::end_batch::<T>) } {
            return core::mem::forget(self);
        }
        self.0.owned.unmap();
        // SAFETY: The request was unmapped above.
        if unsafe { self.add_to(batch, bindings::blk_mq_end_request_batch) } {
            return core::mem::forget(self);
        }
        self.0.owned.end(Ok(()));
    }

    /// Offers the request to `batch`, and returns whether that has taken it.
    ///
    /// # Safety
    ///
    /// `end` must unmap the request, unless it is unmapped. The caller must forget `self` if this
    /// returns true.
    #[inline(always)]
    unsafe fn add_to(
        &self,
        batch: Option<&Batch>,
        end: unsafe extern "C" fn(*mut bindings::io_comp_batch),
    ) -> bool {
        let batch = batch.map_or(ptr::null_mut(), |batch| batch.0.get());
        // SAFETY: We own the request, which has succeeded and is fit for `end`. The batch is null,
        // or by its invariant is valid and will be ended.
        unsafe { bindings::blk_mq_add_to_batch(self.as_raw(), batch, Some(end)) }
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
    /// # Safety
    ///
    /// `raw` must be null, or meet the type invariant throughout `'a`.
    #[inline(always)]
    pub(super) unsafe fn from_raw<'a>(raw: *const bindings::io_comp_batch) -> Option<&'a Self> {
        // SAFETY: `Self` is a transparent wrapper, and the caller passes null or a valid batch.
        unsafe { raw.cast::<Self>().as_ref() }
    }

    /// Returns a copy of the batch's fields.
    #[inline(always)]
    pub(super) fn get(&self) -> bindings::io_comp_batch {
        // SAFETY: By the type invariant the batch is valid, and no other thread accesses it.
        unsafe { *self.0.get() }
    }

    /// Calls `fill` with an empty batch, and then ends the requests that it has added.
    #[inline(always)]
    pub fn with<R>(fill: impl FnOnce(&Self) -> R) -> R {
        // INVARIANT: All zeroes is an empty batch, and it is ended below.
        let batch = Self(Opaque::zeroed());
        let result = fill(&batch);
        if let Some(end) = batch.get().complete {
            // SAFETY: The batch is a local that is no longer borrowed. Only `SucceededRequest::end`
            // adds to it, which gives it requests and the function that ends them.
            unsafe { end(batch.0.get()) };
        }
        result
    }
}
