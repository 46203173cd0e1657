// SPDX-License-Identifier: GPL-2.0

//! The Keep Alive Timer, which a drive has if KAS is not zero.

use crate::{
    command::{fail, status, CommandResult, Outcome, SUCCESS},
    controller::Controller,
    fields::ctrl,
    timers::Task,
};

#[derive(Default)]
pub struct KeepAlive {
    pub timeout_ms: u32,
    /// Counts the restarts of the timer. A scheduled expiry counts only if none has happened since.
    generation: u64,
}

impl Controller {
    pub fn has_keep_alive(&self) -> bool {
        self.id_ctrl.get(ctrl::KAS) != 0
    }

    /// Restarts the timer, or stops it if the timeout is zero.
    pub fn set_keep_alive(&mut self, timeout_ms: u32) -> CommandResult {
        if !self.has_keep_alive() {
            return fail(status::INVALID_FIELD);
        }
        let timer = &mut self.runtime.keep_alive;
        timer.timeout_ms = timeout_ms;
        timer.generation += 1;
        if timeout_ms > 0 {
            let expiry = Task::ExpireKeepAlive(timer.generation);
            self.timers.after(timeout_ms, expiry);
        }
        Ok(())
    }

    pub fn keep_alive(&mut self) -> Outcome {
        self.set_keep_alive(self.runtime.keep_alive.timeout_ms)?;
        SUCCESS
    }

    /// Sets CSTS.CFS, unless the timer was restarted after this expiry was scheduled.
    pub fn expire_keep_alive(&mut self, generation: u64) {
        if generation == self.runtime.keep_alive.generation {
            self.registers.fatal = true;
        }
    }
}
