// SPDX-License-Identifier: GPL-2.0

//! Passthrough requests that come from io_uring and complete there.
//!
//! C header: [`include/linux/io_uring/cmd.h`](srctree/include/linux/io_uring/cmd.h)

use super::{
    passthrough::direction,
    request::RequestData,
    user_memory::{
        truncate,
        Pages, //
    },
    Bounce,
    Ended,
    Operations,
    RequestQueue,
    Transfer,
    UserBuffer,
    UserBuffers,
    UserCommand,
    UserMemory, //
};
use crate::bindings::{
    self,
    cfi, //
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

/// The memory of a request that needs more than a registered buffer.
struct Held<'a> {
    memory: UserMemory<'a>,
    bounce: Bounce,
}

/// What is kept in a command while its request is in flight.
#[repr(C)]
struct InFlight {
    /// Null, or a `KBox<Held>` in raw form that is valid until the command is done.
    held: *mut c_void,
    /// The hardware queue to poll. It is written before the request is submitted and never after.
    poll_index: Option<u16>,
    result: i32,
    extra: u64,
}

impl InFlight {
    /// # Safety
    ///
    /// `command` must be valid.
    #[inline(always)]
    unsafe fn of(command: *mut bindings::io_uring_cmd) -> *mut Self {
        // The room follows two pointers and two `u32`s in a structure that is aligned for `u64`.
        const { assert!(size_of::<Self>() <= bindings::URING_PDU_SIZE) };
        // SAFETY: By the caller's promise.
        unsafe { bindings::uring_cmd_pdu(command) }.cast()
    }
}

/// A command that io_uring is issuing, on a ring with large entries in both directions.
///
/// # Invariants
///
/// Unless it is `None`, `raw` is a command that io_uring is issuing with `flags` and has not been
/// queued. Its entry has 128 bytes.
pub struct UringCmd<'a> {
    raw: Option<*mut bindings::io_uring_cmd>,
    flags: c_uint,
    _call: PhantomData<*mut &'a ()>,
}

impl UringCmd<'_> {
    /// Calls `serve`, and returns what io_uring must be told. The driver cannot get that wrong.
    ///
    /// # Safety
    ///
    /// io_uring must be issuing `raw` with `flags`, and be given the result.
    #[inline(always)]
    pub(crate) unsafe fn issue(
        raw: *mut bindings::io_uring_cmd,
        flags: c_uint,
        serve: impl FnOnce(&mut UringCmd<'_>) -> Result,
    ) -> c_int {
        const LARGE: c_uint = bindings::URING_SQE128 | bindings::URING_CQE32;

        if flags & LARGE != LARGE {
            return EOPNOTSUPP.to_errno();
        }
        // INVARIANT: By the caller's promise and the check above.
        let mut command = UringCmd {
            raw: Some(raw),
            flags,
            _call: PhantomData,
        };
        match (serve(&mut command), command.raw) {
            (_, None) => EIOCBQUEUED,
            // Only a request can put an `InFlight` there for a later poll to read.
            (Ok(()) | Err(EIOCBQUEUED), Some(_)) => EIO,
            (Err(error), Some(_)) => error,
        }
        .to_errno()
    }

    /// Returns the number of the operation.
    #[inline]
    pub fn op(&self) -> Result<u32> {
        let raw = self.raw.ok_or(EINVAL)?;
        // SAFETY: The command is valid by the type invariant.
        Ok(unsafe { bindings::uring_cmd_op(raw) })
    }

    /// Returns a copy of the entry's payload, which user space can change at any time.
    #[inline]
    pub fn payload<P: FromBytes>(&self) -> Result<P> {
        const {
            assert!(size_of::<P>() <= bindings::URING_PAYLOAD_SIZE && size_of::<P>() % 8 == 0);
        }
        let raw = self.raw.ok_or(EINVAL)?;
        let mut copy = MaybeUninit::<P>::uninit();
        // SAFETY: By the type invariant and the assertion the payload has this many bytes, and it
        // is aligned for `u64`. All of `copy` is written, and any bytes are a valid `P`.
        unsafe {
            let from = bindings::uring_cmd_payload(raw).cast::<u64>();
            for word in 0..size_of::<P>() / 8 {
                let value = from.add(word).read_volatile();
                copy.as_mut_ptr()
                    .cast::<u64>()
                    .add(word)
                    .write_unaligned(value);
            }
            Ok(copy.assume_init())
        }
    }

    /// Tells whether the call may sleep for long. If not, `EAGAIN` has a worker repeat it.
    #[inline(always)]
    pub fn may_block(&self) -> bool {
        self.flags & bindings::URING_NONBLOCK == 0
    }

    /// Returns the operation and the flags with which to allocate the command's request.
    #[inline(always)]
    fn request_flags(&self, is_write: bool) -> (bindings::blk_opf_t, bindings::blk_mq_req_flags_t) {
        let (mut op, mut flags) = (direction(is_write), 0);
        if !self.may_block() {
            op |= bindings::REQ_NOWAIT;
            flags = bindings::BLK_MQ_REQ_NOWAIT;
        }
        if self.flags & bindings::URING_IOPOLL != 0 {
            op |= bindings::REQ_POLLED;
        }
        (op, flags)
    }

    /// Looks up the part of a registered buffer that `buffer` names, if the command uses one.
    ///
    /// The iterator is over `bio_vec`s, which stay valid until the command is done.
    #[inline(always)]
    fn import_registered<'i>(
        &mut self,
        buffer: UserBuffer,
        is_write: bool,
        iter: &'i mut MaybeUninit<bindings::iov_iter>,
    ) -> Result<Option<&'i mut bindings::iov_iter>> {
        let (raw, flags) = (self.raw.ok_or(EINVAL)?, self.flags);
        // SAFETY: The command is valid by the type invariant.
        if !unsafe { bindings::uring_cmd_is_fixed(raw) } {
            return Ok(None);
        }
        let (address, len, vectored) = (buffer.address, buffer.len, buffer.is_vectored);
        let to = iter.as_mut_ptr();
        // SAFETY: The command is being issued with `flags`, and names a registered buffer. Nothing
        // from an earlier import is in use, since that would borrow `self`.
        to_result(unsafe {
            bindings::uring_cmd_import_fixed(raw, address, len, vectored, is_write, to, flags)
        })?;
        // SAFETY: Importing has filled it in.
        Ok(Some(unsafe { iter.assume_init_mut() }))
    }

    /// Completes the command, which the driver has run by itself.
    pub fn complete<T: Operations>(&mut self, ended: &Ended<T::Pdu>) -> Result {
        let (result, extra) = T::uring_result(ended);
        let state = InFlight {
            held: ptr::null_mut(),
            poll_index: None,
            result,
            extra,
        };
        // INVARIANT: The command is queued below.
        let raw = self.raw.take().ok_or(EINVAL)?;
        // SAFETY: The command is valid, and its room is ours until it is done.
        unsafe { InFlight::of(raw).write(state) };
        // SAFETY: The command has an `InFlight`, and nothing else is going to complete it.
        unsafe { bindings::io_uring_cmd_do_in_task_lazy(raw, Some(finish_in_task)) };
        Ok(())
    }
}

