// SPDX-License-Identifier: GPL-2.0

//! The arguments and the permissions of a call from user space.
//!
//! # Examples
//!
//! ```
//! use kernel_ext::user;
//!
//! // The examples run in a kernel thread, which has every capability and is not a 32-bit task.
//! assert!(user::is_admin());
//! assert_eq!(user::address(1 << 40), 1 << 40);
//! ```

use crate::bindings;
use kernel::uaccess::UserPtr;

/// The properties of an open file that decide which commands it may send.
#[derive(Clone, Copy)]
pub struct Access {
    /// Whether the file was opened for writing.
    pub can_write: bool,
    /// Whether the file is a partition, and not a whole disk.
    pub is_partition: bool,
}

/// An `ioctl` call.
#[derive(Clone, Copy)]
pub struct Ioctl {
    /// The request number.
    pub number: u32,
    /// The argument, taken as a pointer.
    pub arg: UserPtr,
    /// How the file was opened.
    pub access: Access,
}

/// Converts a 64-bit field of a user's structure to an address. For a 32-bit caller, this ignores
/// the upper half.
#[inline]
pub fn address(field: u64) -> u64 {
    // SAFETY: The shim only reads the state of the current task, and does not access the address.
    unsafe { bindings::user_address(field) as u64 }
}

/// Returns whether the current task has `CAP_SYS_ADMIN`. The check may be audited.
pub fn is_admin() -> bool {
    // SAFETY: `capable` requires a valid capability number, which `CAP_SYS_ADMIN` is.
    unsafe { bindings::capable(bindings::CAP_SYS_ADMIN as kernel::ffi::c_int) }
}
