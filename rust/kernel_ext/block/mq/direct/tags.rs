// SPDX-License-Identifier: GPL-2.0

//! The tags that direct commands have borrowed from blk-mq.
//!
//! Taking a tag from blk-mq and giving it back costs as much as the rest of a direct command. So a
//! tag passes from one command to the next through a ring, which the watchdog empties each period.
//!
//! At most half of a hardware queue's tags are borrowed. Requests thus never wait for direct
//! commands alone, which blk-mq would not know to be in flight.

use super::Usage;
use crate::{
    atomic::InlineAccess,
    bindings, //
};
use core::cell::UnsafeCell;
use kernel::{
    prelude::*,
    sync::atomic::Atomic, //
};

/// # Invariants
///
/// - The elements of `ring` from `head` to `tail` are borrowed tags that nothing else owns.
/// - Unless there are none, `usage` is set. That keeps blk-mq from replacing its tags.
/// - `held` counts all borrowed tags, and is less than the length of `ring`.
pub(super) struct BorrowedTags {
    ring: KVec<Atomic<u32>>,
    /// The SQ lock guards this.
    head: Atomic<usize>,
    /// The CQ lock guards writes.
    tail: Atomic<usize>,
    /// The SQ lock guards this.
    held: Atomic<u32>,
    /// The CQ lock guards this.
    usage: UnsafeCell<Option<Usage>>,
}

impl BorrowedTags {
    /// Creates an empty ring for a hardware queue with this many `tags`.
    pub(super) fn new(tags: usize) -> Result<Self> {
        let len = (tags / 2).saturating_add(1);
        let mut ring = KVec::with_capacity(len, GFP_KERNEL | __GFP_NOWARN)?;
        for _ in 0..len {
            ring.push_within_capacity(Atomic::new(0))?;
        }
        // INVARIANT: No tag is borrowed.
        Ok(Self {
            ring,
            head: Atomic::new(0),
            tail: Atomic::new(0),
            held: Atomic::new(0),
            usage: UnsafeCell::new(None),
        })
    }

    /// Returns the element at `index`, and the index after it.
    #[inline(always)]
    fn element(&self, index: usize) -> Option<(&Atomic<u32>, usize)> {
        let next = index.wrapping_add(1);
        Some((
            self.ring.get(index)?,
            if next < self.ring.len() { next } else { 0 },
        ))
    }

    /// Returns whether any tag is borrowed. The answer holds while the caller has the SQ lock.
    pub(super) fn is_any_held(&self) -> bool {
        self.held.read_once() != 0
    }

    /// Takes a tag that an earlier command has left.
    ///
    /// # Safety
    ///
    /// The caller must hold the SQ lock.
    #[inline(always)]
    pub(super) unsafe fn reuse(&self) -> Option<u32> {
        let head = self.head.read_once();
        // Pairs with the release store in `keep`, so the tag's last owner has finished with it.
        if head == self.tail.load_acquire() {
            return None;
        }
        let (element, next) = self.element(head)?;
        self.head.write_once(next);
        Some(element.read_once())
    }

    /// Takes a tag from blk-mq.
    ///
    /// # Safety
    ///
    /// The caller must hold the SQ lock, and a usage count of `hctx`, which is of this queue.
    pub(super) unsafe fn borrow(&self, hctx: *mut bindings::blk_mq_hw_ctx) -> Option<u32> {
        let held = self.held.read_once();
        // SAFETY: The caller's usage count keeps the `hctx` and its tags alive.
        let tag = unsafe { bindings::blk_mq_borrow_tag(hctx, held) }
            .try_into()
            .ok()?;
        // INVARIANT: The shim lends no more than half of the tags.
        self.held.write_once(held.wrapping_add(1));
        Some(tag)
    }

    /// Gives a tag back to blk-mq.
    ///
    /// # Safety
    ///
    /// As for [`Self::borrow`]. The caller must transfer `tag`, which it has got from `self`.
    pub(super) unsafe fn give_back(&self, hctx: *mut bindings::blk_mq_hw_ctx, tag: u32) {
        // SAFETY: The caller transfers the tag, and keeps the `hctx` and its tags alive.
        unsafe { bindings::blk_mq_return_tag(hctx, tag) };
        self.held.write_once(self.held.read_once().wrapping_sub(1));
    }

    /// Keeps the tag of a command that has ended, for a later one.
    ///
    /// # Safety
    ///
    /// The caller must hold the CQ lock, and must transfer `tag`, which it has got from `self`.
    /// `usage` must be for this hardware queue.
    #[inline(always)]
    pub(super) unsafe fn keep(&self, tag: u32, usage: Usage) {
        // SAFETY: The caller holds the CQ lock.
        unsafe { &mut *self.usage.get() }.get_or_insert(usage);
        // INVARIANT: The ring has room for all borrowed tags, and `usage` was set above.
        if let Some((element, next)) = self.element(self.tail.read_once()) {
            element.write_once(tag);
            self.tail.store_release(next);
        }
    }

    /// Gives the tags that no command has back to blk-mq, and lets their queue be frozen.
    ///
    /// # Safety
    ///
    /// The caller must hold the SQ lock and the CQ lock.
    pub(super) unsafe fn give_back_unused(&self) {
        // SAFETY: The caller holds the CQ lock.
        let Some(usage) = unsafe { &mut *self.usage.get() }.take() else {
            return;
        };
        // INVARIANT: This empties the ring.
        // SAFETY: The caller holds the SQ lock.
        while let Some(tag) = unsafe { self.reuse() } {
            // SAFETY: The caller holds the SQ lock, the tag is ours, and `usage` is for this queue.
            unsafe { self.give_back(usage.hctx(), tag) };
        }
    }
}
