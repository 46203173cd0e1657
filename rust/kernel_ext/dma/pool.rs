// SPDX-License-Identifier: GPL-2.0

//! Small coherent blocks.
//!
//! The kernel's `dma_pool` links its free blocks through pointers inside of them, which the device
//! can overwrite even from behind an IOMMU. This pool keeps its links where the device cannot reach.

use crate::{
    bindings,
    numa::Node,
    pci::Binding, //
};
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    alloc::Flags,
    new_spinlock_irq,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    },
};

/// The host's record of a block. Only the link changes, and only while the block is free.
struct Record {
    memory: NonNull<c_void>,
    address: bindings::dma_addr_t,
    next_free: *mut Record,
}

/// A block from a [`Pool`].
#[derive(Clone, Copy)]
pub(crate) struct Block(NonNull<Record>);

impl Block {
    /// Returns where the block is for the CPU, and for the device.
    ///
    /// # Safety
    ///
    /// The block must not have been freed.
    #[inline(always)]
    pub(crate) unsafe fn place(self) -> (NonNull<c_void>, u64) {
        // SAFETY: The record lives as long as the pool, and nothing writes that of a block in use.
        let record = unsafe { self.0.as_ref() };
        (record.memory, super::widen(record.address))
    }
}

/// One page of blocks.
struct Page {
    memory: NonNull<c_void>,
    address: bindings::dma_addr_t,
    /// The free list and the blocks in use point into this.
    _records: KVec<Record>,
    next: Option<KBox<Page>>,
}

/// # Invariants
///
/// - `first_free` is null, or starts a list of records of `pages` whose blocks nobody has.
/// - Each page is a coherent allocation of the pool's device.
struct State {
    first_free: *mut Record,
    pages: Option<KBox<Page>>,
}

// SAFETY: The pointers lead only to memory that the value owns, which is tied to no thread.
unsafe impl Send for State {}

/// A source of coherent blocks that are aligned to their size. It never gives a page back.
pub(crate) struct Pool {
    state: Pin<KBox<SpinLockIrq<State>>>,
    /// A power of two, up to a page.
    size: usize,
    binding: Arc<Binding>,
}

impl Pool {
    /// Creates a pool that can hand out `reserve` blocks at once without any free memory.
    pub(crate) fn new(
        binding: &Arc<Binding>,
        node: Node,
        size: usize,
        reserve: usize,
    ) -> Result<Self> {
        if !size.is_power_of_two() || size > PAGE_SIZE {
            return Err(EINVAL);
        }
        // INVARIANT: There are no pages and no free blocks.
        let state = State {
            first_free: ptr::null_mut(),
            pages: None,
        };
        let pool = Self {
            state: node.alloc()?.write_pin_init(new_spinlock_irq!(state))?,
            size,
            binding: binding.clone(),
        };
        for _ in 0..size.saturating_mul(reserve).div_ceil(PAGE_SIZE) {
            binding.on_node(node, || pool.grow(GFP_KERNEL, bindings::GFP_KERNEL))?;
        }
        Ok(pool)
    }

    /// Adds a page of free blocks. `raw_flags` are `flags` as C has them.
    #[cold]
    fn grow(&self, flags: Flags, raw_flags: bindings::gfp_t) -> Result {
        let count = PAGE_SIZE.wrapping_shr(self.size.trailing_zeros());
        let mut records = KVec::<Record>::with_capacity(count, flags)?;
        let page = KBox::new_uninit(flags)?;
        let (dev, mut address) = (self.binding.raw_device(), 0);
        // SAFETY: The device is bound, and `address` is valid for writes.
        let memory =
            unsafe { bindings::dma_alloc_attrs(dev, PAGE_SIZE, &mut address, raw_flags, 0) };
        let memory = NonNull::new(memory).ok_or(ENOMEM)?;

        let first = records.as_mut_ptr();
        let mut state = self.state.lock();
        for index in 0..count {
            let offset = index.wrapping_mul(self.size);
            let record = Record {
                // SAFETY: `count` blocks make up the page, so the offset is within it.
                memory: unsafe { memory.byte_add(offset) },
                address: address.wrapping_add(offset as bindings::dma_addr_t),
                next_free: state.first_free,
            };
            // INVARIANT: The block is new, and its page is added below.
            state.first_free = first.wrapping_add(index);
            // SAFETY: `records` has room for `count` of them, and is never resized.
            unsafe { state.first_free.write(record) };
        }
        let page = KBox::write(
            page,
            Page {
                memory,
                address,
                _records: records,
                next: state.pages.take(),
            },
        );
        state.pages = Some(page);
        Ok(())
    }

    #[inline(always)]
    fn take_free(&self) -> Option<Block> {
        let mut state = self.state.lock();
        let record = NonNull::new(state.first_free)?;
        // INVARIANT: The record leaves the list before anyone has its block.
        // SAFETY: It is on the free list, which the lock guards.
        state.first_free = unsafe { record.as_ref() }.next_free;
        Some(Block(record))
    }

    /// Returns a block with stale contents, or `None` if memory is short. It does not sleep.
    #[inline]
    pub(crate) fn alloc(&self) -> Option<Block> {
        self.take_free().or_else(|| self.alloc_from_new_page())
    }

    #[cold]
    #[inline(never)]
    fn alloc_from_new_page(&self) -> Option<Block> {
        let raw_flags = bindings::GFP_ATOMIC | bindings::__GFP_NOWARN;
        self.grow(GFP_ATOMIC | __GFP_NOWARN, raw_flags).ok()?;
        self.take_free()
    }

    /// # Safety
    ///
    /// `block` must come from [`Self::alloc`] on this pool, and must not be used again.
    #[inline]
    pub(crate) unsafe fn free(&self, block: Block) {
        let mut state = self.state.lock();
        // SAFETY: By the caller's promise the record is this pool's, and nothing else uses it.
        unsafe { (*block.0.as_ptr()).next_free = state.first_free };
        // INVARIANT: Nobody has the block any more.
        state.first_free = block.0.as_ptr();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let dev = self.binding.raw_device();
        let mut next = self.state.lock().pages.take();
        while let Some(mut page) = next {
            // SAFETY: The page is a coherent allocation of the device, which is still bound.
            unsafe {
                bindings::dma_free_attrs(dev, PAGE_SIZE, page.memory.as_ptr(), page.address, 0)
            };
            next = page.next.take();
        }
    }
}
