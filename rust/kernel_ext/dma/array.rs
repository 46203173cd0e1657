// SPDX-License-Identifier: GPL-2.0

//! Coherent arrays that are read and written word by word.

use crate::{
    bindings,
    numa::Node,
    pci::Binding, //
};
use core::{
    cell::UnsafeCell,
    ptr::NonNull, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// An integer that a device or another CPU may change at any time.
///
/// Each access is a single one, like `READ_ONCE` and `WRITE_ONCE`, and implies no ordering.
#[repr(transparent)]
pub struct Word<W>(UnsafeCell<W>);

// SAFETY: Only integers have accessors, and the kernel's memory model lets marked accesses race.
unsafe impl<W: Send> Sync for Word<W> {}

macro_rules! impl_word {
    ($($integer:ty),*) => {$(
        impl Word<$integer> {
            /// Reads the word.
            #[inline(always)]
            pub fn get(&self) -> $integer {
                // SAFETY: The reference is valid, and so is every bit pattern.
                unsafe { self.0.get().read_volatile() }
            }

            /// Writes the word.
            #[inline(always)]
            pub fn set(&self, value: $integer) {
                // SAFETY: The reference is valid, and the cell permits writing through it.
                unsafe { self.0.get().write_volatile(value) }
            }
        }
    )*};
}

impl_word!(u32, u64);

/// Coherent memory, aligned to a page, for entries of `N` words of type `W`.
///
/// `Coherent<[T]>` has no way to name a node, and does not keep its device bound.
///
/// # Invariants
///
/// `entries` and `address` are one coherent allocation of `binding`'s device, owned by this value.
pub struct Array<W, const N: usize> {
    entries: NonNull<[[Word<W>; N]]>,
    address: bindings::dma_addr_t,
    binding: Arc<Binding>,
}

// SAFETY: The memory is tied to no thread.
unsafe impl<W: Send, const N: usize> Send for Array<W, N> {}
// SAFETY: A shared reference gives only `Word`s, which are `Sync`.
unsafe impl<W: Send, const N: usize> Sync for Array<W, N> {}

impl<W: FromBytes, const N: usize> Array<W, N> {
    /// Allocates `len` zeroed entries, on `node` if it can.
    pub fn new(binding: &Arc<Binding>, node: Node, len: usize) -> Result<Self> {
        const { assert!(align_of::<W>() <= kernel::page::PAGE_SIZE) };
        let bytes = core::alloc::Layout::array::<[W; N]>(len)
            .map_err(|_| EINVAL)?
            .size();
        if bytes == 0 {
            return Err(EINVAL);
        }
        let mut address = 0;
        // The page allocator would warn about a size that it can never serve.
        let flags = bindings::GFP_KERNEL | bindings::__GFP_NOWARN;
        // SAFETY: The device is bound, and `address` is valid for writes.
        let memory = binding.on_node(node, || unsafe {
            let dev = binding.raw_device();
            bindings::dma_alloc_attrs(dev, bytes, &mut address, flags, 0)
        });
        let memory = NonNull::new(memory.cast()).ok_or(ENOMEM)?;
        // INVARIANT: Allocated above, zeroed, and any bytes are a valid `W`.
        Ok(Self {
            entries: NonNull::slice_from_raw_parts(memory, len),
            address,
            binding: binding.clone(),
        })
    }
}

impl<W, const N: usize> Array<W, N> {
    /// Returns the entries.
    #[inline(always)]
    pub fn entries(&self) -> &[[Word<W>; N]] {
        // SAFETY: The memory lives as long as `self`, and changes only inside of cells.
        unsafe { self.entries.as_ref() }
    }

    /// Returns the bus address of the first entry.
    #[inline]
    pub fn address(&self) -> u64 {
        super::widen(self.address)
    }
}

impl<W, const N: usize> Drop for Array<W, N> {
    fn drop(&mut self) {
        let (dev, bytes) = (self.binding.raw_device(), size_of_val(self.entries()));
        // SAFETY: The allocation is ours by the type invariant, and the device is still bound.
        unsafe {
            bindings::dma_free_attrs(dev, bytes, self.entries.as_ptr().cast(), self.address, 0)
        }
    }
}
