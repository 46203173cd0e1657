// SPDX-License-Identifier: GPL-2.0

//! The part of a request's interface that is the same before submission and after completion.

use super::{
    mapping::{
        Mapping,
        RequestMapping, //
    },
    raw::RequestRef,
    HwQueue,
    Operations, //
};
use crate::{
    bindings,
    block::{
        disk_operations::head_of,
        multipath,
        zone,
        Status, //
    },
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop, //
};

/// The per-request data that blk-mq allocates behind each `struct request`.
#[repr(C)]
pub(super) struct RequestData<T: Operations> {
    pub(super) pdu: T::Pdu,
    pub(super) mapping: Mapping,
}

impl<T: Operations> RequestData<T> {
    pub(super) fn new() -> Self {
        Self {
            pdu: T::Pdu::default(),
            mapping: Mapping::EMPTY,
        }
    }

    /// Returns where the data is, if `request` is from a `TagSet<T>`.
    #[inline(always)]
    pub(super) fn of(request: *mut bindings::request) -> *mut Self {
        // This open-codes `blk_mq_rq_to_pdu`, which costs a call if the kernel does not inline
        // helpers.
        request.wrapping_add(1).cast()
    }
}

/// The operation of a request (`enum req_op`).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    /// Read data.
    Read,
    /// Write data.
    Write,
    /// Flush the volatile write cache.
    Flush,
    /// Discard one or more extents.
    Discard,
    /// Write zeroes. The request has no buffer.
    WriteZeroes,
    /// Append to a zone, or manage zones.
    Zone(zone::Op),
    /// Run the command in the PDU. See [`RequestQueue`](super::RequestQueue).
    Passthrough,
    /// Any other operation. The queue's limits do not advertise these.
    Other,
}

/// A contiguous range of sectors.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The first sector, in units of 512 bytes.
    pub sector: u64,
    /// The length in bytes.
    pub bytes: u32,
}

/// A request that the driver owns. [`Request`](super::Request) and
/// [`CompletedRequest`](super::CompletedRequest) dereference to it.
///
/// # Invariants
///
/// - `raw` is a request of a `TagSet<T>` that blk-mq has dispatched and that has not ended. Such a
///   request keeps its queue, its disk's data and the tag set alive.
/// - This value is the only owner: the request is in no other value, in-flight table or list.
///   blk-mq does not change its operation, flags, tag, position or bios meanwhile.
/// - Its `Mapping` holds only what the `Mapper` of the request's own hardware queue has made.
pub struct OwnedRequest<T: Operations> {
    raw: *mut bindings::request,
    _data: PhantomData<*mut RequestData<T>>,
}

impl<T: Operations> OwnedRequest<T> {
    /// # Safety
    ///
    /// `raw` must meet the type invariants. The caller transfers its ownership to the result.
    #[inline(always)]
    pub(super) unsafe fn from_raw(raw: *mut bindings::request) -> Self {
        // INVARIANT: The caller transfers a request that meets the invariants.
        Self {
            raw,
            _data: PhantomData,
        }
    }

    #[inline(always)]
    pub(in crate::block) fn as_raw(&self) -> *mut bindings::request {
        self.raw
    }

    /// Gives up ownership without unmapping the request.
    #[inline(always)]
    pub(super) fn into_raw(self) -> *mut bindings::request {
        ManuallyDrop::new(self).raw
    }

