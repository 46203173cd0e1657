// SPDX-License-Identifier: GPL-2.0

//! What all controllers share: names, numbers and workqueues.

mod claim;

use crate::{
    log::Shown,
    namespace::Namespace,
    params,
    passthrough::ControllerNode,
    subsystem::Registry, //
};
use claim::Claim;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    chrdev::Region,
    class::{
        Class,
        Registration, //
    },
    ida::{
        Id,
        Ida, //
    },
    workqueue::ReclaimQueue,
};

/// The names under which the devices appear.
struct Names {
    controller: Class,
    subsystem: Class,
    generic: Class,
    first_instance: u32,
}

const TRANSPORT: Option<&CStr> = Some(c"NVME_TRTYPE=pcie");

/// The names that tools look for, and that nvme-core would otherwise own.
static USUAL: Names = Names {
    controller: Class::new(c"nvme", TRANSPORT),
    subsystem: Class::new(c"nvme-subsystem", None),
    generic: Class::new(c"nvme-generic", None),
    first_instance: 0,
};

/// Disks are still called `nvme*`, for udev's sake, with numbers that nvme-core will not reach.
static BESIDE: Names = Names {
    controller: Class::new(c"rnvme", TRANSPORT),
    subsystem: Class::new(c"rnvme-subsystem", None),
    generic: Class::new(c"rnvme-generic", None),
    first_instance: 1000,
};

/// A class whose devices have nodes in `/dev`.
pub(crate) struct NodeClass<T> {
    pub(crate) class: Arc<Registration>,
    pub(crate) region: Arc<Region<T>>,
}

impl<T: kernel_ext::chrdev::File> NodeClass<T> {
    fn new(class: &'static Class) -> Result<Self> {
        Ok(Self {
            class: Registration::new(class)?,
            region: Region::new(class.name())?,
        })
    }
}

#[pin_data]
pub(crate) struct Shared {
    pub(crate) controllers: NodeClass<ControllerNode>,
    pub(crate) generics: NodeClass<Namespace>,
    pub(crate) generic_minors: Arc<Ida>,
    #[pin]
    pub(crate) subsystems: Registry,
    instances: Arc<Ida>,
    first_instance: u32,
    // Apart, because a scan can wait for I/O that only a reset will finish.
    pub(crate) resets: ReclaimQueue,
    pub(crate) scans: ReclaimQueue,
    // And a scan waits for these.
    pub(crate) newcomers: ReclaimQueue,
    /// Last, so that it outlasts the classes.
    _claim: Claim,
}

impl Shared {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let names = if params::BESIDE.get() {
            &BESIDE
        } else {
            &USUAL
        };
        let claim = Claim::new(params::BESIDE.get())?;
        params::quirks().problems(|problem| pr_warn!("quirks: {}\n", Shown(problem)));

        let init = try_pin_init!(Self {
            controllers: NodeClass::new(&names.controller)?,
            generics: NodeClass::new(&names.generic)?,
            generic_minors: Ida::new()?,
            subsystems <- Registry::new(Registration::new(&names.subsystem)?),
            instances: Ida::new()?,
            first_instance: names.first_instance,
            resets: ReclaimQueue::new(c"rnvme-reset")?,
            scans: ReclaimQueue::new(c"rnvme-scan")?,
            newcomers: ReclaimQueue::new(c"rnvme-add")?,
            _claim: claim,
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Returns the lowest free C for an `nvmeC`.
    pub(crate) fn new_instance(&self) -> Result<Arc<Id>> {
        Ok(Arc::new(
            Id::new(&self.instances, self.first_instance)?,
            GFP_KERNEL,
        )?)
    }
}
