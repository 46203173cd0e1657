// SPDX-License-Identifier: GPL-2.0

//! A spinlock that disables interrupts, for Linux 7.2.

use crate::bindings;
use kernel::{
    prelude::*,
    sync::lock::{
        spinlock::SpinLockBackend,
        Backend,
        Lock, //
    },
    types::NotThreadSafe,
};

/// Creates a [`SpinLockIrq`] initialiser with a new lock class.
#[macro_export]
macro_rules! new_spinlock_irq {
    ($inner:expr) => {
        $crate::compat::SpinLockIrq::new(
            $inner,
            ::kernel::optional_name!(),
            ::kernel::static_lock_class!(),
        )
    };
}
pub use new_spinlock_irq;

/// A spinlock that may be shared with an interrupt handler. Guards may be dropped in any order.
pub type SpinLockIrq<T> = Lock<T, SpinLockIrqBackend>;

/// The backend of [`SpinLockIrq`].
pub struct SpinLockIrqBackend;

// SAFETY: Each shim takes or releases the `spinlock_t`, which gives mutual exclusion. `relock` is
// the default one, which calls `lock`.
unsafe impl Backend for SpinLockIrqBackend {
    type State = bindings::spinlock_t;
    type GuardState = ();

    unsafe fn init(ptr: *mut Self::State, name: *const c_char, key: *mut bindings::lock_class_key) {
        // SAFETY: That backend has the same state, and its method has the same requirements.
        unsafe { SpinLockBackend::init(ptr, name, key) }
    }

    #[inline]
    unsafe fn lock(ptr: *mut Self::State) {
        // SAFETY: The caller guarantees that the lock is initialised.
        unsafe { bindings::spin_lock_irq_disable(ptr) }
    }

    #[inline]
    unsafe fn try_lock(ptr: *mut Self::State) -> Option<()> {
        // SAFETY: The caller guarantees that the lock is initialised.
        unsafe { bindings::spin_trylock_irq_disable(ptr) }.then_some(())
    }

    #[inline]
    unsafe fn unlock(ptr: *mut Self::State, (): &()) {
        // SAFETY: The caller owns the lock, so `lock` or `try_lock` has taken it on this CPU.
        unsafe { bindings::spin_unlock_irq_enable(ptr) }
    }

    #[inline]
    unsafe fn assert_is_held(ptr: *mut Self::State) {
        // SAFETY: That backend has the same state, and its method has the same requirements.
        unsafe { SpinLockBackend::assert_is_held(ptr) }
    }
}

/// Proves that interrupts are disabled on this CPU.
pub struct LocalInterruptDisabled(NotThreadSafe);

impl LocalInterruptDisabled {
    /// # Safety
    ///
    /// Interrupts must stay disabled on this CPU throughout `'a`.
    #[inline]
    pub(crate) unsafe fn assume_disabled<'a>() -> &'a Self {
        &Self(NotThreadSafe)
    }
}
