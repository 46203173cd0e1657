// SPDX-License-Identifier: GPL-2.0

//! The list of a tag set's request queues, and which of them the set has frozen.

use crate::{
    bindings,
    compat::ECANCELED, //
};
use core::ptr::NonNull;
use kernel::{
    new_mutex,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        Arc,
        Mutex, //
    },
    types::Opaque,
};

/// The memory of a `blk_mq_tag_set`. It stays allocated after `blk_mq_free_tag_set`.
///
/// A task can be preempted just after it has submitted a request, and resume when the queue has
/// been destroyed. blk-mq then still reads the set's flags, so each queue keeps this memory alive.
#[pin_data]
pub(super) struct RawTagSet {
    #[pin]
    pub(super) raw: Opaque<bindings::blk_mq_tag_set>,
}

// SAFETY: This is plain memory, which any thread may free.
unsafe impl Send for RawTagSet {}
// SAFETY: A shared reference gives only a raw pointer.
unsafe impl Sync for RawTagSet {}

/// A counted reference to a request queue, and to the memory of its tag set.
///
/// # Invariants
///
/// This value holds one reference count of `queue`.
pub(in crate::block) struct RawQueueRef {
    queue: NonNull<bindings::request_queue>,
    _set: Arc<RawTagSet>,
}

// SAFETY: Any thread may put a reference to a request queue.
unsafe impl Send for RawQueueRef {}
// SAFETY: A shared reference gives only a raw pointer, and the queue has its own locks.
unsafe impl Sync for RawQueueRef {}

impl RawQueueRef {
    pub(in crate::block) fn as_raw(&self) -> *mut bindings::request_queue {
        self.queue.as_ptr()
    }

    /// See [`QueueRef::is_drained`](super::QueueRef::is_drained).
    pub(super) fn is_drained(&self) -> bool {
        // SAFETY: By the type invariant the queue is allocated. With no time to wait, the function
        // only tests its usage count.
        unsafe { bindings::blk_mq_freeze_queue_wait_timeout(self.as_raw(), 0) != 0 }
    }

    fn key(&self) -> usize {
        self.queue.addr().get()
    }
}

impl Drop for RawQueueRef {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we hold a reference count, and this is its last use. `_set`
        // is dropped only afterwards.
        unsafe { bindings::blk_put_queue(self.as_raw()) }
    }
}

/// Whether the tag set has frozen a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Freeze {
    Unfrozen,
    /// The tag set holds one freeze count of the queue.
    Frozen,
    /// The queue is being removed, and must not be frozen.
    Exempt,
}

/// # Invariants
///
/// An entry is changed only inside a [`QueueList`], and so while the queue's tag set is alive.
struct Entry {
    raw_queue: Arc<RawQueueRef>,
    freeze: Freeze,
    /// Whether the tag set holds one quiesce count of the queue.
    is_quiesced: bool,
    is_path: bool,
}

impl Entry {
    /// Quiesces or unquiesces the queue, without waiting for running dispatches.
    fn set_quiesced(&mut self, to: bool) {
        let queue = self.raw_queue.as_raw();
        match (core::mem::replace(&mut self.is_quiesced, to), to) {
            // SAFETY: The entry holds a reference to the queue.
            (false, true) => unsafe { bindings::blk_mq_quiesce_queue_nowait(queue) },
            // SAFETY: The entry holds a reference to the queue, and held a quiesce count. By the
            // type invariant the tag set is alive.
            (true, false) => unsafe { bindings::blk_mq_unquiesce_queue(queue) },
            _ => {}
        }
    }

    /// Freezes or unfreezes the queue to reach the state `to`, unless the queue is exempt.
    fn change(&mut self, to: Freeze) {
        let queue = self.raw_queue.as_raw();
        match (self.freeze, to) {
            (Freeze::Exempt, _) | (Freeze::Frozen, Freeze::Frozen) => return,
            // SAFETY: The entry holds a reference to the queue, and by the type invariant its tag
            // set is alive.
            (_, Freeze::Frozen) => unsafe { bindings::blk_freeze_queue_start_non_owner(queue) },
            // SAFETY: The entry holds a reference to the queue and, being `Frozen`, a freeze count.
            // By the type invariant the tag set is alive.
            (Freeze::Frozen, _) => unsafe { bindings::blk_mq_unfreeze_queue_non_owner(queue) },
            _ => {}
        }
        self.freeze = to;
    }
}

struct State {
    /// The queues, by address.
    entries: RBTree<usize, Entry>,
    /// Whether the whole set is frozen.
    frozen: bool,
    /// Whether the whole set is quiesced.
    quiesced: bool,
}

/// The request queues of a tag set.
///
/// Timeout handlers take the lock, so nothing may allocate or wait for I/O while holding it.
///
/// # Invariants
///
/// This value is a field of a `TagSet`, and every queue in it belongs to that set.
#[pin_data]
pub(in crate::block) struct QueueList {
    #[pin]
    state: Mutex<State>,
    set: Arc<RawTagSet>,
}

