// SPDX-License-Identifier: GPL-2.0

//! Passthrough requests that are submitted through io_uring and complete there.
//!
//! C header: [`include/linux/io_uring/cmd.h`](srctree/include/linux/io_uring/cmd.h)

mod queued;

use super::{
    passthrough::{
        direction,
        Passthrough, //
    },
    raw::Bvecs,
    user_memory::{
        PageIter,
        Pages, //
    },
    Batch,
    BounceBuffer,
    Operations,
    PassthroughResult,
    RequestQueue,
    TransferLength,
    UserBuffer,
    UserBuffers,
    UserCommand,
    UserMemory, //
};
use crate::{
    bindings::{
        self,
        cfi, //
    },
    compat::EOPNOTSUPP, //
};
use core::{
    marker::PhantomData,
    mem::MaybeUninit,
    num::NonZeroU32,
    ptr, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};
pub(super) use queued::EndedCmd;
pub use queued::UringPoll;
use queued::{
    CommandState,
    PinnedMemory, //
};

/// A command that io_uring is issuing to driver `T`.
///
/// # Invariants
///
/// - Unless it is `None`, `raw` is a command that io_uring is issuing with `flags`, and that has
///   not been queued. Queueing it sets `raw` to `None`.
/// - If `T::URING_SQE128` is set, the command's submission entry has 128 bytes.
pub struct UringCmd<'a, T> {
    raw: Option<*mut bindings::io_uring_cmd>,
    flags: c_uint,
    _call: PhantomData<*mut &'a ()>,
    _driver: PhantomData<fn(T) -> T>,
}

