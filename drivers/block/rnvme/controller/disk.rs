// SPDX-License-Identifier: GPL-2.0

//! The devices of one namespace.

use super::Controller;
use crate::{
    faults,
    io::Nvme,
    namespace::{
        self,
        Namespace,
        Shape,
        Streams, //
    },
};
use kernel::{
    prelude::*,
    rbtree::RBTreeNodeReservation,
    sync::Arc, //
};
use kernel_ext::{
    block::{
        mq::TagSet,
        GenDisk, //
    },
    chrdev::Node,
    class,
    debugfs::Dir,
    ida::Id,
};
use nvme_proto::{
    block::Nsid,
    identify::{
        ControllerInfo,
        NamespaceInfo,
        Unsupported, //
    },
    identity::Claim,
    status::Status,
};

/// Keeps a namespace in [`Controller::attached`] and in its subsystem.
pub(super) struct Attachment(Arc<Namespace>);

impl Attachment {
    /// Returns `None` if the namespace is at odds with another.
    pub(super) fn new(
        controller: &Arc<Controller>,
        info: &ControllerInfo,
        nsid: Nsid,
        found: &NamespaceInfo,
        shape: &Shape,
        streams: Streams,
    ) -> Result<Option<Self>> {
        let claim = Claim {
            nsid,
            ids: found.ids.trusted(controller.quirks()),
            shared: found.attributes.shared,
        };
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let subsystems = &controller.shared.subsystems;
        let Some(head) = subsystems.claim(controller, info, claim)? else {
            return Ok(None);
        };
        let namespace = Namespace::new(controller, head, info, shape, streams)
            .inspect_err(|_| subsystems.release(controller, nsid))?;
        controller
            .attached
            .lock()
            .insert(node.into_node(nsid, namespace.clone()));
        Ok(Some(Self(namespace)))
    }

    pub(super) fn namespace(&self) -> &Arc<Namespace> {
        &self.0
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

/// How what a drive says about an NSID relates to the disk that it has.
pub(super) enum Change {
    /// The disk can be brought up to date.
    SameMedia,
    /// The disk has to be replaced.
    OtherMedia,
    /// The drive has refused to describe the zones, which does not say that they have changed.
    Unknown(Status),
}

pub(super) struct Disk {
    _debugfs: Dir<Namespace>,
    _generic: Generic,
    pub(super) gendisk: GenDisk<Namespace>,
    // Dropped last: a reset has to know of the namespace for as long as it can be written.
    attachment: Attachment,
}

impl Disk {
    /// Shows the namespace to user space, and reads its partition table.
    pub(super) fn add(attachment: Attachment, tags: &Arc<TagSet<Nvme>>) -> Result<Self> {
        let namespace = attachment.namespace();
        let controller = namespace.controller();
        let timeout = controller.io_timeout();
        let gendisk = GenDisk::add(
            tags,
            controller.device(),
            fmt!("{}", **namespace),
            &namespace.shape().config,
            timeout,
            namespace.clone(),
            namespace::ATTRIBUTES,
        )?;
        namespace.set_handle(gendisk.handle().clone());
        {
            // A change of the controller's timeout has missed the disk while that had no handle.
            let _attached = controller.attached.lock();
            if controller.io_timeout() != timeout {
                gendisk.handle().set_timeout(controller.io_timeout());
            }
        }
        let dir = Dir::new(fmt!("{}", **namespace), namespace.clone(), &[])?;
        faults::offer(&dir);
        Ok(Self {
            _debugfs: dir,
            _generic: Generic::new(namespace)?,
            gendisk,
            attachment,
        })
    }

    /// Compares the disk with `found`, which has `shape`.
    pub(super) fn compare(
        &self,
        info: &ControllerInfo,
        found: &NamespaceInfo,
        shape: &Shape,
    ) -> Change {
        let old = self.namespace();
        if old.is_retired() || !old.is(info, found) {
            return Change::OtherMedia;
        }
        match found.format {
            Err(Unsupported::ZonesRefused(status))
                if old.format().is_some() && old.has_blocks_of(found) =>
            {
                Change::Unknown(status)
            }
            _ if self.gendisk.has_zones_of(&shape.config) => Change::SameMedia,
            _ => Change::OtherMedia,
        }
    }

    /// Gives the disk a new shape, with the same zones if any.
    pub(super) fn reshape(&mut self, shape: &Shape) -> Result {
        let namespace = self.attachment.namespace();
        self.gendisk
            .update(&shape.config, || namespace.set_shape(shape))
    }

    pub(super) fn namespace(&self) -> &Arc<Namespace> {
        self.attachment.namespace()
    }
}

impl Controller {
    pub(super) fn report_no_disk(&self, nsid: Nsid, error: Error) {
        dev_err!(
            self.device(),
            "no disk for namespace {}: {:?}\n",
            nsid.get(),
            error
        );
    }
}
