// SPDX-License-Identifier: GPL-2.0

//! Saving power: by the drive's own choice while it is idle, and by ours while the system sleeps.

use super::{
    Controller,
    Pause, //
};
use crate::{
    admin::{
        answer,
        AdminError, //
    },
    hardware::Hardware,
    params, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    class::{
        self,
        LatencyTolerance, //
    },
    memalloc,
    pci::Sleep, //
};
use nvme_proto::{
    command::Command,
    identify::ControllerInfo,
    lifecycle::{
        Cause,
        Event,
        State, //
    },
    power::{
        PowerState,
        Transitions, //
    },
};

/// The limit on the time that the drive takes to wake from a state of its own choice.
pub(super) struct Tolerance {
    wanted_us: u64,
    /// What the controller's table was made for, if it has been given one since it was enabled.
    in_force_us: Option<u64>,
    /// Whether users can set it. Taking their file away lifts the limit, which is not their wish.
    is_offered: bool,
}

impl Tolerance {
    pub(super) fn new() -> Self {
        Self {
            wanted_us: params::DEFAULT_PS_MAX_LATENCY_US.get(),
            in_force_us: None,
            is_offered: false,
        }
    }
}

impl Controller {
    /// Lets users set the tolerance through `device`, as long as the drive may use APST.
    pub(super) fn update_tolerance_file(&self, device: &mut class::Device<Arc<Self>>) -> Result {
        let info = self.facts().ok_or(ENODEV)?.info;
        let is_offered = info.may_use_apst(self.forces_apst);
        let mut tolerance = self.tolerance.lock();
        tolerance.is_offered = is_offered;
        let limit_us = tolerance.wanted_us.try_into().unwrap_or(u32::MAX);
        // Both of the following call `set_latency_tolerance`.
        drop(tolerance);
        if is_offered {
            return device.offer_latency_tolerance(limit_us);
        }
        device.withdraw_latency_tolerance();
        Ok(())
    }

    /// Takes note that a disabled controller has no table of transitions.
    pub(super) fn forget_transitions(&self) {
        self.tolerance.lock().in_force_us = None;
    }

    /// Gives the controller the table for the tolerance, unless it has that one.
    pub(super) fn update_transitions(&self, info: &ControllerInfo) -> Result {
        self.send_transitions(info, &mut self.tolerance.lock())
    }

    /// The same for a live controller. After a failure, the next bring-up or scan tries again.
    pub(super) fn follow_tolerance(&self) {
        // A reset waits for the lock.
        memalloc::without_io(|| {
            let mut tolerance = self.tolerance.lock();
            if let Some(facts) = self.facts().filter(|_| self.state() == State::Live) {
                let _ = self.send_transitions(&facts.info, &mut tolerance);
            }
        });
    }

    fn send_transitions(&self, info: &ControllerInfo, tolerance: &mut Tolerance) -> Result {
        if !info.power.has_apst() || tolerance.in_force_us == Some(tolerance.wanted_us) {
            return Ok(());
        }
        // A drive that must not use APST may have it on by default.
        let is_allowed = info.may_use_apst(self.forces_apst);
        let policy = params::apst_policy(if is_allowed { tolerance.wanted_us } else { 0 });
        let (command, table) = Transitions::new(info, policy);
        if let Err(status) = answer(self.admin()?.write(command, table.as_bytes()))? {
            dev_warn!(
                self.device(),
                "cannot set APST: {}\n",
                AdminError::Refused(status)
            );
        }
        tolerance.in_force_us = Some(tolerance.wanted_us);
        Ok(())
    }

    /// Lends the drive host memory, or takes that back, as a user asks.
    pub(super) fn set_host_memory(&self, lend: bool) -> Result {
        let hardware = self.hardware().ok_or(ENODEV)?;
        memalloc::without_io(|| {
            let mut memory = hardware.host_memory();
            match self.facts().filter(|_| self.state() == State::Live) {
                None => Err(EBUSY),
                Some(facts) if lend => memory.lend(self, facts.info.host_memory),
                Some(_) => memory.release(self),
            }
        })
    }

    /// Readies the drive for the system's sleep: in its last power state, or else shut down.
    pub(crate) fn suspend(self: &Arc<Self>, sleep: Sleep) {
        let hardware = self
            .hardware()
            .filter(|hardware| sleep == Sleep::Memory && hardware.binding().can_stay_on());
        let before =
            hardware.and_then(|hardware| memalloc::without_io(|| self.doze(&hardware)).ok());
        *self.state_before_sleep.lock() = before;
        if before.is_none() {
            self.pause(Pause::PowerDown);
        }
    }

    /// Enters the last power state, and returns the one that the drive was in.
    fn doze(&self, hardware: &Hardware) -> Result<PowerState> {
        self.wait_for_reset();
        // Requests that error recovery has cancelled wait for the device lock, which we hold.
        if self.state() != State::Live {
            return Err(EBUSY);
        }
        // Nothing serves a Keep Alive Timer while the system sleeps.
        if self.keep_alive_timeout().is_some() {
            return Err(EOPNOTSUPP);
        }
        let deepest = self.facts().and_then(|facts| facts.info.sleep_state());
        let deepest = deepest.ok_or(EOPNOTSUPP)?;
        // The freeze below would wait for them as long as their timeouts say.
        if !hardware.wait_for_user_commands() {
            return Err(EBUSY);
        }
        // A command that is still under way would wake the drive again.
        self.without_disk_io(|| {
            let (admin, mut memory) = (self.admin()?, hardware.host_memory());
            if self.state() != State::Live {
                return Err(EBUSY);
            }
            // The drive may use the buffer in any power state, and memory may be out of its reach.
            memory.recall(self)?;
            let before = PowerState::from_result(admin.run(Command::get_power_state())?);
            admin.run(Command::set_power_state(deepest))?;
            hardware.binding().stay_on();
            Ok(before)
        })
    }

    /// Undoes [`Self::suspend`]. I/O waits for a bring-up, so the rest of the system need not.
    pub(crate) fn wake(self: &Arc<Self>, sleep: Sleep) {
        let Some(hardware) = self.hardware() else {
            return;
        };
        if sleep == Sleep::Disk {
            hardware.host_memory().forget_contents();
        }
        let Some(before) = self.state_before_sleep.lock().take() else {
            return self.resume(Cause::Resume);
        };
        // A drive that has stayed on has the same media, and announces any change itself.
        if memalloc::without_io(|| self.rouse(&hardware, before)).is_err() {
            self.expect_lock();
            self.start_reset(Event::Reset, Cause::Resume);
        }
    }

    fn rouse(&self, hardware: &Hardware, state: PowerState) -> Result {
        let mut memory = hardware.host_memory();
        // A drive that has lost power after all would let a command time out first.
        if self.state() != State::Live || !hardware.answers() {
            return Err(ENODEV);
        }
        self.admin()?.run(Command::set_power_state(state))?;
        memory.lend(self, self.facts().and_then(|facts| facts.info.host_memory))
    }
}

impl LatencyTolerance for Controller {
    fn set_latency_tolerance(&self, limit_us: Option<u32>) {
        let mut tolerance = self.tolerance.lock();
        if tolerance.is_offered {
            tolerance.wanted_us = limit_us.map_or(u64::MAX, u64::from);
        }
        drop(tolerance);
        self.follow_tolerance();
    }
}
