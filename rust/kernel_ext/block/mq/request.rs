// SPDX-License-Identifier: GPL-2.0

//! The part of a request's interface that is the same before submission and after completion.

use super::{
    mapping::Mapping,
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

    /// Returns the data behind `request`.
    ///
    /// # Safety
    ///
    /// `request` must be a request of a `TagSet<T>`.
    #[inline(always)]
    pub(super) unsafe fn of(request: *mut bindings::request) -> *mut Self {
        // This open-codes `blk_mq_rq_to_pdu`, which costs a call if the kernel does not inline
        // helpers.
        // SAFETY: The request is from a `TagSet<T>`, whose `cmd_size` makes a `Self` follow it in
        // the same allocation.
        unsafe { request.add(1) }.cast()
    }
}

/// Returns the request after `request` in its `rq_list`, without the call that a shim would cost.
///
/// # Safety
///
/// The caller must own the list.
#[inline(always)]
pub(super) unsafe fn next_in_list(request: *mut bindings::request) -> *mut bindings::request {
    // The link is in an anonymous union, which has no stable name in the bindings.
    let link = request.wrapping_byte_add(bindings::RQ_NEXT_OFFSET);
    // SAFETY: The request is on the caller's list, so the link is initialised and does not change.
    unsafe { link.cast::<*mut bindings::request>().read() }
}

