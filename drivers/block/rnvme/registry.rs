// SPDX-License-Identifier: GPL-2.0

//! The table of all subsystems: which controllers belong together, which namespaces are the same,
//! and which heads exist.

mod entry;
mod head_devices;

use crate::{
    base::{
        AsDisplay,
        Timer, //
    },
    common::ControllerCore,
    format::NsConfig,
    generic::GenericClass,
    subsystem::{
        self,
        NsHead,
        Subsystem, //
    }, //
};
use entry::{
    Entry,
    HeadEntry, //
};
use kernel::{
    device::Device,
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{
        Arc,
        Mutex, //
    },
    time::Msecs,
    workqueue::system_long, //
};
use kernel_ext::{
    class,
    device::RegisteredDevice,
    ida::Id,
    time, //
};
use nvme_proto::{
    identify::ControllerInfo,
    subsystem::{
        DuplicateAction,
        IdConflict,
        NamespaceIdentity,
        SubsystemInfo, //
    }, //
};

pub(crate) use entry::{
    Departure,
    Membership, //
};
pub(crate) use head_devices::HeadDevices;

/// The subsystems, by their instance numbers.
type Entries = RBTree<u32, Entry>;

/// Every subsystem that has a controller or a head. A reset never takes its lock.
///
/// In each method, `dev` and `instance` are the class device and instance number of a controller.
#[pin_data]
pub(crate) struct Registry {
    #[pin]
    entries: Mutex<Entries>,
    class: Arc<class::Registration>,
    pub(crate) generic_class: Arc<GenericClass>,
    /// Deletes the heads whose `delayed_removal_secs` have passed.
    #[pin]
    removal_timer: Timer<Self>,
}

/// The owner of the [`Registry`], whose timer refers back to it.
pub(crate) struct RegistryOwner(Arc<Registry>);

impl RegistryOwner {
    pub(crate) fn new(
        class: Arc<class::Registration>,
        generic_class: Arc<GenericClass>,
    ) -> Result<Self> {
        let init = pin_init!(Registry {
            entries <- new_mutex!(RBTree::new()),
            class,
            generic_class,
            removal_timer <- Timer::new(),
        });
        let registry = Arc::pin_init(init, GFP_KERNEL)?;
        let expire = |this: &Arc<Registry>| this.delete_expired_heads();
        registry
            .removal_timer
            .start(system_long(), expire, &registry)?;
        Ok(Self(registry))
    }
}

impl core::ops::Deref for RegistryOwner {
    type Target = Registry;

    fn deref(&self) -> &Registry {
        &self.0
    }
}

impl Drop for RegistryOwner {
    fn drop(&mut self) {
        self.removal_timer.stop();
    }
}

impl Registry {
    fn new_entry(&self, subsystem: Arc<Subsystem>) -> Result<Entry> {
        let device = class::Device::new(
            &self.class,
            None,
            fmt!("nvme-subsys{}", subsystem.instance()),
            None,
            subsystem.clone(),
            subsystem::ATTRIBUTES,
        )?;
        Ok(Entry::new(subsystem, device))
    }

    /// Adds a controller to the subsystem `identity`, and creates that if need be.
    pub(crate) fn add_controller(
        &self,
        dev: &RegisteredDevice,
        instance: &Arc<Id>,
        info: &ControllerInfo,
        identity: &SubsystemInfo,
    ) -> Result<Arc<Subsystem>> {
        if identity.lacks_nqn {
            dev_warn!(
                dev,
                "the drive reports no valid subsystem name: making one up\n"
            );
        }

        let mut entries = self.entries.lock();
        let existing = entries
            .values_mut()
            .find(|entry| entry.subsystem.identity.is_same_as(identity));
        if let Some(entry) = existing {
            entry.add_controller(dev, instance.get(), info)?;
            return Ok(entry.subsystem.clone());
        }
        let subsystem = Subsystem::new(instance, identity.clone(), info.firmware)?;
        let mut entry = self.new_entry(subsystem.clone())?;
        entry.add_controller(dev, instance.get(), info)?;
        // A subsystem takes the instance number of its first controller.
        entries.try_create_and_insert(instance.get(), entry, GFP_KERNEL)?;
        Ok(subsystem)
    }

    /// Frees the CNTLID of a dead controller, so that a replacement can join the subsystem.
    pub(crate) fn release_cntlid(&self, instance: u32) {
        for entry in self.entries.lock().values_mut() {
            if let Some(member) = entry.controllers.get_mut(&instance) {
                member.cntlid = None;
            }
        }
    }

    /// Undoes [`Self::add_controller`]. A subsystem is deleted with its last controller or head.
    pub(crate) fn remove_controller(&self, subsystem: &Subsystem, instance: u32) {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(&subsystem.instance()) {
            entry.controllers.remove(&instance);
        }
        remove_if_empty(&mut entries, subsystem.instance());
    }

