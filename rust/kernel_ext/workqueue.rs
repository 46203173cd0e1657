// SPDX-License-Identifier: GPL-2.0

//! Workqueues that a driver owns, and work that it can flush or cancel.
//!
//! `kernel::workqueue` offers only the system's workqueues, and can neither flush nor cancel.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

mod delayed;

pub use delayed::DelayedWork;

use crate::bindings;
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    workqueue::{
        Work,
        WorkItemPointer, //
    },
};

/// An unbound workqueue with `WQ_MEM_RECLAIM`, which makes progress without free memory. It is not
/// freezable.
///
/// Dropping it waits for its work items, so a work item that drops it deadlocks.
///
/// # Examples
///
/// ```
/// use kernel::{
///     sync::{atomic::{AtomicFlag, Relaxed}, Arc},
///     workqueue::{impl_has_work, new_work, Work, WorkItem},
/// };
/// use kernel_ext::workqueue::{self, ReclaimQueue};
///
/// #[pin_data]
/// struct Job {
///     has_run: AtomicFlag,
///     #[pin]
///     work: Work<Self>,
/// }
///
/// impl_has_work! {
///     impl HasWork<Self> for Job { self.work }
/// }
///
/// impl WorkItem for Job {
///     type Pointer = Arc<Self>;
///
///     fn run(this: Arc<Self>) {
///         kernel_ext::time::sleep(10);
///         this.has_run.store(true, Relaxed);
///     }
/// }
///
/// let queue = ReclaimQueue::new(c"example")?;
/// let job = pin_init!(Job { has_run: AtomicFlag::new(false), work <- new_work!() });
/// let job = Arc::pin_init(job, GFP_KERNEL)?;
/// queue.enqueue(job.clone());
/// workqueue::flush(&job.work);
/// assert!(job.has_run.load(Relaxed));
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// The pointer is a workqueue that this value owns, and no delayed work targets it.
pub struct ReclaimQueue(NonNull<bindings::workqueue_struct>);

// SAFETY: Any thread may use and destroy a workqueue.
unsafe impl Send for ReclaimQueue {}
// SAFETY: A shared reference can only queue work, for which the workqueue has its own locks.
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
        // SAFETY: By the type invariant the workqueue is valid while `self` is borrowed.
        unsafe { kernel::workqueue::Queue::from_raw(self.0.as_ptr()) }.enqueue(item);
    }
}

impl Drop for ReclaimQueue {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own the workqueue, and no timer will queue work on it.
        unsafe { bindings::destroy_workqueue(self.0.as_ptr()) }
    }
}

/// Waits until the last queued execution of `work` has finished.
pub fn flush<T: ?Sized, const ID: u64>(work: &Work<T, ID>) {
    // SAFETY: The pointer comes from a reference, so it is valid.
    let raw = unsafe { Work::raw_get(work) };
    // SAFETY: A `Work` is an initialised `work_struct`, and the reference keeps it alive.
    unsafe { bindings::flush_work(raw) };
}
