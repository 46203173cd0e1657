// SPDX-License-Identifier: GPL-2.0

//! Workqueues that a driver owns, and work that it can cancel.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

mod delayed;

pub use delayed::DelayedCall;

use crate::bindings;
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    workqueue::{
        Work,
        WorkItemPointer, //
    },
};

/// An unbound workqueue that makes progress without free memory and is never frozen.
///
/// Dropping it waits for its items, so none of them may do that.
///
/// # Invariants
///
/// The pointer is a workqueue that this value owns, and no delayed work targets it.
pub struct ReclaimQueue(NonNull<bindings::workqueue_struct>);

// SAFETY: A workqueue has its own locks and is tied to no thread.
unsafe impl Send for ReclaimQueue {}
// SAFETY: As above.
unsafe impl Sync for ReclaimQueue {}

impl ReclaimQueue {
    /// Creates a workqueue.
    pub fn new(name: &CStr) -> Result<Self> {
        let flags = bindings::wq_flags_WQ_UNBOUND | bindings::wq_flags_WQ_MEM_RECLAIM;
        // SAFETY: `name` is a C string, which is copied.
        let raw = unsafe { bindings::alloc_workqueue(name.as_char_ptr(), flags) };
        // INVARIANT: The queue is new, and this type offers no delayed work.
        NonNull::new(raw).map(Self).ok_or(ENOMEM)
    }

    /// Queues `item` unless it is queued already.
    pub fn enqueue<W, const ID: u64>(&self, item: W)
    where
        W: WorkItemPointer<ID> + Send + 'static,
    {
        // SAFETY: The queue is valid by the type invariant.
        unsafe { kernel::workqueue::Queue::from_raw(self.0.as_ptr()) }.enqueue(item);
    }
}

impl Drop for ReclaimQueue {
    fn drop(&mut self) {
        // SAFETY: The queue is ours, and no timer will queue on it, by the type invariant.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) }
    }
}

/// Waits until `work` has finished the run that was last queued.
pub fn flush<T: ?Sized, const ID: u64>(work: &Work<T, ID>) {
    // SAFETY: A `Work` is an initialised `work_struct`, and the reference keeps it alive.
    unsafe { bindings::flush_work(Work::raw_get(work)) };
}