impl<T: Operations> UringCmd<'_, T> {
    /// The issue flags that say that the ring has the entry sizes which the driver needs.
    const REQUIRED_FLAGS: c_uint = {
        let sqe = if T::URING_SQE128 {
            bindings::URING_SQE128
        } else {
            0
        };
        let cqe = if T::URING_CQE32 {
            bindings::URING_CQE32
        } else {
            0
        };
        sqe | cqe
    };

    /// The number of bytes that a submission entry has for the driver's own use.
    const PAYLOAD_SIZE: usize = if T::URING_SQE128 {
        bindings::URING_SQE128_PAYLOAD_SIZE
    } else {
        bindings::URING_SQE64_PAYLOAD_SIZE
    };

    /// Calls `handler`, and returns the result for the `uring_cmd` file operation.
    ///
    /// That is `-EIOCBQUEUED` exactly if the command has been queued, whatever `handler` returns. A
    /// mismatch would make io_uring free a command that is in flight, or wait for ever.
    ///
    /// # Safety
    ///
    /// io_uring must be issuing `raw` with `flags`, and the caller must return the result to it.
    #[inline(always)]
    pub(crate) unsafe fn issue(
        raw: *mut bindings::io_uring_cmd,
        flags: c_uint,
        handler: impl FnOnce(&mut UringCmd<'_, T>) -> Result,
    ) -> c_int {
        if flags & Self::REQUIRED_FLAGS != Self::REQUIRED_FLAGS {
            return EOPNOTSUPP.to_errno();
        }
        // INVARIANT: The caller passes a command that is being issued, and its entry size was
        // checked above.
        let mut command = UringCmd {
            raw: Some(raw),
            flags,
            _call: PhantomData,
            _driver: PhantomData,
        };
        match (handler(&mut command), command.raw) {
            (_, None) => EIOCBQUEUED,
            // Success without queueing is an error, because io_uring might then poll the command,
            // whose `CommandState` is not initialised.
            (Ok(()) | Err(EIOCBQUEUED), Some(_)) => EIO,
            (Err(error), Some(_)) => error,
        }
        .to_errno()
    }

    /// Returns the command's `cmd_op`.
    #[inline]
    pub fn op(&self) -> Result<u32> {
        let raw = self.raw.ok_or(EINVAL)?;
        // SAFETY: By the type invariants io_uring is issuing the command, so it is valid.
        Ok(unsafe { (*raw).cmd_op })
    }

    /// Returns a copy of the submission entry's payload. User space can change the original at any
    /// time, so each word is read exactly once.
    #[inline]
    pub fn payload<P: FromBytes>(&self) -> Result<P> {
        const {
            assert!(size_of::<P>() <= Self::PAYLOAD_SIZE && size_of::<P>() % 8 == 0);
        }
        let raw = self.raw.ok_or(EINVAL)?;
        // SAFETY: By the type invariants io_uring is issuing the command, so it is valid.
        let sqe = unsafe { (*raw).sqe };
        let from = sqe
            .wrapping_byte_add(bindings::URING_PAYLOAD_OFFSET)
            .cast::<u64>();
        let mut copy = [0u64; bindings::URING_SQE128_PAYLOAD_SIZE / 8];
        for index in 0..size_of::<P>() / 8 {
            let word = copy.get_mut(index).ok_or(EINVAL)?;
            // SAFETY: By the type invariants and the assertion, the payload is at least as large as
            // `P`. It is aligned for `u64`.
            *word = unsafe { from.wrapping_add(index).read_volatile() };
        }
        let (payload, _) =
            P::read_from_prefix(zerocopy::IntoBytes::as_bytes(&copy)).map_err(|_| EINVAL)?;
        Ok(payload)
    }

    /// Returns whether the call may block. If not, failing with [`EAGAIN`] makes io_uring repeat it
    /// from a worker thread.
    #[inline(always)]
    pub fn may_block(&self) -> bool {
        self.flags & bindings::URING_NONBLOCK == 0
    }

    /// Imports `len` bytes of the command's registered buffer, if it has one that `queue` can take.
    /// Returns the command, the buffer and an upper bound on the number of its vectors.
    ///
    /// The buffer allows the direction, and stays valid until the command is done.
    #[inline(always)]
    pub(super) fn import_direct(
        &mut self,
        queue: &RequestQueue<T>,
        address: u64,
        len: u32,
        is_write: bool,
    ) -> Option<(*mut bindings::io_uring_cmd, Bvecs<'_>, u32)> {
        let (raw, queue) = (self.registered()?, queue.as_raw());
        // SAFETY: io_uring is issuing the command with these flags, and it uses a registered
        // buffer. The queue is allocated.
        let buffer = unsafe {
            bindings::uring_cmd_import_direct(raw, queue, address, len, is_write, self.flags)
        };
        // SAFETY: The shim returns a vector only for `len` bytes that start within it. The command
        // cannot be done while `self` is borrowed.
        let bvecs = || unsafe { Bvecs::new(buffer.first, buffer.offset, len) };
        (!buffer.first.is_null()).then(|| (raw, bvecs(), buffer.count))
    }

    /// Returns the command, if it has not been queued and uses a registered buffer.
    #[inline(always)]
    fn registered(&self) -> Option<*mut bindings::io_uring_cmd> {
        let raw = self.raw?;
        // SAFETY: By the type invariants io_uring is issuing the command, so it is valid.
        let flags = unsafe { (*raw).flags };
        (flags & bindings::URING_CMD_FIXED != 0).then_some(raw)
    }

    #[inline(always)]
    pub(super) fn is_polled(&self) -> bool {
        self.flags & bindings::URING_IOPOLL != 0
    }

    /// Makes [`Self::issue`] report the command as queued, and initialises its state. Returns
    /// the command, or null if it is queued already.
    ///
    /// # Safety
    ///
    /// The caller must see to it that the command is completed exactly once, and not before this
    /// call. `pinned` must be as [`CommandState::new`] needs.
    #[inline(always)]
    pub(super) unsafe fn mark_queued(
        &mut self,
        queue: *mut bindings::request_queue,
        poll_index: Option<u32>,
        pinned: *mut c_void,
    ) -> *mut bindings::io_uring_cmd {
        // INVARIANT: The caller queues the command.
        let Some(raw) = self.raw.take() else {
            return ptr::null_mut();
        };
        let state = CommandState::new(queue, poll_index, pinned);
        // SAFETY: The command is being issued, and its `pdu` is the driver's until it is done.
        unsafe { CommandState::of(raw).write(state) };
        raw
    }

    /// Returns the operation and the flags with which to allocate the command's request.
    #[inline(always)]
    fn request_flags(&self, is_write: bool) -> (bindings::blk_opf_t, bindings::blk_mq_req_flags_t) {
        let (mut op, mut flags) = (direction(is_write), 0);
        if !self.may_block() {
            op |= bindings::REQ_NOWAIT;
            flags = bindings::BLK_MQ_REQ_NOWAIT;
        }
        if self.is_polled() {
            op |= bindings::REQ_POLLED;
        }
        (op, flags)
    }

    /// Imports the part of a registered buffer that `buffer` describes. Returns `None` if the
    /// command does not use a registered buffer.
    #[inline(always)]
    fn import_registered<'s, 'i>(
        &'s mut self,
        buffer: UserBuffer,
        is_write: bool,
        iter: &'i mut MaybeUninit<PageIter<'s>>,
    ) -> Result<Option<&'i mut PageIter<'s>>> {
        let (Some(raw), flags) = (self.registered(), self.flags) else {
            return Ok(None);
        };
        if buffer.len == 0 {
            return Err(EINVAL);
        }
        let import = if buffer.is_vectored {
            bindings::uring_cmd_import_fixed_vec
        } else {
            bindings::uring_cmd_import_fixed
        };
        let to = iter.as_mut_ptr().cast();
        // SAFETY: io_uring is issuing the command with `flags`, and it uses a registered buffer.
        // The result of an earlier import, which this would invalidate, borrows `self`.
        to_result(unsafe { import(raw, buffer.address, buffer.len, is_write, to, flags) })?;
        // SAFETY: The import has initialised the iterator, with pages that allow its direction and
        // are host memory. They are valid until the command is done, which cannot happen while
        // `self` is borrowed.
        let iter = unsafe { iter.assume_init_mut() };
        // INVARIANT: Vectors can add up to nothing.
        if buffer.is_vectored && iter.is_empty() {
            return Err(EINVAL);
        }
        Ok(Some(iter))
    }

    /// Completes the command with `ended`, when the driver has run it synchronously.
    pub fn complete(&mut self, ended: &PassthroughResult<T::Pdu>) -> Result {
        self.raw.ok_or(EINVAL)?;
        // SAFETY: The command is completed below, and has no pinned memory.
        let raw = unsafe { self.mark_queued(ptr::null_mut(), None, ptr::null_mut()) };
        // SAFETY: The command was queued above. No device has it, and nothing else completes it.
        unsafe { EndedCmd::<T>::from_raw(raw) }.complete(T::uring_result(ended), None);
        Ok(())
    }
}

