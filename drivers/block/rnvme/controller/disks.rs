// SPDX-License-Identifier: GPL-2.0

//! The disks of a controller.

use super::{
    disk::{
        Attachment,
        Change,
        Disk, //
    },
    newcomer::Newcomer,
    Controller,
};
use crate::{
    hardware::Hardware,
    log::Shown,
    namespace::{
        Namespace,
        Shape,
        Streams, //
    },
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::Arc, //
};
use nvme_proto::{
    block::Nsid,
    identify::{
        ControllerInfo,
        NamespaceInfo, //
    },
    limits::QueueLimits,
    status::Status,
};

/// Each of them takes a thread.
const MOST_NEWCOMERS: usize = 32;

/// Returns the first entry of `tree` whose NSID is above `last`.
pub(super) fn first_after<V>(tree: &RBTree<Nsid, V>, last: Option<Nsid>) -> Option<(Nsid, &V)> {
    let from = Nsid::new(last.map_or(0, Nsid::get).checked_add(1)?)?;
    let nsid = *tree.cursor_lower_bound(&from)?.current().0;
    Some((nsid, tree.get(&nsid)?))
}

pub(super) struct Disks {
    tree: RBTree<Nsid, Disk>,
    /// The oldest comes first. There are none between scans.
    newcomers: KVec<Arc<Newcomer>>,
    /// Whether one of them could not be added since [`Self::take_failures`].
    has_failed: bool,
}

impl Disks {
    pub(super) fn new() -> Self {
        Self {
            tree: RBTree::new(),
            newcomers: KVec::new(),
            has_failed: false,
        }
    }

    /// Adds, changes or replaces the disk of `nsid`, so that it matches `found`.
    ///
    /// The other methods know of a new disk only after [`Self::settle`].
    pub(super) fn update(
        &mut self,
        controller: &Arc<Controller>,
        hardware: &Hardware,
        info: &ControllerInfo,
        nsid: Nsid,
        found: &NamespaceInfo,
    ) -> Result {
        let host = hardware.host_limits();
        let mut shape = Shape::new(info, found, &host)?;
        match self
            .tree
            .get(&nsid)
            .map(|it| it.compare(info, found, &shape))
        {
            Some(Change::Unknown(status)) => {
                controller.report_refusal(nsid, status);
                return Ok(());
            }
            Some(Change::OtherMedia) => {
                dev_warn!(
                    controller.device(),
                    "namespace {} has changed\n",
                    nsid.get()
                );
                self.remove(nsid);
            }
            _ => {}
        }
        let disk = self.tree.get_mut(&nsid);
        if let Some(disk) = &disk {
            disk.namespace().forget_blocks_in_use();
            shape.offer(&disk.namespace().streams);
            // The block layer caches the conditions of zones, which may have changed.
            if disk.namespace().shape() == shape && shape.config.limits.zones.is_none() {
                return Ok(());
            }
        }
        if let Err(reason) = shape.format {
            let dev = controller.device();
            dev_warn!(
                dev,
                "namespace {}: unsupported format: {}\n",
                nsid.get(),
                Shown(reason)
            );
        }

        if let Some(disk) = disk {
            return disk.reshape(&shape);
        }

        let tags = hardware.io_tag_set().ok_or(ENODEV)?.clone();
        let streams = match QueueLimits::passthrough(info, &host) {
            Ok(limits) if info.has_placement => {
                let group = found.attributes.endurance_group;
                Streams::discover(controller, &tags, &limits, nsid, group)?
            }
            _ => Streams::default(),
        };
        shape.offer(&streams);
        // This numbers the disk, so names follow the order of NSIDs whichever is added first.
        let Some(attachment) = Attachment::new(controller, info, nsid, found, &shape, streams)?
        else {
            return Ok(());
        };
        self.wait_for_newcomers(MOST_NEWCOMERS - 1);
        let newcomer = Newcomer::new(attachment, tags)?;
        self.newcomers.push(newcomer.clone(), GFP_KERNEL)?;
        controller.shared.newcomers.enqueue(newcomer);
        Ok(())
    }