impl QueueList {
    pub(super) fn new(set: Arc<RawTagSet>) -> impl PinInit<Self> {
        let state = State {
            entries: RBTree::new(),
            frozen: false,
            quiesced: false,
        };
        pin_init!(Self { state <- new_mutex!(state), set })
    }

    /// Adds a queue, and returns a new reference to it.
    ///
    /// Fails with [`ECANCELED`] while the set is frozen, since the new queue would not be.
    ///
    /// # Safety
    ///
    /// `queue` must be a valid request queue of the tag set that contains `self`.
    pub(in crate::block) unsafe fn add(
        &self,
        queue: *mut bindings::request_queue,
    ) -> Result<Arc<RawQueueRef>> {
        let queue = NonNull::new(queue).ok_or(EINVAL)?;
        // SAFETY: The caller guarantees that the queue is valid.
        if !unsafe { bindings::blk_get_queue(queue.as_ptr()) } {
            return Err(ENODEV);
        }
        // INVARIANT: `blk_get_queue` took the reference count above.
        let raw_queue = Arc::new(
            RawQueueRef {
                queue,
                _set: self.set.clone(),
            },
            GFP_KERNEL,
        )?;
        let entry = Entry {
            raw_queue: raw_queue.clone(),
            freeze: Freeze::Unfrozen,
            is_quiesced: false,
            is_path: false,
        };
        let node = RBTreeNode::new(raw_queue.key(), entry, GFP_KERNEL)?;
        let mut state = self.state.lock();
        if state.frozen {
            return Err(ECANCELED);
        }
        // INVARIANT: The caller guarantees that the queue belongs to this set.
        state.entries.insert(node);
        let quiesced = state.quiesced;
        if let Some(entry) = state.entries.get_mut(&raw_queue.key()) {
            entry.set_quiesced(quiesced);
        }
        Ok(raw_queue)
    }

    /// Makes a queue that has just been added one for [`Self::set_paths_frozen`], and one that is
    /// never quiesced.
    pub(in crate::block) fn mark_path(&self, raw_queue: &RawQueueRef) {
        if let Some(entry) = self.state.lock().entries.get_mut(&raw_queue.key()) {
            entry.is_path = true;
            entry.set_quiesced(false);
        }
        self.unfreeze(raw_queue);
    }

    /// Unfreezes a queue if the set has frozen it, and leaves it out of later freezes.
    pub(in crate::block) fn exempt(&self, raw_queue: &RawQueueRef) {
        if let Some(entry) = self.state.lock().entries.get_mut(&raw_queue.key()) {
            entry.change(Freeze::Exempt);
        }
    }

    /// Unfreezes a queue if the set has frozen it. The next freeze includes it again.
    pub(super) fn unfreeze(&self, raw_queue: &RawQueueRef) {
        if let Some(entry) = self.state.lock().entries.get_mut(&raw_queue.key()) {
            entry.change(Freeze::Unfrozen);
        }
    }

    /// Unfreezes a queue if the set has frozen it, and removes it.
    pub(in crate::block) fn remove(&self, raw_queue: &RawQueueRef) {
        self.exempt(raw_queue);
        self.state.lock().entries.remove(&raw_queue.key());
    }

    /// Quiesces or unquiesces every queue that is not a path, and those that are added later.
    ///
    /// Not every supported kernel has a `blk_mq_quiesce_tagset` that covers a queue which is added
    /// later. `blk_mq_unquiesce_tagset` then warns about it.
    pub(super) fn set_quiesced(&self, quiesced: bool) {
        let mut state = self.state.lock();
        state.quiesced = quiesced;
        for entry in state.entries.values_mut().filter(|it| !it.is_path) {
            entry.set_quiesced(quiesced);
        }
    }

    /// Freezes or unfreezes every queue that is neither exempt nor a path.
    pub(super) fn set_frozen(&self, frozen: bool) {
        self.change_all(false, frozen);
    }

    /// Freezes or unfreezes every path that is not exempt.
    pub(super) fn set_paths_frozen(&self, frozen: bool) {
        self.change_all(true, frozen);
    }

    fn change_all(&self, paths: bool, frozen: bool) {
        let mut state = self.state.lock();
        if !paths {
            state.frozen = frozen;
        }
        let to = if frozen {
            Freeze::Frozen
        } else {
            Freeze::Unfrozen
        };
        for entry in state.entries.values_mut().filter(|it| it.is_path == paths) {
            entry.change(to);
        }
    }

    /// Returns each queue, and whether the set has frozen it. The lock is dropped between items.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Arc<RawQueueRef>, bool)> + '_ {
        let mut from = 0;
        core::iter::from_fn(move || {
            let state = self.state.lock();
            let cursor = state.entries.cursor_lower_bound(&from)?;
            let (key, entry) = cursor.current();
            from = key.saturating_add(1);
            Some((entry.raw_queue.clone(), entry.freeze == Freeze::Frozen))
        })
    }
}