/// Returns the name of the disk of `queue`, padded with NUL. It is empty if there is no disk.
///
/// # Safety
///
/// The caller must hold a usage count of the queue.
pub(super) unsafe fn disk_name(
    queue: *mut bindings::request_queue,
) -> [u8; bindings::DISK_NAME_LEN as usize] {
    // SAFETY: The usage count keeps the queue alive.
    let disk = unsafe { (*queue).disk };
    if disk.is_null() {
        return Default::default();
    }
    // SAFETY: The usage count keeps the disk alive too, which gets its name before it has I/O.
    unsafe { (*disk).disk_name }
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
    pub(super) fn data(&self) -> &RequestData<T> {
        // SAFETY: `self` is the only owner of the request, and `init_request` initialised the data.
        unsafe { &*RequestData::of(self.raw) }
    }

    #[inline(always)]
    pub(super) fn data_mut(&mut self) -> &mut RequestData<T> {
        // SAFETY: `init_request` initialised the data. `self` is the only owner of the request and
        // is borrowed exclusively, so no other reference to the data exists.
        unsafe { &mut *RequestData::of(self.raw) }
    }

    /// Unmaps the request's buffers and frees its descriptors.
    #[inline(always)]
    pub(super) fn unmap(&mut self) {
        if !self.data().mapping.is_empty() {
            // SAFETY: The request cannot end during this call, so it keeps its hardware queue
            // alive.
            let (hw, raw) = (unsafe { HwQueue::<T>::of((*self.raw).mq_hctx) }, self.raw);
            if let Some(mapper) = hw.mapper_if_any() {
                // SAFETY: `self` owns the request, and by the type invariants this mapper made its
                // mapping.
                unsafe { self.data_mut().mapping.release(mapper, raw) };
            }
        }
    }

    /// Unmaps the request and ends it.
    #[inline]
    pub(super) fn end(self, status: Result<(), Status>) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `this` is neither used again nor dropped.
        unsafe { this.end_in_place(status) }
    }

    /// Unmaps the request, hands its bios back to the head disk, and ends it. If it is on no path,
    /// it ends with [`Status::Transport`].
    pub(super) fn fail_over(mut self) {
        self.unmap();
        // SAFETY: The request keeps its queue alive, and the disk of that if it has one.
        let disk = unsafe { (*(*self.raw).q).disk };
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

    /// # Safety
    ///
    /// `self` must not be used afterwards.
    #[inline]
    unsafe fn end_in_place(&mut self, status: Result<(), Status>) {
        let status = status.map_or_else(Status::as_raw, |()| bindings::BLK_STS_OK);
        self.unmap();
        // SAFETY: `self` is the only owner of the request, and the caller does not use it again.
        unsafe { bindings::blk_mq_end_request(self.raw, status) }
    }

    /// Returns the hardware queue that the request was dispatched to.
    #[inline(always)]
    pub fn hw_queue(&self) -> &HwQueue<T> {
        // SAFETY: The request keeps the tag set alive, and cannot end while `self` is borrowed.
        unsafe { HwQueue::of((*self.raw).mq_hctx) }
    }

    /// Returns the data of the request's disk, or `None` if it came from a
    /// [`PassthroughQueue`](super::PassthroughQueue).
    #[inline(always)]
    pub fn disk(&self) -> Option<&T::Disk> {
        // SAFETY: `GenDisk` sets `queuedata` to a `T::Disk` and `PassthroughQueue` leaves it null.
        // The request keeps the disk, and so its data, alive.
        unsafe { (*(*self.raw).q).queuedata.cast::<T::Disk>().as_ref() }
    }

    /// Returns the name of the request's disk, padded with NUL. It is empty if there is no disk.
    pub fn disk_name(&self) -> [u8; bindings::DISK_NAME_LEN as usize] {
        // SAFETY: `self` owns the request, which holds a usage count of its queue.
        unsafe { disk_name((*self.raw).q) }
    }

    /// Returns the driver's data for this request.
    #[inline(always)]
    pub fn pdu(&self) -> &T::Pdu {
        &self.data().pdu
    }

    /// Returns the request's operation.
    #[inline(always)]
    pub fn op(&self) -> Op {
        // SAFETY: `self` owns the request, so it is valid and `cmd_flags` does not change.
        match unsafe { (*self.raw).cmd_flags } & bindings::REQ_OP_MASK {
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
        // SAFETY: `self` owns the request, so it is valid and `cmd_flags` does not change.
        let op = unsafe { (*self.raw).cmd_flags } & bindings::REQ_OP_MASK;
        matches!(
            op,
            bindings::req_op_REQ_OP_DRV_IN | bindings::req_op_REQ_OP_DRV_OUT
        )
    }

    /// Returns [`Self::op`] if it is a read or a write, with a single comparison.
    #[inline(always)]
    pub fn read_or_write(&self) -> Option<Op> {
        // SAFETY: `self` owns the request, so it is valid and `cmd_flags` does not change.
        let op = unsafe { (*self.raw).cmd_flags } & bindings::REQ_OP_MASK;
        // The lowest bit of any operation is its direction.
        let is_write = op & bindings::req_op_REQ_OP_WRITE != 0;
        (op & !bindings::req_op_REQ_OP_WRITE == bindings::req_op_REQ_OP_READ)
            .then_some(if is_write { Op::Write } else { Op::Read })
    }

    /// Returns the request's first sector and its total length.
    #[inline(always)]
    pub fn extent(&self) -> Extent {
        // SAFETY: `self` owns the request, so it is valid and its position does not change.
        let (sector, bytes) = unsafe { ((*self.raw).__sector, (*self.raw).__data_len) };
        Extent { sector, bytes }
    }

    /// Returns the extents of a discard.
    ///
    /// # Safety
    ///
    /// The request must not end or be given up during `'a`.
    pub(super) unsafe fn extents<'a>(&self) -> Extents<'a> {
        // SAFETY: `self` owns the request, so it is valid and its bios do not change.
        let (segments, bio) = unsafe { ((*self.raw).nr_phys_segments, (*self.raw).bio) };
        // INVARIANT: The bios are this request's, which the caller keeps for `'a`.
        Extents {
            // With one segment, the block layer has merged adjacent bios into a single range.
            whole: (segments <= 1).then(|| self.extent()),
            bio: if segments <= 1 {
                core::ptr::null()
            } else {
                bio
            },
            _request: PhantomData,
        }
    }

    /// Returns whether a failure should not be logged (`RQF_QUIET`).
    pub fn is_quiet(&self) -> bool {
        // SAFETY: `self` owns the request, so it is valid.
        unsafe { bindings::blk_rq_is_quiet(self.raw) }
    }

    /// Returns whether the request has no fail-fast flag, and its queue is not dying.
    pub fn may_retry(&self) -> bool {
        // SAFETY: `self` owns the request, so it is valid and keeps its queue alive.
        unsafe {
            !bindings::blk_noretry_request(self.raw) && !bindings::blk_queue_dying((*self.raw).q)
        }
    }

    /// Returns whether the request has been through
    /// [`CompletedRequest::requeue`](super::CompletedRequest::requeue).
    pub fn was_requeued(&self) -> bool {
        // SAFETY: `self` owns the request, so it is valid.
        unsafe { bindings::blk_rq_was_requeued(self.raw) }
    }
}

impl<T: Operations> Drop for OwnedRequest<T> {
    fn drop(&mut self) {
        // SAFETY: `self` is being dropped, so it is not used again.
        unsafe { self.end_in_place(Err(Status::IoError)) }
    }
}

/// An iterator over the ranges of a discard.
///
/// # Invariants
///
/// `bio` is null, or belongs to a request that does not end during `'a`.
pub(super) struct Extents<'a> {
    /// The only range, if the request has just one.
    whole: Option<Extent>,
    /// The next bio, if each bio is a range of its own.
    bio: *const bindings::bio,
    _request: PhantomData<&'a ()>,
}

impl Iterator for Extents<'_> {
    type Item = Extent;

    fn next(&mut self) -> Option<Extent> {
        if self.bio.is_null() {
            return self.whole.take();
        }
        // SAFETY: The bio is not null, so by the type invariant it belongs to a live request.
        let (iter, next) = unsafe { ((*self.bio).bi_iter, (*self.bio).bi_next) };
        // INVARIANT: The next bio belongs to the same request.
        self.bio = next;
        Some(Extent {
            sector: iter.bi_sector,
            bytes: iter.bi_size,
        })
    }
}
