// SPDX-License-Identifier: GPL-2.0

//! An io_uring command from the time that it is queued: its state, polling, and its completion.

use crate::{
    bindings,
    block::mq::{
        Batch,
        BounceBuffer,
        Operations,
        RequestQueue,
        UserMemory, //
    },
};
use core::{
    cell::Cell,
    marker::PhantomData, //
};
use kernel::prelude::*;

/// The pinned pages and bounce buffers of a request, unless it only uses a registered buffer.
pub(super) struct PinnedMemory<'a> {
    pub(super) memory: UserMemory<'a>,
    pub(super) bounce: BounceBuffer,
}

/// The state of a command whose request is in flight. It is stored in `io_uring_cmd::pdu`.
///
/// A poller may refer to it during the completion, but reads only the fields that never change.
#[repr(C)]
pub(super) struct CommandState {
    pinned: *mut c_void,
    /// The address of the request queue, which may be gone before the command is done.
    queue: usize,
    /// The hardware queue to poll.
    poll_index: Option<u16>,
    /// The `res` field of the completion entry.
    result: Cell<i32>,
    /// The first word of `big_cqe`, which a 32-byte completion entry has in addition.
    extra: Cell<u64>,
}

impl CommandState {
    /// Returns the state of a new command. Before it is stored in one, `pinned` has to be null, or
    /// a raw `KBox<PinnedMemory>` that the command owns.
    #[inline(always)]
    pub(super) fn new(
        queue: *mut bindings::request_queue,
        poll_index: Option<u32>,
        pinned: *mut c_void,
    ) -> Self {
        Self {
            pinned,
            queue: queue.addr(),
            poll_index: poll_index.and_then(|index| index.try_into().ok()),
            result: Cell::new(0),
            extra: Cell::new(0),
        }
    }

    /// Returns where the state of `command` is.
    #[inline(always)]
    pub(super) fn of(command: *mut bindings::io_uring_cmd) -> *mut Self {
        const {
            assert!(size_of::<Self>() <= bindings::URING_PDU_SIZE);
            assert!(bindings::URING_PDU_ALIGN % align_of::<Self>() == 0);
        }
        let offset = core::mem::offset_of!(bindings::io_uring_cmd, pdu);
        command.wrapping_byte_add(offset).cast()
    }
}

/// A command for whose completion io_uring is polling.
///
/// # Invariants
///
/// `command` is valid and has been queued through a [`UringCmd`](super::UringCmd). `batch` belongs
/// to the current task.
pub struct UringPoll {
    command: *mut bindings::io_uring_cmd,
    batch: *mut bindings::io_comp_batch,
}

impl UringPoll {
    /// # Safety
    ///
    /// The arguments must meet the type invariants for as long as the result exists.
    #[inline(always)]
    pub(crate) unsafe fn new(
        command: *mut bindings::io_uring_cmd,
        batch: *mut bindings::io_comp_batch,
    ) -> Self {
        Self { command, batch }
    }

    /// Polls the hardware queue that the command went to, and returns whether it had completions.
    ///
    /// Returns `None` if the command did not go to `queue`, or cannot be polled for.
    #[inline(always)]
    pub fn poll<T: Operations>(&self, queue: &RequestQueue<T>) -> Option<bool> {
        // SAFETY: By the type invariants the command has been queued, which initialised its state.
        // We do not touch the cells, which a completion may be writing.
        let state = unsafe { &*CommandState::of(self.command) };
        let (address, index) = (state.queue, state.poll_index?);
        if address != queue.as_raw().addr() {
            return None;
        }
        // SAFETY: The queue is allocated, and by the type invariants the batch is our own. The shim
        // checks the index, and that the queue has not been destroyed.
        Some(unsafe { bindings::blk_poll_hw_queue(queue.as_raw(), index.into(), self.batch) } > 0)
    }
}

/// A queued command whose memory the device no longer uses.
///
/// # Invariants
///
/// The command has been queued through a [`UringCmd<T>`](super::UringCmd) and is not done. Only
/// this value completes it.
pub(in crate::block::mq) struct EndedCmd<T>(*mut bindings::io_uring_cmd, PhantomData<fn(T) -> T>);

