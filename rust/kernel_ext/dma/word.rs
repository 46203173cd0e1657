// SPDX-License-Identifier: GPL-2.0

//! Accesses to memory that a device may use at the same time, and their order.

use crate::{
    atomic,
    compat::barrier, //
};
use core::cell::UnsafeCell;

/// An integer that a device or another CPU may change at any time.
///
/// Each access is a single load or store, like `READ_ONCE` and `WRITE_ONCE`, and implies no
/// ordering.
#[repr(transparent)]
pub struct Word<W>(UnsafeCell<W>);

// SAFETY: Only integers have accessors. Those are volatile, and the kernel's memory model allows
// such marked accesses to race.
unsafe impl<W: Send> Sync for Word<W> {}

macro_rules! impl_word {
    ($($integer:ty),*) => {$(
        impl Word<$integer> {
            /// Reads the word.
            #[inline(always)]
            pub fn get(&self) -> $integer {
                // SAFETY: The pointer comes from a reference, and every bit pattern is a valid
                // integer.
                unsafe { self.0.get().read_volatile() }
            }

            /// Writes the word.
            #[inline(always)]
            pub fn set(&self, value: $integer) {
                // SAFETY: The pointer comes from a reference, and the `UnsafeCell` allows the
                // write.
                unsafe { self.0.get().write_volatile(value) }
            }
        }
    )*};
}

impl_word!(u32, u64);

/// Orders earlier loads from shared memory before later ones. This is `dma_mb(Read)`, without the
/// call where the CPU needs no instruction.
#[inline(always)]
pub fn read_barrier() {
    if atomic::HAS_TOTAL_STORE_ORDER {
        atomic::compiler_barrier();
    } else {
        barrier::dma_mb(barrier::Read);
    }
}
