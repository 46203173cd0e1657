// SPDX-License-Identifier: GPL-2.0

//! A request queue with no disk, for commands that the driver makes itself.

use super::{
    passthrough::direction,
    Handle,
    Operations,
    Tag,
    TagSet, //
};
use crate::{
    bindings::{
        self,
        cfi, //
    },
    block::Limits,
};
use core::ptr;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            AtomicFlag,
            Full,
            Relaxed, //
        },
        Arc,
    },
    types::{
        ForeignOwnable,
        ScopeGuard, //
    },
};

/// Counts commands from [`Queue::submit`] that have not ended.
pub struct Outstanding(Atomic<u32>);

impl Outstanding {
    /// Creates a count of zero.
    pub fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self(Atomic::new(0)), GFP_KERNEL)?)
    }

    /// Returns the count.
    pub fn get(&self) -> u32 {
        self.0.load(Acquire)
    }
}

/// The owner of a queue that has no disk.
///
/// # Invariants
///
/// `handle` is a queue of `set` with no queue data. It has been destroyed, or is being destroyed,
/// exactly if `closed` is set.
pub struct Queue<T: Operations> {
    handle: Handle<T>,
    closed: AtomicFlag,
    set: Arc<TagSet<T>>,
}

impl<T: Operations> Queue<T> {
    /// Creates a queue.
    pub fn new(set: &Arc<TagSet<T>>, limits: &Limits) -> Result<Self> {
        let mut limits = limits.to_raw()?;
        // SAFETY: The tag set is valid, and is kept until the queue has been destroyed.
        let raw = from_err_ptr(unsafe {
            bindings::blk_mq_alloc_queue(set.as_raw(), &mut limits, ptr::null_mut())
        })?;
        // SAFETY: The queue is new and of this set. Joining takes a reference in place of ours.
        let member = unsafe {
            let member = set.members().join(raw);
            if member.is_err() {
                bindings::blk_mq_destroy_queue(raw);
            }
            bindings::blk_put_queue(raw);
            member?
        };
        // INVARIANT: Created above.
        Ok(Self {
            // SAFETY: It has no queue data, and `close` destroys it before the set is let go.
            handle: unsafe { Handle::new(member) },
            closed: AtomicFlag::new(false),
            set: set.clone(),
        })
    }

    /// Changes the limits for buffers that are mapped from now on.
    ///
    /// It does not freeze the queue, whose requests may be waiting for the caller.
    pub fn set_limits(&self, limits: &Limits) -> Result {
        limits.check()?;
        let queue = self.handle.as_raw();
        let mut raw = bindings::queue_limits::default();
        // SAFETY: The handle keeps the queue allocated. The commit releases the lock that starting
        // the update takes.
        unsafe {
            bindings::queue_limits_start_update(queue, &mut raw);
            limits.apply(&mut raw);
            to_result(bindings::queue_limits_commit_update(queue, &mut raw))
        }
    }

    /// Returns the tag set.
    pub fn tag_set(&self) -> &Arc<TagSet<T>> {
        &self.set
    }

    /// Returns what commands are sent through. Clones of it outlive the queue.
    pub fn handle(&self) -> &Handle<T> {
        &self.handle
    }

    /// Sends a command with no data, and waits neither for it nor for a tag.
    ///
    /// It counts in `outstanding` until it ends, and fails with `EAGAIN` if that would make more
    /// than `limit`, or if no reserved tag is free.
    pub fn submit(&self, pdu: T::Pdu, outstanding: &Arc<Outstanding>, limit: u32) -> Result {
        let uncount = ScopeGuard::new(|| _ = outstanding.0.fetch_sub(1, Relaxed));
        if outstanding.0.fetch_add(1, Relaxed) >= limit {
            return Err(EAGAIN);
        }
        let flags = self.handle.flag_for(Tag::Reserved)? | bindings::BLK_MQ_REQ_NOWAIT;
        let request = self
            .handle
            .alloc(direction(false), flags, pdu, 0)?
            .into_raw();
        uncount.dismiss();
        // SAFETY: The request is ours to give up. Going to the head keeps it off the task's plug.
        unsafe {
            (*request).end_io = cfi::end_io(Self::end_callback);
            (*request).end_io_data = outstanding.clone().into_foreign();
            bindings::blk_execute_rq_nowait(request, true);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// blk-mq must be ending a request from [`Self::submit`].
    unsafe extern "C" fn end_callback(
        request: *mut bindings::request,
        _status: bindings::blk_status_t,
        _batch: *const bindings::io_comp_batch,
    ) -> cfi::rq_end_io_ret {
        // SAFETY: `submit` stored this reference, and a request ends once.
        let outstanding = unsafe { Arc::<Outstanding>::from_foreign((*request).end_io_data) };
        outstanding.0.fetch_sub(1, Full);
        cfi::rq_end_io_ret::Free
    }

    /// Refuses new commands, and waits for the others and for the queue's timeout handler.
    pub fn close(&self) {
        if !self.closed.xchg(true, Full) {
            // SAFETY: By the type invariant the queue is valid, and no one else destroys it.
            unsafe { bindings::blk_mq_destroy_queue(self.handle.as_raw()) };
            self.set.members().leave(self.handle.member());
        }
    }
}

impl<T: Operations> Drop for Queue<T> {
    fn drop(&mut self) {
        self.close();
    }
}
