// SPDX-License-Identifier: GPL-2.0

//! The devices of one namespace: its disk, its generic node and its directory in debugfs.

use super::attached::Attachment;
use crate::{
    base::{
        faults,
        AsDisplay, //
    },
    common::ControllerCore,
    format::NsConfig,
    io::Nvme,
    namespace::{
        self,
        Namespace, //
    },
    shared::Shared, //
};
use kernel::{
    prelude::*,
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
    ida::Id, //
};
use nvme_proto::{
    block::Nsid,
    identify::{
        ControllerInfo,
        NamespaceInfo,
        Unsupported, //
    },
    status::Status, //
};

/// `/dev/ngCnH`.
struct GenericNode {
    _device: class::Device<()>,
    _node: Node<Namespace>,
    _minor: Id,
}

impl GenericNode {
    fn new(shared: &Shared, namespace: &Arc<Namespace>) -> Result<Self> {
        let core = &namespace.io.core;
        let minor = Id::new(&shared.generic_minors, 0)?;
        let node = Node::new(&shared.generic_class.region, minor.get(), namespace.clone())?;
        let device = class::Device::new(
            &shared.generic_class.class,
            Some(core.device()),
            fmt!("ng{}n{}", core.instance(), namespace.io.instance()),
            Some(node.number()),
            (),
            &[],
        )?;
        Ok(Self {
            _device: device,
            _node: node,
            _minor: minor,
        })
    }
}

/// How a disk relates to what the controller now reports for its NSID.
pub(super) enum Comparison {
    /// The disk can be brought up to date.
    SameMedia,
    /// The disk has to be replaced.
    OtherMedia,
    /// Identifying the zones has failed with this status, so it is unknown whether they changed.
    Unknown(Status),
}

pub(super) struct Disk {
    _debugfs: Dir<Namespace>,
    _generic: GenericNode,
    pub(super) gendisk: GenDisk<Namespace>,
    /// This is dropped last, because deleting the disk writes data, which a reset must not miss.
    attachment: Attachment,
}

impl Disk {
    /// Makes the namespace visible to user space, and reads its partition table.
    pub(super) fn add(attachment: Attachment, tag_set: &Arc<TagSet<Nvme>>) -> Result<Self> {
        let Attachment { namespace, set } = &attachment;
        let timeout = namespace.io.core.io_timeout();
        let gendisk = GenDisk::add(
            tag_set,
            namespace.io.core.device(),
            fmt!("{}", namespace.io),
            &namespace.io.config().disk,
            timeout,
            namespace.clone(),
            namespace::ATTRIBUTES,
        )?;
        namespace.set_queue_ref(gendisk.queue_ref().clone());
        set.sync_io_timeout(gendisk.queue_ref(), timeout);
        let dir = Dir::new(fmt!("{}", namespace.io), namespace.clone(), &[])?;
        faults::add_files(&dir);
        Ok(Self {
            _debugfs: dir,
            _generic: GenericNode::new(&set.shared, namespace)?,
            gendisk,
            attachment,
        })
    }

    pub(super) fn namespace(&self) -> &Arc<Namespace> {
        &self.attachment.namespace
    }

    /// Compares the disk with `found`, whose configuration is `config`.
    pub(super) fn compare(
        &self,
        info: &ControllerInfo,
        found: &NamespaceInfo,
        config: &NsConfig,
    ) -> Comparison {
        let old = self.namespace();
        if old.io.is_stale() || !old.is_same_media(info, found) {
            return Comparison::OtherMedia;
        }
        match found.format {
            Err(Unsupported::ZonedIdentifyFailed(status))
                if old.io.format().is_some() && old.is_same_format(found) =>
            {
                Comparison::Unknown(status)
            }
            // The block layer cannot change the zones of a disk.
            _ if self.gendisk.has_same_zones(&config.disk) => Comparison::SameMedia,
            _ => Comparison::OtherMedia,
        }
    }

    /// Applies `config`, which has compared as [`Comparison::SameMedia`] and has the disk's
    /// streams.
    pub(super) fn update(&mut self, config: &NsConfig) -> Result {
        let namespace = &self.attachment.namespace;
        namespace.invalidate_nuse();
        // A zoned disk is always updated, because the block layer caches the conditions of its
        // zones.
        if namespace.io.config() == *config && config.disk.limits.zones.is_none() {
            return Ok(());
        }
        warn_if_unsupported(&namespace.io.core, namespace.io.nsid(), config);
        self.gendisk
            .update(&config.disk, || namespace.io.set_config(config))
    }

    /// Returns whether the disk is zoned but has a size of zero because its zones could not be
    /// read.
    pub(super) fn has_unread_zones(&self) -> bool {
        !self
            .gendisk
            .has_same_zones(&self.namespace().io.config().disk)
    }
}

pub(super) fn warn_if_unsupported(core: &ControllerCore, nsid: Nsid, config: &NsConfig) {
    if let Err(reason) = config.format {
        dev_warn!(
            core.device(),
            "namespace {}: unsupported format: {}\n",
            nsid.get(),
            AsDisplay(reason)
        );
    }
}

pub(super) fn log_no_disk(core: &ControllerCore, nsid: Nsid, error: Error) {
    dev_err!(
        core.device(),
        "no disk for namespace {}: {:?}\n",
        nsid.get(),
        error
    );
}
