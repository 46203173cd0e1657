// SPDX-License-Identifier: GPL-2.0

//! CPU counts.

use crate::bindings;

/// Returns how many CPUs can ever be online.
#[inline]
pub fn num_possible() -> u32 {
    // SAFETY: Always safe to call.
    unsafe { bindings::num_possible_cpus() }
}
