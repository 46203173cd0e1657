// SPDX-License-Identifier: GPL-2.0

//! The kernel's bindings, and those generated for the shims.

#![allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    dead_code,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub
)]

// What is generated below shadows this, so a function that is inline in some configurations is
// always called through its shim.
pub(crate) use kernel::bindings::*;

include!(env!("KERNEL_EXT_SHIMS"));

/// Only ever pointed to.
#[repr(C)]
pub struct io_kiocb([u8; 0]);
