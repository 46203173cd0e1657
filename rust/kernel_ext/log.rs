// SPDX-License-Identifier: GPL-2.0

//! Log messages with no prefix.

use crate::bindings;
use kernel::{
    fmt,
    prelude::*, //
};

/// Logs an error that, unlike with `pr_err!`, does not start with the module's name.
///
/// # Examples
///
/// ```
/// kernel_ext::log::error(fmt!("example{}: an error\n", 0));
/// examples::sh(c"dmesg --notime --level=err | grep -x 'example0: an error'")?;
/// # Ok::<(), Error>(())
/// ```
pub fn error(text: fmt::Arguments<'_>) {
    // SAFETY: The shim passes the pointer to `%pA`, which expects a `fmt::Arguments`. `text`
    // outlives the call.
    unsafe { bindings::print_error(core::ptr::from_ref(&text).cast::<c_void>()) }
}
