// SPDX-License-Identifier: GPL-2.0

//! Small coherent blocks.
//!
//! C header: [`include/linux/dmapool.h`](srctree/include/linux/dmapool.h)

use crate::{
    bindings,
    numa::Node,
    pci::Binding, //
};
use core::ptr::NonNull;
use kernel::{
    prelude::*,
    sync::Arc, //
};

/// A block from a [`Pool`].
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub(crate) memory: NonNull<c_void>,
    pub(crate) address: bindings::dma_addr_t,
}

/// A source of coherent blocks that are aligned to their size.
///
/// # Invariants
///
/// `raw` is a pool of `_binding`'s device, owned by this value.
pub(crate) struct Pool {
    raw: NonNull<bindings::dma_pool>,
    _binding: Arc<Binding>,
}

// SAFETY: A pool has its own lock and is tied to no thread.
unsafe impl Send for Pool {}
// SAFETY: As above.
unsafe impl Sync for Pool {}

impl Pool {
    /// Creates a pool that can hand out `reserve` blocks at once without any free memory.
    ///
    /// `size` must be a power of two.
    pub(crate) fn new(
        name: &CStr,
        binding: &Arc<Binding>,
        node: Node,
        size: usize,
        reserve: usize,
    ) -> Result<Self> {
        let (name, dev) = (name.as_char_ptr(), binding.raw_device());
        // SAFETY: The device is bound, the node is valid, and the name is copied.
        let raw =
            unsafe { bindings::dma_pool_create_node(name, dev, size, size, 0, node.as_raw()) };
        // INVARIANT: Created above.
        let pool = Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            _binding: binding.clone(),
        };
        binding.on_node(node, || pool.grow(reserve))?;
        Ok(pool)
    }

    /// Holds `count` blocks at once. A pool never gives its pages back.
    fn grow(&self, count: usize) -> Result {
        let Some(rest) = count.checked_sub(1) else {
            return Ok(());
        };
        let block = self.alloc(bindings::GFP_KERNEL).ok_or(ENOMEM)?;
        let result = self.grow(rest);
        // SAFETY: Allocated above, and never used.
        unsafe { self.free(block) };
        result
    }

    #[inline]
    pub(crate) fn alloc(&self, flags: bindings::gfp_t) -> Option<Block> {
        let mut address = 0;
        // SAFETY: The pool is valid by the type invariant, and `address` is valid for writes.
        let memory = unsafe { bindings::dma_pool_alloc(self.raw.as_ptr(), flags, &mut address) };
        NonNull::new(memory).map(|memory| Block { memory, address })
    }

    /// # Safety
    ///
    /// `block` must come from [`Self::alloc`] on this pool, and must not be used again.
    #[inline]
    pub(crate) unsafe fn free(&self, block: Block) {
        // SAFETY: By the type invariant and the caller's promise.
        unsafe { bindings::dma_pool_free(self.raw.as_ptr(), block.memory.as_ptr(), block.address) }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: The pool is ours by the type invariant, and its device is still bound.
        unsafe { bindings::dma_pool_destroy(self.raw.as_ptr()) }
    }
}
