// SPDX-License-Identifier: GPL-2.0

//! A controller: its identity, its state, and the work that changes them.

mod debugfs;
mod disk;
mod disks;
mod events;
mod firmware;
mod freeze;
mod keep_alive;
mod newcomer;
mod opal;
mod power;
mod presence;
mod remove;
mod reset;
mod scan;
mod sensors;
mod state;
mod sysfs;
mod timeout;
mod timers;
mod verify;

use crate::{
    admin::Admin,
    diagnostics::{
        Counter,
        Diagnostics, //
    },
    hardware::Hardware,
    io::Nvme,
    namespace::Namespace,
    params,
    passthrough::UserCommands,
    quirks,
    shared::Shared,
    subsystem::Subsystem,
};
use debugfs::History;
use disks::Disks;
use events::EventRequest;
use kernel::{
    device, new_mutex, new_spinlock, new_spinlock_irq,
    prelude::*,
    rbtree::RBTree,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        Mutex,
        SetOnce,
        SpinLock,
        SpinLockIrq, //
    },
    time::Msecs,
    workqueue::{
        impl_has_work,
        new_work,
        Work, //
    },
};
use kernel_ext::{
    block::mq::Handle, ida::Id, numa::Node, opal::Opal, pci::Binding, ratelimit::RateLimit,
};
use nvme_proto::{
    block::Nsid,
    identify::{
        ControllerInfo,
        ZonedController, //
    },
    keep_alive::Timeout,
    passthrough::EffectsLog,
    power::PowerState,
    quirks::Quirks,
    regs::Cmb,
    ring::Depth,
    status::RetryDelays,
    zone,
};
use power::Tolerance;
use presence::Devices;
pub(crate) use presence::Presence;
pub(crate) use reset::Pause;
use scan::Unfinished;
use state::Lifecycle;
use timers::Timers;

/// What the last bring-up found out.
#[derive(Clone)]
pub(crate) struct Facts {
    pub(crate) info: ControllerInfo,
    /// Whether the controller has refused to report the limits of the NVM Command Set.
    pub(crate) lacks_nvm_limits: bool,
    /// CAP.NSSRS.
    pub(crate) has_subsystem_reset: bool,
    /// The number of I/O queues and their depth, if there are any.
    pub(crate) io_queues: Option<(u16, Depth)>,
    pub(crate) memory_buffer: Option<Cmb>,
}

const RESET_WORK: u64 = 0;
const SCAN_WORK: u64 = 1;
const EVENT_WORK: u64 = 2;

/// A controller, from probe until its last file has been closed.
///
/// Removal empties `hardware`, `disks` and `attached`, which all refer back to it, and its
/// [`Presence`] does so for `devices` and `timers`. What is left does not keep the device bound.
#[pin_data]
pub(crate) struct Controller {
    instance: Arc<Id>,
    shared: Arc<Shared>,
    pci_device: ARef<device::Device>,
    class_device: SetOnce<ARef<device::Device>>,
    node: Node,
    admin: SetOnce<Handle<Nvme>>,
    // The first bring-up fills these two in.
    subsystem: SetOnce<Arc<Subsystem>>,
    effects: SetOnce<EffectsLog>,
    /// Set once a zoned namespace has been found.
    pub(crate) zoned: SetOnce<KBox<ZonedController>>,
    /// Set once the drive has said that it speaks Opal.
    opal: SetOnce<Opal<opal::Security>>,
    /// Whether the drive may have lost power, and so locked itself, since it was last unlocked.
    has_slept: AtomicFlag,
    #[pin]
    quirks: SpinLock<Quirks>,
    /// The parameter as it was at probe.
    forces_apst: bool,
    admin_timeout: Atomic<Msecs>,
    io_timeout: Atomic<Msecs>,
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
    /// Only the scan work takes this lock, and before `disks`.
    #[pin]
    unfinished: Mutex<Unfinished>,
    /// Held while sysfs files are removed, so none of them may wait for the scan work.
    #[pin]
    devices: Mutex<Option<Devices>>,
    #[pin]
    timers: SpinLock<Option<Timers>>,
    /// Set if the drive has a Keep Alive Timer that it would not turn off.
    #[pin]
    keep_alive: SpinLock<Option<Timeout>>,
    #[pin]
    event: SpinLockIrq<EventRequest>,
    #[pin]
    tolerance: Mutex<Tolerance>,
    /// Set while the drive sits out the system's sleep without a shutdown.
    #[pin]
    state_before_sleep: SpinLock<Option<PowerState>>,
    #[pin]
    reset_work: Work<Self, RESET_WORK>,
    #[pin]
    scan_work: Work<Self, SCAN_WORK>,
    #[pin]
    event_work: Work<Self, EVENT_WORK>,
    #[pin]
    history: SpinLockIrq<History>,
    #[pin]
    log_limit: RateLimit,
    #[pin]
    pub(crate) user_commands: UserCommands,
    pub(crate) diagnostics: Diagnostics,
    resets: Counter,
}