impl<T: Operations> EndedCmd<T> {
    /// # Safety
    ///
    /// `raw` must meet the type invariant, and the device must have finished with its memory.
    #[inline(always)]
    pub(in crate::block::mq) unsafe fn from_raw(raw: *mut bindings::io_uring_cmd) -> Self {
        // INVARIANT: The caller leaves the completion to us.
        Self(raw, PhantomData)
    }

    #[inline(always)]
    fn state(&self) -> &CommandState {
        // SAFETY: By the type invariant the command is valid, and queueing it has initialised its
        // state. No other thread touches the cells.
        unsafe { &*CommandState::of(self.0) }
    }

    /// Completes the command with a result and an extra word, now or in task work.
    #[inline(always)]
    pub(in crate::block::mq) fn complete(self, (result, extra): (i32, u64), batch: Option<&Batch>) {
        self.state().result.set(result);
        self.state().extra.set(extra);
        if batch.is_some_and(|batch| self.can_finish_inline(batch)) {
            // SAFETY: The current task is polling the command's ring, and so may complete it
            // without issue flags. It need not be the submitter, because the user's pages are
            // pinned.
            unsafe { self.finish(0) };
        } else {
            // SAFETY: By the type invariant nothing else completes the command, which passes to
            // `finish_in_task`.
            unsafe { bindings::io_uring_cmd_do_in_task_lazy(self.0, Some(Self::finish_in_task)) };
        }
    }

    /// Returns whether the current task is polling the command's ring, and can complete the command
    /// without task work.
    #[inline(always)]
    fn can_finish_inline(&self, batch: &Batch) -> bool {
        // SAFETY: By the type invariant the command is not done, so it is valid.
        let ring = || unsafe { bindings::io_uring_cmd_ctx_handle(self.0) };
        if self.state().poll_index.is_none() || batch.get().poll_ctx != ring() {
            return false;
        }
        // SAFETY: `pinned` is null or valid until the command is done.
        let pinned = unsafe { self.state().pinned.cast::<PinnedMemory<'_>>().as_ref() };
        // The polling task still holds the tags of its batch, so it must not wait for a page lock,
        // whose holder may be waiting for a tag.
        !pinned.is_some_and(|pinned| pinned.memory.may_lock_page_cache())
    }

    /// Releases the command's memory, and posts its completion.
    ///
    /// # Safety
    ///
    /// io_uring must allow the current task to complete the command with `flags`.
    #[inline]
    unsafe fn finish(self, flags: c_uint) {
        let state = self.state();
        if !state.pinned.is_null() {
            // SAFETY: `pinned` is a raw box that the command owns, and this consumes the command.
            copy_back(unsafe { KBox::from_raw(state.pinned.cast()) });
        }
        let (result, extra) = (state.result.get(), state.extra.get());
        // SAFETY: By the type invariant only we complete the command, and the caller may do so with
        // `flags`.
        unsafe { bindings::io_uring_cmd_done(self.0, result, extra, flags, T::URING_CQE32) };
    }

    /// # Safety
    ///
    /// io_uring must be running the task work that [`Self::complete`] has added.
    unsafe extern "C" fn finish_in_task(
        work: bindings::io_tw_req,
        _token: bindings::io_tw_token_t,
    ) {
        // INVARIANT: `complete` has passed the command on to this call.
        // SAFETY: io_uring passes the task work of a command.
        let this = Self(unsafe { bindings::io_uring_cmd_from_tw(work) }, PhantomData);
        // SAFETY: These are the flags with which task work completes a command.
        unsafe { this.finish(bindings::URING_IN_TASK_WORK) }
    }
}

/// Copies the bounce buffers back to the user's pages, and unpins those.
#[inline(never)]
fn copy_back(pinned: KBox<PinnedMemory<'_>>) {
    pinned.memory.copy_back(&pinned.bounce);
}
