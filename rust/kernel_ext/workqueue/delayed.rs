// SPDX-License-Identifier: GPL-2.0

//! Delayed work that is cancelled when its owner drops it.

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
    /// This comes first, and starts with its `work_struct`, so the callback can cast its argument.
    work: Opaque<bindings::delayed_work>,
    call: fn(&T),
    data: T,
}

const _: () = assert!(core::mem::offset_of!(bindings::delayed_work, work) == 0);

/// Delayed work that calls a function on a `T`, each time that it is scheduled.
///
/// Dropping it cancels a pending call and waits for a running one, so a call that drops it
/// deadlocks.
///
/// # Examples
///
/// ```
/// use kernel::sync::{atomic::{Atomic, Relaxed}, Arc};
/// use kernel_ext::{compat::system_dfl, workqueue::DelayedWork};
///
/// let calls = Arc::new(Atomic::new(0u32), GFP_KERNEL)?;
/// let work = DelayedWork::new(system_dfl(), |calls| calls.add(1, Relaxed), calls.clone())?;
///
/// // The second call replaces the first.
/// work.schedule(3_600_000);
/// work.schedule(1);
/// examples::wait_until(|| calls.load(Relaxed) == 1)?;
///
/// work.schedule(3_600_000);
/// drop(work);
/// assert_eq!(calls.load(Relaxed), 1);
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// `inner.work` is initialised with `Self::callback`, and `inner` is neither moved nor changed.
pub struct DelayedWork<T> {
    inner: Pin<KBox<Inner<T>>>,
    /// `None` stands for kblockd, which is not exported.
    queue: Option<&'static Queue>,
}

// SAFETY: Any thread may cancel delayed work. The `T` is shared with a worker and dropped by the
// owner, which the bounds allow.
unsafe impl<T: Send + Sync> Send for DelayedWork<T> {}
// SAFETY: A shared reference can only schedule the work, for which the workqueue has its own locks.
unsafe impl<T: Send + Sync> Sync for DelayedWork<T> {}

impl<T: Send + Sync + 'static> DelayedWork<T> {
    /// Creates work that runs `call` on `queue`. It is not scheduled yet.
    pub fn new(queue: &'static Queue, call: fn(&T), data: T) -> Result<Self> {
        Self::on(Some(queue), call, data)
    }

    /// As [`Self::new`], on the block layer's workqueue, which makes progress without free memory.
    pub(crate) fn on_kblockd(call: fn(&T), data: T) -> Result<Self> {
        Self::on(None, call, data)
    }

    fn on(queue: Option<&'static Queue>, call: fn(&T), data: T) -> Result<Self> {
        let work = Opaque::zeroed();
        let inner = KBox::pin(Inner { work, call, data }, GFP_KERNEL)?;
        let init = match queue {
            Some(_) => bindings::init_delayed_work,
            None => bindings::init_kblockd_work,
        };
        // SAFETY: The work is pinned, valid for writes, and not in use yet.
        unsafe { init(inner.work.get(), Some(Self::callback)) };
        // INVARIANT: The work was initialised above, and no method exposes `inner`.
        Ok(Self { inner, queue })
    }

    /// Schedules a call after `delay`, in place of any pending one. This does not sleep.
    pub fn schedule(&self, delay: Msecs) {
        let work = ptr::from_ref::<Inner<T>>(&self.inner).cast_mut().cast();
        let cpu = bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int;
        let delay = timeout_jiffies(delay) as usize;
        let Some(queue) = self.queue else {
            // SAFETY: `Inner` starts with the work, which is initialised by the type invariant.
            // `drop` cancels it before it is freed.
            unsafe { bindings::kblockd_mod_delayed_work_on(cpu, work, delay) };
            return;
        };
        let queue = ptr::from_ref(queue).cast_mut().cast();
        // SAFETY: `Queue` is a transparent wrapper of a workqueue, and this one is static. `Inner`
        // starts with the work, which is initialised by the type invariant. `drop` cancels it
        // before it is freed.
        unsafe { bindings::mod_delayed_work_on(cpu, queue, work, delay) };
    }

    /// Makes a pending call now, and waits for it or for a running one.
    pub(crate) fn flush(&self) {
        // SAFETY: By the type invariant the work is initialised and has not moved.
        unsafe { bindings::flush_delayed_work(self.inner.work.get()) };
    }

    /// # Safety
    ///
    /// Only the workqueue may call this, for the work of a `Self`.
    unsafe extern "C" fn callback(work: *mut bindings::work_struct) {
        // SAFETY: `work` is at the start of an `Inner<T>`, and `drop` waits for this call before it
        // frees that.
        let inner = unsafe { &*work.cast::<Inner<T>>() };
        (inner.call)(&inner.data);
    }
}

impl<T> DelayedWork<T> {
    /// Cancels a pending call, waits for a running one, and makes [`Self::schedule`] do nothing.
    pub(crate) fn disable(&self) {
        // SAFETY: By the type invariant the work is initialised and has not moved.
        unsafe { bindings::disable_delayed_work_sync(self.inner.work.get()) };
    }
}

impl<T> Drop for DelayedWork<T> {
    fn drop(&mut self) {
        self.disable();
    }
}
