// SPDX-License-Identifier: GPL-2.0

//! One subsystem in the registry. Controllers are known here by their instance numbers.

use super::head_devices::HeadDevices;
use crate::{
    base::AsDisplay,
    common::ControllerCore,
    format::NsConfig,
    generic::GenericClass,
    subsystem::{
        NsHead,
        Subsystem,
        SubsystemDevice, //
    }, //
};
use kernel::{
    prelude::*,
    rbtree::{
        RBTree,
        RBTreeNodeReservation, //
    },
    sync::{
        atomic::Relaxed,
        Arc, //
    }, //
};
use kernel_ext::{
    class::Link,
    device::RegisteredDevice,
    module::ModuleRef,
    time, //
};
use nvme_proto::{
    block::Nsid,
    identify::ControllerInfo,
    subsystem::{
        IdConflict,
        NamespaceIdentity,
        SubsystemInfo, //
    }, //
};

/// A namespace's place in its subsystem.
pub(crate) struct Membership {
    pub(crate) id: Arc<NsHead>,
    /// The head, if the namespace is a path. Its bios wait for this path until `end_joining`.
    pub(crate) head: Option<Arc<HeadDevices>>,
}

/// How a namespace leaves its subsystem.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Departure {
    /// Its controller is dead. Its head stays until the controller is removed, as any disk does.
    ControllerDead,
    /// Its controller is being removed, or its disk could not be added.
    Removed,
    /// The controller no longer has it.
    Stale,
}

/// A head that has lost its last path, and is waiting for another.
struct DelayedRemoval {
    /// The uptime at which it is deleted.
    deadline_ms: u64,
    _module: ModuleRef,
}

pub(super) struct HeadEntry {
    id: Arc<NsHead>,
    pub(super) devices: Arc<HeadDevices>,
    removal: Option<DelayedRemoval>,
}

/// A controller's place in its subsystem.
pub(super) struct Member {
    /// `None` for a dead controller, whose CNTLID another may take.
    pub(super) cntlid: Option<u16>,
    _link: Link,
}

pub(super) struct Entry {
    pub(super) subsystem: Arc<Subsystem>,
    device: SubsystemDevice,
    /// The controllers, by their instance numbers.
    pub(super) controllers: RBTree<u32, Member>,
    /// The namespace behind each NSID of each controller that is not dead.
    pub(super) namespaces: RBTree<(u32, Nsid), Arc<NsHead>>,
    /// The heads, by [`NsHead::instance`].
    pub(super) heads: RBTree<u32, HeadEntry>,
}

