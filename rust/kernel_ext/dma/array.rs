// SPDX-License-Identifier: GPL-2.0

//! Shared arrays that are read and written word by word.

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

const MIN_PAGE_SIZE: u64 = 4096;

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

/// Memory that a device shares, aligned to a page, for entries of `N` words of type `W`.
///
/// `Coherent<[T]>` has no way to name a node, and does not keep its device bound.
///
/// # Invariants
///
/// `entries` is owned by this value. If `is_in_bar`, it is a mapping from `pci_iomap_range` for
/// `binding`'s device. Otherwise it and `address` are one coherent allocation of that device.
pub struct Array<W, const N: usize> {
    entries: NonNull<[[Word<W>; N]]>,
    address: u64,
    is_in_bar: bool,
    binding: Arc<Binding>,
}

// SAFETY: The memory is tied to no thread.
unsafe impl<W: Send, const N: usize> Send for Array<W, N> {}
// SAFETY: A shared reference gives only `Word`s, which are `Sync`.
unsafe impl<W: Send, const N: usize> Sync for Array<W, N> {}

impl<W: FromBytes, const N: usize> Array<W, N> {
    fn bytes(len: usize) -> Result<usize> {
        const { assert!(align_of::<W>() <= MIN_PAGE_SIZE as usize) };
        let layout = core::alloc::Layout::array::<[W; N]>(len).map_err(|_| EINVAL)?;
        Some(layout.size())
            .filter(|&bytes| bytes != 0)
            .ok_or(EINVAL)
    }

    /// Allocates `len` zeroed entries of coherent memory, on `node` if it can.
    pub fn new(binding: &Arc<Binding>, node: Node, len: usize) -> Result<Self> {
        let (bytes, mut address) = (Self::bytes(len)?, 0);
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
            address: super::widen(address),
            is_in_bar: false,
            binding: binding.clone(),
        })
    }

    /// Maps `len` entries of the device's own memory, uncached, from `offset` in BAR `bar`.
    ///
    /// The offset must be a multiple of 4 KiB, and the entries keep whatever they hold.
    pub fn in_bar(binding: &Arc<Binding>, bar: u8, offset: u64, len: usize) -> Result<Self> {
        let bytes = Self::bytes(len)?;
        let (start, size) = binding.memory_bar(bar).ok_or(ENODEV)?;
        let fits = offset
            .checked_add(bytes as u64)
            .is_some_and(|end| end <= size);
        // On s390 a mapping is only a handle for special instructions.
        if !fits || offset % MIN_PAGE_SIZE != 0 || cfg!(CONFIG_S390) {
            return Err(EINVAL);
        }
        let (dev, from) = (binding.as_raw(), offset.try_into()?);
        // SAFETY: The device is bound, and the range lies in one of its memory BARs.
        let memory = unsafe { bindings::pci_iomap_range(dev, bar.into(), from, bytes) };
        let memory = NonNull::new(memory.cast()).ok_or(ENOMEM)?;
        // INVARIANT: Mapped above, and any bytes are a valid `W`. A BAR is aligned to its size,
        // which is at least that of an entry, and so to a word.
        Ok(Self {
            entries: NonNull::slice_from_raw_parts(memory, len),
            address: start.wrapping_add(offset),
            is_in_bar: true,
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
        self.address
    }
}

impl<W, const N: usize> Drop for Array<W, N> {
    fn drop(&mut self) {
        let (memory, bytes) = (self.entries.as_ptr().cast(), size_of_val(self.entries()));
        let address = self.address as bindings::dma_addr_t;
        // SAFETY: The memory is ours by the type invariant, and the device is still bound.
        unsafe {
            if self.is_in_bar {
                bindings::pci_iounmap(self.binding.as_raw(), memory);
            } else {
                bindings::dma_free_attrs(self.binding.raw_device(), bytes, memory, address, 0);
            }
        }
    }
}
