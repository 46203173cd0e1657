// SPDX-License-Identifier: GPL-2.0

//! The devices of one namespace: its disk, its generic node and its directory in debugfs.

use super::attachment::Attachment;
use crate::{
    base::{
        faults,
        AsDisplay, //
    },
    common::ControllerCore,
    format::NsConfig,
    generic::{
        GenericFile,
        GenericNode, //
    },
    io::Nvme,
    namespace::{
        self,
        Namespace, //
    },
    registry::HeadDevices, //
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
    debugfs::Dir, //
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
    /// `None` for a path, whose head has the node.
    _generic: Option<GenericNode>,
    pub(super) gendisk: GenDisk<Namespace>,
    /// This is dropped last, because deleting the disk writes data, which a reset must not miss.
    attachment: Attachment,
}

impl Disk {
    /// Makes the namespace visible to user space and reads its partition table, or makes it a path.
    pub(super) fn add(attachment: Attachment, tag_set: &Arc<TagSet<Nvme>>) -> Result<Self> {
        let Attachment { namespace, set, .. } = &attachment;
        let timeout = namespace.io.core.io_timeout();
        let parent = namespace.io.core.class_device()?;
        let gendisk = GenDisk::add(
            tag_set,
            &parent,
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
        let path = gendisk.path_ref();
        let add_generic = || {
            let class = &set.shared.subsystems.generic_class;
            GenericNode::new(class, &parent, GenericFile::Namespace(namespace.clone()))
        };
        let mut this = Self {
            _debugfs: dir,
            _generic: path.is_none().then(add_generic).transpose()?,
            gendisk,
            attachment,
        };
        if let Some(path) = path {
            this.attachment.join_head(path)?;
            this.publish_head()?;
        }
        Ok(this)
    }

    pub(super) fn head(&self) -> Option<&Arc<HeadDevices>> {
        self.attachment.head.as_ref()
    }

    /// See [`Attachment::publish_head`].
    pub(super) fn publish_head(&self) -> Result {
        self.attachment.publish_head()
    }

    /// Fails all new I/O, and tells file systems that their device is gone.
    ///
    /// A path has none, and must go on taking bios in order to hand them back to its head.
    pub(super) fn mark_dead(&self) {
        match self.head() {
            // A path with another format may be the only one left. A failure retires the head.
            Some(head) => _ = head.update_path(self.namespace(), false),
            None => self.gendisk.mark_dead(),
        }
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
        let has_changed = namespace.io.config() != *config;
        // A zoned disk is always updated, because the block layer caches the conditions of its
        // zones.
        if has_changed || config.disk.limits.zones.is_some() {
            warn_if_unsupported(&namespace.io.core, namespace.io.nsid(), config);
            self.gendisk
                .update(&config.disk, || namespace.io.set_config(config))?;
        }
        match &self.attachment.head {
            Some(head) => head.update_path(namespace, has_changed),
            None => Ok(()),
        }
    }

    /// Returns whether the disk is zoned but has a size of zero because its zones could not be
    /// read.
    pub(super) fn has_unread_zones(&self) -> bool {
        !self
            .gendisk
            .has_same_zones(&self.namespace().io.config().disk)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.attachment.leave_head();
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
