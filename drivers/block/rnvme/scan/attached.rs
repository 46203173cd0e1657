// SPDX-License-Identifier: GPL-2.0

//! The namespaces of a controller that have a disk, or are about to get one.
//!
//! A scan may hold the lock of the disks while it waits for I/O that only a reset can finish. So a
//! reset finds the namespaces here instead, under a spinlock.

use crate::{
    common::ControllerCore,
    io::Nvme,
    namespace::Namespace,
    shared::Shared, //
};
use kernel::{
    new_spinlock,
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode, //
    },
    sync::{
        Arc,
        SpinLock, //
    },
    time::Msecs, //
};
use kernel_ext::block::mq::QueueRef;
use nvme_proto::block::Nsid;

/// Returns the first entry of `tree` whose NSID is above `last`, or with `None` the very first.
pub(super) fn first_after<V>(tree: &RBTree<Nsid, V>, last: Option<Nsid>) -> Option<(Nsid, &V)> {
    let from = Nsid::new(last.map_or(0, Nsid::get).checked_add(1)?)?;
    let nsid = *tree.cursor_lower_bound(&from)?.current().0;
    Some((nsid, tree.get(&nsid)?))
}

#[pin_data]
pub(crate) struct AttachedNamespaces {
    core: Arc<ControllerCore>,
    pub(super) shared: Arc<Shared>,
    #[pin]
    tree: SpinLock<RBTree<Nsid, Arc<Namespace>>>,
}

impl AttachedNamespaces {
    pub(super) fn new(core: &Arc<ControllerCore>, shared: &Arc<Shared>) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            core: core.clone(),
            shared: shared.clone(),
            tree <- new_spinlock!(RBTree::new()),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(super) fn insert(&self, node: RBTreeNode<Nsid, Arc<Namespace>>) {
        self.tree.lock().insert(node);
    }

    /// Removes a namespace, to which the caller must hold another reference.
    pub(super) fn remove(&self, nsid: Nsid) {
        self.tree.lock().remove(&nsid);
    }

    /// Tells the heads that the condition of the controller has changed.
    pub(crate) fn paths_changed(&self) {
        self.iter().for_each(|namespace| namespace.path_changed());
    }

    /// Returns the namespaces in the order of their NSIDs. No lock is held between two of them.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Arc<Namespace>> + '_ {
        let mut last = None;
        core::iter::from_fn(move || {
            let tree = self.tree.lock();
            let (nsid, namespace) = first_after(&tree, last)?;
            last = Some(nsid);
            Some(namespace.clone())
        })
    }

    /// Returns the first namespace that `predicate` accepts. It is called under the spinlock.
    pub(super) fn find(&self, predicate: impl Fn(&Namespace) -> bool) -> Option<Arc<Namespace>> {
        self.tree
            .lock()
            .values()
            .find(|namespace| predicate(namespace))
            .cloned()
    }

    /// Changes the I/O timeout of the controller and of all its disks.
    pub(crate) fn set_io_timeout(&self, timeout: Msecs) {
        // The lock makes concurrent writers, and a disk being added, all end up with the last
        // value.
        let tree = self.tree.lock();
        self.core.set_io_timeout(timeout);
        for queue in tree.values().filter_map(|namespace| namespace.queue_ref()) {
            queue.set_timeout(timeout);
        }
    }

    /// Applies any change of the I/O timeout that a new disk has missed since it was `initial`.
    pub(super) fn sync_io_timeout(&self, queue: &QueueRef<Nvme>, initial: Msecs) {
        let _tree = self.tree.lock();
        // Otherwise the queue is left alone, because a udev rule may have set its own timeout.
        if self.core.io_timeout() != initial {
            queue.set_timeout(self.core.io_timeout());
        }
    }
}
