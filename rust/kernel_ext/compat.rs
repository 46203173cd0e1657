// SPDX-License-Identifier: GPL-2.0

//! Every difference between the supported versions of Linux.
//!
//! Each item has the name that the newest version gives it. `compat/Makefile` probes the kernel,
//! and sets a `kernel_has_*` option for each feature that it finds.
//!
//! # Examples
//!
//! ```
//! use kernel_ext::compat::new_spinlock_irq;
//!
//! let count = KBox::pin_init(new_spinlock_irq!(1), GFP_KERNEL)?;
//! *count.lock() += 1;
//! assert_eq!(*count.lock(), 2);
//! # Ok::<(), Error>(())
//! ```

#[cfg(not(kernel_has_dma_mb))]
pub mod barrier;
#[cfg(not(kernel_has_all_error_codes))]
mod code;
pub(crate) mod pci;
#[cfg(not(kernel_has_spinlock_irq))]
mod spinlock_irq;
#[cfg(not(kernel_has_srcu))]
pub(crate) mod srcu;

#[cfg(not(kernel_has_all_error_codes))]
pub use code::*;
#[cfg(kernel_has_all_error_codes)]
pub use kernel::error::code::{
    ECANCELED,
    ENETRESET,
    ENODATA,
    EOPNOTSUPP, //
};
#[cfg(kernel_has_dma_mb)]
pub use kernel::sync::barrier;
#[cfg(kernel_has_srcu)]
pub(crate) use kernel::sync::srcu;
#[cfg(kernel_has_system_dfl)]
pub use kernel::workqueue::system_dfl;
#[cfg(kernel_has_spinlock_irq)]
pub use kernel::{
    interrupt::LocalInterruptDisabled,
    new_spinlock_irq,
    sync::{
        lock::spinlock::{
            SpinLockBackend as IrqsOffBackend,
            SpinLockIrqBackend, //
        },
        SpinLockIrq,
    },
};
#[cfg(not(kernel_has_spinlock_irq))]
pub use spinlock_irq::{
    new_spinlock_irq,
    LocalInterruptDisabled,
    SpinLockIrq,
    SpinLockIrqBackend,
    SpinLockIrqBackend as IrqsOffBackend, //
};

use crate::bindings;
use kernel::{
    dma::{
        Coherent,
        DataDirection,
        DmaAddress, //
    },
    sync::lock::Guard, //
};

pub(crate) const DMA_TO_DEVICE: bindings::dma_data_direction = direction(DataDirection::ToDevice);
pub(crate) const DMA_FROM_DEVICE: bindings::dma_data_direction =
    direction(DataDirection::FromDevice);

/// Converts to the C enum, which the bindings have as an integer or as a type around one.
const fn direction(direction: DataDirection) -> bindings::dma_data_direction {
    // SAFETY: Either form is a plain integer of the same size, and the values are those of C.
    unsafe { core::mem::transmute(direction) }
}

/// Takes `lock` while interrupts are already disabled, which is cheaper where the kernel allows.
#[inline(always)]
pub(crate) fn lock_with<'a, T>(
    lock: &'a SpinLockIrq<T>,
    _context: &'a LocalInterruptDisabled,
) -> Guard<'a, T, IrqsOffBackend> {
    #[cfg(kernel_has_spinlock_irq)]
    return lock.lock_with(_context);
    #[cfg(not(kernel_has_spinlock_irq))]
    return lock.lock();
}

/// Returns how far `iter` has advanced into its current vector.
#[inline(always)]
pub(crate) fn bi_offset(iter: &bindings::bvec_iter) -> u32 {
    #[cfg(kernel_has_bi_offset)]
    return iter.bi_offset;
    #[cfg(not(kernel_has_bi_offset))]
    return iter.bi_bvec_done;
}

/// Returns the address under which the device sees `memory`.
#[inline(always)]
pub(crate) fn dma_address(memory: &Coherent<[u8]>) -> DmaAddress {
    #[cfg(not(kernel_has_dma_handle))]
    return memory.dma_address();
    #[cfg(kernel_has_dma_handle)]
    return memory.dma_handle();
}

/// Returns the system's workqueue for work that may run on any CPU.
#[cfg(not(kernel_has_system_dfl))]
pub fn system_dfl() -> &'static kernel::workqueue::Queue {
    // SAFETY: The kernel sets this pointer early in its boot, and never changes it.
    let raw = unsafe { bindings::system_dfl_wq };
    // SAFETY: The system's workqueues are never destroyed.
    unsafe { kernel::workqueue::Queue::from_raw(raw) }
}
