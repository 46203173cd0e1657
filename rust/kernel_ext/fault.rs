// SPDX-License-Identifier: GPL-2.0

//! Fault injection.
//!
//! C header: [`include/linux/fault-inject.h`](srctree/include/linux/fault-inject.h)

use crate::bindings;
use core::ptr::NonNull;
use kernel::prelude::*;

/// The settings that decide when to inject a fault (`struct fault_attr`).
///
/// [`Dir::add_fault_attr`](crate::debugfs::Dir::add_fault_attr) lets root change them.
///
/// # Examples
///
/// ```
/// use kernel::sync::Arc;
/// use kernel_ext::{debugfs::Dir, fault::FaultAttr};
///
/// // Every operation fails, but only twice.
/// let attr = Arc::new(FaultAttr::new(c"1,100,0,2")?, GFP_KERNEL)?;
/// let dir = Dir::new(fmt!("example"), attr.clone(), &[])?;
/// dir.add_fault_attr(c"fail", |attr| attr, &[]);
/// examples::sh(c"echo 0 >/sys/kernel/debug/example/fail/verbose")?;
///
/// assert_eq!(attr.probability(), 100);
/// assert_eq!([(); 3].map(|()| attr.should_fail()), [true, true, false]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// The pointer is to a `struct fault_attr` from `kmalloc`, which this value owns.
pub struct FaultAttr(NonNull<c_void>);

// SAFETY: Any thread may use and free a `fault_attr`.
unsafe impl Send for FaultAttr {}
// SAFETY: `should_fail` is made for concurrent callers, and the shims access the probability with
// `READ_ONCE` and `WRITE_ONCE`.
unsafe impl Sync for FaultAttr {}

impl FaultAttr {
    /// Parses `settings`, which is `interval,probability,space,times`, or empty for no faults.
    pub fn new(settings: &CStr) -> Result<Self> {
        // SAFETY: `settings` is a C string, which is only read.
        let raw = unsafe { bindings::fault_attr_alloc(settings.as_char_ptr()) };
        // INVARIANT: The shim has allocated and initialised the structure.
        NonNull::new(raw).map(Self).ok_or(ENOMEM)
    }

    pub(crate) fn as_raw(&self) -> *mut c_void {
        self.0.as_ptr()
    }

    /// Returns the probability of a fault, in percent.
    pub fn probability(&self) -> usize {
        // SAFETY: By the type invariant the pointer is to a live `fault_attr`.
        unsafe { bindings::fault_attr_probability(self.as_raw()) }
    }

    /// Sets the probability of a fault, in percent.
    pub fn set_probability(&self, percent: usize) {
        // SAFETY: By the type invariant the pointer is to a live `fault_attr`.
        unsafe { bindings::fault_attr_set_probability(self.as_raw(), percent) }
    }

    /// Counts one operation, and returns whether it should fail.
    pub fn should_fail(&self) -> bool {
        // SAFETY: By the type invariant the pointer is to a live `fault_attr`.
        unsafe { bindings::should_fail(self.as_raw()) }
    }
}

impl Drop for FaultAttr {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own this `kmalloc` allocation, and this is its last use.
        unsafe { bindings::kfree(self.as_raw()) }
    }
}
