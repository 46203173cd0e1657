// SPDX-License-Identifier: GPL-2.0

//! Help with log messages.

use kernel::fmt;

/// Lets the kernel's macros print a type of `nvme_proto`, which knows only `core`'s `Display`.
pub(crate) struct Shown<T>(pub(crate) T);

impl<T: core::fmt::Display> fmt::Display for Shown<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
