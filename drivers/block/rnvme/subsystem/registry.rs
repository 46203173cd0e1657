// SPDX-License-Identifier: GPL-2.0

//! The table of all subsystems: which controllers belong together, and which namespaces are the
//! same.

use super::{
    Subsystem,
    ATTRIBUTES, //
};
use crate::base::AsDisplay;
use kernel::{
    device::Device,
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{
        Arc,
        Mutex, //
    }, //
};
use kernel_ext::{
    class,
    ida::Id, //
};
use nvme_proto::{
    block::Nsid,
    identify::ControllerInfo,
    quirks::Quirks,
    subsystem::{
        self,
        DuplicateAction,
        NamespaceIdentity, //
    }, //
};

/// The identity of a namespace, which is the same through every controller that it is attached to.
pub(crate) struct NsHead {
    /// The H in `nvmeCnH`.
    pub(crate) instance: Id,
    /// The NSID and the identifiers, without any that are not to be trusted.
    pub(crate) identity: NamespaceIdentity,
}

/// One subsystem in the registry. Controllers are known here by their instance numbers.
struct Entry {
    subsystem: Arc<Subsystem>,
    device: class::Device<Arc<Subsystem>>,
    /// The CNTLID of each controller, or `None` for a dead one, whose CNTLID another may take.
    controllers: RBTree<u32, Option<u16>>,
    /// The namespace behind each NSID of each controller.
    heads: RBTree<(u32, Nsid), Arc<NsHead>>,
}

impl Entry {
    fn add_controller(&mut self, dev: &Device, instance: u32, info: &ControllerInfo) -> Result {
        let cntlids = self.controllers.values().flatten().copied();
        if let Err(reason) = subsystem::SubsystemInfo::check_join(info, cntlids) {
            dev_err!(dev, "cannot join its subsystem: {}\n", AsDisplay(reason));
            return Err(EINVAL);
        }
        self.controllers
            .try_create_and_insert(instance, Some(info.controller_id), GFP_KERNEL)?;
        if let Err(error) = self.device.add_link(dev) {
            self.controllers.remove(&instance);
            return Err(error);
        }
        Ok(())
    }
}

/// Every subsystem that has a controller. A reset never takes its lock.
///
/// In each method, `dev` and `instance` are the class device and instance number of a controller.
#[pin_data]
pub(crate) struct Registry {
    /// The key is the instance number of the subsystem.
    #[pin]
    entries: Mutex<RBTree<u32, Entry>>,
    class: Arc<class::Registration>,
}

impl Registry {
    pub(crate) fn new(class: Arc<class::Registration>) -> impl PinInit<Self> {
        pin_init!(Self {
            entries <- new_mutex!(RBTree::new()),
            class,
        })
    }

    fn new_entry(&self, subsystem: Arc<Subsystem>) -> Result<Entry> {
        let device = class::Device::new(
            &self.class,
            None,
            fmt!("nvme-subsys{}", subsystem.instance.get()),
            None,
            subsystem.clone(),
            ATTRIBUTES,
        )?;
        Ok(Entry {
            subsystem,
            device,
            controllers: RBTree::new(),
            heads: RBTree::new(),
        })
    }

    /// Adds a controller to the subsystem that it reports, and creates the subsystem if need be.
    pub(crate) fn add_controller(
        &self,
        dev: &Device,
        instance: &Arc<Id>,
        info: &ControllerInfo,
        quirks: Quirks,
    ) -> Result<Arc<Subsystem>> {
        let identity = subsystem::SubsystemInfo::new(info, quirks);
        if identity.lacks_nqn {
            dev_warn!(
                dev,
                "the drive reports no valid subsystem name: making one up\n"
            );
        }

        let mut entries = self.entries.lock();
        let existing = entries
            .values_mut()
            .find(|entry| entry.subsystem.identity.is_same_as(&identity));
        if let Some(entry) = existing {
            entry.add_controller(dev, instance.get(), info)?;
            return Ok(entry.subsystem.clone());
        }
        let subsystem = Subsystem::new(instance, identity, info.firmware)?;
        let mut entry = self.new_entry(subsystem.clone())?;
        entry.add_controller(dev, instance.get(), info)?;
        // A subsystem takes the instance number of its first controller.
        entries.try_create_and_insert(instance.get(), entry, GFP_KERNEL)?;
        Ok(subsystem)
    }