    /// As [`Self::update`], while disks are frozen. It leaves to the next scan what takes I/O.
    ///
    /// That includes deleting a disk, whose file system may then write to its journal on another.
    pub(super) fn update_frozen(
        &mut self,
        controller: &Arc<Controller>,
        hardware: &Hardware,
        info: &ControllerInfo,
        nsid: Nsid,
        found: &NamespaceInfo,
    ) -> Result {
        let disk = self.tree.get(&nsid).ok_or(ENODEV)?;
        let mut shape = Shape::new(info, found, &hardware.host_limits())?;
        shape.offer(&disk.namespace().streams);
        match disk.compare(info, found, &shape) {
            Change::OtherMedia => disk.namespace().retire_and_report(),
            Change::SameMedia if disk.namespace().shape() != shape => {
                self.update(controller, hardware, info, nsid, found)?
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &Arc<Namespace>> {
        self.tree.values().map(Disk::namespace)
    }

    fn wait_for_newcomers(&mut self, left: usize) {
        while self.newcomers.len() > left {
            match self.newcomers.remove(0).ok().and_then(|it| it.wait()) {
                Some(node) => _ = self.tree.insert(node),
                None => self.has_failed = true,
            }
        }
    }

    /// Waits for the disks that are being added.
    pub(super) fn settle(&mut self) {
        self.wait_for_newcomers(0);
    }

    /// Tells whether a disk could not be added since the last call, or one's zones are unread.
    pub(super) fn take_failures(&mut self) -> bool {
        let lacks_zones =
            |disk: &Disk| !disk.gendisk.has_zones_of(&disk.namespace().shape().config);
        core::mem::take(&mut self.has_failed) || self.tree.values().any(lacks_zones)
    }

    /// Returns the lowest NSID above `last` that has a disk.
    pub(super) fn first_after(&self, last: Option<Nsid>) -> Option<Nsid> {
        first_after(&self.tree, last).map(|(nsid, _)| nsid)
    }

    /// Deletes the disk of a namespace that is gone. Its dirty data must not be written.
    pub(super) fn remove(&mut self, nsid: Nsid) {
        if let Some(disk) = self.tree.remove(&nsid) {
            disk.namespace().retire();
            disk.gendisk.mark_dead();
        }
    }

    /// Removes the disks strictly between two NSIDs. `None` stands for no bound.
    pub(super) fn remove_between(&mut self, low: Option<Nsid>, high: Option<Nsid>) {
        while let Some((nsid, _)) = first_after(&self.tree, low) {
            if high.is_some_and(|high| nsid >= high) {
                break;
            }
            self.remove(nsid);
        }
    }

    pub(super) fn remove_retired(&mut self) {
        let mut last = None;
        while let Some((nsid, disk)) = first_after(&self.tree, last) {
            if disk.namespace().is_retired() {
                self.remove(nsid);
            }
            last = Some(nsid);
        }
    }

    pub(super) fn freeze(&mut self) {
        self.tree
            .values_mut()
            .for_each(|disk| disk.gendisk.start_freeze());
        self.tree
            .values()
            .for_each(|disk| disk.gendisk.wait_frozen());
    }

    /// Returns a disk that is frozen: one that someone is waiting for, if there is any such.
    pub(super) fn most_awaited(&self) -> Option<Arc<Namespace>> {
        let frozen = || {
            self.tree
                .iter()
                .filter(|(_, disk)| disk.gendisk.is_frozen())
        };
        let awaited = frozen().find(|(_, disk)| disk.gendisk.handle().has_waiters());
        awaited
            .or_else(|| frozen().next())
            .map(|(_, disk)| disk.namespace().clone())
    }

    pub(super) fn unfreeze_one(&mut self, nsid: Nsid) {
        if let Some(disk) = self.tree.get_mut(&nsid) {
            disk.gendisk.unfreeze();
        }
    }

    pub(super) fn unfreeze(&mut self) {
        self.tree
            .values_mut()
            .for_each(|disk| disk.gendisk.unfreeze());
    }

    pub(super) fn mark_dead(&self) {
        self.tree.values().for_each(|disk| disk.gendisk.mark_dead());
    }
}

impl Controller {
    pub(super) fn report_refusal(&self, nsid: Nsid, status: Status) {
        let (dev, nsid) = (self.device(), nsid.get());
        dev_warn!(
            dev,
            "cannot identify namespace {}: {}\n",
            nsid,
            Shown(status)
        );
    }

    /// Returns the attached namespaces by NSID. No lock is held between two of them.
    pub(super) fn namespaces(&self) -> impl Iterator<Item = Arc<Namespace>> + '_ {
        let mut last = None;
        core::iter::from_fn(move || {
            let attached = self.attached.lock();
            let (nsid, namespace) = first_after(&attached, last)?;
            last = Some(nsid);
            Some(namespace.clone())
        })
    }

    /// Returns the namespace that an I/O command on the controller's own node is for.
    pub(crate) fn only_namespace(&self) -> Result<Arc<Namespace>> {
        let mut namespaces = self.namespaces();
        let first = namespaces.next().ok_or(ENOTTY)?;
        match namespaces.next() {
            None => Ok(first),
            Some(_) => Err(EINVAL),
        }
    }

    /// Deletes every disk. Dirty data is written first if the controller `works`.
    pub(super) fn delete_disks(&self, works: bool) {
        let mut disks = self.disks.lock();
        if !works {
            disks.mark_dead();
        }
        *disks = Disks::new();
    }
}
