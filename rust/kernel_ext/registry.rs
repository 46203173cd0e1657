// SPDX-License-Identifier: GPL-2.0

//! A static table in which a C callback finds a driver's data by a number.

use crate::time;
use core::any::Any;
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        atomic::{
            Acquire,
            AtomicFlag,
            Relaxed,
            Release, //
        },
        global_lock,
        Arc,
        GlobalGuard, //
    },
};

/// What a value is found by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    /// The number of a character device that can be opened.
    CharDevice(u32),
    /// The address of the `struct device` of a PCI device that is bound.
    PciDevice(usize),
}

global_lock! {
    /// Each value is an `Arc`. An empty tree has no memory, so there is nothing to free at exit.
    // SAFETY: Only `lock_table` uses the lock, and that initialises it first.
    unsafe(uninit) static TABLE: Mutex<Option<RBTree<Key, KBox<dyn Any + Send>>>> = None;
}

/// Locks the table. The first call initialises the lock, since a library has no init function.
fn lock_table() -> GlobalGuard<TABLE> {
    static IS_CLAIMED: AtomicFlag = AtomicFlag::new(false);
    static IS_READY: AtomicFlag = AtomicFlag::new(false);

    while !IS_READY.load(Acquire) {
        if IS_CLAIMED.xchg(true, Relaxed) {
            time::sleep(1);
        } else {
            // SAFETY: The exchange lets only one call get here.
            unsafe { TABLE.init() };
            IS_READY.store(true, Release);
        }
    }
    TABLE.lock()
}

/// Returns the data under `key`, if there is any and it is a `T`.
pub(crate) fn get<T: 'static>(key: Key) -> Option<Arc<T>> {
    let table = lock_table();
    (*table).as_ref()?.get(&key)?.downcast_ref().cloned()
}

/// Keeps a value in the table.
pub(crate) struct Entry(Key);

impl Entry {
    /// Stores `data` under `key`. Fails with [`EBUSY`] if that is in use.
    pub(crate) fn new<T: Send + Sync + 'static>(key: Key, data: Arc<T>) -> Result<Self> {
        let value: KBox<Arc<T>> = KBox::new(data, GFP_KERNEL)?;
        let node = RBTreeNode::new(key, value as KBox<dyn Any + Send>, GFP_KERNEL)?;
        let mut table = lock_table();
        let tree = table.get_or_insert_with(RBTree::new);
        if tree.get(&key).is_some() {
            return Err(EBUSY);
        }
        tree.insert(node);
        Ok(Self(key))
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let value = (*lock_table()).as_mut().map(|tree| tree.remove(&self.0));
        // This is outside the lock, because it may drop the driver's data.
        drop(value);
    }
}