impl<T: Operations> RequestQueue<T> {
    /// Like [`Self::pin`], but takes the data from a registered buffer if the command uses one.
    pub fn pin_uring<'a>(
        &self,
        uring: &'a mut UringCmd<'_, T>,
        buffers: UserBuffers,
    ) -> Result<UserMemory<'a>> {
        let Some(data) = buffers.data else {
            return self.pin(buffers);
        };
        let mut iter = MaybeUninit::uninit();
        match uring.import_registered(data, buffers.is_write, &mut iter)? {
            Some(iter) => iter.truncate(data.transfer, self.max_transfer())?,
            None => return self.pin(buffers),
        }
        // SAFETY: `import_registered` returned `Some`, so it initialised `iter`.
        let pages = Pages::registered(unsafe { iter.assume_init() });
        self.user_memory(buffers, Some(pages))
    }

    /// A fast path of [`Self::submit_uring`], for `len` bytes at `address` in a registered buffer.
    ///
    /// Returns false, and submits nothing, if the command uses no registered buffer, or if that is
    /// misaligned or exceeds the queue's limits.
    #[inline(always)]
    pub fn submit_registered(
        &self,
        uring: &mut UringCmd<'_, T>,
        pdu: T::Pdu,
        is_write: bool,
        (address, len): (u64, NonZeroU32),
    ) -> Result<bool> {
        let (op, flags) = uring.request_flags(is_write);
        uring.raw.ok_or(EINVAL)?;
        let buffer = UserBuffer {
            address,
            len: len.get(),
            is_vectored: false,
            transfer: TransferLength::Whole,
        };
        let mut iter = MaybeUninit::uninit();
        let Some(iter) = uring.import_registered(buffer, is_write, &mut iter)? else {
            return Ok(false);
        };
        let mut request = self.alloc(op, flags, pdu, 0)?;
        if !request.map_pages(iter) {
            return Ok(false);
        }
        // SAFETY: The request's only memory is the command's buffer, which is valid until the
        // request's end completes the command.
        let request = unsafe { request.detach() };
        // SAFETY: `uring` is not queued, as checked above, and there is no pinned memory.
        unsafe { Self::queue(uring, request, ptr::null_mut()) };
        Ok(true)
    }

    /// Submits `command`. When its request ends, `uring` completes with the value of
    /// [`Operations::uring_result`].
    ///
    /// Fails with [`EAGAIN`] if the call must not block and no tag is free.
    pub fn submit_uring(
        &self,
        uring: &mut UringCmd<'_, T>,
        command: UserCommand<T::Pdu>,
        buffers: UserBuffers,
    ) -> Result {
        let (op, flags) = uring.request_flags(buffers.is_write);
        uring.raw.ok_or(EINVAL)?;
        let pinned = PinnedMemory {
            memory: self.pin_uring(uring, buffers)?,
            bounce: BounceBuffer::default(),
        };
        let mut pinned = KBox::new(pinned, GFP_KERNEL_ACCOUNT)?;
        let PinnedMemory { memory, bounce } = &mut *pinned;
        // SAFETY: The request's memory belongs to the command or to `pinned`, which is freed only
        // when the request's end completes the command.
        let request = unsafe { self.prepare(op, flags, command, memory, bounce)?.detach() };
        // This erases the borrow of `uring`, which stands for "until the command is done". `finish`
        // frees the box before then.
        let pinned = KBox::into_raw(pinned).cast();
        // SAFETY: `uring` is not queued, as checked above, and we transfer the box.
        unsafe { Self::queue(uring, request, pinned) };
        Ok(())
    }

    /// Submits `request`, whose end completes `uring`.
    ///
    /// # Safety
    ///
    /// `uring` must not have been queued, and `pinned` must be as [`CommandState::new`] needs.
    #[inline(always)]
    unsafe fn queue(
        uring: &mut UringCmd<'_, T>,
        request: Passthrough<'static, T>,
        pinned: *mut c_void,
    ) {
        let (queue, hctx) = (request.request().queue(), request.request().hctx());
        // SAFETY: Only `end_callback` completes the command, and the caller vouches for `pinned`.
        let command = unsafe { uring.mark_queued(queue.as_raw(), hctx.poll_index(), pinned) };
        // SAFETY: The data is the queued command that `end_callback` expects.
        unsafe { request.submit(Self::end_callback, command.cast(), false) };
    }

    /// # Safety
    ///
    /// blk-mq must be ending a request from [`Self::queue`].
    unsafe extern "C" fn end_callback(
        request: *mut bindings::request,
        status: bindings::blk_status_t,
        batch: *const bindings::io_comp_batch,
    ) -> cfi::rq_end_io_ret {
        // SAFETY: blk-mq lends us the request, which is from a `TagSet<T>`.
        let outcome = T::uring_result(&unsafe { PassthroughResult::of::<T>(request, status) });
        // SAFETY: blk-mq lends us the request, in which `queue` has stored the command.
        let command = unsafe { (*request).end_io_data };
        // SAFETY: blk-mq passes null or the batch that the current task is ending.
        let batch = unsafe { Batch::from_raw(batch) };
        // SAFETY: The command is queued. Its request has ended, and this callback runs once.
        unsafe { EndedCmd::<T>::from_raw(command.cast()) }.complete(outcome, batch);
        cfi::rq_end_io_ret::Free
    }
}
