// SPDX-License-Identifier: GPL-2.0

//! The error codes that the prelude of Linux 7.2 lacks.

use crate::bindings;
use kernel::error::Error;

/// The operation was cancelled.
pub const ECANCELED: Error = error::<{ bindings::ECANCELED }>();
/// The connection was dropped because of a reset.
pub const ENETRESET: Error = error::<{ bindings::ENETRESET }>();
/// There is no data.
pub const ENODATA: Error = error::<{ bindings::ENODATA }>();
/// The operation is not supported.
pub const EOPNOTSUPP: Error = error::<{ bindings::EOPNOTSUPP }>();

/// The kernel's own `const` constructor is private.
const fn error<const ERRNO: u32>() -> Error {
    const { assert!(0 < ERRNO && ERRNO <= bindings::MAX_ERRNO) };
    // SAFETY: In Linux 7.2 the only field of `Error` is a `NonZeroI32`, whose invariant is to be a
    // negated error number. The assertion checks that range.
    unsafe { core::mem::transmute::<i32, Error>((ERRNO as i32).wrapping_neg()) }
}
