// SPDX-License-Identifier: GPL-2.0

//! DMA barriers, for Linux 7.2.

use crate::bindings;
pub use Ordering::*;

/// The accesses that a barrier orders.
pub enum Ordering {
    /// Loads before it against loads after it.
    Read,
    /// Stores before it against stores after it.
    Write,
    /// All accesses before it against all after it.
    Full,
}

/// Orders the CPU's accesses to memory that it shares with a device.
#[inline(always)]
pub fn dma_mb(ordering: Ordering) {
    let barrier = match ordering {
        Read => bindings::dma_rmb,
        Write => bindings::dma_wmb,
        Full => bindings::dma_mb,
    };
    // SAFETY: A barrier accesses no memory, and may run in any context.
    unsafe { barrier() }
}