impl_has_work! {
    impl HasWork<Self, RESET_WORK> for Controller { self.reset_work }
    impl HasWork<Self, SCAN_WORK> for Controller { self.scan_work }
    impl HasWork<Self, EVENT_WORK> for Controller { self.event_work }
}

impl Controller {
    /// Creates a controller. The drive is not touched.
    pub(crate) fn new(shared: &Arc<Shared>, binding: &Binding) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            instance: shared.new_instance()?,
            shared: shared.clone(),
            pci_device: binding.device().into(),
            class_device: SetOnce::new(),
            node: binding.node(),
            admin: SetOnce::new(),
            subsystem: SetOnce::new(),
            effects: SetOnce::new(),
            zoned: SetOnce::new(),
            opal: SetOnce::new(),
            has_slept: AtomicFlag::new(false),
            quirks <- new_spinlock!(quirks::of(binding.function())),
            forces_apst: params::FORCE_APST.get(),
            admin_timeout: Atomic::new(params::admin_timeout()),
            io_timeout: Atomic::new(params::io_timeout()),
            lifecycle <- Lifecycle::new(),
            facts <- new_spinlock_irq!(None),
            hardware <- new_spinlock!(None),
            disks <- new_mutex!(Disks::new()),
            attached <- new_spinlock!(RBTree::new()),
            unfinished <- new_mutex!(Unfinished::new()),
            devices <- new_mutex!(None),
            timers <- new_spinlock!(None),
            keep_alive <- new_spinlock!(None),
            event <- new_spinlock_irq!(EventRequest::Unsent),
            tolerance <- new_mutex!(Tolerance::new()),
            state_before_sleep <- new_spinlock!(None),
            reset_work <- new_work!("Controller::reset_work"),
            scan_work <- new_work!("Controller::scan_work"),
            event_work <- new_work!("Controller::event_work"),
            history <- new_spinlock_irq!(History::default()),
            log_limit <- RateLimit::new(c"rnvme"),
            user_commands <- UserCommands::new(),
            diagnostics: Diagnostics::new()?,
            resets: Counter::new(),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Returns the C in `nvmeC`.
    pub(crate) fn instance(&self) -> u32 {
        self.instance.get()
    }

    /// Returns what keeps that number taken.
    pub(crate) fn instance_id(&self) -> &Arc<Id> {
        &self.instance
    }

    pub(crate) fn subsystem(&self) -> Result<&Subsystem> {
        self.subsystem
            .as_ref()
            .map(|subsystem| &**subsystem)
            .ok_or(ENODATA)
    }

    /// Returns the effects of the admin commands, and of the I/O commands of command set `csi`.
    #[inline]
    pub(crate) fn effects(&self, csi: u8) -> Option<&EffectsLog> {
        match csi {
            0 => self.effects.as_ref(),
            zone::CSI => self.zoned.as_ref().map(|zoned| &zoned.effects),
            _ => None,
        }
    }

    pub(crate) fn quirks(&self) -> Quirks {
        *self.quirks.lock()
    }

    pub(crate) fn add_quirks(&self, more: Quirks) {
        let mut quirks = self.quirks.lock();
        *quirks = *quirks | more;
        if self.forces_apst {
            *quirks = quirks.without(Quirks::NO_DEEPEST_PS);
        }
    }

    pub(crate) fn admin_timeout(&self) -> Msecs {
        self.admin_timeout.load(Relaxed)
    }

    pub(crate) fn io_timeout(&self) -> Msecs {
        self.io_timeout.load(Relaxed)
    }

    /// Returns the admin queue, which refuses commands once the controller has been removed.
    pub(crate) fn admin_queue(&self) -> Result<&Handle<Nvme>> {
        self.admin.as_ref().ok_or(ENODEV)
    }

    /// Returns the way for the driver's own admin commands.
    pub(crate) fn admin(&self) -> Result<Admin<'_>> {
        Ok(Admin::reserved(self.admin_queue()?))
    }

    /// Returns the way for admin commands that any user can cause, such as by reading a sensor.
    pub(crate) fn admin_for_user(&self) -> Result<Admin<'_>> {
        Ok(Admin::new(self.admin_queue()?))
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
