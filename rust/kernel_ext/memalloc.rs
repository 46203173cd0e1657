// SPDX-License-Identifier: GPL-2.0

//! Allocation scopes.
//!
//! C header: [`include/linux/sched/mm.h`](srctree/include/linux/sched/mm.h)

use crate::bindings;

/// Runs `f` in a `GFP_NOIO` scope, so that none of its allocations starts or waits for I/O.
///
/// # Examples
///
/// ```
/// use kernel::{bindings::PF_MEMALLOC_NOIO, str::CString};
///
/// // The ninth field has the task's flags.
/// let has_flag = CString::try_from_fmt(fmt!(
///     "test $(($(cut -d' ' -f9 /proc/{}/stat) & {PF_MEMALLOC_NOIO})) != 0",
///     current!().pid()
/// ))?;
/// assert_eq!(kernel_ext::memalloc::noio(|| examples::sh(&has_flag)), Ok(()));
/// assert_eq!(examples::sh(&has_flag), Err(EIO));
/// # Ok::<(), Error>(())
/// ```
pub fn noio<R>(f: impl FnOnce() -> R) -> R {
    // SAFETY: The function only sets a flag of the current task.
    let flags = unsafe { bindings::memalloc_noio_save() };
    let result = f();
    // SAFETY: `flags` is from the matching save, in the same task.
    unsafe { bindings::memalloc_noio_restore(flags) };
    result
}
