// SPDX-License-Identifier: GPL-2.0

//! What happens later, and the lock under which the three threads share the controller.

use std::{
    sync::{Condvar, Mutex},
    time::{Duration, Instant},
};

use crate::{command::Command, controller::Controller};

pub enum Task {
    BecomeReady,
    BecomeIdle,
    FinishShutdown,
    FinishActivation(Command),
    /// Unless the timer was started again since the start with this number.
    ExpireKeepAlive(u64),
    Execute(Command),
    Complete(Command),
    Interrupt(u16),
    /// Lets the completion queue with this id finish its torn entry.
    Mend(u16),
    EndPinRest,
}

#[derive(Default)]
pub struct Timers(Vec<(Instant, Task)>);

impl Timers {
    pub fn after(&mut self, milliseconds: u32, task: Task) {
        let due = Instant::now() + Duration::from_millis(milliseconds.into());
        let place = self.0.partition_point(|(other, _)| *other <= due);
        self.0.insert(place, (due, task));
    }

    fn next(&self) -> Option<Instant> {
        self.0.first().map(|(due, _)| *due)
    }

    pub fn take_due(&mut self) -> Option<Task> {
        (self.next()? <= Instant::now()).then(|| self.0.remove(0).1)
    }

    /// Forgets what a controller reset ends.
    pub fn reset(&mut self) {
        self.0.retain(|(_, task)| matches!(task, Task::EndPinRest));
    }
}

pub struct Shared {
    model: Mutex<Controller>,
    new_deadline: Condvar,
}

impl Shared {
    pub fn new(model: Controller) -> Self {
        Self {
            model: Mutex::new(model),
            new_deadline: Condvar::new(),
        }
    }

    /// Acts on the controller, and lets it do all that follows at once.
    pub fn with<T>(&self, action: impl FnOnce(&mut Controller) -> T) -> T {
        let mut model = self.model.lock().unwrap();
        let deadline = model.timers.next();
        // On a busy host the clock's thread may be late. The guest must not see that.
        model.run_timers();
        let result = action(&mut model);
        model.settle();
        if model.timers.next() != deadline {
            self.new_deadline.notify_one();
        }
        result
    }

    pub fn keep_time(&self) {
        let mut model = self.model.lock().unwrap();
        loop {
            model.settle();
            model = match model.timers.next() {
                Some(due) => {
                    let left = due.saturating_duration_since(Instant::now());
                    self.new_deadline.wait_timeout(model, left).unwrap().0
                }
                None => self.new_deadline.wait(model).unwrap(),
            };
        }
    }
}
