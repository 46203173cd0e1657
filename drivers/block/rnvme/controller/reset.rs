// SPDX-License-Identifier: GPL-2.0

//! Starting a controller, stopping it, and starting it again.

use super::{
    Controller,
    Facts,
    RESET_WORK, //
};
use crate::{
    admin::Admin,
    hardware::{
        Hardware,
        IoQueues,
        Stop,
        GRACE, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::Msecs,
    workqueue::WorkItem, //
};
use kernel_ext::{
    class,
    memalloc,
    pci::Binding,
    time::{
        self,
        Deadline, //
    },
    workqueue, //
};
use nvme_proto::{
    identify::ControllerInfo,
    lifecycle::{
        Cause,
        Event,
        State, //
    },
    timeout::Link,
};

/// How often a bring-up runs out of memory before it makes do with the queues from before.
const FULL_ATTEMPTS: u32 = 3;

/// The longest pause between two attempts.
const LONGEST_BACKOFF: Msecs = 1000;

/// Why the bus wants a controller stopped.
#[derive(Clone, Copy)]
pub(crate) enum Pause {
    /// It may lose power.
    PowerDown,
    /// It is about to be reset.
    Reset,
}

impl Controller {
    /// Brings a new controller up and waits for its disks. On failure it is removed.
    pub(crate) fn start(self: &Arc<Self>, binding: Arc<Binding>) -> Result {
        let hardware = Hardware::new(self, binding)?;
        self.admin.populate(hardware.admin_queue().clone());
        *self.hardware.lock() = Some(hardware.clone());
        memalloc::without_io(|| self.connect(&hardware)).inspect_err(|_| self.remove())?;
        workqueue::flush(&self.scan_work);
        Ok(())
    }

    /// Takes a disabled controller to `Live`, or else to `Dead` unless the bus has seized it.
    fn connect(self: &Arc<Self>, hardware: &Hardware) -> Result {
        if !self.apply(Event::Connect) {
            return Err(ENODEV);
        }
        self.bring_up_patiently(hardware).inspect_err(|error| {
            if self.apply(Event::Fail) {
                dev_err!(self.device(), "cannot start the controller: {:?}\n", error);
            }
            self.stop(hardware, Stop::SHUTDOWN);
        })
    }

    /// Repeats a bring-up for as long as the host lacks memory or interrupt vectors for it, since
    /// that says nothing about a drive that has worked. Only the bus cannot be kept waiting for good.
    fn bring_up_patiently(self: &Arc<Self>, hardware: &Hardware) -> Result {
        let has_worked = self.facts().is_some();
        let (mut attempts, mut backoff, mut deadline) = (0u32, 10, None);
        loop {
            let error = match self.bring_up(hardware, attempts >= FULL_ATTEMPTS) {
                Err(error @ (ENOMEM | ENOSPC)) if has_worked => error,
                result => return result,
            };
            if self.bus_waits() {
                deadline = deadline.or_else(|| Some(Deadline::after(self.admin_timeout())));
            }
            if deadline.is_some_and(Deadline::has_passed) || !self.apply(Event::Retry) {
                return Err(error);
            }
            if self.may_log() {
                dev_warn!(
                    self.device(),
                    "short of resources: {:?}: trying again\n",
                    error
                );
            }
            hardware.drain(GRACE);
            self.stop(hardware, Stop::RESET);
            hardware.sync_timeouts();
            time::sleep(backoff);
            attempts = attempts.saturating_add(1);
            backoff = backoff.saturating_mul(2).min(LONGEST_BACKOFF);
        }
    }

    /// Starts the controller. If memory `is_short`, it does without what the disks can spare.
    fn bring_up(self: &Arc<Self>, hardware: &Hardware, is_short: bool) -> Result {
        self.forget_event_request();
        self.forget_transitions();
        let (cap, version) = hardware.enable(self)?;
        let mut admin = self.admin()?;
        let mut facts = admin.identify_controller(self, cap, version)?;
        self.bring_up_keep_alive(&facts.info)?;
        self.add_quirks(facts.info.quirks);
        facts.info.quirks = self.quirks();
        hardware.limit_admin_transfers(&facts.info)?;
        facts.memory_buffer = hardware.memory_buffer(cap)?;
        self.introduce(&mut admin, &facts.info)?;
        admin.set_features(self, &facts.info)?;
        self.bring_up_opal(&facts.info)?;
        self.update_transitions(&facts.info)?;
        hardware.host_memory().lend(self, facts.info.host_memory)?;

        let queues = hardware.create_io_queues(self, &admin, cap, &facts, is_short)?;
        facts.io_queues = queues.as_ref().map(|queues| (queues.count, queues.depth));
        self.adopt(hardware, &mut admin, &facts, queues, is_short)?;
        *self.facts.lock() = Some(facts);

        hardware.resume_io()?;
        self.apply(Event::Ready).then_some(()).ok_or(ENODEV)?;

        self.await_event();
        // The controller works whether or not user space hears of it.
        let _ = class::announce_change(self.device(), fmt!("NVME_EVENT=connected"));
        Ok(())
    }

    /// Puts the disks on `queues`, each once it is known to have the same media as before.
    fn adopt(
        self: &Arc<Self>,
        hardware: &Hardware,
        admin: &mut Admin<'_>,
        facts: &Facts,
        queues: Option<IoQueues>,
        is_short: bool,
    ) -> Result {
        let Some(mut queues) = queues else {
            return self.verify_all(admin, facts);
        };
        if let Some(map) = queues.changed_map.take() {
            self.verify_all(admin, facts)?;
            self.apply(Event::Remap).then_some(()).ok_or(ENODEV)?;
            match hardware.remap(map) {
                Err(ENOMEM) if is_short && hardware.serves_old_map() => return Ok(()),
                result => result?,
            }
        } else {
            self.verify_and_release(hardware, admin, facts)?;
        }
        hardware.keep_demand(&queues);
        Ok(())
    }

    /// Learns, the first time, what stays the same from one bring-up to the next.
    fn introduce(&self, admin: &mut Admin<'_>, info: &ControllerInfo) -> Result {
        if let Ok(subsystem) = self.subsystem() {
            subsystem.set_firmware(info.firmware);
            return Ok(());
        }
        self.effects.populate(admin.effects(info)?);
        self.subsystem
            .populate(self.shared.subsystems.join(self, info)?);
        Ok(())
    }

    /// Disables the controller. I/O then waits for the next bring-up, or fails if none will come.
    pub(super) fn stop(&self, hardware: &Hardware, how: Stop) {
        hardware.disable(self, how);
        // Asked afterwards, so that whichever of two racing callers comes last lets I/O go.
        if self.state().is_final() {
            hardware.release_io();
        }
    }

    /// Resets a live controller and waits for the result.
    pub(crate) fn reset(self: &Arc<Self>) -> Result {
        if !self.start_reset(Event::Reset, Cause::Requested) {
            return Err(EBUSY);
        }
        self.wait_for_reset();
        (self.state() == State::Live).then_some(()).ok_or(ENETRESET)
    }

    /// Resets the whole NVM subsystem. The link goes down, so the bus takes it from there.
    pub(crate) fn reset_subsystem(&self) -> Result {
        if !self.facts().is_some_and(|facts| facts.has_subsystem_reset) {
            return Err(ENOTTY);
        }
        self.hardware().ok_or(ENODEV)?.reset_subsystem(self)
    }

    pub(crate) fn wait_for_reset(&self) {
        workqueue::flush(&self.reset_work);
    }

    /// Lets I/O finish and stops the controller until [`Self::resume`].
    pub(crate) fn pause(self: &Arc<Self>, why: Pause) {
        let (Some(State::Live), Some(hardware)) =
            (self.apply_when_settled(Event::Pause), self.hardware())
        else {
            return;
        };
        match why {
            Pause::PowerDown => {
                self.expect_lock();
                hardware.drain(self.io_timeout());
                self.stop(&hardware, Stop::SHUTDOWN);
                // A request that kept its tag would keep its CPU from going offline.
                hardware.fail_cancelled_io();
            }
            Pause::Reset => {
                hardware.drain(GRACE);
                self.stop(&hardware, Stop::RESET);
            }
        }
    }

    /// Stops a controller that the bus has cut off, and returns whether it can be resumed.
    pub(crate) fn seize(self: &Arc<Self>) -> bool {
        self.apply(Event::Seize);
        if let Some(hardware) = self.hardware() {
            self.stop(&hardware, Stop::ABRUPT);
        }
        self.wait_for_reset();
        self.state() == State::Paused
    }

    /// Starts to bring a paused controller up again.
    pub(crate) fn resume(self: &Arc<Self>, cause: Cause) {
        // Timeouts wait for error recovery, which waits for the device lock, whose holder may wait
        // for this bring-up. The end of recovery calls this again.
        if self.hardware().map(|hardware| hardware.link()) != Some(Link::Recovering) {
            self.start_reset(Event::Resume, cause);
        }
    }

    /// Gives the controller up. Its I/O fails from now on.
    pub(crate) fn lose(self: &Arc<Self>) {
        self.apply(Event::Lose);
        if let Some(hardware) = self.hardware() {
            self.stop(&hardware, Stop::LAST_RESORT);
        }
    }
}

impl WorkItem<RESET_WORK> for Controller {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Some(hardware) = this.hardware() else {
            return;
        };
        if this.state() == State::Activating {
            return this.sit_out_activation(&hardware);
        }
        // Reclaim could otherwise wait for a write to the very disk that is stopped.
        memalloc::without_io(|| {
            let how = match this.last_reset() {
                Some(Cause::Timeout(overdue)) if !overdue.admin_queue_works() => Stop::ABRUPT,
                Some(Cause::Requested) => {
                    hardware.drain(GRACE);
                    Stop::RESET
                }
                _ => Stop::RESET,
            };
            this.stop(&hardware, how);
            // A handler from before the reset must not judge the controller after it.
            hardware.sync_timeouts();
            // The state tells the outcome.
            let _ = this.connect(&hardware);
        });
    }
}
