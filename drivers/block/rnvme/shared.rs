// SPDX-License-Identifier: GPL-2.0

//! What all controllers share: device classes, instance numbers and workqueues.

mod names;

use crate::{
    base::{
        params,
        AsDisplay, //
    },
    generic::GenericClass,
    registry::RegistryOwner, //
};
use kernel::{
    device::Device,
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    chrdev::{
        File,
        Region, //
    },
    class::{
        Class,
        Registration, //
    },
    ida::{
        Id,
        Ida, //
    },
    workqueue::ReclaimQueue, //
};
use nvme_proto::subsystem::SubsystemInfo;

pub(crate) use names::NamesGuard;

/// A device class, and the major number for the nodes that its devices have in `/dev`.
pub(crate) struct NodeClass<T> {
    pub(crate) class: Arc<Registration>,
    pub(crate) region: Arc<Region<T>>,
}

impl<T: File> NodeClass<T> {
    pub(crate) fn new(class: &'static Class) -> Result<Self> {
        Ok(Self {
            class: Registration::new(class)?,
            region: Region::new(class.name())?,
        })
    }
}

#[pin_data]
pub(crate) struct Shared {
    pub(crate) subsystems: RegistryOwner,
    /// Allocates the instance numbers of controllers.
    instances: Arc<Ida>,
    // Each workqueue must be able to run while a later one waits for it. A scan waits for
    // namespaces to be identified and disks to be added, and those may wait for what only a reset
    // can finish.
    pub(crate) reset_queue: ReclaimQueue,
    pub(crate) add_disk_queue: ReclaimQueue,
    pub(crate) identify_queue: ReclaimQueue,
    /// This also runs the work for asynchronous events and for paths.
    pub(crate) scan_queue: ReclaimQueue,
    /// This comes last, so that it is dropped after the classes.
    names_guard: Arc<NamesGuard>,
}

impl Shared {
    pub(crate) fn new(names_guard: &Arc<NamesGuard>) -> Result<Arc<Self>> {
        let names = names_guard.names;
        params::quirks().for_each_error(|problem| pr_warn!("quirks: {}\n", AsDisplay(problem)));

        let generic = NodeClass::new(&names.generic)?;
        let generic = GenericClass::new(generic.class, generic.region)?;
        let init = try_pin_init!(Self {
            subsystems: RegistryOwner::new(Registration::new(&names.subsystem)?, generic)?,
            instances: Ida::new()?,
            reset_queue: ReclaimQueue::new(c"rnvme-reset")?,
            add_disk_queue: ReclaimQueue::new(c"rnvme-add")?,
            identify_queue: ReclaimQueue::new(c"rnvme-identify")?,
            scan_queue: ReclaimQueue::new(c"rnvme-scan")?,
            names_guard: names_guard.clone(),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Allocates the lowest free instance number for a controller.
    pub(crate) fn new_instance(&self) -> Result<Arc<Id>> {
        let names = self.names_guard.names;
        let mut id = Id::new(&self.instances, names.first_instance)?;
        while names.c_has_instance(id.get())? {
            id = Id::new(&self.instances, id.get().checked_add(1).ok_or(ENOSPC)?)?;
        }
        Ok(Arc::new(id, GFP_KERNEL)?)
    }

    /// Fails if the C driver has `subsystem`, to which the controller `dev` belongs.
    ///
    /// Each driver would make its own disk for a shared namespace, with its own page cache.
    pub(crate) fn require_sole_driver(&self, dev: &Device, subsystem: &SubsystemInfo) -> Result {
        let Some(nqn) = subsystem.unique_nqn() else {
            return Ok(());
        };
        if self.names_guard.names.c_has_subsystem(nqn)? {
            dev_err!(dev, "the C driver already serves its subsystem\n");
            return Err(EBUSY);
        }
        Ok(())
    }
}
