// SPDX-License-Identifier: GPL-2.0

//! Loads and stores of atomics that need no function call.
//!
//! Each method of [`Atomic`] calls a C helper, unless the kernel has `CONFIG_RUST_INLINE_HELPERS`.
//! No distribution's has, and on the I/O path the calls cost more than the accesses.

use kernel::sync::atomic::{
    Acquire,
    Atomic,
    Release, //
};

/// Whether the CPU reorders no accesses to ordinary memory, except a load with an earlier store.
///
/// Tests on the host go without it, so that loom sees the orderings that other CPUs need.
pub(crate) const HAS_TOTAL_STORE_ORDER: bool = cfg!(all(target_arch = "x86_64", not(testlib)));

/// Keeps the compiler from moving memory accesses across the call (`barrier`).
#[inline(always)]
pub(crate) fn compiler_barrier() {
    // SAFETY: There is no instruction. The compiler has to assume that it accesses all memory.
    unsafe { core::arch::asm!("", options(nostack, preserves_flags)) }
}

/// The inline forms of [`Atomic::load`] and [`Atomic::store`], under their names in C.
///
/// # Examples
///
/// ```
/// use kernel::sync::atomic::{Atomic, Relaxed};
/// use kernel_ext::atomic::InlineAccess;
///
/// let tail = Atomic::new(0u32);
/// tail.write_once(1);
/// assert_eq!(tail.load_acquire(), 1);
/// tail.store_release(2);
/// assert_eq!((tail.read_once(), tail.load(Relaxed)), (2, 2));
/// ```
pub trait InlineAccess<T> {
    /// A relaxed load.
    fn read_once(&self) -> T;
    /// A relaxed store.
    fn write_once(&self, value: T);
    /// A load with acquire ordering.
    fn load_acquire(&self) -> T;
    /// A store with release ordering.
    fn store_release(&self, value: T);
}

macro_rules! impl_inline_access {
    ($($integer:ty),*) => {$(
        impl InlineAccess<$integer> for Atomic<$integer> {
            #[inline(always)]
            fn read_once(&self) -> $integer {
                // SAFETY: The pointer comes from a reference. The kernel's memory model takes an
                // aligned volatile access of at most a word as atomic, like `READ_ONCE`.
                unsafe { self.as_ptr().read_volatile() }
            }

            #[inline(always)]
            fn write_once(&self, value: $integer) {
                // SAFETY: The pointer comes from a reference to an `UnsafeCell`. The kernel's
                // memory model takes this access as atomic, like `WRITE_ONCE`.
                unsafe { self.as_ptr().write_volatile(value) }
            }

            #[inline(always)]
            fn load_acquire(&self) -> $integer {
                if !HAS_TOTAL_STORE_ORDER {
                    return self.load(Acquire);
                }
                let value = self.read_once();
                compiler_barrier();
                value
            }

            #[inline(always)]
            fn store_release(&self, value: $integer) {
                if !HAS_TOTAL_STORE_ORDER {
                    return self.store(value, Release);
                }
                compiler_barrier();
                self.write_once(value);
            }
        }
    )*};
}

impl_inline_access!(u32, usize);
