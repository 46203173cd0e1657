// SPDX-License-Identifier: GPL-2.0

//! A controller's life cycle.
//!
//! [`Controller`] owns the lower layers' objects and makes the changes of state. Each procedure
//! that leads from one state to another has a file:
//!
//! - [`bound`] probes and removes a controller, and [`bring_up`] starts it.
//! - [`reset`] is the reset work, which [`timeout`], [`events`] and users can ask for.
//! - [`pause`] stops and restarts it for the PCI core, and [`suspend`] does so for system sleep.
//! - [`paths`] tells the heads about each change, and follows the ANA log.

mod aer;
mod bound;
mod bring_up;
mod events;
mod paths;
pub(crate) mod pause;
mod reset;
pub(crate) mod suspend;
mod timeout;

use crate::{
    admin::AdminQueue,
    base::{
        diagnostics::{
            Diagnostics,
            HasDiagnostics, //
        },
        faults::{
            FaultTarget,
            Faults, //
        },
        AsDisplay,
        Timer, //
    },
    common::ControllerCore,
    features::{
        Apst,
        KeepAlive,
        SedOpal, //
    },
    hardware::{
        self,
        Hardware,
        HardwareSlot,
        StopMode, //
    },
    passthrough::UserCommands,
    scan::Scanner,
    shared::Shared, //
};
use aer::AsyncEventRequest;
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        Arc,
        SpinLock, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        system_freezable,
        Work, //
    }, //
};
use kernel_ext::{
    class::LatencyTolerance,
    compat::ENETRESET,
    pci::Binding,
    workqueue, //
};
use nvme_proto::{
    lifecycle::{
        Event,
        ResetCause,
        State, //
    },
    multipath::Condition,
    power::PowerState, //
};

pub(crate) use bound::BoundController;

/// The identifiers of a controller's two work items.
const RESET_WORK: u64 = 0;
const PATH_WORK: u64 = 1;

/// A controller, from probe until its last file has been closed.
///
/// The hardware, the disks and the sysfs files refer back to it or to its `scanner`, and each timer
/// refers back to its owner. Removal breaks those cycles, and what is left does not keep the device
/// bound.
#[pin_data]
pub(crate) struct Controller {
    pub(crate) core: Arc<ControllerCore>,
    pub(crate) admin: Arc<AdminQueue>,
    pub(crate) hardware: Arc<HardwareSlot>,
    pub(crate) scanner: Arc<Scanner>,
    pub(crate) apst: Arc<Apst>,
    pub(crate) keep_alive: Arc<KeepAlive>,
    opal: Arc<SedOpal>,
    user_commands: Arc<UserCommands>,
    shared: Arc<Shared>,
    #[pin]
    aer: AsyncEventRequest,
    /// The power state to return to, while the drive stays enabled through a system suspend.
    #[pin]
    saved_power_state: SpinLock<Option<PowerState>>,
    #[pin]
    reset_work: Work<Self, RESET_WORK>,
    #[pin]
    path_work: Work<Self, PATH_WORK>,
    /// Queues the path work when the ANA log has to be read again.
    #[pin]
    ana_timer: Timer<Self>,
}

impl_has_work! {
    impl HasWork<Self, RESET_WORK> for Controller { self.reset_work }
    impl HasWork<Self, PATH_WORK> for Controller { self.path_work }
}

