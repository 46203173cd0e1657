// SPDX-License-Identifier: GPL-2.0

//! System suspend and hibernation.
//!
//! Where the platform leaves the device powered, the controller stays enabled in its lowest power
//! state, from which it resumes fastest. Otherwise it is shut down.

use super::{
    pause,
    Controller, //
};
use crate::hardware::Hardware;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    compat::EOPNOTSUPP,
    memalloc,
    pci::{
        Binding,
        SleepState, //
    }, //
};
use nvme_proto::{
    command::Command,
    lifecycle::{
        Event,
        ResetCause, //
    },
    power::PowerState, //
};

pub(crate) fn suspend(controller: &Arc<Controller>, sleep: SleepState) {
    let saved = match controller.hardware.get() {
        Some(hardware) if sleep == SleepState::Suspend && can_stay_powered(&hardware.binding) => {
            memalloc::noio(|| enter_low_power(controller, &hardware)).ok()
        }
        _ => None,
    };
    *controller.saved_power_state.lock() = saved;
    if saved.is_none() {
        pause::for_power_off(controller);
    }
}

/// Returns whether the drive keeps its power during this suspend, on a link that can save power by
/// itself.
fn can_stay_powered(binding: &Binding) -> bool {
    binding.suspend_retains_context() && binding.is_aspm_enabled()
}

/// Undoes [`suspend`]. This does not wait for a bring-up, because I/O does.
pub(crate) fn resume(controller: &Arc<Controller>, sleep: SleepState) {
    let Some(hardware) = controller.hardware.get() else {
        return;
    };
    if sleep == SleepState::Hibernate {
        hardware.lock_hmb().invalidate_contents();
    }
    let Some(saved) = controller.saved_power_state.lock().take() else {
        return pause::resume(controller, ResetCause::Resume);
    };
    // A controller that has stayed enabled needs no scan, because it reports any change itself.
    if memalloc::noio(|| leave_low_power(controller, &hardware, saved)).is_err() {
        controller.opal.unlock_at_next_bring_up();
        controller.start_reset(Event::Reset, ResetCause::Resume);
    }
}

/// Puts the controller in its lowest power state, and returns the one that it was in.
fn enter_low_power(controller: &Controller, hardware: &Hardware) -> Result<PowerState> {
    let core = &controller.core;
    controller.wait_for_reset();
    // The freeze below could deadlock on a paused controller. Its requests wait for PCI error
    // recovery, which waits for the device lock that the caller holds.
    if !core.is_live() {
        return Err(EBUSY);
    }
    // Nobody could send Keep Alive commands while the system sleeps.
    if controller.keep_alive.timeout().is_some() {
        return Err(EOPNOTSUPP);
    }
    let lowest = core
        .identity()
        .and_then(|identity| identity.info.sleep_state())
        .ok_or(EOPNOTSUPP)?;
    // The freeze would wait for users' commands for as long as their timeouts say.
    if !hardware.tag_sets.wait_for_user_commands() {
        return Err(EBUSY);
    }
    // I/O that was still in flight would wake the drive again.
    controller.scanner.with_disks_frozen(|| {
        let (sender, mut hmb) = (controller.admin.for_driver()?, hardware.lock_hmb());
        if !core.is_live() {
            return Err(EBUSY);
        }
        // The drive may use the buffer in any power state, but cannot reach memory during a
        // suspend.
        hmb.disable()?;
        let saved = PowerState::from_result(sender.run(Command::get_power_state())?);
        sender.run(Command::set_power_state(lowest))?;
        hardware.binding.keep_power_state();
        Ok(saved)
    })
}

fn leave_low_power(controller: &Controller, hardware: &Hardware, saved: PowerState) -> Result {
    let (core, mut hmb) = (&controller.core, hardware.lock_hmb());
    // If the drive has lost power after all, this finds out without waiting for a timeout.
    if !core.is_live() || !hardware.is_ready() {
        return Err(ENODEV);
    }
    controller
        .admin
        .for_driver()?
        .run(Command::set_power_state(saved))?;
    hmb.enable(
        core.identity()
            .and_then(|identity| identity.info.host_memory),
    )
}
