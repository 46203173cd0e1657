// SPDX-License-Identifier: GPL-2.0

//! What every request has, whoever owns it.

use super::{
    mapping::Mapping,
    HwQueue,
    Operations, //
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
    mem::ManuallyDrop, //
};

/// What follows each `struct request` in memory.
#[repr(C)]
pub(super) struct Private<T: Operations> {
    pub(super) pdu: T::Pdu,
    pub(super) mapping: Mapping,
}

impl<T: Operations> Private<T> {
    pub(super) fn new() -> Self {
        Self {
            pdu: T::Pdu::default(),
            mapping: Mapping::new(),
        }
    }

    /// # Safety
    ///
    /// `request` must be a request of a `TagSet<T>`.
    #[inline(always)]
    pub(super) unsafe fn of(request: *mut bindings::request) -> *mut Self {
        // This is `blk_mq_rq_to_pdu`, which costs a call on kernels that do not inline helpers.
        // SAFETY: By the caller's promise, its allocation goes on with a `Self`.
        unsafe { request.add(1) }.cast()
    }
}

/// What a request asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    /// Read data.
    Read,
    /// Write data.
    Write,
    /// Make completed writes durable.
    Flush,
    /// Forget the data of one or more extents.
    Discard,
    /// Write zeroes, with no buffer.
    WriteZeroes,
    /// Something about a zone.
    Zone(zone::Op),
    /// A command that the driver put in the PDU. See [`Queue`](super::Queue).
    Passthrough,
    /// Something that the queue's limits do not offer.
    Other,
}

/// A run of sectors.
#[derive(Clone, Copy)]
pub struct Extent {
    /// The first sector, of 512 bytes.
    pub sector: u64,
    /// The length in bytes.
    pub bytes: u32,
}

/// A request that the driver owns. [`Request`](super::Request) and [`Done`](super::Done)
/// dereference to it.
///
/// # Invariants
///
/// - `raw` is a request of a `TagSet<T>` that blk-mq has dispatched and that has not ended. It
///   keeps its queue, its disk's data and the tag set alive.
/// - Nothing else owns it: no other value, no table and no list.
/// - Its mapping was made by the request's own hardware queue.
pub struct Owned<T: Operations> {
    raw: *mut bindings::request,
    _private: PhantomData<*mut Private<T>>,
}

impl<T: Operations> Owned<T> {
    /// # Safety
    ///
    /// The caller must own `raw`, as the type invariants describe, and gives it up.
    #[inline(always)]
    pub(super) unsafe fn from_raw(raw: *mut bindings::request) -> Self {
        // INVARIANT: By the caller's promise.
        Self {
            raw,
            _private: PhantomData,
        }
    }

    #[inline(always)]
    pub(super) fn as_raw(&self) -> *mut bindings::request {
        self.raw
    }

    /// Gives up ownership and leaves the mappings in place.
    #[inline(always)]
    pub(super) fn into_raw(self) -> *mut bindings::request {
        ManuallyDrop::new(self).raw
    }

    #[inline(always)]
    fn private(&self) -> &Private<T> {
        // SAFETY: It is ours by the type invariants, and `init_request` initialised it.
        unsafe { &*Private::of(self.raw) }
    }

    #[inline(always)]
    pub(super) fn private_mut(&mut self) -> &mut Private<T> {
        // SAFETY: As in `private`.
        unsafe { &mut *Private::of(self.raw) }
    }

    /// Undoes the request's mappings and frees its lists.
    #[inline(always)]
    pub(super) fn unmap(&mut self) {
        if !self.private().mapping.is_empty() {
            // SAFETY: The request is ours, so the queue stays alive while the mapping is borrowed.
            let (hw, raw) = (unsafe { HwQueue::<T>::of((*self.raw).mq_hctx) }, self.raw);
            if let Some(mapper) = hw.mapper_if_any() {
                // SAFETY: By the type invariants, this mapper made the mapping for this request.
                unsafe { self.private_mut().mapping.release(mapper, raw) };
            }
        }
    }