impl Controller {
    /// Creates a controller. This does not touch the drive.
    pub(crate) fn new(shared: &Arc<Shared>, binding: &Binding) -> Result<Arc<Self>> {
        let core = ControllerCore::new(shared.new_instance()?, binding)?;
        let admin = AdminQueue::new(core.clone())?;
        let hardware = HardwareSlot::new()?;
        let apst = Apst::new(admin.clone())?;
        let keep_alive = KeepAlive::new(admin.clone())?;
        let opal = SedOpal::new(admin.clone())?;
        let user_commands = UserCommands::new(admin.clone(), opal.clone())?;
        let scanner = Scanner::new(&admin, shared, &hardware, &apst, &user_commands)?;
        let init = pin_init!(Self {
            core,
            admin,
            hardware,
            scanner,
            apst,
            keep_alive,
            opal,
            user_commands,
            shared: shared.clone(),
            aer <- AsyncEventRequest::new(),
            saved_power_state <- new_spinlock!(None),
            reset_work <- new_work!("Controller::reset_work"),
            path_work <- new_work!("Controller::path_work"),
            ana_timer <- Timer::new(),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Queues the work that entering `state` calls for. The life cycle's lock is held.
    fn queue_work(self: &Arc<Self>, state: State) {
        if state.needs_reset_work() {
            self.shared
                .reset_queue
                .enqueue::<_, RESET_WORK>(self.clone());
        }
        if state.needs_scan_work() {
            self.scanner.queue_work();
        }
        self.queue_path_work();
    }

    fn queue_path_work(self: &Arc<Self>) {
        self.shared.scan_queue.enqueue::<_, PATH_WORK>(self.clone());
    }

    fn start_ana_timer(self: &Arc<Self>) -> Result {
        self.ana_timer
            .start(system_freezable(), Self::queue_path_work, self)
    }

    /// Applies `event` to the state, and returns whether the state allowed it.
    fn apply(self: &Arc<Self>, event: Event) -> bool {
        self.core
            .lifecycle
            .apply(event, |state| self.queue_work(state))
    }

    /// Waits for any bring-up, applies `event`, and returns the previous state if that allowed it.
    fn apply_when_settled(self: &Arc<Self>, event: Event) -> Option<State> {
        self.core
            .lifecycle
            .apply_when_settled(event, |state| self.queue_work(state))
    }

    /// Applies an `event` that queues the reset work, and returns whether the state allowed it.
    fn start_reset(self: &Arc<Self>, event: Event, cause: ResetCause) -> bool {
        if !self
            .core
            .lifecycle
            .apply_reset(event, cause, |state| self.queue_work(state))
        {
            return false;
        }
        self.core.history.record_reset(cause);
        let dev = self.core.device();
        match cause {
            ResetCause::Timeout(_)
            | ResetCause::PciError
            | ResetCause::InternalError
            | ResetCause::Activation
            | ResetCause::AnaTransition => {
                dev_warn!(dev, "reset: {}\n", AsDisplay(cause))
            }
            _ => dev_info!(dev, "reset: {}\n", AsDisplay(cause)),
        }
        true
    }

    pub(crate) fn wait_for_reset(&self) {
        workqueue::flush(&self.reset_work);
    }

    /// Resets a live controller for a user, and waits for the result.
    pub(crate) fn reset(self: &Arc<Self>) -> Result {
        if !self.start_reset(Event::Reset, ResetCause::Requested) {
            return Err(EBUSY);
        }
        self.wait_for_reset();
        if !self.core.is_live() {
            return Err(ENETRESET);
        }
        Ok(())
    }

    /// Starts an NVM Subsystem Reset for a user.
    pub(crate) fn reset_subsystem(&self) -> Result {
        if !self
            .core
            .identity()
            .is_some_and(|identity| identity.has_subsystem_reset)
        {
            return Err(ENOTTY);
        }
        self.hardware.get().ok_or(ENODEV)?.reset_subsystem()
    }

    /// Disables the controller. I/O then waits for the next bring-up, or fails if none will come.
    fn stop(&self, hardware: &Hardware, mode: StopMode) {
        // An unbind leaves the paths usable until now.
        if self.core.state().is_final() {
            self.core.lifecycle.path_condition.set(Condition::DEAD);
            self.scanner.attached.paths_changed();
        }
        hardware::disable(hardware, mode);
        // Each `disable` freezes the disks again. Reading the state afterwards makes sure that the
        // last of several concurrent callers unfreezes them.
        if self.core.state().is_final() {
            hardware.tag_sets.resume();
        }
    }

    /// Gives up on the controller. Its I/O fails from now on.
    pub(crate) fn mark_dead(self: &Arc<Self>) {
        self.apply(Event::MarkDead);
        if let Some(hardware) = self.hardware.get() {
            // The drive may still be able to write its cache back, but must not be relied on to
            // complete a command.
            self.stop(&hardware, StopMode::ForcedShutdown);
        }
    }
}

impl LatencyTolerance for Controller {
    fn set_latency_tolerance(&self, limit_us: Option<u32>) {
        self.apst.set_tolerance(limit_us);
    }
}

impl HasDiagnostics for Controller {
    fn diagnostics(&self) -> &Diagnostics {
        &self.core.diagnostics
    }
}

impl FaultTarget for Controller {
    fn faults(&self) -> &Faults {
        &self.core.diagnostics.faults
    }
}
