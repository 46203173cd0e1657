// SPDX-License-Identifier: GPL-2.0

//! Printing values of `nvme_proto` with the kernel's macros.

use kernel::fmt;

/// Implements the kernel's `Display` for a type that implements only that of `core`.
pub(crate) struct AsDisplay<T>(pub(crate) T);

impl<T: core::fmt::Display> fmt::Display for AsDisplay<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
