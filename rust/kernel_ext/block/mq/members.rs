// SPDX-License-Identifier: GPL-2.0

//! The request queues of a tag set, and which of them it has frozen.

use crate::bindings;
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

/// The memory of a `blk_mq_tag_set`, which stays after the set has been freed.
///
/// A task that was preempted after it had submitted a request can come back when the queue has been
/// destroyed, and blk-mq then still reads the flags of the set.
#[pin_data]
pub(super) struct RawTagSet {
    #[pin]
    pub(super) raw: Opaque<bindings::blk_mq_tag_set>,
}

// SAFETY: blk-mq locks its tag sets, which are tied to no thread.
unsafe impl Send for RawTagSet {}
// SAFETY: A shared reference gives no more than a raw pointer.
unsafe impl Sync for RawTagSet {}

/// A counted reference to a request queue, and to the memory of its tag set.
///
/// # Invariants
///
/// This value holds a reference to the queue.
pub(in crate::block) struct Member {
    queue: NonNull<bindings::request_queue>,
    _set: Arc<RawTagSet>,
}

// SAFETY: A queue has its own locks, and its references are tied to no thread.
unsafe impl Send for Member {}
// SAFETY: As above.
unsafe impl Sync for Member {}

impl Member {
    pub(in crate::block) fn as_raw(&self) -> *mut bindings::request_queue {
        self.queue.as_ptr()
    }

    fn key(&self) -> usize {
        self.queue.addr().get()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // SAFETY: We hold a reference by the type invariant.
        unsafe { bindings::blk_put_queue(self.as_raw()) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Freeze {
    Thawed,
    /// We hold one freeze of the queue.
    Frozen,
    /// The queue is on its way out, and is not to be frozen again.
    Exempt,
}

struct Entry {
    member: Arc<Member>,
    freeze: Freeze,
}

impl Entry {
    /// # Safety
    ///
    /// The queue's tag set must be alive.
    unsafe fn change(&mut self, to: Freeze) {
        let queue = self.member.as_raw();
        match (self.freeze, to) {
            (Freeze::Exempt, _) | (Freeze::Frozen, Freeze::Frozen) => return,
            // SAFETY: The queue is valid, and the caller vouches for its tag set.
            (_, Freeze::Frozen) => unsafe { bindings::blk_freeze_queue_start_non_owner(queue) },
            // SAFETY: As above, and we hold a freeze.
            (Freeze::Frozen, _) => unsafe { bindings::blk_mq_unfreeze_queue_non_owner(queue) },
            _ => {}
        }
        self.freeze = to;
    }
}

struct State {
    entries: RBTree<usize, Entry>,
    frozen: bool,
}

/// A timeout handler takes this lock, so nothing allocates or waits for I/O while holding it.
///
/// # Invariants
///
/// Every queue belongs to the tag set that this is part of.
#[pin_data]
pub(in crate::block) struct Members {
    #[pin]
    state: Mutex<State>,
    set: Arc<RawTagSet>,
}

impl Members {
    pub(super) fn new(set: Arc<RawTagSet>) -> impl PinInit<Self> {
        let state = State {
            entries: RBTree::new(),
            frozen: false,
        };
        pin_init!(Self { state <- new_mutex!(state), set })
    }

    /// Adds a queue, and returns a new reference to it.
    ///
    /// Fails with [`ECANCELED`] during a freeze, which the queue's I/O would get past.
    ///
    /// # Safety
    ///
    /// `queue` must be a valid queue of the tag set that this is part of.
    pub(in crate::block) unsafe fn join(
        &self,
        queue: *mut bindings::request_queue,
    ) -> Result<Arc<Member>> {
        let queue = NonNull::new(queue).ok_or(EINVAL)?;
        // SAFETY: By the caller's promise.
        if !unsafe { bindings::blk_get_queue(queue.as_ptr()) } {
            return Err(ENODEV);
        }
        // INVARIANT: The reference was taken above.
        let member = Arc::new(
            Member {
                queue,
                _set: self.set.clone(),
            },
            GFP_KERNEL,
        )?;
        let entry = Entry {
            member: member.clone(),
            freeze: Freeze::Thawed,
        };
        let node = RBTreeNode::new(member.key(), entry, GFP_KERNEL)?;
        let mut state = self.state.lock();
        if state.frozen {
            return Err(ECANCELED);
        }
        // INVARIANT: By the caller's promise.
        state.entries.insert(node);
        Ok(member)
    }

    /// Thaws a queue if we froze it, and leaves it out of later freezes.
    pub(in crate::block) fn exempt(&self, member: &Member) {
        if let Some(entry) = self.state.lock().entries.get_mut(&member.key()) {
            // SAFETY: The tag set is alive by the type invariant.
            unsafe { entry.change(Freeze::Exempt) };
        }
    }

    /// Thaws a queue if we froze it. The next freeze takes it in again.
    pub(super) fn thaw(&self, member: &Member) {
        if let Some(entry) = self.state.lock().entries.get_mut(&member.key()) {
            // SAFETY: The tag set is alive by the type invariant.
            unsafe { entry.change(Freeze::Thawed) };
        }
    }

    pub(in crate::block) fn leave(&self, member: &Member) {
        self.exempt(member);
        self.state.lock().entries.remove(&member.key());
    }

    pub(super) fn set_frozen(&self, frozen: bool) {
        let mut state = self.state.lock();
        state.frozen = frozen;
        for entry in state.entries.values_mut() {
            // SAFETY: The tag set is alive by the type invariant.
            unsafe {
                entry.change(if frozen {
                    Freeze::Frozen
                } else {
                    Freeze::Thawed
                })
            };
        }
    }

    /// Returns the queues, each with whether we froze it. The lock is not held between them.
    pub(super) fn iter(&self) -> impl Iterator<Item = (Arc<Member>, bool)> + '_ {
        let mut from = 0;
        core::iter::from_fn(move || {
            let state = self.state.lock();
            let cursor = state.entries.cursor_lower_bound(&from)?;
            let (key, entry) = cursor.current();
            from = key.saturating_add(1);
            Some((entry.member.clone(), entry.freeze == Freeze::Frozen))
        })
    }
}
