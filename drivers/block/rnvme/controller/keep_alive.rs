// SPDX-License-Identifier: GPL-2.0

//! A Keep Alive Timer that was saved in the drive, and would stop the controller.

use super::Controller;
use crate::admin::{
    answer,
    AdminError, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use nvme_proto::{
    command::Command,
    identify::ControllerInfo,
    keep_alive::Timeout, //
};

impl Controller {
    /// Turns off the timer of a controller that was just enabled, or else starts to serve it.
    ///
    /// Off is better, because the commands keep a drive from its deepest power states.
    pub(super) fn bring_up_keep_alive(&self, info: &ControllerInfo) -> Result {
        let (admin, mut timeout) = (self.admin()?, None);
        if info.has_keep_alive {
            let result = answer(admin.run(Command::get_keep_alive_timer()))?;
            timeout = result.ok().and_then(Timeout::from_result);
        }
        if timeout.is_some() && answer(admin.run(Command::stop_keep_alive_timer()))?.is_ok() {
            timeout = None;
        }
        *self.keep_alive.lock() = timeout;
        if timeout.is_some() {
            self.schedule_keep_alive(0);
        }
        Ok(())
    }

    /// Returns the timeout of the timer, if it runs.
    pub(super) fn keep_alive_timeout(&self) -> Option<Timeout> {
        *self.keep_alive.lock()
    }

    pub(super) fn send_keep_alive(self: &Arc<Self>) {
        let (Some(timeout), Ok(admin)) = (self.keep_alive_timeout(), self.admin()) else {
            return;
        };
        match admin.run(Command::keep_alive()) {
            // The controller is disabled, and its next bring-up starts afresh.
            Err(AdminError::Failed(ECANCELED)) => {}
            _ => self.schedule_keep_alive(timeout.period_ms()),
        }
    }
}