    /// Frees the CNTLID of a dead controller, so that a replacement can join the subsystem.
    pub(crate) fn release_cntlid(&self, instance: u32) {
        for entry in self.entries.lock().values_mut() {
            if let Some(cntlid) = entry.controllers.get_mut(&instance) {
                *cntlid = None;
            }
        }
    }

    /// Undoes [`Self::add_controller`]. A subsystem is deleted with its last controller.
    pub(crate) fn remove_controller(&self, subsystem: &Subsystem, dev: &Device, instance: u32) {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(&subsystem.instance.get()) {
            entry.device.remove_link(dev);
            entry.controllers.remove(&instance);
            if entry.controllers.is_empty() {
                entries.remove(&subsystem.instance.get());
            }
        }
    }

    /// Finds or creates the head for a namespace that a controller has reported as `identity`.
    ///
    /// If a namespace in another subsystem has the same identifiers, this may clear them in
    /// `identity`. It returns `None` if a conflict means that the namespace gets no disk.
    pub(crate) fn add_namespace(
        &self,
        subsystem: &Subsystem,
        dev: &Device,
        instance: u32,
        info: &ControllerInfo,
        identity: &mut NamespaceIdentity,
    ) -> Result<Option<Arc<NsHead>>> {
        let (key, nsid) = (subsystem.instance.get(), identity.nsid.get());
        let mut entries = self.entries.lock();

        let ids_elsewhere = entries
            .iter()
            .filter(|&(&other, _)| other != key)
            .flat_map(|(_, entry)| entry.heads.values().map(|head| head.identity.ids));
        match identity.check_other_subsystems(&subsystem.identity, ids_elsewhere) {
            DuplicateAction::KeepIds => {}
            DuplicateAction::ClearIds => {
                dev_warn!(
                    dev,
                    "namespace {} has another drive's identifiers: dropping them\n",
                    nsid
                );
                identity.ids = identity.ids.cleared();
            }
            DuplicateAction::IgnoreNamespace => {
                dev_err!(
                    dev,
                    "ignoring namespace {}: it has another drive's identifiers\n",
                    nsid
                );
                return Ok(None);
            }
        }

        let heads = &mut entries.get_mut(&key).ok_or(ENODEV)?.heads;
        let siblings = heads.values().map(|head| (head.identity, head));
        let head = match identity.find_in_subsystem(info, siblings) {
            Ok(Some(head)) => {
                dev_warn!(
                    dev,
                    "namespace {} is shared, and has one disk for each path\n",
                    nsid
                );
                head.clone()
            }
            Ok(None) => {
                let head = NsHead {
                    instance: Id::new(&subsystem.ns_instances, 1)?,
                    identity: *identity,
                };
                Arc::new(head, GFP_KERNEL)?
            }
            Err(conflict) => {
                dev_err!(
                    dev,
                    "ignoring namespace {}: {}\n",
                    nsid,
                    AsDisplay(conflict)
                );
                return Ok(None);
            }
        };
        heads.try_create_and_insert((instance, identity.nsid), head.clone(), GFP_KERNEL)?;
        Ok(Some(head))
    }

    /// Undoes [`Self::add_namespace`], unless that has been undone already.
    pub(crate) fn remove_namespace(&self, instance: u32, nsid: Nsid) {
        for entry in self.entries.lock().values_mut() {
            entry.heads.remove(&(instance, nsid));
        }
    }
}
