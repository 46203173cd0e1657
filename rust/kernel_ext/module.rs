// SPDX-License-Identifier: GPL-2.0

//! The kernel module that this crate is linked into, and other modules.
//!
//! # Examples
//!
//! ```
//! use kernel_ext::module;
//!
//! assert_eq!(module::compiled_uts_version(), module::running_uts_version());
//! assert!(module::is_exported(c"device_add"));
//! assert!(!module::is_exported(c"start_kernel"));
//! ```

#[cfg(CONFIG_MODULES)]
mod notifier;
mod reference;

#[cfg(CONFIG_MODULES)]
pub use notifier::{
    Notifier,
    Observer, //
};
pub use reference::ModuleRef;

use crate::bindings;
use kernel::prelude::*;

/// Returns the C `THIS_MODULE`.
pub(crate) const fn this_module() -> *mut bindings::module {
    #[cfg(MODULE)]
    return &raw mut bindings::__this_module;
    #[cfg(not(MODULE))]
    return core::ptr::null_mut();
}

/// Returns what `uname -v` prints, which tells two builds of one kernel release apart.
pub fn running_uts_version() -> &'static CStr {
    // SAFETY: The shim only returns the address of a static.
    let text = unsafe { bindings::running_uts_version() };
    // SAFETY: The version of the initial UTS namespace is a C string that never changes.
    unsafe { CStr::from_char_ptr(text) }
}

/// Returns that text for the kernel that this was compiled against, or for the running one if the
/// headers lack it.
pub fn compiled_uts_version() -> &'static CStr {
    // SAFETY: The shim only returns the address of a static.
    let text = unsafe { bindings::compiled_uts_version() };
    // SAFETY: That is a string literal, or the running kernel's version, which never changes.
    unsafe { CStr::from_char_ptr(text) }
}

/// Returns whether the kernel or a loaded module exports `symbol` to GPL modules.
pub fn is_exported(symbol: &CStr) -> bool {
    // SAFETY: `symbol` is a C string, and the shim drops the module reference that its lookup
    // takes.
    unsafe { bindings::symbol_is_exported(symbol.as_char_ptr()) }
}
