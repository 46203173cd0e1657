// SPDX-License-Identifier: GPL-2.0

//! Memory that only a device uses.

use crate::{
    bindings,
    pci::Binding, //
};
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// Zeroed, page-aligned memory for a device to keep its own data in. The CPU has no view of it.
///
/// # Invariants
///
/// `cookie`, `address` and `bytes` are one allocation of `binding`'s device with
/// `Self::ATTRIBUTES`, owned by this value.
pub struct Loan {
    cookie: NonNull<c_void>,
    address: bindings::dma_addr_t,
    bytes: usize,
    binding: Arc<Binding>,
}

// SAFETY: The memory is tied to no thread.
unsafe impl Send for Loan {}
// SAFETY: A shared reference gives only the bus address.
unsafe impl Sync for Loan {}

impl Loan {
    const ATTRIBUTES: c_ulong =
        bindings::DMA_ATTR_NO_KERNEL_MAPPING as c_ulong | bindings::DMA_ATTR_NO_WARN as c_ulong;

    /// Allocates `bytes` if they are easy to come by. A failure is not logged and kills no task.
    pub fn new(binding: &Arc<Binding>, bytes: u32) -> Result<Self> {
        // Rounding a size up to pages must not overflow.
        if !(1..=1 << 30).contains(&bytes) {
            return Err(EINVAL);
        }
        let (bytes, mut address) = (bytes as usize, 0);
        let flags = bindings::GFP_KERNEL | bindings::__GFP_NOWARN | bindings::GFP_NORETRY;
        // SAFETY: The device is bound, and `address` is valid for writes.
        let cookie = binding.on_node(binding.node(), || unsafe {
            let dev = binding.raw_device();
            bindings::dma_alloc_attrs(dev, bytes, &mut address, flags, Self::ATTRIBUTES)
        });
        // INVARIANT: Allocated above.
        Ok(Self {
            cookie: NonNull::new(cookie).ok_or(ENOMEM)?,
            address,
            bytes,
            binding: binding.clone(),
        })
    }

    /// Returns where it is on the bus.
    pub fn segment(&self) -> super::Segment {
        super::Segment {
            address: super::widen(self.address),
            len: self.bytes as u32,
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (dev, cookie) = (self.binding.raw_device(), self.cookie.as_ptr());
        // SAFETY: The allocation is ours by the type invariant, and the device is still bound.
        unsafe { bindings::dma_free_attrs(dev, self.bytes, cookie, self.address, Self::ATTRIBUTES) }
    }
}
