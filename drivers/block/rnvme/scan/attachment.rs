// SPDX-License-Identifier: GPL-2.0

//! A namespace's place in its controller, in its subsystem and among the paths of its head.

use super::attached::AttachedNamespaces;
use crate::{
    format::{
        NsConfig,
        WriteStreams, //
    },
    namespace::{
        Namespace,
        PathOwner, //
    },
    passthrough::Passthrough,
    registry::{
        Departure,
        HeadDevices,
        Membership, //
    }, //
};
use kernel::{
    prelude::*,
    rbtree::RBTreeNodeReservation,
    sync::Arc, //
};
use kernel_ext::block::multipath::PathRef;
use nvme_proto::{
    block::Nsid,
    identify::{
        ControllerInfo,
        NamespaceInfo, //
    },
    quirks::Quirks,
    subsystem::NamespaceIdentity, //
};

/// Makes the bios of a head wait for a path that is still being created.
struct Joining(Arc<HeadDevices>);

impl Drop for Joining {
    fn drop(&mut self) {
        self.0.head.paths.end_joining();
        self.0.head.kick();
    }
}

/// Keeps a namespace among the [`AttachedNamespaces`], and in the registry of subsystems.
pub(super) struct Attachment {
    pub(super) namespace: Arc<Namespace>,
    pub(super) set: Arc<AttachedNamespaces>,
    /// The head, if the namespace is a path.
    pub(super) head: Option<Arc<HeadDevices>>,
    joining: Option<Joining>,
}

impl Attachment {
    /// Creates the namespace that the controller has reported as `found`, and gives it its name.
    ///
    /// Returns `None` if it conflicts with another namespace, and so is to get no disk.
    pub(super) fn new(
        set: &Arc<AttachedNamespaces>,
        passthrough: &Passthrough,
        info: &ControllerInfo,
        nsid: Nsid,
        found: &NamespaceInfo,
        config: &NsConfig,
        streams: WriteStreams,
    ) -> Result<Option<Self>> {
        let (core, subsystems) = (&passthrough.admin().core, &set.shared.subsystems);
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;

        let ids = found.ids.trusted(core.quirks());
        let mut identity = NamespaceIdentity {
            nsid,
            ids,
            shared: found.attributes.shared,
        };
        let membership = subsystems.add_namespace(core, info, &mut identity, config);
        if identity.ids != ids {
            // They were another drive's too, so none of this drive's identifiers can be trusted.
            core.add_quirks(Quirks::BOGUS_NID);
        }
        let Some(Membership { id, head }) = membership? else {
            return Ok(None);
        };
        let joining = head.clone().map(Joining);

        let owner = head.as_ref().map(|devices| {
            let owner: Arc<dyn PathOwner> = devices.head.clone();
            (owner, devices.disk_ref.clone())
        });
        match Namespace::new(passthrough, id.clone(), owner, info, config, streams) {
            Ok(namespace) => {
                set.insert(node.into_node(nsid, namespace.clone()));
                Ok(Some(Self {
                    namespace,
                    set: set.clone(),
                    head,
                    joining,
                }))
            }
            Err(error) => {
                subsystems.remove_namespace(core.instance(), &id, Departure::Removed);
                Err(error)
            }
        }
    }

    /// Lets the head send I/O to the namespace's hidden disk.
    pub(super) fn join_head(&mut self, disk: PathRef) -> Result {
        let joining = self.joining.take().ok_or(EINVAL)?;
        joining.0.add_path(&self.namespace, disk)
    }

    /// Makes the head visible, if there is one and it has a usable path by now.
    pub(super) fn publish_head(&self) -> Result {
        match &self.head {
            Some(head) => head.publish(&self.namespace, &self.set.shared.add_disk_queue),
            None => Ok(()),
        }
    }

    fn leave_subsystem(&self) {
        let io = &self.namespace.io;
        let departure = if io.is_stale() {
            Departure::Stale
        } else {
            Departure::Removed
        };
        let subsystems = &self.set.shared.subsystems;
        subsystems.remove_namespace(io.core.instance(), &io.head, departure);
    }

    /// Takes a path out of use, so that its disk can be deleted.
    pub(super) fn leave_head(&self) {
        if let Some(head) = &self.head {
            // This deletes a head that has no other path, while it can still write dirty data back.
            self.leave_subsystem();
            head.stop_path(&self.namespace);
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.set.remove(self.namespace.io.nsid());
        self.leave_subsystem();
        if let Some(devices) = &self.head {
            self.joining = None;
            devices.head.paths.remove(&self.namespace);
            devices.head.flush_work();
        }
    }
}
