// SPDX-License-Identifier: GPL-2.0

//! Delayed work that calls a method of the object which contains it.

use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        Arc,
        SpinLock, //
    },
    time::Msecs,
    workqueue::Queue, //
};
use kernel_ext::workqueue::DelayedWork;

/// Delayed work on a `T`. [`Self::schedule`] has an effect only between `start` and `stop`.
///
/// A started timer holds a reference to the `T` that contains it, so it must be stopped before the
/// `T` can be freed.
#[pin_data]
pub(crate) struct Timer<T: 'static> {
    #[pin]
    call: SpinLock<Option<DelayedWork<Arc<T>>>>,
}

impl<T: Send + Sync> Timer<T> {
    pub(crate) fn new() -> impl PinInit<Self> {
        pin_init!(Self { call <- new_spinlock!(None) })
    }

    /// Arranges for `function` to be called with `owner`, on `queue`, whenever the timer expires.
    pub(crate) fn start(
        &self,
        queue: &'static Queue,
        function: fn(&Arc<T>),
        owner: &Arc<T>,
    ) -> Result {
        let call = DelayedWork::new(queue, function, owner.clone())?;
        *self.call.lock() = Some(call);
        Ok(())
    }

    /// Makes the timer expire after `delay`, in place of any earlier expiry.
    pub(crate) fn schedule(&self, delay: Msecs) {
        if let Some(call) = &*self.call.lock() {
            call.schedule(delay);
        }
    }

    /// Cancels the timer, and waits for its function if that is running.
    pub(crate) fn stop(&self) {
        let call = self.call.lock().take();
        // This is outside the lock, because it waits for the function, which may take the lock.
        drop(call);
    }
}
