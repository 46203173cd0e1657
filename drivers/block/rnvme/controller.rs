// SPDX-License-Identifier: GPL-2.0

//! A controller: its identity, its state, and the work that changes them.

mod disks;
mod remove;
mod reset;
mod scan;
mod state;
mod sysfs;
mod timeout;

use crate::{
    hardware::Hardware,
    namespace::Namespace, //
};
use disks::Disks;
use kernel::{
    device, new_mutex, new_spinlock, new_spinlock_irq,
    prelude::*,
    rbtree::RBTree,
    str::CString,
    sync::{
        aref::ARef,
        Arc,
        Mutex,
        SetOnce,
        SpinLock,
        SpinLockIrq, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work, //
    },
};
use kernel_ext::{
    class::{
        self,
        Class, //
    },
    ida::{
        Id,
        Ida, //
    },
    ratelimit::RateLimit,
    workqueue::ReclaimQueue,
};
use nvme_proto::{
    block::Nsid,
    identify::ControllerInfo,
    ring::Depth,
    status::RetryDelays, //
};
pub(crate) use reset::Pause;
use state::Lifecycle;

static CLASS: Class = Class::new(c"nvme");

/// What all controllers share.
pub(crate) struct Shared {
    class: Arc<class::Registration>,
    instances: Arc<Ida>,
    // Apart, because a scan can wait for I/O that only a reset will finish.
    resets: ReclaimQueue,
    scans: ReclaimQueue,
}

impl Shared {
    pub(crate) fn new() -> Result<Arc<Self>> {
        // Finding out by registering the class would print a stack trace.
        if kernel_ext::module::is_exported(c"nvme_wq") {
            pr_err!("nvme-core owns the NVMe device names: unload nvme and nvme_core first\n");
            return Err(EBUSY);
        }
        let shared = Self {
            class: class::Registration::new(&CLASS)?,
            instances: Ida::new()?,
            resets: ReclaimQueue::new(c"rnvme-reset")?,
            scans: ReclaimQueue::new(c"rnvme-scan")?,
        };
        Ok(Arc::new(shared, GFP_KERNEL)?)
    }
}

/// What the last bring-up found out.
#[derive(Clone)]
pub(crate) struct Facts {
    pub(crate) info: ControllerInfo,
    /// Whether the controller has refused to report the limits of the NVM Command Set.
    pub(crate) lacks_nvm_limits: bool,
    /// The number of I/O queues and their depth, if there are any.
    pub(crate) io_queues: Option<(u16, Depth)>,
}

const RESET_WORK: u64 = 0;
const SCAN_WORK: u64 = 1;

/// A controller, from probe until its last disk has been closed.
///
/// Removal empties `hardware`, `disks` and `attached`, which all refer back to it. What is left
/// does not keep the device bound.
#[pin_data]
pub(crate) struct Controller {
    instance: Id,
    shared: Arc<Shared>,
    pci_device: ARef<device::Device>,
    class_device: SetOnce<ARef<device::Device>>,
    #[pin]
    lifecycle: Lifecycle,
    #[pin]
    facts: SpinLockIrq<Option<Facts>>,
    #[pin]
    hardware: SpinLock<Option<Arc<Hardware>>>,
    #[pin]
    disks: Mutex<Disks>,
    /// The namespaces of `disks`, for a reset, which cannot wait for a scan.
    #[pin]
    attached: SpinLock<RBTree<Nsid, Arc<Namespace>>>,
    disk_numbers: Arc<Ida>,
    #[pin]
    reset_work: Work<Self, RESET_WORK>,
    #[pin]
    scan_work: Work<Self, SCAN_WORK>,
    #[pin]
    log_limit: RateLimit,
}

impl_has_work! {
    impl HasWork<Self, RESET_WORK> for Controller { self.reset_work }
    impl HasWork<Self, SCAN_WORK> for Controller { self.scan_work }
}

impl Controller {
    /// Creates a controller and its directory in sysfs. The drive is not touched.
    pub(crate) fn new(
        shared: &Arc<Shared>,
        pci_device: &device::Device,
    ) -> Result<(Arc<Self>, class::Device<Arc<Self>>)> {
        let init = try_pin_init!(Self {
            instance: Id::new(&shared.instances, 0)?,
            shared: shared.clone(),
            pci_device: pci_device.into(),
            class_device: SetOnce::new(),
            lifecycle <- Lifecycle::new(),
            facts <- new_spinlock_irq!(None),
            hardware <- new_spinlock!(None),
            disks <- new_mutex!(Disks::new()),
            attached <- new_spinlock!(RBTree::new()),
            disk_numbers: Ida::new()?,
            reset_work <- new_work!("Controller::reset_work"),
            scan_work <- new_work!("Controller::scan_work"),
            log_limit <- RateLimit::new(c"rnvme"),
        });
        let this = Arc::pin_init(init, GFP_KERNEL)?;

        let name = CString::try_from_fmt(fmt!("nvme{}", this.instance()))?;
        let attributes = sysfs::ATTRIBUTES;
        let device =
            class::Device::new(&shared.class, pci_device, &name, this.clone(), attributes)?;
        this.class_device.populate(device.as_ref().into());
        dev_info!(this.device(), "pci function {}\n", pci_device.name());
        Ok((this, device))
    }

    /// Returns the C in `nvmeC`.
    pub(crate) fn instance(&self) -> u32 {
        self.instance.get()
    }

    /// Returns the device that log messages name and that disks hang from.
    pub(crate) fn device(&self) -> &device::Device {
        self.class_device.as_ref().unwrap_or(&self.pci_device)
    }

    /// Tells whether a message that a drive can provoke at will may be logged now.
    pub(crate) fn may_log(&self) -> bool {
        self.log_limit.allows()
    }

    /// Returns the hardware, which unbinding waits for until it is dropped.
    pub(crate) fn hardware(&self) -> Option<Arc<Hardware>> {
        self.hardware.lock().clone()
    }

    pub(crate) fn facts(&self) -> Option<Facts> {
        self.facts.lock().clone()
    }

    pub(crate) fn retry_delays(&self) -> RetryDelays {
        let facts = self.facts.lock();
        facts
            .as_ref()
            .map(|facts| facts.info.retry_delays)
            .unwrap_or_default()
    }
}