impl<T: Operations> RequestQueue<T> {
    /// As [`Self::pin`], but the data is in a registered buffer if `uring` says so.
    pub fn pin_uring<'a>(
        &self,
        uring: &'a mut UringCmd<'_>,
        buffers: UserBuffers,
    ) -> Result<UserMemory<'a>> {
        let Some(data) = buffers.data else {
            return self.pin(buffers);
        };
        let (is_write, mut iter) = (buffers.is_write, MaybeUninit::uninit());
        match uring.import_registered(data, is_write, &mut iter)? {
            Some(iter) => truncate(iter, data.transfer, self.max_transfer())?,
            None => return self.pin(buffers),
        }
        // SAFETY: Importing has filled it in.
        let iter = unsafe { iter.assume_init() };
        // SAFETY: The command cannot be done while it is borrowed, and io_uring has checked that
        // the buffer allows the direction.
        let pages = unsafe { Pages::registered(iter, is_write) };
        self.user_memory(buffers, Some(pages))
    }

    /// A short cut to [`Self::submit_uring`], for `len` bytes of a registered buffer at `address`.
    ///
    /// It returns false, and submits nothing, unless the device can use those as they are.
    #[inline(always)]
    pub fn submit_registered(
        &self,
        uring: &mut UringCmd<'_>,
        pdu: T::Pdu,
        is_write: bool,
        (address, len): (u64, NonZeroU32),
    ) -> Result<bool> {
        let raw = uring.raw.ok_or(EINVAL)?;
        let buffer = UserBuffer {
            address,
            len: len.get(),
            is_vectored: false,
            transfer: Transfer::Whole,
        };
        let mut iter = MaybeUninit::uninit();
        let Some(iter) = uring.import_registered(buffer, is_write, &mut iter)? else {
            return Ok(false);
        };
        let (op, flags) = uring.request_flags(is_write);
        let mut request = self.alloc(op, flags, pdu, 0)?;
        // SAFETY: The request is new. The buffer is not empty, stays valid until the command is
        // done, and io_uring has checked that it allows the direction.
        if !unsafe { request.map_pages(iter) } {
            return Ok(false);
        }
        // INVARIANT: The command is queued below, and may complete at once.
        uring.raw = None;
        // SAFETY: Both are ours to give up, and the request needs only the command's buffer.
        unsafe { Self::queue(raw, request.into_raw(), ptr::null_mut()) };
        Ok(true)
    }

    /// Submits `command`, which completes `uring` with [`Operations::uring_result`].
    ///
    /// If the ring must not wait and no tag is free, this fails with `EAGAIN`.
    pub fn submit_uring(
        &self,
        uring: &mut UringCmd<'_>,
        command: UserCommand<T::Pdu>,
        buffers: UserBuffers,
    ) -> Result {
        let (op, flags) = uring.request_flags(buffers.is_write);
        let raw = uring.raw.ok_or(EINVAL)?;
        let held = Held {
            memory: self.pin_uring(uring, buffers)?,
            bounce: Bounce::default(),
        };
        let mut held = KBox::new(held, GFP_KERNEL_ACCOUNT)?;
        let Held { memory, bounce } = &mut *held;
        let request = self.prepare(op, flags, command, memory, bounce)?.into_raw();
        let held = KBox::into_raw(held).cast();
        // INVARIANT: The command is queued below, and may complete at once.
        uring.raw = None;
        // SAFETY: All three are ours to give up, and `held` has all the memory of the request.
        unsafe { Self::queue(raw, request, held) };
        Ok(())
    }

    /// Submits `request`, whose end completes `command`.
    ///
    /// # Safety
    ///
    /// io_uring must be issuing `command`, and be told that it is queued. `request` must be a
    /// passthrough request of this queue that the caller gives up. Its memory must belong to the
    /// command or to `held`, which must be as [`InFlight::held`] describes.
    #[inline(always)]
    unsafe fn queue(
        command: *mut bindings::io_uring_cmd,
        request: *mut bindings::request,
        held: *mut c_void,
    ) {
        // SAFETY: The request and the command's room are ours until the request is submitted.
        unsafe {
            let index = (*(*request).mq_hctx).queue_num;
            InFlight::of(command).write(InFlight {
                held,
                poll_index: u16::try_from(index)
                    .ok()
                    .filter(|_| bindings::blk_rq_is_poll(request)),
                result: 0,
                extra: 0,
            });
            (*request).end_io = cfi::end_io(Self::end_callback);
            (*request).end_io_data = command.cast();
            bindings::blk_execute_rq_nowait(request, false);
        }
    }

    /// # Safety
    ///
    /// blk-mq must be ending a request from [`Self::submit_uring`].
    unsafe extern "C" fn end_callback(
        request: *mut bindings::request,
        status: bindings::blk_status_t,
        batch: *const bindings::io_comp_batch,
    ) -> cfi::rq_end_io_ret {
        // SAFETY: The request is ours during the call, and its command waits for it. A batch that
        // names the command's ring is being ended by a task that polls that ring. Any such task
        // will do, since the pages are pinned.
        unsafe {
            let command = (*request).end_io_data.cast();
            let state = InFlight::of(command);
            let result = match status {
                bindings::BLK_STS_OK => Ok(()),
                _ => to_result(bindings::blk_status_to_errno(status)),
            };
            let pdu = (*RequestData::<T>::of(request)).pdu;
            ((*state).result, (*state).extra) = T::uring_result(&Ended { pdu, result });

            let poller = batch
                .as_ref()
                .map_or(ptr::null_mut(), |batch| batch.poll_ctx);
            // The poller still holds the tags of its batch, so it must not wait for a file.
            let may_wait = |held: &Held<'_>| held.memory.may_lock_page_cache();
            if (*state).poll_index.is_some()
                && poller == bindings::io_uring_cmd_ctx_handle(command)
                && !(*state)
                    .held
                    .cast::<Held<'_>>()
                    .as_ref()
                    .is_some_and(may_wait)
            {
                finish(command, 0);
            } else {
                bindings::io_uring_cmd_do_in_task_lazy(command, Some(finish_in_task));
            }
        }
        cfi::rq_end_io_ret::Free
    }

    /// Polls the hardware queue that `command` went to.
    ///
    /// # Safety
    ///
    /// `command` must be valid and have been queued through a [`UringCmd`]. `batch` must be the
    /// poller's.
    pub(crate) unsafe fn poll_uring(
        &self,
        command: *mut bindings::io_uring_cmd,
        batch: *mut bindings::io_comp_batch,
    ) -> c_int {
        // SAFETY: By the caller's promise. The shim copes with any index and a queue that is gone.
        unsafe {
            (*InFlight::of(command)).poll_index.map_or(0, |index| {
                bindings::blk_poll_hw_queue(self.as_raw(), index.into(), batch)
            })
        }
    }
}

