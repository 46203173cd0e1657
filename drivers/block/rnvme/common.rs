// SPDX-License-Identifier: GPL-2.0

//! The part of a controller that every higher layer may read: [`ControllerCore`].

mod conditions;
mod history;
mod identity;
mod lifecycle;

use crate::{
    base::{
        diagnostics::{
            Diagnostics,
            Switch, //
        },
        params,
        quirks, //
    },
    subsystem::Subsystem, //
};
use history::RecentEvents;
use kernel::{
    device,
    new_spinlock,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{
            Atomic,
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        SetOnce,
        SpinLock, //
    },
    time::Msecs, //
};
use kernel_ext::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq,
        ENODATA, //
    },
    device::RegisteredDevice,
    ida::Id,
    numa::Node,
    pci::Binding,
    ratelimit::RateLimit, //
};
use lifecycle::Lifecycle;
use nvme_proto::{
    ana::AnaInfo,
    identify::ZonedController,
    lifecycle::State,
    passthrough::EffectsLog,
    quirks::Quirks,
    status::RetryDelays,
    zone, //
};

pub(crate) use conditions::AtomicCondition;
pub(crate) use identity::ControllerIdentity;
pub(crate) use lifecycle::ScanTasks;

/// The names, settings and state of a controller.
///
/// It has no queues, hardware, disks or work items. Open files keep it alive after the drive has
/// been removed, when it keeps no device bound.
#[pin_data]
pub(crate) struct ControllerCore {
    instance: Arc<Id>,
    pub(crate) pci_device: ARef<device::Device>,
    /// `/sys/class/nvme/nvmeC`, once that has been added.
    class_device: SetOnce<ARef<device::Device>>,
    /// The same device until removal. It refers back to this value, and keeps the function bound.
    #[pin]
    registered: SpinLock<Option<RegisteredDevice>>,
    pub(crate) numa_node: Node,
    /// Set by the first bring-up, which is the initialisation that follows a probe or a reset.
    subsystem: SetOnce<Arc<Subsystem>>,
    /// The Commands Supported and Effects log of the NVM Command Set. Set by the first bring-up.
    effects: SetOnce<EffectsLog>,
    /// The limits and effects of the Zoned Namespace Command Set. Set when a namespace needs them.
    pub(crate) zoned: SetOnce<KBox<ZonedController>>,
    #[pin]
    quirks: SpinLock<Quirks>,
    /// The `force_apst` parameter as it was at probe.
    pub(crate) forces_apst: bool,
    admin_timeout: Atomic<Msecs>,
    io_timeout: Atomic<Msecs>,
    #[pin]
    pub(crate) lifecycle: Lifecycle,
    /// Set when unbinding starts. From then on, passthrough commands from user space fail.
    is_unbinding: AtomicFlag,
    /// `None` until the first bring-up has succeeded. The completion path reads it too.
    #[pin]
    identity: SpinLockIrq<Option<ControllerIdentity>>,
    #[pin]
    pub(crate) history: RecentEvents,
    #[pin]
    log_limit: RateLimit,
    /// The diagnostics of the admin queue.
    pub(crate) diagnostics: Diagnostics,
    /// Whether failed admin passthrough commands are logged.
    pub(crate) logs_passthrough: Switch,
    /// The number of commands in flight that were started under the `queue-depth` policy.
    pub(crate) queue_depth: Atomic<u32>,
}

impl ControllerCore {
    pub(crate) fn new(instance: Arc<Id>, binding: &Binding) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            instance,
            pci_device: binding.device().into(),
            class_device: SetOnce::new(),
            registered <- new_spinlock!(None),
            numa_node: binding.node(),
            subsystem: SetOnce::new(),
            effects: SetOnce::new(),
            zoned: SetOnce::new(),
            quirks <- new_spinlock!(quirks::of(binding.pci_device())),
            forces_apst: params::FORCE_APST.get(),
            admin_timeout: Atomic::new(params::admin_timeout()),
            io_timeout: Atomic::new(params::io_timeout()),
            lifecycle <- Lifecycle::new(),
            is_unbinding: AtomicFlag::new(false),
            identity <- new_spinlock_irq!(None),
            history <- RecentEvents::new(),
            log_limit <- RateLimit::new(c"rnvme"),
            diagnostics: Diagnostics::new()?,
            logs_passthrough: Switch::new(),
            queue_depth: Atomic::new(0),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Returns the instance number, which is the C in `nvmeC`.
    pub(crate) fn instance(&self) -> u32 {
        self.instance.get()
    }

