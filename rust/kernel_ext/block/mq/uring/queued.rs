// SPDX-License-Identifier: GPL-2.0

//! An io_uring command from the time that it is queued: its state, polling, and its completion.

use crate::{
    bindings,
    block::mq::{
        BounceBuffer,
        Operations,
        RequestQueue,
        UserMemory, //
    },
};
use core::ptr;
use kernel::prelude::*;

/// The pinned pages and bounce buffers of a request, unless it only uses a registered buffer.
pub(super) struct PinnedMemory<'a> {
    pub(super) memory: UserMemory<'a>,
    pub(super) bounce: BounceBuffer,
}

/// The state of a command whose request is in flight. It is stored in `io_uring_cmd::pdu`.
#[repr(C)]
pub(super) struct CommandState {
    /// Null, or a raw `KBox<PinnedMemory>` that is valid until the command is done.
    pub(super) pinned: *mut c_void,
    /// The address of the request queue, which may be gone before the command is done.
    pub(super) queue: usize,
    /// The hardware queue to poll. Both are written before the request is submitted and never
    /// after.
    pub(super) poll_index: Option<u16>,
    /// The `res` field of the completion entry.
    pub(super) result: i32,
    /// The first word of `big_cqe`, which a 32-byte completion entry has in addition.
    pub(super) extra: u64,
}

impl CommandState {
    /// Returns a pointer to the state of `command`.
    ///
    /// # Safety
    ///
    /// `command` must be valid.
    #[inline(always)]
    pub(super) unsafe fn of(command: *mut bindings::io_uring_cmd) -> *mut Self {
        const {
            assert!(size_of::<Self>() <= bindings::URING_PDU_SIZE);
            assert!(bindings::URING_PDU_ALIGN % align_of::<Self>() == 0);
        }
        // SAFETY: The caller passes a valid command, and this only computes an address in it.
        unsafe { &raw mut (*command).pdu }.cast()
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
        // SAFETY: By the type invariants the command has been queued, which initialised these two
        // fields for good.
        let (address, index) = unsafe {
            let state = CommandState::of(self.command);
            ((*state).queue, (*state).poll_index?)
        };
        if address != queue.as_raw().addr() {
            return None;
        }
        // SAFETY: The queue is allocated, and by the type invariants the batch is our own. The shim
        // checks the index, and that the queue has not been destroyed.
        Some(unsafe { bindings::blk_poll_hw_queue(queue.as_raw(), index.into(), self.batch) } > 0)
    }
}

/// Completes `command` with a result and an extra word, now or in task work.
///
/// # Safety
///
/// `command` must have been queued, the device must have finished with its memory, and this must be
/// the only call for it. `batch` must be null or belong to the current task.
#[inline(always)]
pub(in crate::block::mq) unsafe fn complete<T: Operations>(
    command: *mut bindings::io_uring_cmd,
    outcome: (i32, u64),
    batch: *const bindings::io_comp_batch,
) {
    // SAFETY: The command is not done yet, so it is valid.
    let state = unsafe { CommandState::of(command) };
    // SAFETY: Queueing initialised the state. A concurrent poll reads neither of these fields.
    unsafe { ((*state).result, (*state).extra) = outcome };
    // SAFETY: The command has been queued and is not done, and the batch is null or valid.
    if unsafe { can_finish_inline(command, batch) } {
        // SAFETY: This is the only call. The current task is polling the command's ring, and so may
        // complete it without issue flags. It need not be the submitter, because the user's pages
        // are pinned.
        unsafe { finish::<T>(command, 0) };
    } else {
        // SAFETY: This is the only call, so nothing else will complete the command.
        unsafe { bindings::io_uring_cmd_do_in_task_lazy(command, Some(finish_in_task::<T>)) };
    }
}

/// Returns whether the current task is polling the ring of `command`, and can complete the command
/// without task work.
///
/// # Safety
///
/// `command` must have been queued and must not be done. `batch` must be null or valid.
#[inline(always)]
unsafe fn can_finish_inline(
    command: *mut bindings::io_uring_cmd,
    batch: *const bindings::io_comp_batch,
) -> bool {
    // SAFETY: The command has been queued, so it has a `CommandState`. Others only read that.
    let state = unsafe { &*CommandState::of(command) };
    // SAFETY: The caller passes null or a valid batch.
    let polled_ring = unsafe { batch.as_ref() }.map_or(ptr::null_mut(), |batch| batch.poll_ctx);
    // SAFETY: The command is not done, so it is valid.
    let ring = || unsafe { bindings::io_uring_cmd_ctx_handle(command) };
    if state.poll_index.is_none() || polled_ring != ring() {
        return false;
    }
    // SAFETY: `pinned` is null or valid until the command is done.
    let pinned = unsafe { state.pinned.cast::<PinnedMemory<'_>>().as_ref() };
    // The polling task still holds the tags of its batch, so it must not wait for a page lock,
    // whose holder may be waiting for a tag.
    !pinned.is_some_and(|pinned| pinned.memory.may_lock_page_cache())
}

/// Releases the memory of `command`, and posts its completion.
///
/// # Safety
///
/// The device must have finished with `command`, and this must be the only call for it. io_uring
/// must allow the current task to complete the command with `flags`.
#[inline]
unsafe fn finish<T: Operations>(command: *mut bindings::io_uring_cmd, flags: c_uint) {
    // SAFETY: The command is not done before the last call below, so it is valid.
    let state = unsafe { CommandState::of(command) };
    // SAFETY: Queueing the command initialised its state.
    let pinned = unsafe { (*state).pinned };
    if !pinned.is_null() {
        // SAFETY: `pinned` is a raw `KBox<PinnedMemory>`. The request has ended, and this is the
        // only call.
        unsafe { release(pinned.cast()) };
    }
    // SAFETY: The state holds the result, and the caller may complete the command with `flags`.
    unsafe {
        let CommandState { result, extra, .. } = *state;
        bindings::io_uring_cmd_done(command, result, extra, flags, T::URING_CQE32);
    }
}

/// Copies the bounce buffers back to the user's pages, and unpins those.
///
/// # Safety
///
/// `pinned` must be a raw `KBox`, whose ownership the caller transfers. Its request must have
/// ended.
#[inline(never)]
unsafe fn release(pinned: *mut PinnedMemory<'_>) {
    // SAFETY: The caller transfers the box, and the device no longer uses its memory.
    let pinned = unsafe { KBox::from_raw(pinned) };
    pinned.memory.copy_back(&pinned.bounce);
}

/// # Safety
///
/// io_uring must be running the task work that [`complete`] or `UringCmd::complete` added.
pub(super) unsafe extern "C" fn finish_in_task<T: Operations>(
    work: bindings::io_tw_req,
    _token: bindings::io_tw_token_t,
) {
    // SAFETY: io_uring passes the task work of a command.
    let command = unsafe { bindings::io_uring_cmd_from_tw(work) };
    // SAFETY: That work is added once, when the command's result is stored and no request uses its
    // memory. These are the flags with which task work completes a command.
    unsafe { finish::<T>(command, bindings::URING_IN_TASK_WORK) }
}
