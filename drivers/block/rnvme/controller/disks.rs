// SPDX-License-Identifier: GPL-2.0

//! The disks of a controller.

use super::Controller;
use crate::{
    hardware::Hardware,
    io::Nvme,
    log::Shown,
    namespace::{
        self,
        Namespace,
        Shape, //
    },
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNode,
        RBTreeNodeReservation, //
    },
    sync::Arc,
};
use kernel_ext::{
    block::GenDisk,
    ida::Id, //
};
use nvme_proto::{
    block::Nsid,
    identify::{
        ControllerInfo,
        NamespaceInfo, //
    },
};

/// Returns the first entry of `tree` whose NSID is above `last`.
fn first_after<V>(tree: &RBTree<Nsid, V>, last: Option<Nsid>) -> Option<(Nsid, &V)> {
    let from = Nsid::new(last.map_or(0, Nsid::get).checked_add(1)?)?;
    let nsid = *tree.cursor_lower_bound(&from)?.current().0;
    Some((nsid, tree.get(&nsid)?))
}

/// Keeps a namespace in [`Controller::attached`].
struct Attachment(Arc<Namespace>);

impl Attachment {
    fn new(namespace: Arc<Namespace>) -> Result<Self> {
        let node = RBTreeNode::new(namespace.nsid(), namespace.clone(), GFP_KERNEL)?;
        namespace.controller().attached.lock().insert(node);
        Ok(Self(namespace))
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.0.controller().attached.lock().remove(&self.0.nsid());
    }
}

struct Disk {
    // Dropped first: a reset has to know of the namespace for as long as it can be written.
    gendisk: GenDisk<Nvme>,
    attachment: Attachment,
    shape: Shape,
}

impl Disk {
    fn namespace(&self) -> &Namespace {
        &self.attachment.0
    }
}

pub(super) struct Disks(RBTree<Nsid, Disk>);

impl Disks {
    pub(super) fn new() -> Self {
        Self(RBTree::new())
    }

    /// Adds, changes or replaces the disk of `nsid`, so that it matches `found`.
    pub(super) fn update(
        &mut self,
        controller: &Arc<Controller>,
        hardware: &Hardware,
        info: &ControllerInfo,
        nsid: Nsid,
        found: &NamespaceInfo,
    ) -> Result {
        let shape = Shape::new(info, found, &hardware.host_limits())?;
        let is_stale =
            |disk: &Disk| disk.namespace().is_retired() || !disk.namespace().is(info, found);
        if self.0.get(&nsid).is_some_and(is_stale) {
            dev_warn!(
                controller.device(),
                "namespace {} has changed\n",
                nsid.get()
            );
            self.remove(nsid);
        }
        let disk = self.0.get_mut(&nsid);
        if disk.as_ref().is_some_and(|disk| disk.shape == shape) {
            return Ok(());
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
            disk.gendisk
                .update(&shape.config, || disk.namespace().set_shape(&shape))?;
            disk.shape = shape;
            return Ok(());
        }

        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let number = Id::new(&controller.disk_numbers, 1)?;
        let namespace = Namespace::new(controller, number, nsid, info, found, &shape)?;
        let attachment = Attachment::new(namespace.clone())?;
        let gendisk = GenDisk::add(
            hardware.io_tag_set().ok_or(ENODEV)?,
            controller.device(),
            fmt!("{}", *namespace),
            &shape.config,
            namespace.clone(),
            namespace::ATTRIBUTES,
        )?;
        let disk = Disk {
            gendisk,
            attachment,
            shape,
        };
        self.0.insert(node.into_node(nsid, disk));
        Ok(())
    }

    /// Deletes the disk of a namespace that is gone. Its dirty data must not be written.
    pub(super) fn remove(&mut self, nsid: Nsid) {
        if let Some(disk) = self.0.remove(&nsid) {
            disk.namespace().retire();
            disk.gendisk.mark_dead();
        }
    }

    /// Removes the disks strictly between two NSIDs. `None` stands for no bound.
    pub(super) fn remove_between(&mut self, low: Option<Nsid>, high: Option<Nsid>) {
        while let Some((nsid, _)) = first_after(&self.0, low) {
            if high.is_some_and(|high| nsid >= high) {
                break;
            }
            self.remove(nsid);
        }
    }

    pub(super) fn remove_retired(&mut self) {
        let mut last = None;
        while let Some((nsid, disk)) = first_after(&self.0, last) {
            if disk.namespace().is_retired() {
                self.remove(nsid);
            }
            last = Some(nsid);
        }
    }

    pub(super) fn mark_dead(&self) {
        self.0.values().for_each(|disk| disk.gendisk.mark_dead());
    }
}

impl Controller {
    pub(super) fn attached_after(&self, last: Option<Nsid>) -> Option<Arc<Namespace>> {
        first_after(&self.attached.lock(), last).map(|(_, namespace)| namespace.clone())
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