    /// Unmaps the request and ends it.
    #[inline]
    pub(super) fn end(self, status: Status) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `this` is neither used again nor dropped.
        unsafe { this.end_in_place(status) }
    }

    /// # Safety
    ///
    /// `self` must not be used afterwards.
    #[inline]
    unsafe fn end_in_place(&mut self, status: Status) {
        self.unmap();
        // SAFETY: The request is ours by the type invariants, and the caller gives it up.
        unsafe { bindings::blk_mq_end_request(self.raw, status.as_raw()) }
    }

    /// Returns the hardware queue that the request was dispatched to.
    #[inline(always)]
    pub fn hw_queue(&self) -> &HwQueue<T> {
        // SAFETY: The request keeps the tag set alive, and cannot end while it is borrowed.
        unsafe { HwQueue::of((*self.raw).mq_hctx) }
    }

    /// Returns the data of the request's disk, or `None` if it came from a
    /// [`Queue`](super::Queue).
    #[inline(always)]
    pub fn disk(&self) -> Option<&T::Disk> {
        // SAFETY: Queue data is null or a `T::Disk`, which the request keeps alive.
        unsafe { (*(*self.raw).q).queuedata.cast::<T::Disk>().as_ref() }
    }

    /// Returns the driver's data.
    #[inline(always)]
    pub fn pdu(&self) -> &T::Pdu {
        &self.private().pdu
    }

    /// Returns what the request asks for.
    #[inline(always)]
    pub fn op(&self) -> Op {
        // SAFETY: The request is valid, and the field does not change while it is ours.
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

    /// Tells whether [`Self::op`] is [`Op::Passthrough`], which takes just one comparison.
    #[inline(always)]
    pub fn is_passthrough(&self) -> bool {
        // SAFETY: The request is valid, and the field does not change while it is ours.
        let op = unsafe { (*self.raw).cmd_flags } & bindings::REQ_OP_MASK;
        matches!(
            op,
            bindings::req_op_REQ_OP_DRV_IN | bindings::req_op_REQ_OP_DRV_OUT
        )
    }

    /// Returns [`Self::op`] if that is a read or a write, which takes just one comparison.
    #[inline(always)]
    pub fn transfer(&self) -> Option<Op> {
        // SAFETY: The request is valid, and the field does not change while it is ours.
        let op = unsafe { (*self.raw).cmd_flags } & bindings::REQ_OP_MASK;
        // The lowest bit of any operation is its direction.
        let is_write = op & bindings::req_op_REQ_OP_WRITE != 0;
        (op & !bindings::req_op_REQ_OP_WRITE == bindings::req_op_REQ_OP_READ)
            .then_some(if is_write { Op::Write } else { Op::Read })
    }

    /// Returns where the request starts, and its whole length.
    #[inline(always)]
    pub fn extent(&self) -> Extent {
        // SAFETY: The request is valid, and the fields do not change while it is ours.
        let (sector, bytes) = unsafe { ((*self.raw).__sector, (*self.raw).__data_len) };
        Extent { sector, bytes }
    }

    /// Returns the extents of a discard.
    ///
    /// # Safety
    ///
    /// The request must stay owned throughout `'a`.
    pub(super) unsafe fn extents<'a>(&self) -> Extents<'a> {
        // SAFETY: The request is valid, and the fields do not change while it is ours.
        let (segments, bio) = unsafe { ((*self.raw).nr_phys_segments, (*self.raw).bio) };
        // INVARIANT: By the caller's promise.
        Extents {
            // A queue that takes one range at a time has its neighbouring bios merged.
            whole: (segments <= 1).then(|| self.extent()),
            bio: if segments <= 1 {
                core::ptr::null()
            } else {
                bio
            },
            _request: PhantomData,
        }
    }

    /// Tells whether the submitter wants no message about a failure.
    pub fn is_quiet(&self) -> bool {
        // SAFETY: The request is valid.
        unsafe { bindings::blk_rq_is_quiet(self.raw) }
    }

    /// Tells whether the submitter allows another attempt, and the queue can still make one.
    pub fn may_retry(&self) -> bool {
        // SAFETY: The request is valid, and keeps its queue alive.
        unsafe {
            !bindings::blk_noretry_request(self.raw) && !bindings::blk_queue_dying((*self.raw).q)
        }
    }

    /// Tells whether the request has been through [`Done::requeue`](super::Done::requeue).
    pub fn was_requeued(&self) -> bool {
        // SAFETY: The request is valid.
        unsafe { bindings::blk_rq_was_requeued(self.raw) }
    }
}

impl<T: Operations> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: This is the last use.
        unsafe { self.end_in_place(Status::IoError) }
    }
}

/// # Invariants
///
/// `bio` is null or belongs to a request that stays owned throughout `'a`.
pub(super) struct Extents<'a> {
    whole: Option<Extent>,
    bio: *const bindings::bio,
    _request: PhantomData<&'a ()>,
}

impl Iterator for Extents<'_> {
    type Item = Extent;

    fn next(&mut self) -> Option<Extent> {
        if self.bio.is_null() {
            return self.whole.take();
        }
        // SAFETY: The bio is valid by the type invariant.
        let (iter, next) = unsafe { ((*self.bio).bi_iter, (*self.bio).bi_next) };
        // INVARIANT: The next bio belongs to the same request.
        self.bio = next;
        Some(Extent {
            sector: iter.bi_sector,
            bytes: iter.bi_size,
        })
    }
}