/// # Safety
///
/// The request of `command` must have ended, and this must be the one call for it, in a task that
/// io_uring completes it in with `flags`.
#[inline]
unsafe fn finish(command: *mut bindings::io_uring_cmd, flags: c_uint) {
    // SAFETY: By the caller's promise.
    unsafe {
        let state = InFlight::of(command);
        if !(*state).held.is_null() {
            release((*state).held.cast());
        }
        bindings::io_uring_cmd_done32(command, (*state).result, (*state).extra, flags);
    }
}

/// # Safety
///
/// `held` must be a `KBox` in raw form that the caller gives up, and its request must have ended.
#[inline(never)]
unsafe fn release(held: *mut Held<'_>) {
    // SAFETY: By the caller's promise.
    let held = unsafe { KBox::from_raw(held) };
    held.memory.copy_back(&held.bounce);
}

/// # Safety
///
/// io_uring must be running the task work that `end_callback` or [`UringCmd::complete`] added.
unsafe extern "C" fn finish_in_task(work: bindings::io_tw_req, _token: bindings::io_tw_token_t) {
    // SAFETY: By the caller's promise.
    unsafe {
        finish(
            bindings::io_uring_cmd_from_tw(work),
            bindings::URING_IN_TASK_WORK,
        )
    }
}
