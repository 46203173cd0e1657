// SPDX-License-Identifier: GPL-2.0

//! Timers, and the lock under which the threads share the subsystem.

use std::{
    sync::{Condvar, Mutex},
    time::{Duration, Instant},
};

use crate::{command::Command, controller::Controller, subsystem::Subsystem};

/// What a timer does when it expires.
pub enum Task {
    /// Sets CSTS.RDY.
    BecomeReady,
    /// Clears CSTS.RDY.
    BecomeIdle,
    FinishShutdown,
    /// Ends a firmware activation, and completes this Firmware Commit.
    FinishActivation(Command),
    /// Expires the Keep Alive Timer, unless it has been restarted since this generation.
    ExpireKeepAlive(u64),
    /// Executes a command that a fault has delayed.
    Execute(Command),
    /// Completes a command with success.
    Complete(Command),
    /// Lets the completion queue with this id overwrite its torn entry with the real one.
    FinishTornEntry(u16),
    EndIntxHoldoff,
}

/// The pending tasks, sorted by their deadlines.
#[derive(Default)]
pub struct Timers(Vec<(Instant, Task)>);

impl Timers {
    pub fn after(&mut self, milliseconds: u32, task: Task) {
        let due = Instant::now() + Duration::from_millis(milliseconds.into());
        let index = self.0.partition_point(|(other, _)| *other <= due);
        self.0.insert(index, (due, task));
    }

    pub fn next(&self) -> Option<Instant> {
        self.0.first().map(|(due, _)| *due)
    }

    pub fn take_due(&mut self) -> Option<Task> {
        if self.next()? > Instant::now() {
            return None;
        }
        let (_, task) = self.0.remove(0);
        Some(task)
    }

    /// Cancels the controller's tasks at a reset. The INTx holdoff belongs to QEMU's state, and
    /// stays.
    pub fn reset(&mut self) {
        self.0
            .retain(|(_, task)| matches!(task, Task::EndIntxHoldoff));
    }
}

/// The subsystem and its lock.
#[derive(Default)]
pub struct Shared {
    subsystem: Mutex<Subsystem>,
    /// Wakes the timer thread when the earliest deadline changes.
    new_deadline: Condvar,
}

impl Shared {
    /// Runs an action on the locked subsystem, and then processes whatever work it has caused.
    pub fn with<T>(&self, action: impl FnOnce(&mut Subsystem) -> T) -> T {
        let mut subsystem = self.subsystem.lock().unwrap();
        let deadline = subsystem.next_deadline();
        // The timer thread may be late on a busy host. Running due timers here hides that from the
        // guest.
        subsystem.run_each(Controller::run_timers);
        let result = action(&mut subsystem);
        subsystem.process();
        if subsystem.next_deadline() != deadline {
            self.new_deadline.notify_one();
        }
        result
    }

    /// Sleeps until each deadline, and processes it. This never returns.
    pub fn run_timer_thread(&self) {
        let mut subsystem = self.subsystem.lock().unwrap();
        loop {
            subsystem.process();
            subsystem = match subsystem.next_deadline() {
                Some(due) => {
                    let left = due.saturating_duration_since(Instant::now());
                    self.new_deadline.wait_timeout(subsystem, left).unwrap().0
                }
                None => self.new_deadline.wait(subsystem).unwrap(),
            };
        }
    }
}
