// SPDX-License-Identifier: GPL-2.0

//! A request queue with no disk, for commands that the driver makes itself.

use super::{
    passthrough::direction,
    Operations,
    QueueRef,
    TagPool,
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

/// The number of commands from [`PassthroughQueue::submit`] that have not ended yet.
pub struct InFlightCount(Atomic<u32>);

impl InFlightCount {
    /// Creates a count of zero.
    pub fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self(Atomic::new(0)), GFP_KERNEL)?)
    }

    /// Returns the count.
    pub fn get(&self) -> u32 {
        self.0.load(Acquire)
    }
}

/// The owner of a request queue that has no disk. Dropping it destroys the queue.
///
/// # Invariants
///
/// `queue_ref` is a queue of `set` whose `queuedata` is null. `closed` is set exactly if the queue
/// has been destroyed or is being destroyed.
pub struct PassthroughQueue<T: Operations> {
    queue_ref: QueueRef<T>,
    closed: AtomicFlag,
    set: Arc<TagSet<T>>,
}

impl<T: Operations> PassthroughQueue<T> {
    /// Creates a request queue on `set`.
    pub fn new(set: &Arc<TagSet<T>>, limits: &Limits) -> Result<Self> {
        let mut limits = limits.to_raw::<T>()?;
        // SAFETY: The tag set is allocated, and the `set` field keeps it until the queue has been
        // destroyed.
        let raw = from_err_ptr(set.without_remap(|| unsafe {
            bindings::blk_mq_alloc_queue(set.as_raw(), &mut limits, ptr::null_mut())
        }))?;
        // SAFETY: We hold the queue's first reference. `add` takes one of its own.
        let _put = ScopeGuard::new(|| unsafe { bindings::blk_put_queue(raw) });
        // SAFETY: The queue was just allocated on this set.
        let raw_queue = unsafe { set.queues().add(raw) }.inspect_err(|_| {
            // SAFETY: The queue could not be added, so nothing else knows it or destroys it.
            set.without_remap(|| unsafe { bindings::blk_mq_destroy_queue(raw) });
        })?;
        // INVARIANT: The queue was allocated above with null `queuedata`, and is not destroyed.
        Ok(Self {
            // SAFETY: The queue's `queuedata` is null, and `close` destroys the queue before `set`
            // is dropped.
            queue_ref: unsafe { QueueRef::new(raw_queue) },
            closed: AtomicFlag::new(false),
            set: set.clone(),
        })
    }

    /// Changes the limits for buffers that are mapped from now on.
    ///
    /// This does not freeze the queue, because its requests may be waiting for the caller.
    pub fn set_limits(&self, limits: &Limits) -> Result {
        limits.check::<T>()?;
        let queue = self.queue_ref.as_raw();
        let mut raw = bindings::queue_limits::default();
        // SAFETY: `queue_ref` keeps the queue allocated. This takes the limits lock.
        unsafe { bindings::queue_limits_start_update(queue, &mut raw) };
        limits.apply(&mut raw);
        // SAFETY: We hold the limits lock of the queue, which this releases.
        to_result(unsafe { bindings::queue_limits_commit_update(queue, &mut raw) })
    }

    /// Returns the tag set.
    pub fn tag_set(&self) -> &Arc<TagSet<T>> {
        &self.set
    }

    /// Returns the reference through which commands are sent. Its clones may outlive `self`.
    pub fn queue_ref(&self) -> &QueueRef<T> {
        &self.queue_ref
    }

    /// Submits a command that has no data, without waiting for a tag or for the completion.
    ///
    /// `outstanding` counts the command until it ends. Fails with [`EAGAIN`] if the count would
    /// exceed `limit`, or if no reserved tag is free.
    pub fn submit(&self, pdu: T::Pdu, outstanding: &Arc<InFlightCount>, limit: u32) -> Result {
        let uncount = ScopeGuard::new(|| _ = outstanding.0.fetch_sub(1, Relaxed));
        if outstanding.0.fetch_add(1, Relaxed) >= limit {
            return Err(EAGAIN);
        }
        let flags = self.queue_ref.flag_for(TagPool::Reserved)? | bindings::BLK_MQ_REQ_NOWAIT;
        let request = self.queue_ref.alloc(direction(false), flags, pdu, 0)?;
        uncount.dismiss();
        // Inserting at the head keeps the request off the task's plug list.
        // SAFETY: The data is the reference that `end_callback` expects.
        unsafe { request.submit(Self::end_callback, outstanding.clone().into_foreign(), true) };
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
        // SAFETY: blk-mq lends us the request that it is ending.
        let data = unsafe { (*request).end_io_data };
        // SAFETY: `submit` stored an `Arc` there with `into_foreign`, and a request ends only once.
        let outstanding = unsafe { Arc::<InFlightCount>::from_foreign(data) };
        outstanding.0.fetch_sub(1, Full);
        cfi::rq_end_io_ret::Free
    }

    /// Destroys the queue. New commands fail, and this waits for the pending ones and for the
    /// timeout handler.
    pub fn close(&self) {
        if !self.closed.xchg(true, Full) {
            // SAFETY: `closed` was clear, so by the type invariant the queue is not destroyed. The
            // exchange lets only one caller get here.
            let destroy = || unsafe { bindings::blk_mq_destroy_queue(self.queue_ref.as_raw()) };
            self.set.without_remap(destroy);
            self.set.queues().remove(self.queue_ref.raw_queue());
        }
    }
}

impl<T: Operations> Drop for PassthroughQueue<T> {
    fn drop(&mut self) {
        self.close();
    }
}