    /// Returns the allocated instance number. Holding it keeps the name `nvmeC` from being reused.
    pub(crate) fn instance_id(&self) -> &Arc<Id> {
        &self.instance
    }

    /// Returns the device that log messages name.
    pub(crate) fn device(&self) -> &device::Device {
        self.class_device.as_ref().unwrap_or(&self.pci_device)
    }

    /// Returns `/sys/class/nvme/nvmeC`, the parent of the disks, unless it is being removed.
    pub(crate) fn class_device(&self) -> Result<RegisteredDevice> {
        self.registered.lock().clone().ok_or(ENODEV)
    }

    pub(crate) fn set_class_device(&self, device: RegisteredDevice) {
        self.class_device.populate((&*device).into());
        *self.registered.lock() = Some(device);
    }

    /// Undoes [`Self::set_class_device`], except that log messages go on naming the device.
    pub(crate) fn take_class_device(&self) -> Option<RegisteredDevice> {
        self.registered.lock().take()
    }

    /// Applies the rate limit for messages that a drive or a user can cause at will.
    pub(crate) fn may_log(&self) -> bool {
        self.log_limit.allows()
    }

    pub(crate) fn state(&self) -> State {
        self.lifecycle.state()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.state() == State::Live
    }

    pub(crate) fn is_unbinding(&self) -> bool {
        self.is_unbinding.load(Relaxed)
    }

    pub(crate) fn set_unbinding(&self) {
        self.is_unbinding.store(true, Relaxed);
    }

    /// Returns the controller's subsystem, or `ENODATA` if it has not joined one yet.
    pub(crate) fn subsystem(&self) -> Result<&Arc<Subsystem>> {
        self.subsystem.as_ref().ok_or(ENODATA)
    }

    pub(crate) fn set_subsystem(&self, subsystem: Arc<Subsystem>) {
        self.subsystem.populate(subsystem);
    }

    /// Returns the effects of the admin commands, and of the I/O commands of command set `csi`.
    #[inline(always)]
    pub(crate) fn effects(&self, csi: u8) -> Option<&EffectsLog> {
        match csi {
            0 => self.effects.as_ref(),
            zone::CSI => self.zoned.as_ref().map(|zoned| &zoned.effects),
            _ => None,
        }
    }

    /// Stores the effects log of the NVM Command Set, unless one has been stored already.
    pub(crate) fn set_effects(&self, effects: EffectsLog) {
        self.effects.populate(effects);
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

    /// Stores the setting. The caller applies it to the admin queue.
    pub(crate) fn set_admin_timeout(&self, timeout: Msecs) {
        self.admin_timeout.store(timeout, Relaxed);
    }

    pub(crate) fn io_timeout(&self) -> Msecs {
        self.io_timeout.load(Relaxed)
    }

    /// Stores the setting. The caller applies it to the disks.
    pub(crate) fn set_io_timeout(&self, timeout: Msecs) {
        self.io_timeout.store(timeout, Relaxed);
    }

    /// Returns a copy of what the last successful bring-up found, if there has been one.
    pub(crate) fn identity(&self) -> Option<ControllerIdentity> {
        self.identity.lock().clone()
    }

    pub(crate) fn set_identity(&self, identity: ControllerIdentity) {
        *self.identity.lock() = Some(identity);
    }

    /// Takes the limits of the NVM Command Set from `from`, and leaves the rest of the identity.
    pub(crate) fn set_nvm_limits(&self, from: &ControllerIdentity) {
        if let Some(identity) = &mut *self.identity.lock() {
            identity.copy_nvm_limits(from);
        }
    }

    /// Returns the limits of Asymmetric Namespace Access, if the driver follows that.
    pub(crate) fn ana(&self) -> Option<AnaInfo> {
        let info = self.identity.lock().as_ref()?.info.ana;
        info.filter(|_| {
            self.subsystem()
                .is_ok_and(|subsystem| subsystem.is_multipath)
        })
    }

    /// Returns the Command Retry Delay Times.
    pub(crate) fn retry_delays(&self) -> RetryDelays {
        match &*self.identity.lock() {
            Some(identity) => identity.info.retry_delays,
            None => RetryDelays::default(),
        }
    }
}