impl Entry {
    pub(super) fn new(subsystem: Arc<Subsystem>, device: SubsystemDevice) -> Self {
        Self {
            subsystem,
            device,
            controllers: RBTree::new(),
            namespaces: RBTree::new(),
            heads: RBTree::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.controllers.is_empty() && self.heads.is_empty()
    }

    pub(super) fn add_controller(
        &mut self,
        dev: &RegisteredDevice,
        instance: u32,
        info: &ControllerInfo,
    ) -> Result {
        let cntlids = self.controllers.values().filter_map(|member| member.cntlid);
        if let Err(reason) = SubsystemInfo::check_join(info, cntlids) {
            dev_err!(dev, "cannot join its subsystem: {}\n", AsDisplay(reason));
            return Err(EINVAL);
        }
        let member = Member {
            cntlid: Some(info.controller_id),
            _link: self.device.add_link(dev)?,
        };
        self.controllers
            .try_create_and_insert(instance, member, GFP_KERNEL)?;
        Ok(())
    }

    fn has_path(&self, id: &Arc<NsHead>) -> bool {
        self.namespaces.values().any(|other| Arc::ptr_eq(other, id))
    }

    /// Returns the namespace that is already known as `identity`, if there is one.
    ///
    /// Its head must have the format `config`, or else the writes that it holds would reach other
    /// media.
    pub(super) fn find(
        &self,
        info: &ControllerInfo,
        identity: &NamespaceIdentity,
        config: &NsConfig,
    ) -> Result<Option<Arc<NsHead>>, IdConflict> {
        let siblings = self.namespaces.values().filter(|id| !id.is_retired());
        if let Some(id) = identity.find_in_subsystem(info, siblings.map(|id| (id.identity, id)))? {
            // Without a head, the two disks would have the same name.
            if self.subsystem.is_multipath && !id.has_head_disk {
                return Err(IdConflict::NotShared);
            }
            // If the media have changed, scans of the other paths replace the head, or update it.
            let head = self.heads.get(&id.instance.get());
            if let Some(head) = head.map(|entry| &entry.devices.head) {
                if !head.config().has_format_of(config) {
                    for path in head.paths.read().iter() {
                        path.namespace.passthrough.request_scan(false);
                    }
                    return Err(IdConflict::FormatDiffers);
                }
            }
            return Ok(Some(id.clone()));
        }
        let pathless = self.heads.values().find(|HeadEntry { id, devices, .. }| {
            id.identity == *identity
                && !id.is_retired()
                && !self.has_path(id)
                && devices.head.config().has_format_of(config)
        });
        Ok(pathless.map(|head| head.id.clone()))
    }

    /// Records that `core` has the namespace `id`, and creates the head for it if that is missing.
    pub(super) fn add_namespace(
        &mut self,
        core: &ControllerCore,
        id: Arc<NsHead>,
        config: &NsConfig,
        generic_class: &Arc<GenericClass>,
    ) -> Result<Membership> {
        let (node, key) = (RBTreeNodeReservation::new(GFP_KERNEL)?, id.instance.get());
        if id.has_head_disk && self.heads.get(&key).is_none() {
            let head = HeadEntry {
                id: id.clone(),
                devices: HeadDevices::new(
                    &id,
                    config,
                    core.numa_node,
                    self.device.registered(),
                    generic_class,
                )?,
                removal: None,
            };
            self.heads.try_create_and_insert(key, head, GFP_KERNEL)?;
        }
        let head = self.heads.get_mut(&key).map(|head| {
            head.removal = None;
            head.devices.head.paths.start_joining();
            head.devices.clone()
        });
        let key = (core.instance(), id.identity.nsid);
        self.namespaces.insert(node.into_node(key, id.clone()));
        Ok(Membership { id, head })
    }

    /// Undoes [`Self::add_namespace`], unless that has been undone already. Returns the head if it
    /// is to be deleted now.
    pub(super) fn remove_namespace(
        &mut self,
        instance: u32,
        id: &NsHead,
        departure: Departure,
    ) -> Option<HeadEntry> {
        self.namespaces.remove(&(instance, id.identity.nsid));
        let key = id.instance.get();
        let head = self.heads.get(&key)?;
        if head.removal.is_some() || self.has_path(&head.id) {
            return None;
        }
        let head = self.heads.get_mut(&key)?;
        let seconds = head.devices.head.paths.delayed_removal_secs.load(Relaxed);
        // Without identifiers, whichever namespace gets the NSID next would pass for this one.
        let ids = id.identity.ids;
        let may_return = departure != Departure::Stale || ids != ids.cleared();
        if seconds != 0 && may_return && !id.is_retired() {
            let delay_ms = u64::from(seconds).saturating_mul(1000);
            // This fails while the module is being unloaded, after which no path can return.
            head.removal = ModuleRef::new().ok().map(|module| DelayedRemoval {
                deadline_ms: time::uptime_ms().saturating_add(delay_ms),
                _module: module,
            });
        }
        if head.removal.is_some() {
            return None;
        }
        if departure == Departure::ControllerDead {
            head.devices.head.paths.stop_expecting_path();
            return None;
        }
        self.heads.remove(&key)
    }

    /// Returns the earliest deadline of a delayed removal, and the key of its head.
    pub(super) fn next_removal(&self) -> Option<(u64, u32)> {
        let deadline = |head: &HeadEntry| Some(head.removal.as_ref()?.deadline_ms);
        self.heads
            .iter()
            .filter_map(|(&key, head)| Some((deadline(head)?, key)))
            .min()
    }
}
