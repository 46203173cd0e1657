// SPDX-License-Identifier: GPL-2.0

//! Delayed work that ends with its owner.

use crate::{
    bindings,
    time::timeout_jiffies, //
};
use core::ptr;
use kernel::{
    prelude::*,
    time::Msecs,
    types::Opaque,
    workqueue::Queue, //
};

#[repr(C)]
struct Inner<T> {
    /// First, as its `work_struct` is in it, so that the callback can cast its argument.
    work: Opaque<bindings::delayed_work>,
    call: fn(&T),
    data: T,
}

const _: () = assert!(core::mem::offset_of!(bindings::delayed_work, work) == 0);

/// Calls a function on a `T` after a delay, as often as it is scheduled.
///
/// Dropping it cancels a call that is due and waits for one that runs, so the function may not do
/// that.
///
/// # Invariants
///
/// `inner.work` is initialised with `Self::callback`, and `inner` is neither moved nor changed.
pub struct DelayedCall<T> {
    inner: Pin<KBox<Inner<T>>>,
    queue: &'static Queue,
}

// SAFETY: Delayed work is tied to no thread, and the data is shared with a worker and dropped here.
unsafe impl<T: Send + Sync> Send for DelayedCall<T> {}
// SAFETY: A shared reference can only schedule the work, for which the workqueue has its own locks.
unsafe impl<T: Send + Sync> Sync for DelayedCall<T> {}

impl<T: Send + Sync + 'static> DelayedCall<T> {
    /// Prepares calls on `queue`. None is due yet.
    pub fn new(queue: &'static Queue, call: fn(&T), data: T) -> Result<Self> {
        let work = Opaque::zeroed();
        let inner = KBox::pin(Inner { work, call, data }, GFP_KERNEL)?;
        // SAFETY: The work is pinned, valid for writes, and not in use yet.
        unsafe { bindings::init_delayed_work(inner.work.get(), Some(Self::callback)) };
        // INVARIANT: Initialised above, and no method gives `inner` out.
        Ok(Self { inner, queue })
    }

    /// Makes a call due after `delay`, in place of any that is due. It does not sleep.
    pub fn schedule(&self, delay: Msecs) {
        let queue = ptr::from_ref(self.queue).cast_mut().cast();
        let work = ptr::from_ref::<Inner<T>>(&self.inner).cast_mut().cast();
        let cpu = bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int;
        // SAFETY: `Queue` wraps a workqueue, which lives for good. `Inner` starts with the work,
        // which is initialised by the type invariant, and `drop` ends it before it is freed.
        unsafe { bindings::mod_delayed_work_on(cpu, queue, work, timeout_jiffies(delay) as usize) };
    }

    /// # Safety
    ///
    /// `work` must be that of a `Self`, and be run by its workqueue.
    unsafe extern "C" fn callback(work: *mut bindings::work_struct) {
        // SAFETY: The work starts an `Inner<T>`, which is freed only after this call has returned.
        let inner = unsafe { &*work.cast::<Inner<T>>() };
        (inner.call)(&inner.data);
    }
}

impl<T> Drop for DelayedCall<T> {
    fn drop(&mut self) {
        // SAFETY: The work is initialised by the type invariant.
        unsafe { bindings::disable_delayed_work_sync(self.inner.work.get()) };
    }
}
