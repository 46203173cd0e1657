// SPDX-License-Identifier: GPL-2.0

//! A list whose readers take no lock and may sleep.

use crate::compat::srcu::{
    new_srcu,
    Guard,
    Srcu, //
};
use core::{
    marker::PhantomData,
    ptr, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Release, //
        },
        Mutex, //
    }, //
};

type Link<T> = Atomic<*mut Node<T>>;

struct Node<T> {
    next: Link<T>,
    value: T,
}

/// A singly linked list under sleepable RCU. Removing an item needs no memory, and so cannot fail.
///
/// # Examples
///
/// ```
/// use kernel_ext::srcu::SrcuList;
///
/// let list = KBox::pin_init(SrcuList::new(), GFP_KERNEL)?;
/// for value in [1, 2, 3] {
///     list.push(value)?;
/// }
/// list.remove(|&value| value == 2);
/// assert!(list.read().iter().eq(&[1, 3]));
///
/// list.remove(|&value| value < 4);
/// list.push(4)?;
/// assert!(list.read().iter().eq(&[3, 4]));
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// - Each link is null or a raw `KBox<Node<T>>`, which the list owns.
/// - Links change only under `writer`. A node is freed only a grace period after it was unlinked.
#[pin_data(PinnedDrop)]
pub struct SrcuList<T> {
    first: Link<T>,
    #[pin]
    srcu: Srcu,
    #[pin]
    writer: Mutex<()>,
    _owns: PhantomData<KBox<Node<T>>>,
}

// SAFETY: The list owns its values, and nothing else in it is tied to a thread.
unsafe impl<T: Send> Send for SrcuList<T> {}
// SAFETY: A shared reference lets any thread add, read and drop values, which the bounds allow.
unsafe impl<T: Send + Sync> Sync for SrcuList<T> {}

impl<T> SrcuList<T> {
    /// Creates an empty list.
    pub fn new() -> impl PinInit<Self, Error> {
        // INVARIANT: The only link is null.
        try_pin_init!(Self {
            first: Atomic::new(ptr::null_mut()),
            srcu <- new_srcu!(),
            writer <- new_mutex!(()),
            _owns: PhantomData,
        })
    }

    /// Starts a read-side critical section, in which no item is dropped.
    #[inline(always)]
    pub fn read(&self) -> ReadGuard<'_, T> {
        ReadGuard {
            first: &self.first,
            _guard: self.srcu.read_lock(),
        }
    }

    /// Adds `value` at the end.
    pub fn push(&self, value: T) -> Result {
        let next = Atomic::new(ptr::null_mut());
        let node = KBox::new(Node { next, value }, GFP_KERNEL)?;
        let _writer = self.writer.lock();
        let guard = self.read();
        let last = guard
            .nodes()
            .last()
            .map_or(&self.first, |(_, node)| &node.next);
        // INVARIANT: The list takes the box, under the lock.
        last.store(KBox::into_raw(node), Release);
        Ok(())
    }

    /// Drops the first item that `predicate` accepts, after waiting for those who may be reading
    /// it.
    pub fn remove(&self, predicate: impl Fn(&T) -> bool) {
        let writer = self.writer.lock();
        let guard = self.read();
        let Some((link, node)) = guard.nodes().find(|(_, node)| predicate(&node.value)) else {
            return;
        };
        let raw = link.load(Acquire);
        // The node keeps its own link, so a reader that is at the node still finds the rest.
        link.store(node.next.load(Acquire), Release);
        drop(guard);
        drop(writer);
        self.synchronize();
        // SAFETY: We unlinked the node, so we own it. Whoever could still reach it, if only through
        // another unlinked node, had started to read before then, and has finished.
        drop(unsafe { KBox::from_raw(raw) });
    }

    /// Waits for the read-side critical sections that have started.
    pub fn synchronize(&self) {
        self.srcu.synchronize_expedited();
    }
}

#[pinned_drop]
impl<T> PinnedDrop for SrcuList<T> {
    fn drop(self: Pin<&mut Self>) {
        let mut next = self.first.load(Acquire);
        while !next.is_null() {
            // SAFETY: By the type invariants the list owns the box. It has no readers, since they
            // would borrow it.
            next = unsafe { KBox::from_raw(next) }.next.load(Acquire);
        }
    }
}

/// A read-side critical section of an [`SrcuList`].
pub struct ReadGuard<'a, T> {
    first: &'a Link<T>,
    _guard: Guard<'a>,
}

impl<T> ReadGuard<'_, T> {
    /// Returns the items, the oldest first.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.nodes().map(|(_, node)| &node.value)
    }

    /// Returns each node, with the link that led to it.
    #[inline(always)]
    fn nodes(&self) -> impl Iterator<Item = (&Link<T>, &Node<T>)> + Clone {
        let mut link = self.first;
        core::iter::from_fn(move || {
            // SAFETY: The link was reached in this critical section, which lasts as long as the
            // borrow of `self`. By the invariants of the list, its node is not freed until then.
            let node = unsafe { link.load(Acquire).as_ref() }?;
            Some((core::mem::replace(&mut link, &node.next), node))
        })
    }
}
