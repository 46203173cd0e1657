// SPDX-License-Identifier: GPL-2.0

//! What a caller from user space brings along.

use crate::bindings;
use kernel::uaccess::UserPtr;

/// What an open file allows.
#[derive(Clone, Copy)]
pub struct Access {
    /// Whether it was opened for writing.
    pub can_write: bool,
    /// Whether it is only a part of a disk.
    pub is_partition: bool,
}

/// An `ioctl` call.
#[derive(Clone, Copy)]
pub struct Ioctl {
    /// The request number.
    pub number: u32,
    /// The argument, taken as a pointer.
    pub arg: UserPtr,
    /// What the file allows.
    pub access: Access,
}

/// Returns the address in a 64-bit field, which a 32-bit caller fills only half of.
#[inline]
pub fn address(field: u64) -> u64 {
    // SAFETY: Always safe to call.
    unsafe { bindings::user_address(field) as u64 }
}

/// Tells whether the current task has `CAP_SYS_ADMIN`. Asking may be audited.
pub fn is_admin() -> bool {
    // SAFETY: The capability exists.
    unsafe { bindings::capable(bindings::CAP_SYS_ADMIN as kernel::ffi::c_int) }
}
