// SPDX-License-Identifier: GPL-2.0

//! Passthrough requests that come from io_uring and complete there.
//!
//! C header: [`include/linux/io_uring/cmd.h`](srctree/include/linux/io_uring/cmd.h)

use super::{
    passthrough::direction,
    request::Private,
    Ended,
    Operations,
    RequestQueue,
    UserCommand, //
};
use crate::bindings::{
    self,
    cfi, //
};
use core::{
    marker::PhantomData,
    mem::MaybeUninit,
    ptr, //
};
use kernel::{
    error::to_result,
    prelude::*, //
};

/// What is kept in a command while its request is in flight.
#[repr(C)]
struct InFlight {
    user_bio: *mut bindings::bio,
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
}

impl<T: Operations> RequestQueue<T> {
    /// Submits `command`, which completes `uring` with [`Operations::uring_result`].
    ///
    /// If the ring must not wait and no tag is free, this fails with `EAGAIN`.
    #[inline(always)]
    pub fn submit_uring(&self, uring: &mut UringCmd<'_>, command: UserCommand<T::Pdu>) -> Result {
        let (raw, flags) = (uring.raw.ok_or(EINVAL)?, uring.flags);
        let UserCommand {
            pdu,
            is_write,
            buffer,
            metadata,
            timeout,
        } = command;

        let mut iter = MaybeUninit::uninit();
        // SAFETY: The command is valid by its invariant.
        let fixed = buffer.filter(|_| unsafe { bindings::uring_cmd_is_fixed(raw) });
        if let Some(buffer) = fixed {
            let (address, len, vectored) = (buffer.address, buffer.len, buffer.is_vectored);
            let iter = iter.as_mut_ptr();
            // SAFETY: The command is being issued with `flags`, and names a registered buffer.
            to_result(unsafe {
                bindings::uring_cmd_import_fixed(raw, address, len, vectored, is_write, iter, flags)
            })?;
        }

        let (mut op, mut alloc_flags) = (direction(is_write), 0);
        if flags & bindings::URING_NONBLOCK != 0 {
            op |= bindings::REQ_NOWAIT;
            alloc_flags = bindings::BLK_MQ_REQ_NOWAIT;
        }
        if flags & bindings::URING_IOPOLL != 0 {
            op |= bindings::REQ_POLLED;
        }
        let mut request = self.alloc(op, alloc_flags, pdu, timeout)?;
        match buffer {
            // SAFETY: Importing filled `iter`, and the command holds the buffer until it is done.
            Some(_) if fixed.is_some() => unsafe { request.map_iter(iter.as_ptr()) }?,
            Some(buffer) => request.map_user(buffer, is_write)?,
            None => {}
        }
        request.map_user_metadata(metadata.filter(|_| buffer.is_some()))?;

        // INVARIANT: The command is queued below, and may complete at once.
        uring.raw = None;
        let (request, user_bio) = request.into_raw();
        // SAFETY: The request and the command's room are ours until the request is submitted.
        unsafe {
            let index = (*(*request).mq_hctx).queue_num;
            InFlight::of(raw).write(InFlight {
                user_bio,
                poll_index: u16::try_from(index)
                    .ok()
                    .filter(|_| bindings::blk_rq_is_poll(request)),
                result: 0,
                extra: 0,
            });
            (*request).end_io = cfi::end_io(Self::end_callback);
            (*request).end_io_data = raw.cast();
            bindings::blk_execute_rq_nowait(request, false);
        }
        Ok(())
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
        // names the command's ring is being ended by that ring's poller, in a task of its owner.
        unsafe {
            let command = (*request).end_io_data.cast();
            let state = InFlight::of(command);
            let result = match status {
                bindings::BLK_STS_OK => Ok(()),
                _ => to_result(bindings::blk_status_to_errno(status)),
            };
            let pdu = (*Private::<T>::of(request)).pdu;
            ((*state).result, (*state).extra) = T::uring_result(&Ended { pdu, result });

            let poller = batch
                .as_ref()
                .map_or(ptr::null_mut(), |batch| batch.poll_ctx);
            if (*state).poll_index.is_some() && poller == bindings::io_uring_cmd_ctx_handle(command)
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
    /// `command` must be valid and have been queued by [`Self::submit_uring`]. `batch` must be the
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
        bindings::blk_rq_unmap_user((*state).user_bio);
        bindings::io_uring_cmd_done32(command, (*state).result, (*state).extra, flags);
    }
}

/// # Safety
///
/// io_uring must be running the task work that `end_callback` added.
unsafe extern "C" fn finish_in_task(work: bindings::io_tw_req, _token: bindings::io_tw_token_t) {
    // SAFETY: By the caller's promise.
    unsafe {
        finish(
            bindings::io_uring_cmd_from_tw(work),
            bindings::URING_IN_TASK_WORK,
        )
    }
}