    #[inline(always)]
    pub(super) fn request(&self) -> RequestRef<'_, T> {
        // SAFETY: By the type invariants `self` owns the request, which cannot end while that is
        // borrowed.
        unsafe { RequestRef::from_raw(self.raw) }
    }

    #[inline(always)]
    pub(super) fn data(&self) -> &RequestData<T> {
        // SAFETY: `self` is the only owner of the request, and `init_request` initialised the data.
        unsafe { &*self.request().data() }
    }

    #[inline(always)]
    pub(super) fn pdu_mut(&mut self) -> &mut T::Pdu {
        // SAFETY: `init_request` initialised the data. `self` is the only owner of the request and
        // is borrowed exclusively, so no other reference to the data exists.
        unsafe { &mut (*self.request().data()).pdu }
    }

    /// Unmaps the request's buffers and frees its descriptors.
    #[inline(always)]
    pub(super) fn unmap(&mut self) {
        if !self.data().mapping.is_empty() {
            if let Some(mapping) = RequestMapping::of(self) {
                mapping.split().0.release();
            }
        }
    }

    /// Unmaps the request and ends it.
    #[inline]
    pub(super) fn end(mut self, status: Result<(), Status>) {
        self.unmap();
        let status = status.map_or_else(Status::as_raw, |()| bindings::BLK_STS_OK);
        // SAFETY: We own the request, which is unmapped, and transfer it to blk-mq.
        unsafe { bindings::blk_mq_end_request(self.into_raw(), status) }
    }

    /// Unmaps the request, hands its bios back to the head disk, and ends it. If it is on no path,
    /// it ends with [`Status::Transport`].
    pub(super) fn fail_over(mut self) {
        self.unmap();
        let disk = self.request().queue().raw_disk();
        if disk.is_null() {
            return self.end(Err(Status::Transport));
        }
        // SAFETY: Only a `GenDisk` gives a queue of a `TagSet` a disk. That has its private data
        // before it has requests, and this one cannot end before the last use of the head.
        let status = match unsafe { head_of(disk) } {
            // SAFETY: `self` owns the request, which was unmapped above and is on a path of `head`.
            Some(head) => unsafe { multipath::take_bios(self.raw, head) },
            None => Err(Status::Transport),
        };
        self.end(status);
    }

    /// Returns the hardware queue that the request was dispatched to.
    #[inline(always)]
    pub fn hw_queue(&self) -> &HwQueue<T> {
        self.request().hctx().hw_queue()
    }

    /// Returns the data of the request's disk, or `None` if it came from a
    /// [`PassthroughQueue`](super::PassthroughQueue).
    #[inline(always)]
    pub fn disk(&self) -> Option<&T::Disk> {
        self.request().queue().disk()
    }

    /// Returns the name of the request's disk, padded with NUL. It is empty if there is no disk.
    pub fn disk_name(&self) -> [u8; bindings::DISK_NAME_LEN as usize] {
        self.request().queue().disk_name()
    }

    /// Returns the driver's data for this request.
    #[inline(always)]
    pub fn pdu(&self) -> &T::Pdu {
        &self.data().pdu
    }

    /// Returns the request's operation.
    #[inline(always)]
    pub fn op(&self) -> Op {
        match self.request().op() {
            bindings::req_op_REQ_OP_READ => Op::Read,
            bindings::req_op_REQ_OP_WRITE => Op::Write,
            bindings::req_op_REQ_OP_FLUSH => Op::Flush,
            bindings::req_op_REQ_OP_DISCARD => Op::Discard,
            bindings::req_op_REQ_OP_WRITE_ZEROES => Op::WriteZeroes,
            bindings::req_op_REQ_OP_DRV_IN | bindings::req_op_REQ_OP_DRV_OUT => Op::Passthrough,
            bindings::req_op_REQ_OP_ZONE_APPEND => Op::Zone(zone::Op::Append),
            bindings::req_op_REQ_OP_ZONE_OPEN => Op::Zone(zone::Op::Open),
            bindings::req_op_REQ_OP_ZONE_CLOSE => Op::Zone(zone::Op::Close),
            bindings::req_op_REQ_OP_ZONE_FINISH => Op::Zone(zone::Op::Finish),
            bindings::req_op_REQ_OP_ZONE_RESET => Op::Zone(zone::Op::Reset),
            bindings::req_op_REQ_OP_ZONE_RESET_ALL => Op::Zone(zone::Op::ResetAll),
            _ => Op::Other,
        }
    }

    /// Returns whether [`Self::op`] is [`Op::Passthrough`], with a single comparison.
    #[inline(always)]
    pub fn is_passthrough(&self) -> bool {
        self.request().is_passthrough()
    }

    /// Returns [`Self::op`] if it is a read or a write, with a single comparison.
    #[inline(always)]
    pub fn read_or_write(&self) -> Option<Op> {
        let (op, is_write) = (self.request().op(), self.request().is_write());
        (op & !bindings::req_op_REQ_OP_WRITE == bindings::req_op_REQ_OP_READ)
            .then_some(if is_write { Op::Write } else { Op::Read })
    }

    /// Returns the request's first sector and its total length.
    #[inline(always)]
    pub fn extent(&self) -> Extent {
        self.request().extent()
    }

    /// Returns whether a failure should not be logged (`RQF_QUIET`).
    pub fn is_quiet(&self) -> bool {
        self.request().has_state_flag(bindings::RQF_QUIET)
    }

    /// Returns whether the request has no fail-fast flag, and its queue is not dying.
    pub fn may_retry(&self) -> bool {
        let request = self.request();
        request.flags() & bindings::REQ_FAILFAST_MASK == 0 && !request.queue().is_dying()
    }

    /// Returns whether the request has been through
    /// [`CompletedRequest::requeue`](super::CompletedRequest::requeue).
    pub fn was_requeued(&self) -> bool {
        self.request().was_requeued()
    }
}

