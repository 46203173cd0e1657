// SPDX-License-Identifier: GPL-2.0

//! Allocations that make progress without free memory.
//!
//! C header: [`include/linux/mempool.h`](srctree/include/linux/mempool.h)

use crate::{
    bindings,
    numa::Node, //
};
use core::{
    marker::PhantomData,
    ptr::NonNull, //
};
use kernel::prelude::*;

/// A pool of equally sized elements that start with a `T`, with one element in reserve.
///
/// # Invariants
///
/// `raw` is a pool that this value owns. Its elements are aligned for `T`, and are at least as
/// large as a `T` and as the size that was given to `new`.
pub(crate) struct MemPool<T> {
    raw: NonNull<bindings::mempool>,
    _element: PhantomData<fn() -> T>,
}

// SAFETY: Any thread may use and destroy a mempool, and it holds only raw memory and no `T`.
unsafe impl<T> Send for MemPool<T> {}
// SAFETY: `mempool_alloc` and `mempool_free` take the pool's own lock.
unsafe impl<T> Sync for MemPool<T> {}

impl<T> MemPool<T> {
    /// Creates a pool on `node` whose elements have `bytes` bytes, or the size of `T` if larger.
    pub(crate) fn new(node: Node, bytes: usize) -> Result<Self> {
        let bytes = bytes.max(size_of::<T>());
        const { assert!(size_of::<T>() != 0 && align_of::<T>() <= align_of::<u64>()) };
        // SAFETY: The size is not zero and `node` is valid by its invariant.
        let raw = unsafe { bindings::mempool_create_kmalloc_node(1, bytes, node.as_raw()) };
        // INVARIANT: `kmalloc` aligns for `u64`.
        Ok(Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            _element: PhantomData,
        })
    }

    /// Allocates an uninitialised element without sleeping.
    pub(crate) fn alloc(&self) -> Option<NonNull<T>> {
        // SAFETY: By the type invariant `raw` is a live pool.
        let element = unsafe { bindings::mempool_alloc(self.raw.as_ptr(), bindings::GFP_ATOMIC) };
        NonNull::new(element.cast())
    }

    /// # Safety
    ///
    /// `element` must come from [`Self::alloc`] on this pool, and must not be used again.
    pub(crate) unsafe fn free(&self, element: NonNull<T>) {
        // SAFETY: By the type invariant `raw` is a live pool, and the caller gives up one of its
        // elements.
        unsafe { bindings::mempool_free(element.as_ptr().cast(), self.raw.as_ptr()) }
    }
}

impl<T> Drop for MemPool<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own the pool, and this is its last use.
        unsafe { bindings::mempool_destroy(self.raw.as_ptr()) }
    }
}
