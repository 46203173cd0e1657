// SPDX-License-Identifier: GPL-2.0

//! A pool of small blocks of coherent memory.
//!
//! The kernel's `dma_pool` links its free blocks through pointers inside the blocks, which the
//! device can overwrite even behind an IOMMU. This pool keeps its links in ordinary memory.

use crate::{
    compat::{
        dma_address,
        new_spinlock_irq,
        SpinLockIrq, //
    },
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
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc, //
};

/// The header of a block, which the device cannot reach. Only its link ever changes.
struct Header {
    memory: NonNull<u8>,
    address: DmaAddress,
    /// The state of the block's pool.
    pool: *const SpinLockIrq<State>,
    /// The next block in the pool's free list, or in the [`BlockList`] that owns this one.
    next: *mut Header,
}

/// The blocks that one owner has allocated, from any number of pools. Dropping it leaks them.
///
/// # Invariants
///
/// The pointer is null, or starts a list of headers whose blocks this value owns.
pub(crate) struct BlockList(*mut Header);

impl BlockList {
    pub(crate) const EMPTY: Self = Self(ptr::null_mut());

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_null()
    }

    /// Returns every block to its pool.
    ///
    /// # Safety
    ///
    /// Those pools must still be alive, and the memory of the blocks must not be used again.
    #[inline(never)]
    pub(crate) unsafe fn free_all(&mut self) {
        while let Some(mut header) = NonNull::new(self.0) {
            // SAFETY: By the type invariant we own the block, so nothing else accesses its header.
            // The caller keeps its pool, and so the header, alive.
            let Header {
                pool, next: link, ..
            } = unsafe { header.as_mut() };
            // SAFETY: The caller keeps the pool alive, whose state is pinned.
            let pool = unsafe { &**pool };
            let mut state = pool.lock();
            // INVARIANT: The block moves from this list to the free list of its own pool.
            self.0 = core::mem::replace(link, state.first_free);
            state.first_free = header.as_ptr();
        }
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
        let address = dma_address(&coherent);

        let first = headers.as_mut_ptr();
        let mut state = self.state.lock();
        for index in 0..count {
            let offset = index.wrapping_mul(self.size);
            let header = Header {
                // SAFETY: `count` blocks make up the page, so the offset is within it.
                memory: unsafe { memory.byte_add(offset) },
                address: address.wrapping_add(offset as DmaAddress),
                pool: &*self.state,
                next: state.first_free,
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
    fn take_free(&self) -> Option<NonNull<Header>> {
        let mut state = self.state.lock();
        let header = NonNull::new(state.first_free)?;
        // INVARIANT: The header leaves the free list before its block is handed out.
        // SAFETY: By the invariant of `State` the header is valid and free, and we hold the lock.
        state.first_free = unsafe { header.as_ref() }.next;
        Some(header)
    }

    #[cold]
    #[inline(never)]
    fn take_from_new_page(&self) -> Option<NonNull<Header>> {
        self.grow(GFP_ATOMIC | __GFP_NOWARN).ok()?;
        self.take_free()
    }

    /// Allocates a block for `owner`, and returns its CPU address and its DMA address.
    ///
    /// This does not sleep, and does not clear the block. It returns `None` if memory is short.
    #[inline]
    pub(crate) fn alloc(&self, owner: &mut BlockList) -> Option<(NonNull<u8>, u64)> {
        let mut raw = self.take_free().or_else(|| self.take_from_new_page())?;
        // SAFETY: The header lives as long as the pool. It has just left the free list, so nothing
        // else accesses it.
        let header = unsafe { raw.as_mut() };
        // INVARIANT: The list takes ownership of the block.
        header.next = core::mem::replace(&mut owner.0, raw.as_ptr());
        Some((header.memory, super::widen(header.address)))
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
