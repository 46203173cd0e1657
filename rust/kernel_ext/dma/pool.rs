// SPDX-License-Identifier: GPL-2.0

//! A pool of small blocks of coherent memory.
//!
//! The kernel's `dma_pool` links its free blocks through pointers inside the blocks, which the
//! device can overwrite even behind an IOMMU. This pool keeps its links in ordinary memory.

use crate::{
    numa::Node,
    pci::Binding, //
};
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    alloc::Flags,
    dma::{
        Coherent,
        DmaAddress, //
    },
    new_spinlock_irq,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        Arc,
        SpinLockIrq, //
    },
};

/// The header of a block, which the device cannot reach. Only its link ever changes.
struct Header {
    memory: NonNull<u8>,
    address: DmaAddress,
    next_free: *mut Header,
}

/// A block from a [`Pool`].
#[derive(Clone, Copy)]
pub(crate) struct Block(NonNull<Header>);

impl Block {
    /// Returns the block's CPU address and its DMA address.
    ///
    /// # Safety
    ///
    /// The block must not have been freed.
    #[inline(always)]
    pub(crate) unsafe fn addresses(self) -> (NonNull<u8>, u64) {
        // SAFETY: The block is allocated, so its pool and header are alive, and only its owner may
        // write the header.
        let header = unsafe { self.0.as_ref() };
        (header.memory, super::widen(header.address))
    }
}

/// One page of blocks.
struct Page {
    _memory: Coherent<[u8]>,
    /// The headers of the page's blocks, in the vector's spare capacity.
    _headers: KVec<Header>,
    next: Option<KBox<Page>>,
}

/// The part of a [`Pool`] that its lock protects.
///
/// # Invariants
///
/// `first_free` is null, or starts a list of headers in `pages` whose blocks are not allocated.
struct State {
    first_free: *mut Header,
    pages: Option<KBox<Page>>,
}

// SAFETY: The pointers lead only into `pages`, which this value owns and any thread may free.
unsafe impl Send for State {}

/// A pool of equally sized coherent blocks, each aligned to its size. It never shrinks.
pub(crate) struct Pool {
    state: Pin<KBox<SpinLockIrq<State>>>,
    /// The size of a block: a power of two, up to a page.
    size: usize,
    binding: Arc<Binding>,
}

impl Pool {
    /// Creates a pool with at least `reserve` free blocks on `node`.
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
            binding.on_node(node, || pool.grow(GFP_KERNEL))?;
        }
        Ok(pool)
    }

    /// Adds a page of free blocks.
    #[cold]
    fn grow(&self, flags: Flags) -> Result {
        let count = PAGE_SIZE.wrapping_shr(self.size.trailing_zeros());
        let mut headers = KVec::<Header>::with_capacity(count, flags)?;
        let page = KBox::new_uninit(flags)?;
        let coherent = Coherent::<u8>::zeroed_slice(self.binding.bound(), PAGE_SIZE, flags)?;
        let memory = NonNull::new(coherent.as_mut_ptr().cast::<u8>()).ok_or(ENOMEM)?;
        let address = coherent.dma_address();

        let first = headers.as_mut_ptr();
        let mut state = self.state.lock();
        for index in 0..count {
            let offset = index.wrapping_mul(self.size);
            let header = Header {
                // SAFETY: `count` blocks make up the page, so the offset is within it.
                memory: unsafe { memory.byte_add(offset) },
                address: address.wrapping_add(offset as DmaAddress),
                next_free: state.first_free,
            };
            // INVARIANT: The block is new, and its page is added below.
            state.first_free = first.wrapping_add(index);
            // SAFETY: `headers` has capacity for `count` headers and is never resized, so the
            // pointer is valid for writes.
            unsafe { state.first_free.write(header) };
        }
        let page = KBox::write(
            page,
            Page {
                _memory: coherent,
                _headers: headers,
                next: state.pages.take(),
            },
        );
        state.pages = Some(page);
        Ok(())
    }

    #[inline(always)]
    fn take_free(&self) -> Option<Block> {
        let mut state = self.state.lock();
        let header = NonNull::new(state.first_free)?;
        // INVARIANT: The header leaves the free list before its block is handed out.
        // SAFETY: By the invariant of `State` the header is valid and free, and we hold the lock.
        state.first_free = unsafe { header.as_ref() }.next_free;
        Some(Block(header))
    }

    /// Allocates a block without sleeping, and does not clear it. Returns `None` if memory is
    /// short.
    #[inline]
    pub(crate) fn alloc(&self) -> Option<Block> {
        self.take_free().or_else(|| self.alloc_from_new_page())
    }

    #[cold]
    #[inline(never)]
    fn alloc_from_new_page(&self) -> Option<Block> {
        self.grow(GFP_ATOMIC | __GFP_NOWARN).ok()?;
        self.take_free()
    }

    /// # Safety
    ///
    /// `block` must come from [`Self::alloc`] on this pool, and must not be used again.
    #[inline]
    pub(crate) unsafe fn free(&self, block: Block) {
        let mut state = self.state.lock();
        // SAFETY: The caller owns the block and guarantees that it is from this pool, so its header
        // is valid and nothing else accesses it.
        unsafe { (*block.0.as_ptr()).next_free = state.first_free };
        // INVARIANT: The caller has given the block up.
        state.first_free = block.0.as_ptr();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // Free the pages here, while `binding` keeps the device bound, and in a loop, because
        // dropping a long list would recurse.
        let mut next = self.state.lock().pages.take();
        while let Some(mut page) = next {
            next = page.next.take();
        }
    }
}