    /// Finds or creates the identity and the head of a namespace that `core` has reported.
    ///
    /// If a namespace in another subsystem has the same identifiers, this may clear them in
    /// `identity`. It returns `None` if a conflict means that the namespace gets no disk, and fails
    /// with `EAGAIN` if that may be because the controller of another path has yet to see a change.
    pub(crate) fn add_namespace(
        &self,
        core: &ControllerCore,
        info: &ControllerInfo,
        identity: &mut NamespaceIdentity,
        config: &NsConfig,
    ) -> Result<Option<Membership>> {
        let (subsystem, dev, nsid) = (core.subsystem()?, core.device(), identity.nsid.get());
        let mut entries = self.entries.lock();
        if !check_other_subsystems(&entries, subsystem, dev, identity) {
            return Ok(None);
        }
        let entry = entries.get_mut(&subsystem.instance()).ok_or(ENODEV)?;
        let id = match entry.find(info, identity, config) {
            Ok(Some(id)) => {
                if !id.has_head_disk {
                    dev_warn!(
                        dev,
                        "namespace {} is shared, and has one disk for each path\n",
                        nsid
                    );
                }
                id
            }
            Ok(None) => NsHead::new(subsystem, identity, info)?,
            Err(conflict) => {
                dev_err!(
                    dev,
                    "ignoring namespace {}: {}\n",
                    nsid,
                    AsDisplay(conflict)
                );
                return match conflict {
                    IdConflict::IdsDiffer | IdConflict::FormatDiffers if subsystem.is_multipath => {
                        Err(EAGAIN)
                    }
                    _ => Ok(None),
                };
            }
        };
        entry
            .add_namespace(core, id, config, &self.generic_class)
            .map(Some)
    }

    /// Undoes [`Self::add_namespace`], unless that has been undone already.
    ///
    /// If this was the last path of a head, the head is deleted now or after its delay.
    pub(crate) fn remove_namespace(&self, instance: u32, id: &NsHead, departure: Departure) {
        let mut entries = self.entries.lock();
        let Some(entry) = entries.get_mut(&id.subsystem.instance()) else {
            return;
        };
        let head = entry.remove_namespace(instance, id, departure);
        if id.has_head_disk && entry.next_removal().is_some() {
            self.removal_timer.schedule(0);
        }
        // Deleting a disk waits for I/O.
        drop(entries);
        if let Some(head) = head {
            head.devices.delete();
        }
    }

    /// Returns the heads of `subsystem`.
    pub(crate) fn heads(&self, subsystem: &Subsystem) -> Result<KVec<Arc<HeadDevices>>> {
        let entries = self.entries.lock();
        let heads = &entries.get(&subsystem.instance()).ok_or(ENODEV)?.heads;
        let mut list = KVec::new();
        for head in heads.values() {
            list.push(head.devices.clone(), GFP_KERNEL)?;
        }
        Ok(list)
    }

    fn delete_expired_heads(&self) {
        while let Some(head) = self.take_expired_head() {
            head.devices.delete();
        }
    }

    /// Removes a head whose delay has passed, or else sets the timer for the next.
    fn take_expired_head(&self) -> Option<HeadEntry> {
        let mut entries = self.entries.lock();
        let removals = entries
            .iter()
            .filter_map(|(&subsystem, entry)| Some((entry.next_removal()?, subsystem)));
        let ((deadline_ms, key), subsystem) = removals.min()?;
        let left = deadline_ms.saturating_sub(time::uptime_ms());
        if left != 0 {
            self.removal_timer
                .schedule(left.try_into().unwrap_or(Msecs::MAX));
            return None;
        }
        let head = entries.get_mut(&subsystem)?.heads.remove(&key);
        remove_if_empty(&mut entries, subsystem);
        head
    }
}

fn remove_if_empty(entries: &mut Entries, subsystem: u32) {
    if entries.get(&subsystem).is_some_and(Entry::is_empty) {
        entries.remove(&subsystem);
    }
}

/// Clears identifiers that another subsystem has too. Returns whether the namespace may get a disk.
fn check_other_subsystems(
    entries: &Entries,
    subsystem: &Subsystem,
    dev: &Device,
    identity: &mut NamespaceIdentity,
) -> bool {
    let nsid = identity.nsid.get();
    let ids_elsewhere = entries
        .iter()
        .filter(|&(&other, _)| other != subsystem.instance())
        .flat_map(|(_, entry)| entry.namespaces.values().map(|id| id.identity.ids));
    match identity.check_other_subsystems(&subsystem.identity, ids_elsewhere) {
        DuplicateAction::KeepIds => true,
        DuplicateAction::ClearIds => {
            dev_warn!(
                dev,
                "namespace {} has another drive's identifiers: dropping them\n",
                nsid
            );
            identity.ids = identity.ids.cleared();
            true
        }
        DuplicateAction::IgnoreNamespace => {
            dev_err!(
                dev,
                "ignoring namespace {}: it has another drive's identifiers\n",
                nsid
            );
            false
        }
    }
}
