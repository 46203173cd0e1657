// SPDX-License-Identifier: GPL-2.0

//! The Keep Alive Timer, which a drive has if KAS is not zero.

use crate::{
    command::{refuse, status, Checked, Outcome, DONE},
    controller::Controller,
    fields::ctrl,
    timers::Task,
};

#[derive(Default)]
pub struct KeepAlive {
    pub timeout_ms: u32,
    /// How often the timer was started. Only the last start can expire.
    starts: u64,
}

impl Controller {
    pub fn has_keep_alive(&self) -> bool {
        self.id.get(ctrl::KAS) != 0
    }

    /// Starts the timer afresh, or stops it with a timeout of zero.
    pub fn set_keep_alive(&mut self, timeout_ms: u32) -> Checked {
        if !self.has_keep_alive() {
            return refuse(status::INVALID_FIELD);
        }
        let timer = &mut self.session.keep_alive;
        timer.timeout_ms = timeout_ms;
        timer.starts += 1;
        if timeout_ms > 0 {
            let expiry = Task::ExpireKeepAlive(timer.starts);
            self.timers.after(timeout_ms, expiry);
        }
        Ok(())
    }

    pub fn keep_alive(&mut self) -> Outcome {
        self.set_keep_alive(self.session.keep_alive.timeout_ms)?;
        DONE
    }

    pub fn expire_keep_alive(&mut self, start: u64) {
        self.registers.fatal |= start == self.session.keep_alive.starts;
    }
}
