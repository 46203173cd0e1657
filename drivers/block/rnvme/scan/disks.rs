// SPDX-License-Identifier: GPL-2.0

//! The set of a controller's disks.

use super::{
    add_disk::AddDiskWork,
    attached::first_after,
    attachment::Attachment,
    disk::Disk, //
};
use crate::{
    io::Nvme,
    namespace::Namespace, //
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::TagSet,
    workqueue::ReclaimQueue, //
};
use nvme_proto::block::Nsid;

/// How many disks are added at the same time. Each takes a kernel thread.
const MAX_PENDING: usize = 32;

pub(super) struct Disks {
    tree: RBTree<Nsid, Disk>,
    /// The disks that are being added, the oldest first. There are none between scans.
    pending: KVec<Arc<AddDiskWork>>,
    /// Whether one of those has failed since the last [`Self::finish_adding`].
    has_failed: bool,
}

impl Disks {
    pub(super) fn new() -> Self {
        Self {
            tree: RBTree::new(),
            pending: KVec::new(),
            has_failed: false,
        }
    }

    pub(super) fn get_mut(&mut self, nsid: Nsid) -> Option<&mut Disk> {
        self.tree.get_mut(&nsid)
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &Arc<Namespace>> {
        self.tree.values().map(Disk::namespace)
    }

    /// Returns the lowest NSID above `last` that has a disk.
    pub(super) fn first_after(&self, last: Option<Nsid>) -> Option<Nsid> {
        first_after(&self.tree, last).map(|(nsid, _)| nsid)
    }

    /// Queues the work that adds a disk on the workqueue `queue`. The disk might not be in the tree
    /// until [`Self::finish_adding`] returns.
    pub(super) fn start_adding(
        &mut self,
        attachment: Attachment,
        tag_set: Arc<TagSet<Nvme>>,
        queue: &ReclaimQueue,
    ) -> Result {
        self.wait_until_pending_at_most(MAX_PENDING - 1);
        let work = AddDiskWork::new(attachment, tag_set)?;
        self.pending.push(work.clone(), GFP_KERNEL)?;
        queue.enqueue(work);
        Ok(())
    }

    /// Waits for the disks that are being added, and returns whether the scan is worth retrying.
    ///
    /// It is if a disk could not be added, or if the zones of any disk could not be read.
    pub(super) fn finish_adding(&mut self) -> bool {
        self.wait_until_pending_at_most(0);
        core::mem::take(&mut self.has_failed) || self.tree.values().any(Disk::has_unread_zones)
    }

    fn wait_until_pending_at_most(&mut self, at_most: usize) {
        while self.pending.len() > at_most {
            match self.pending.remove(0).ok().and_then(|work| work.wait()) {
                Some(node) => _ = self.tree.insert(node),
                None => self.has_failed = true,
            }
        }
    }

    /// Deletes the disk of a namespace that is gone, without writing back its dirty data.
    pub(super) fn remove(&mut self, nsid: Nsid) {
        if let Some(disk) = self.tree.remove(&nsid) {
            disk.namespace().io.mark_stale();
            disk.mark_dead();
        }
    }

    /// Removes the disks strictly between two NSIDs. `None` means that there is no bound.
    pub(super) fn remove_between(&mut self, low: Option<Nsid>, high: Option<Nsid>) {
        while let Some(nsid) = self.first_after(low) {
            if high.is_some_and(|high| nsid >= high) {
                break;
            }
            self.remove(nsid);
        }
    }

    /// Deletes the disks whose namespaces are gone, or no longer match them.
    pub(super) fn remove_stale(&mut self) {
        let mut last = None;
        while let Some((nsid, disk)) = first_after(&self.tree, last) {
            if disk.namespace().io.is_stale() {
                self.remove(nsid);
            }
            last = Some(nsid);
        }
    }

    /// Freezes all disks, and waits until they have no requests.
    pub(super) fn freeze(&mut self) {
        // Starting every freeze first lets them share one RCU grace period.
        for disk in self.tree.values_mut() {
            disk.gendisk.start_freeze();
        }
        for disk in self.tree.values() {
            disk.gendisk.wait_frozen();
        }
    }

    /// Returns the NSID of a frozen disk, and prefers one that a task is waiting for.
    pub(super) fn next_to_unfreeze(&self) -> Option<Nsid> {
        let frozen = || {
            self.tree
                .iter()
                .filter(|(_, disk)| disk.gendisk.is_frozen())
        };
        let with_waiters = frozen().find(|(_, disk)| disk.gendisk.queue_ref().has_waiters());
        with_waiters
            .or_else(|| frozen().next())
            .map(|(&nsid, _)| nsid)
    }

    pub(super) fn unfreeze(&mut self) {
        for disk in self.tree.values_mut() {
            disk.gendisk.unfreeze();
        }
    }

    /// Tells user space that the paths have become live.
    pub(super) fn send_head_uevents(&self) {
        for head in self.tree.values().filter_map(Disk::head) {
            head.send_change_uevent();
        }
    }

    /// Fails all new I/O, and tells file systems that their devices are gone.
    pub(super) fn mark_dead(&self) {
        for disk in self.tree.values() {
            disk.mark_dead();
        }
    }
}
