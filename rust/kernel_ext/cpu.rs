// SPDX-License-Identifier: GPL-2.0

//! CPU counts.

use crate::bindings;

/// Returns the number of possible CPUs. `kernel::cpu::nr_cpu_ids` is larger if their numbers have
/// gaps.
///
/// # Examples
///
/// ```
/// let count = kernel_ext::cpu::num_possible();
/// assert!((1..=kernel::cpu::nr_cpu_ids()).contains(&count));
/// ```
#[inline]
pub fn num_possible() -> u32 {
    // SAFETY: The function only reads the mask of possible CPUs, which is fixed at boot.
    unsafe { bindings::num_possible_cpus() }
}
