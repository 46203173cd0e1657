// SPDX-License-Identifier: GPL-2.0

//! The reset work. It runs whenever the controller enters the state `Resetting` or `Activating`.

use super::{
    bring_up,
    Controller,
    RESET_WORK, //
};
use crate::hardware::{
    Hardware,
    StopMode,
    DRAIN_TIMEOUT, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use kernel_ext::{
    memalloc,
    time::Deadline, //
};
use nvme_proto::lifecycle::{
    Event,
    ResetCause,
    State, //
};

impl WorkItem<RESET_WORK> for Controller {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let Some(hardware) = this.hardware.get() else {
            return;
        };
        if this.core.state() != State::Activating {
            // Memory reclaim could otherwise wait for a write to one of the disks that are stopped.
            memalloc::noio(|| reset(&this, &hardware));
        } else if wait_for_activation(&this, &hardware).is_ok() {
            this.apply(Event::Ready);
        } else {
            this.start_reset(Event::Fail, ResetCause::Activation);
        }
    }
}

fn reset(controller: &Arc<Controller>, hardware: &Hardware) {
    let mode = match controller.core.lifecycle.last_reset() {
        Some(ResetCause::Timeout(command)) if !command.admin_queue_works() => StopMode::ForcedReset,
        Some(ResetCause::Requested) => {
            hardware.tag_sets.drain(DRAIN_TIMEOUT);
            StopMode::Reset
        }
        _ => StopMode::Reset,
    };
    controller.stop(hardware, mode);
    // A timeout handler from before the reset must not act on the controller after it.
    hardware.tag_sets.sync_timeouts();
    // Anyone who waits for the reset reads the outcome from the state.
    let _ = bring_up::start(controller, hardware);
}

/// Holds I/O back while the controller activates new firmware. Fails if that takes too long.
fn wait_for_activation(controller: &Controller, hardware: &Hardware) -> Result {
    let core = &controller.core;
    let mtfa = core
        .identity()
        .and_then(|identity| identity.info.activation_timeout_ms());
    let deadline = Deadline::after(mtfa.unwrap_or(core.admin_timeout()));
    let is_over = || core.state() != State::Activating || !hardware.is_processing_paused();
    hardware.quiesce_io()?;
    deadline.poll(|| is_over().then_some(()))?;
    hardware.resume_io()
}
