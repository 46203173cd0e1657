// SPDX-License-Identifier: GPL-2.0

//! New firmware that starts without a reset.

use super::Controller;
use crate::{
    admin::answer,
    hardware::Hardware, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::time::Deadline;
use nvme_proto::{
    command::Log,
    firmware,
    lifecycle::{
        Cause,
        Event,
        State, //
    },
};

impl Controller {
    /// Sees the controller through the activation that it has announced.
    pub(super) fn follow_activation(self: &Arc<Self>) -> Result {
        // Otherwise a bring-up follows, and reads the revision.
        if !self.apply(Event::Activate) {
            return Ok(());
        }
        self.wait_for_reset();
        if self.state() != State::Live {
            return Ok(());
        }
        let mut admin = self.admin()?;
        match answer(admin.log(Log::FirmwareSlots))?.map(firmware::running_revision) {
            Ok(Some(revision)) => self.subsystem()?.set_firmware(revision),
            Ok(None) => dev_info!(self.device(), "the new firmware starts at the next reset\n"),
            Err(_) => return Err(EIO),
        }
        Ok(())
    }

    /// Holds I/O back while the controller is paused, and resets it if that lasts too long.
    pub(super) fn sit_out_activation(self: &Arc<Self>, hardware: &Hardware) {
        let promised = self
            .facts()
            .and_then(|facts| facts.info.activation_timeout_ms());
        let deadline = Deadline::after(promised.unwrap_or(self.admin_timeout()));
        let is_over = || self.state() != State::Activating || !hardware.is_paused();
        let result = hardware
            .hold_io()
            .and_then(|()| deadline.poll(|| is_over().then_some(())))
            .and_then(|()| hardware.resume_io());
        match result {
            Ok(()) => self.apply(Event::Ready),
            Err(_) => self.start_reset(Event::Fail, Cause::Activation),
        };
    }
}
