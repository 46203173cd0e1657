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
    bindings,
    block::mq::Operations, //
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
pub(super) struct BorrowedTags<T: Operations> {
    ring: KVec<Atomic<u32>>,
    /// The SQ lock guards this.
    head: Atomic<usize>,
    /// The CQ lock guards writes.
    tail: Atomic<usize>,
    /// The SQ lock guards this.
    held: Atomic<u32>,
    /// The CQ lock guards this.
    usage: UnsafeCell<Option<Usage<T>>>,
}

impl<T: Operations> BorrowedTags<T> {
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

    /// # Safety
    ///
    /// The caller must hold the SQ lock for as long as the result exists.
    #[inline(always)]
    pub(super) unsafe fn borrower(&self) -> Borrower<'_, T> {
        // INVARIANT: The caller holds the SQ lock.
        Borrower(self)
    }

    /// Keeps the tag of a command that has ended, for a later one.
    ///
    /// # Safety
    ///
    /// The caller must hold the CQ lock, and must transfer `tag`, which it has got from `self`.
    /// `usage` must be for this hardware queue.
    #[inline(always)]
    pub(super) unsafe fn keep(&self, tag: u32, usage: Usage<T>) {
        // SAFETY: The caller holds the CQ lock, which guards this field.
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
        // SAFETY: One of the two locks that the caller holds is the one that guards this field.
        let Some(usage) = unsafe { &mut *self.usage.get() }.take() else {
            return;
        };
        // INVARIANT: The caller holds the SQ lock, and the loop empties the ring.
        let borrower = Borrower(self);
        while let Some(tag) = borrower.reuse() {
            // SAFETY: The tag is ours, and `usage` is for this queue.
            unsafe { borrower.give_back(&usage, tag) };
        }
    }
}

/// The side of [`BorrowedTags`] that takes tags.
///
/// # Invariants
///
/// The SQ lock of the tags' queue is held while this exists.
pub(super) struct Borrower<'a, T: Operations>(&'a BorrowedTags<T>);

impl<T: Operations> Borrower<'_, T> {
    /// Takes a tag that an earlier command has left.
    #[inline(always)]
    pub(super) fn reuse(&self) -> Option<u32> {
        let head = self.0.head.read_once();
        // Pairs with the release store in `keep`, so the tag's last owner has finished with it.
        if head == self.0.tail.load_acquire() {
            return None;
        }
        let (element, next) = self.0.element(head)?;
        self.0.head.write_once(next);
        Some(element.read_once())
    }

    /// Takes a tag from blk-mq.
    ///
    /// # Safety
    ///
    /// `usage` must be for this queue.
    #[inline(never)]
    pub(super) unsafe fn borrow(&self, usage: &Usage<T>) -> Option<u32> {
        let held = self.0.held.read_once();
        // SAFETY: The usage count keeps the `hctx` and its tags alive.
        let tag = unsafe { bindings::blk_mq_borrow_tag(usage.hctx().as_raw(), held) };
        let tag = tag.try_into().ok()?;
        // INVARIANT: The shim lends no more than half of the tags.
        self.0.held.write_once(held.wrapping_add(1));
        Some(tag)
    }

    /// Gives a tag back to blk-mq.
    ///
    /// # Safety
    ///
    /// `usage` must be for this queue. The caller must transfer `tag`, which it has got from
    /// `self`.
    #[inline(never)]
    pub(super) unsafe fn give_back(&self, usage: &Usage<T>, tag: u32) {
        // SAFETY: The caller transfers the tag, and the usage count keeps the `hctx` and its tags.
        unsafe { bindings::blk_mq_return_tag(usage.hctx().as_raw(), tag) };
        (self.0.held).write_once(self.0.held.read_once().wrapping_sub(1));
    }
}
