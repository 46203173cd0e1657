// SPDX-License-Identifier: GPL-2.0

//! Arrays that the CPU and a device access concurrently, word by word.

use super::Word;
use crate::{
    bindings,
    compat::dma_address,
    numa::Node,
    pci::{
        Binding,
        PeerAllocation,
        PeerMemory, //
    }, //
};
use core::ptr::NonNull;
use kernel::{
    dma::Coherent,
    prelude::*,
    sync::Arc, //
};

/// The smallest page size of any architecture, and so the alignment of every [`SharedArray`].
const MIN_PAGE_SIZE: u64 = 4096;

/// A mapping of part of a BAR.
///
/// # Invariants
///
/// `base` is a mapping from `pci_iomap_range` for `binding`'s device, which this value owns.
struct BarMapping {
    base: NonNull<c_void>,
    binding: Arc<Binding>,
}

impl Drop for BarMapping {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own this mapping of the device, which is still bound.
        unsafe { bindings::pci_iounmap(self.binding.as_raw(), self.base.as_ptr()) }
    }
}

/// The owner of a [`SharedArray`]'s memory.
enum Backing {
    Host {
        _memory: Coherent<[u8]>,
        /// Dropped after the memory, which must be freed while the device is bound.
        _binding: Arc<Binding>,
    },
    Bar {
        _mapping: BarMapping,
    },
    Peer {
        _allocation: PeerAllocation,
    },
}

/// A page-aligned array that is shared with a device. Each entry is `N` words of type `W`.
///
/// The memory is either a [`Coherent`] allocation or part of a BAR. Beyond that type, this one
/// chooses a NUMA node, keeps the device bound, and gives out its entries as a plain slice.
///
/// # Invariants
///
/// `entries` is aligned and initialised memory that `_backing` owns. It is accessed only as
/// [`Word`]s.
pub struct SharedArray<W, const N: usize> {
    entries: NonNull<[[Word<W>; N]]>,
    address: u64,
    /// Boxed to keep the array small, since drivers embed it among their hottest fields.
    _backing: KBox<Backing>,
}

// SAFETY: Any thread may access and free every kind of backing, and the entries are `Send`.
unsafe impl<W: Send, const N: usize> Send for SharedArray<W, N> {}
// SAFETY: A shared reference gives only `Word`s, which are `Sync`.
unsafe impl<W: Send, const N: usize> Sync for SharedArray<W, N> {}

impl<W: FromBytes, const N: usize> SharedArray<W, N> {
    /// Returns the size of `len` entries. Fails if that is zero or too large.
    fn bytes(len: usize) -> Result<usize> {
        const { assert!(align_of::<W>() <= MIN_PAGE_SIZE as usize) };
        let layout = core::alloc::Layout::array::<[W; N]>(len).map_err(|_| EINVAL)?;
        match layout.size() {
            0 => Err(EINVAL),
            bytes => Ok(bytes),
        }
    }

    /// Allocates `len` zeroed entries of coherent memory, preferably on `node`.
    pub fn new(binding: &Arc<Binding>, node: Node, len: usize) -> Result<Self> {
        let bytes = Self::bytes(len)?;
        // Without `__GFP_NOWARN`, the page allocator warns about a size that it can never serve.
        let memory = binding.on_node(node, || {
            Coherent::<u8>::zeroed_slice(binding.bound(), bytes, GFP_KERNEL | __GFP_NOWARN)
        })?;
        let first = NonNull::new(memory.as_mut_ptr().cast()).ok_or(ENOMEM)?;
        let address = super::widen(dma_address(&memory));
        let backing = Backing::Host {
            _memory: memory,
            _binding: binding.clone(),
        };
        // INVARIANT: A coherent allocation is page-aligned. It is zeroed, and `W` is `FromBytes`.
        Ok(Self {
            entries: NonNull::slice_from_raw_parts(first, len),
            address,
            _backing: KBox::new(backing, GFP_KERNEL)?,
        })
    }

    /// Maps `len` entries of the device's own memory, uncached, from `offset` in BAR `bar`.
    ///
    /// The offset must be a multiple of 4 KiB. The entries are not cleared.
    pub fn in_bar(binding: &Arc<Binding>, bar: u8, offset: u64, len: usize) -> Result<Self> {
        let bytes = Self::bytes(len)?;
        let address = binding
            .memory_range(bar, offset, bytes as u64)
            .ok_or(EINVAL)?;
        // On s390 a BAR mapping is a handle for special instructions, and cannot be dereferenced.
        if offset % MIN_PAGE_SIZE != 0 || cfg!(CONFIG_S390) {
            return Err(EINVAL);
        }
        let (dev, from) = (binding.as_raw(), offset.try_into()?);
        // SAFETY: `binding` keeps the device bound, and the range was checked against the BAR's
        // size.
        let memory = unsafe { bindings::pci_iomap_range(dev, bar.into(), from, bytes) };
        let base = NonNull::new(memory).ok_or(ENOMEM)?;
        // INVARIANT: `base` was mapped above.
        let mapping = BarMapping {
            base,
            binding: binding.clone(),
        };
        // INVARIANT: `W` is `FromBytes`. The offset is page-aligned, and a BAR is aligned to its
        // size, which is at least that of an entry.
        Ok(Self {
            entries: NonNull::slice_from_raw_parts(base.cast(), len),
            address,
            _backing: KBox::new(Backing::Bar { _mapping: mapping }, GFP_KERNEL)?,
        })
    }

    /// Allocates `len` entries of the device's own `memory`. They are uncached, and not cleared.
    pub fn in_peer_memory(memory: &PeerMemory, len: usize) -> Result<Self> {
        let _allocation = memory.alloc(Self::bytes(len)?.try_into()?)?;
        // INVARIANT: The allocation is page-aligned and large enough, and `W` is `FromBytes`.
        Ok(Self {
            entries: NonNull::slice_from_raw_parts(_allocation.base().cast(), len),
            address: _allocation.bus_address(),
            _backing: KBox::new(Backing::Peer { _allocation }, GFP_KERNEL)?,
        })
    }
}

impl<W, const N: usize> SharedArray<W, N> {
    /// Returns the entries.
    #[inline(always)]
    pub fn entries(&self) -> &[[Word<W>; N]] {
        // SAFETY: By the type invariant the memory is valid for as long as `self` lives. It changes
        // only inside the `UnsafeCell`s of its words.
        unsafe { self.entries.as_ref() }
    }

    /// Returns the DMA address of the first entry.
    #[inline]
    pub fn address(&self) -> u64 {
        self.address
    }
}
