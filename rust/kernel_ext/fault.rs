// SPDX-License-Identifier: GPL-2.0

//! Fault injection.
//!
//! C header: [`include/linux/fault-inject.h`](srctree/include/linux/fault-inject.h)

use crate::bindings;
use core::ptr::NonNull;
use kernel::prelude::*;

/// When to inject a fault. [`Dir::add_faults`](crate::debugfs::Dir::add_faults) lets root say.
///
/// # Invariants
///
/// It points to a `struct fault_attr` from `kmalloc`, which this value owns.
pub struct Schedule(NonNull<c_void>);

// SAFETY: The kernel uses and changes such a structure from any thread, without a lock.
unsafe impl Send for Schedule {}
// SAFETY: As above.
unsafe impl Sync for Schedule {}

impl Schedule {
    /// Takes `interval,probability,space,times`, or an empty string for no faults.
    pub fn new(settings: &CStr) -> Result<Self> {
        // SAFETY: `settings` is a C string, which is only read.
        let raw = unsafe { bindings::fault_attr_alloc(settings.as_char_ptr()) };
        // INVARIANT: Allocated above.
        NonNull::new(raw).map(Self).ok_or(ENOMEM)
    }

    pub(crate) fn as_raw(&self) -> *mut c_void {
        self.0.as_ptr()
    }

    /// Returns the probability of a fault, in percent.
    pub fn probability(&self) -> usize {
        // SAFETY: It is valid by the type invariant.
        unsafe { bindings::fault_attr_probability(self.as_raw()) }
    }

    /// Sets the probability of a fault, in percent.
    pub fn set_probability(&self, percent: usize) {
        // SAFETY: It is valid by the type invariant.
        unsafe { bindings::fault_attr_set_probability(self.as_raw(), percent) }
    }

    /// Counts an opportunity, and tells whether it is to fail.
    pub fn is_due(&self) -> bool {
        // SAFETY: It is valid by the type invariant.
        unsafe { bindings::should_fail(self.as_raw()) }
    }
}

impl Drop for Schedule {
    fn drop(&mut self) {
        // SAFETY: It is ours by the type invariant.
        unsafe { bindings::kfree(self.as_raw()) }
    }
}
