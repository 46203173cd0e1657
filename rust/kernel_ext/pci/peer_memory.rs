// SPDX-License-Identifier: GPL-2.0

//! A device's own memory, offered for peer-to-peer DMA.
//!
//! C header: [`include/linux/pci-p2pdma.h`](srctree/include/linux/pci-p2pdma.h)

use super::Binding;
use crate::bindings;
use core::{
    num::NonZeroUsize,
    ptr::NonNull, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    }, //
};

/// Part of a BAR that the PCI core hands out to drivers, and through `p2pmem/allocate` to users.
///
/// Dropping this does not take the memory back. The driver core does that after the unbind: it
/// removes the users' mappings, and waits for the I/O that still uses their pages.
///
/// # Examples
///
/// ```
/// use kernel_ext::{dma::SharedArray, pci::PeerMemory};
///
/// # let function = examples::Function::nvme()?;
/// # let binding = function.binding();
/// binding.enable()?;
/// let memory = PeerMemory::register(binding, 2, 0, 2 << 20)?;
/// let ring = SharedArray::<u64, 8>::in_peer_memory(&memory, 64)?;
///
/// let (start, size) = binding.memory_bar(2).ok_or(ENODEV)?;
/// assert!((start..start + size).contains(&ring.address()));
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// `pci_p2pdma_add_resource` has succeeded for the device since it was bound.
#[derive(Clone)]
pub struct PeerMemory(Arc<Binding>);

impl PeerMemory {
    /// Registers `size` bytes from `offset` in BAR `bar`. Only one call is allowed for a binding.
    ///
    /// Fails with [`EOPNOTSUPP`] if the kernel or the platform has no peer-to-peer DMA, and with
    /// [`EINVAL`] unless the range is aligned for memory hotplug, which mostly means to 2 MiB.
    ///
    /// This takes the memory hotplug lock, whose holder may be waiting for I/O.
    pub fn register(binding: &Arc<Binding>, bar: u8, offset: u64, size: u64) -> Result<Self> {
        binding.memory_range(bar, offset, size).ok_or(EINVAL)?;
        let size = size.try_into()?;
        if binding.has_tried_peer_memory.xchg(true, Relaxed) {
            return Err(EBUSY);
        }
        // SAFETY: `binding` keeps the device bound, and the range is within a memory BAR. The flag
        // makes this the only call, so nothing races with it and the range has no pages yet.
        to_result(unsafe {
            bindings::pci_p2pdma_add_resource(binding.as_raw(), bar.into(), size, offset)
        })?;
        // INVARIANT: The call above has succeeded.
        Ok(Self(binding.clone()))
    }

    /// Sets whether other drivers find this memory when they search for some.
    pub fn set_published(&self, is_published: bool) {
        // SAFETY: The binding keeps the device bound.
        unsafe { bindings::pci_p2pmem_publish(self.0.as_raw(), is_published) }
    }

    /// Allocates whole pages for `bytes`. They are mapped uncached, and are not cleared.
    pub(crate) fn alloc(&self, bytes: NonZeroUsize) -> Result<PeerAllocation> {
        // SAFETY: The binding keeps the device bound, and by the type invariant it has a pool.
        let base = unsafe { bindings::pci_alloc_p2pmem(self.0.as_raw(), bytes.get()) };
        // INVARIANT: `base` was allocated above, with this size.
        Ok(PeerAllocation {
            base: NonNull::new(base).ok_or(ENOMEM)?,
            bytes,
            binding: self.0.clone(),
        })
    }
}

/// An allocation from [`PeerMemory`].
///
/// # Invariants
///
/// `base` and `bytes` describe an allocation from the pool of `binding`'s device, which this value
/// owns.
pub(crate) struct PeerAllocation {
    base: NonNull<c_void>,
    bytes: NonZeroUsize,
    binding: Arc<Binding>,
}

impl PeerAllocation {
    pub(crate) fn base(&self) -> NonNull<c_void> {
        self.base
    }

    pub(crate) fn bus_address(&self) -> u64 {
        // SAFETY: By the type invariant `base` is from the device's pool, which lasts while the
        // device is bound.
        unsafe { bindings::pci_p2pmem_virt_to_bus(self.binding.as_raw(), self.base.as_ptr()) }
    }
}

impl Drop for PeerAllocation {
    fn drop(&mut self) {
        let (dev, base) = (self.binding.as_raw(), self.base.as_ptr());
        // SAFETY: By the type invariant we own this allocation, and `binding` still keeps the
        // device bound.
        unsafe { bindings::pci_free_p2pmem(dev, base, self.bytes.get()) }
    }
}
