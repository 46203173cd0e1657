// SPDX-License-Identifier: GPL-2.0

//! What the examples of `kernel_ext` get from the guest in which they run.
//!
//! This crate and the examples are linked into one module, which KUnit runs when it is loaded.

pub mod disk;
pub mod edu;
mod function;

pub use function::Function;

use core::ptr;
use kernel::{
    bindings,
    prelude::*, //
};
use kernel_ext::time::Deadline;

module! {
    type: Examples,
    name: "examples",
    description: "The examples of kernel_ext, as KUnit tests",
    license: "GPL",
}

struct Examples;

impl kernel::Module for Examples {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}

/// Returns the module that the examples are in.
pub fn this_module() -> &'static ThisModule {
    kernel::module::this_module::<Examples>()
}

/// Waits until `is_done` returns true, and fails if that takes a minute.
pub fn wait_until(mut is_done: impl FnMut() -> bool) -> Result {
    Deadline::after(60_000).poll(|| is_done().then_some(()))
}

/// Runs `script` in the guest's user space, with `sh -e`, and fails unless it succeeds.
///
/// What it writes to standard error is logged as a warning, which fails the test.
pub fn sh(script: &CStr) -> Result {
    let (shell, wrapper) = (c"/bin/sh", c"exec >/dev/null 2>/dev/kmsg; eval \"$0\"");
    let raw = |text: &CStr| text.as_char_ptr().cast_mut();
    let mut argv = [
        raw(shell),
        raw(c"-ec"),
        raw(wrapper),
        raw(script),
        ptr::null_mut(),
    ];
    let mut envp = [raw(c"PATH=/usr/sbin:/usr/bin"), ptr::null_mut()];
    let wait = bindings::UMH_WAIT_PROC as c_int;
    // SAFETY: Both arrays hold C strings and end with null. The function only reads them, and with
    // `UMH_WAIT_PROC` has finished doing so when it returns.
    let status = unsafe {
        bindings::call_usermodehelper(raw(shell), argv.as_mut_ptr(), envp.as_mut_ptr(), wait)
    };
    if status != 0 {
        pr_info!("wait status {status:#x} from {script:?}\n");
        return Err(EIO);
    }
    Ok(())
}
