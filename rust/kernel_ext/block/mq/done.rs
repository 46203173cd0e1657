// SPDX-License-Identifier: GPL-2.0

//! Requests on their way from the device back to blk-mq.

use super::{
    HwQueue,
    Id,
    Op,
    Operations,
    Owned, //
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
    ops::Deref, //
};
use kernel::{
    prelude::*,
    time::Msecs,
    types::Opaque, //
};

/// A request that the device is done with. Every way of ending it unmaps it first.
///
/// # Invariants
///
/// It has been started.
pub struct Done<'q, T: Operations> {
    owned: Owned<T>,
    _queue: PhantomData<&'q HwQueue<T>>,
}

impl<T: Operations> Done<'_, T> {
    /// # Safety
    ///
    /// The request must have been started.
    #[inline(always)]
    pub(super) unsafe fn new(owned: Owned<T>) -> Self {
        // INVARIANT: By the caller's promise.
        Self {
            owned,
            _queue: PhantomData,
        }
    }

    /// Returns the driver's data.
    #[inline(always)]
    pub fn pdu_mut(&mut self) -> &mut T::Pdu {
        &mut self.owned.private_mut().pdu
    }

    /// Returns the id under which it was in flight.
    pub fn id(&self) -> Option<Id> {
        // SAFETY: The request is valid, and its tag does not change while it is ours.
        let tag = unsafe { (*self.owned.as_raw()).tag };
        self.hw_queue().last_id(tag)
    }

    /// Says where an append has put its data. Fails unless all of that is in the request's zone.
    pub fn set_appended(&mut self, sector: u64) -> Result {
        let (raw, zone) = (self.owned.as_raw(), self.extent());
        // SAFETY: The request keeps its queue alive, and keeps it from being frozen for a change.
        let size = unsafe { (*(*raw).q).limits.chunk_sectors };
        let last = size
            .checked_sub(zone.bytes >> bindings::SECTOR_SHIFT)
            .map(u64::from);
        let start = zone.sector & u64::from(size).wrapping_neg();
        let fits = sector
            .checked_sub(start)
            .zip(last)
            .is_some_and(|(at, last)| at <= last);
        if self.op() != Op::Zone(zone::Op::Append) || !fits {
            return Err(EINVAL);
        }
        // SAFETY: The request is ours, and this is how a driver gives the result of an append.
        unsafe { (*raw).__sector = sector };
        Ok(())
    }

    /// Returns the request if it should end here. Otherwise blk-mq passes it to
    /// [`Operations::complete`] where it was submitted, with nothing but its PDU to go by.
    #[inline(always)]
    pub fn steer(self) -> Option<Self> {
        let raw = self.owned.into_raw();
        // SAFETY: The request is started, and ours to give up. If blk-mq declines it, it is ours
        // again.
        unsafe {
            (!bindings::blk_mq_complete_request_remote(raw))
                .then(|| Self::new(Owned::from_raw(raw)))
        }
    }

    /// Ends the request.
    #[inline]
    pub fn end(self, status: Status) {
        self.owned.end(status);
    }

    /// Ends the request with success, as part of `batch` if it can join one.
    #[inline(always)]
    pub fn end_in(mut self, batch: Option<&Batch>) {
        self.owned.unmap();
        let raw = self.owned.into_raw();
        let batch = batch.map_or(core::ptr::null_mut(), |batch| batch.0.get());
        // SAFETY: The request is ours to give up, and one of the two calls takes it. The batch is
        // null or, by its invariant, valid and going to be ended.
        unsafe {
            if !bindings::blk_mq_add_to_batch(raw, batch) {
                bindings::blk_mq_end_request(raw, Status::Ok.as_raw());
            }
        }
    }

    /// Has blk-mq dispatch the request again after `delay`.
    pub fn requeue(mut self, delay: Msecs) {
        self.owned.unmap();
        // SAFETY: The request is ours to give up.
        unsafe { bindings::blk_mq_requeue_after(self.owned.into_raw(), delay as usize) }
    }
}

impl<T: Operations> Deref for Done<'_, T> {
    type Target = Owned<T>;

    #[inline(always)]
    fn deref(&self) -> &Owned<T> {
        &self.owned
    }
}

/// Requests that end together.
///
/// # Invariants
///
/// It is a valid batch that belongs to the current thread, which ends what is added to it.
#[repr(transparent)]
pub struct Batch(Opaque<bindings::io_comp_batch>);

impl Batch {
    /// Calls `fill` with a new batch, and then ends what it added.
    #[inline(always)]
    pub fn with<R>(fill: impl FnOnce(&Self) -> R) -> R {
        // INVARIANT: All zeroes is an empty batch, and it is ended below.
        let batch = Self(Opaque::zeroed());
        let result = fill(&batch);
        let raw = batch.0.get();
        // SAFETY: The batch is valid, and only `Done::end_in` has added to it.
        unsafe {
            if !(*raw).req_list.head.is_null() {
                bindings::blk_mq_end_request_batch(raw);
            }
        }
        result
    }
}
