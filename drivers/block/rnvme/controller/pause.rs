// SPDX-License-Identifier: GPL-2.0

//! Stopping a controller for the PCI core, and starting it again when the PCI core says so.
//!
//! In between, the controller is in the state `Paused`, and new I/O waits.

use super::Controller;
use crate::hardware::{
    Hardware,
    StopMode,
    DRAIN_TIMEOUT, //
};
use kernel::sync::Arc;
use nvme_proto::{
    lifecycle::{
        Event,
        ResetCause,
        State, //
    },
    timeout::LinkState, //
};

/// Enters the state `Paused`, and returns the hardware if the controller has to be stopped.
fn enter(controller: &Arc<Controller>) -> Option<Arc<Hardware>> {
    match controller.apply_when_settled(Event::Pause) {
        Some(State::Live) => controller.hardware.get(),
        _ => None,
    }
}

/// Lets I/O finish and shuts the controller down, because it may lose power.
pub(crate) fn for_power_off(controller: &Arc<Controller>) {
    let Some(hardware) = enter(controller) else {
        return;
    };
    controller.opal.unlock_at_next_bring_up();
    hardware.tag_sets.drain(controller.core.io_timeout());
    controller.stop(&hardware, StopMode::Shutdown);
    // The cancelled requests have been requeued. This dispatches them to the stopped queues, where
    // they fail. A request that kept its tag would keep its CPU from going offline.
    hardware.tag_sets.unquiesce();
}

/// Lets I/O finish and disables the controller, because its function or its bus is to be reset.
pub(crate) fn for_pci_reset(controller: &Arc<Controller>) {
    let Some(hardware) = enter(controller) else {
        return;
    };
    hardware.tag_sets.drain(DRAIN_TIMEOUT);
    controller.stop(&hardware, StopMode::Reset);
}

/// Disables the controller at once after an error on the bus. Returns whether it can be resumed.
pub(crate) fn for_pci_error(controller: &Arc<Controller>) -> bool {
    controller.apply(Event::ErrorDetected);
    if let Some(hardware) = controller.hardware.get() {
        controller.stop(&hardware, StopMode::ForcedReset);
    }
    controller.wait_for_reset();
    controller.core.state() == State::Paused
}

/// Queues the bring-up of a paused controller.
pub(crate) fn resume(controller: &Arc<Controller>, cause: ResetCause) {
    // A bring-up during PCI error recovery could deadlock: its timeouts wait for the recovery,
    // which waits for the device lock, whose holder may wait for the bring-up. The recovery ends by
    // calling this function again.
    let link = controller.hardware.get().map(|hardware| hardware.link());
    if link != Some(LinkState::Recovering) {
        controller.start_reset(Event::Resume, cause);
    }
}
