// SPDX-License-Identifier: GPL-2.0

//! Coherent memory that only the device accesses.

use crate::{
    bindings,
    pci::Binding, //
};
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// Zeroed, page-aligned memory in which a device keeps its own data. The CPU has no mapping of it.
///
/// `kernel::dma::CoherentHandle` does not keep the device bound, and cannot be given
/// `__GFP_NORETRY`, because `kernel::alloc::Flags` has no such flag.
///
/// # Invariants
///
/// `cookie`, `address` and `bytes` describe one allocation for `binding`'s device with
/// `Self::ATTRIBUTES`, which this value owns.
pub struct CoherentHandle {
    cookie: NonNull<c_void>,
    address: bindings::dma_addr_t,
    bytes: usize,
    binding: Arc<Binding>,
}

// SAFETY: Any thread may free a coherent allocation, and `Arc<Binding>` is `Send`.
unsafe impl Send for CoherentHandle {}
// SAFETY: A shared reference gives only the DMA address and the size.
unsafe impl Sync for CoherentHandle {}

impl CoherentHandle {
    const ATTRIBUTES: c_ulong =
        bindings::DMA_ATTR_NO_KERNEL_MAPPING as c_ulong | bindings::DMA_ATTR_NO_WARN as c_ulong;

    /// Allocates `bytes`, up to 1 GiB. If memory is short this fails quietly, and does not invoke
    /// the OOM killer.
    pub fn new(binding: &Arc<Binding>, bytes: u32) -> Result<Self> {
        // The bound keeps the DMA layer from overflowing when it rounds the size up to pages.
        if !(1..=1 << 30).contains(&bytes) {
            return Err(EINVAL);
        }
        let (bytes, mut address) = (bytes as usize, 0);
        let flags = bindings::GFP_KERNEL | bindings::__GFP_NOWARN | bindings::GFP_NORETRY;
        // SAFETY: `binding` keeps the device bound, and `address` is a local.
        let cookie = binding.on_node(binding.node(), || unsafe {
            let dev = binding.raw_device();
            bindings::dma_alloc_attrs(dev, bytes, &mut address, flags, Self::ATTRIBUTES)
        });
        // INVARIANT: The memory was allocated above, with these values.
        Ok(Self {
            cookie: NonNull::new(cookie).ok_or(ENOMEM)?,
            address,
            bytes,
            binding: binding.clone(),
        })
    }

    /// Returns the DMA address and the size.
    pub fn segment(&self) -> super::Segment {
        super::Segment {
            address: super::widen(self.address),
            len: self.bytes as u32,
        }
    }
}

impl Drop for CoherentHandle {
    fn drop(&mut self) {
        let (dev, cookie) = (self.binding.raw_device(), self.cookie.as_ptr());
        // SAFETY: By the type invariant we own this allocation, and `binding` still keeps the
        // device bound.
        unsafe { bindings::dma_free_attrs(dev, self.bytes, cookie, self.address, Self::ATTRIBUTES) }
    }
}
