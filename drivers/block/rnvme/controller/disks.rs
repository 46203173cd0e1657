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
        RBTreeNodeReservation, //
    },
    sync::Arc,
};
use kernel_ext::{
    block::GenDisk,
    chrdev::Node,
    class,
    ida::Id, //
};
use nvme_proto::{
    block::Nsid,
    identify::{
        ControllerInfo,
        NamespaceInfo, //
    },
    identity::Claim,
    quirks::Quirks,
};

/// Returns the first entry of `tree` whose NSID is above `last`.
fn first_after<V>(tree: &RBTree<Nsid, V>, last: Option<Nsid>) -> Option<(Nsid, &V)> {
    let from = Nsid::new(last.map_or(0, Nsid::get).checked_add(1)?)?;
    let nsid = *tree.cursor_lower_bound(&from)?.current().0;
    Some((nsid, tree.get(&nsid)?))
}

/// Keeps a namespace in [`Controller::attached`] and in its subsystem.
struct Attachment(Arc<Namespace>);

impl Attachment {
    /// Returns `None` if the namespace is at odds with another.
    fn new(
        controller: &Arc<Controller>,
        info: &ControllerInfo,
        nsid: Nsid,
        found: &NamespaceInfo,
        shape: &Shape,
    ) -> Result<Option<Self>> {
        let is_bogus = controller.quirks().contains(Quirks::BOGUS_NID);
        let claim = Claim {
            nsid,
            ids: if is_bogus {
                found.ids.cleared()
            } else {
                found.ids
            },
            shared: found.attributes.shared,
        };
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let subsystems = &controller.shared.subsystems;
        let Some(head) = subsystems.claim(controller, info, claim)? else {
            return Ok(None);
        };
        let namespace = Namespace::new(controller, head, info, shape)
            .inspect_err(|_| subsystems.release(controller, nsid))?;
        controller
            .attached
            .lock()
            .insert(node.into_node(nsid, namespace.clone()));
        Ok(Some(Self(namespace)))
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let (controller, nsid) = (self.0.controller(), self.0.nsid());
        controller.attached.lock().remove(&nsid);
        controller.shared.subsystems.release(controller, nsid);
    }
}

/// `/dev/ngCnH`.
struct Generic {
    _device: class::Device<()>,
    _node: Node<Namespace>,
    _minor: Id,
}

impl Generic {
    fn new(namespace: &Arc<Namespace>) -> Result<Self> {
        let controller = namespace.controller();
        let nodes = &controller.shared.generics;
        let minor = Id::new(&controller.shared.generic_minors, 0)?;
        let node = Node::new(&nodes.region, minor.get(), namespace.clone())?;
        let (instance, number) = (controller.instance(), namespace.number());
        let (parent, device) = (Some(controller.device()), Some(node.number()));
        Ok(Self {
            _device: class::Device::new(
                &nodes.class,
                parent,
                fmt!("ng{}n{}", instance, number),
                device,
                (),
                &[],
            )?,
            _node: node,
            _minor: minor,
        })
    }
}

struct Disk {
    _generic: Generic,
    gendisk: GenDisk<Nvme>,
    // Dropped last: a reset has to know of the namespace for as long as it can be written.
    attachment: Attachment,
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
        let disk = self.0.get(&nsid);
        if let Some(disk) = disk {
            disk.namespace().forget_blocks_in_use();
            if disk.namespace().shape() == shape {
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
            return disk
                .gendisk
                .update(&shape.config, || disk.namespace().set_shape(&shape));
        }

        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let Some(attachment) = Attachment::new(controller, info, nsid, found, &shape)? else {
            return Ok(());
        };
        let namespace = &attachment.0;
        let gendisk = GenDisk::add(
            hardware.io_tag_set().ok_or(ENODEV)?,
            controller.device(),
            fmt!("{}", **namespace),
            &shape.config,
            namespace.clone(),
            namespace::ATTRIBUTES,
        )?;
        namespace.set_handle(gendisk.handle().clone());
        {
            let _attached = controller.attached.lock();
            gendisk.handle().set_timeout(controller.io_timeout());
        }
        let disk = Disk {
            _generic: Generic::new(namespace)?,
            gendisk,
            attachment,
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

    pub(super) fn freeze(&mut self) {
        self.0.values_mut().for_each(|disk| disk.gendisk.freeze());
    }

    pub(super) fn unfreeze(&mut self) {
        self.0.values_mut().for_each(|disk| disk.gendisk.unfreeze());
    }

    pub(super) fn mark_dead(&self) {
        self.0.values().for_each(|disk| disk.gendisk.mark_dead());
    }
}

impl Controller {
    pub(super) fn attached_after(&self, last: Option<Nsid>) -> Option<Arc<Namespace>> {
        first_after(&self.attached.lock(), last).map(|(_, namespace)| namespace.clone())
    }

    /// Returns the namespace that an I/O command on the controller's own node is for.
    pub(crate) fn only_namespace(&self) -> Result<Arc<Namespace>> {
        let first = self.attached_after(None).ok_or(ENOTTY)?;
        match self.attached_after(Some(first.nsid())) {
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