impl<T: Operations> Drop for OwnedRequest<T> {
    fn drop(&mut self) {
        // INVARIANT: `self` is not used again, so the copy is the only owner.
        Self { ..*self }.end(Err(Status::IoError));
    }
}

/// The requests of an `rq_list`, which the driver owns. Dropping this does not end them.
///
/// # Invariants
///
/// The pointer is null, or starts a list whose requests meet the invariants of [`OwnedRequest`],
/// with this value as their owner.
pub(super) struct OwnedList<T>(*mut bindings::request, PhantomData<fn(T) -> T>);

impl<T: Operations> OwnedList<T> {
    /// # Safety
    ///
    /// `first` must meet the type invariant. The caller transfers the requests to the result.
    #[inline(always)]
    pub(super) unsafe fn from_raw(first: *mut bindings::request) -> Self {
        // INVARIANT: The caller transfers the requests.
        Self(first, PhantomData)
    }

    #[inline(always)]
    pub(super) fn first(&self) -> Option<RequestRef<'_, T>> {
        // SAFETY: By the type invariant `self` owns the request, which cannot end while that is
        // borrowed.
        (!self.0.is_null()).then(|| unsafe { RequestRef::from_raw(self.0) })
    }

    /// Removes the first request.
    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<OwnedRequest<T>> {
        let next = self.first()?.next_in_list();
        // INVARIANT: The list owned the request, which leaves it here.
        Some(OwnedRequest {
            raw: core::mem::replace(&mut self.0, next),
            _data: PhantomData,
        })
    }

    /// Lends each request to `visit` until that returns false. The requests stay in the list.
    ///
    /// # Safety
    ///
    /// `visit` must not replace the request that it gets with another.
    #[inline(always)]
    pub(super) unsafe fn visit_while(
        &mut self,
        mut visit: impl FnMut(&mut OwnedRequest<T>) -> bool,
    ) {
        let mut raw = self.0;
        while !raw.is_null() {
            // INVARIANT: `self` owns the request and is borrowed. It keeps it, because this value
            // is neither dropped nor replaced.
            let mut request = ManuallyDrop::new(OwnedRequest {
                raw,
                _data: PhantomData,
            });
            if !visit(&mut request) {
                break;
            }
            // SAFETY: `self` still owns the request.
            raw = unsafe { RequestRef::<T>::from_raw(raw) }.next_in_list();
        }
    }
}
