// SPDX-License-Identifier: GPL-2.0

//! What a controller does after a delay.

use super::Controller;
use kernel::{
    prelude::*,
    sync::Arc,
    time::Msecs,
    workqueue, //
};
use kernel_ext::workqueue::DelayedCall;

pub(super) struct Timers {
    scan: DelayedCall<Arc<Controller>>,
    keep_alive: DelayedCall<Arc<Controller>>,
}

/// Lets a controller's timers run. Dropping it stops them for good.
pub(super) struct TimersGuard(Arc<Controller>);

impl TimersGuard {
    pub(super) fn new(controller: &Arc<Controller>) -> Result<Self> {
        let timer =
            |queue, call: fn(&Arc<Controller>)| DelayedCall::new(queue, call, controller.clone());
        let timers = Timers {
            // Frozen in a suspend, when a scan would wake a drive that has stayed on.
            scan: timer(workqueue::system_freezable(), Controller::repeat_scan)?,
            keep_alive: timer(workqueue::system_dfl(), Controller::send_keep_alive)?,
        };
        *controller.timers.lock() = Some(timers);
        Ok(Self(controller.clone()))
    }
}

impl Drop for TimersGuard {
    fn drop(&mut self) {
        let timers = self.0.timers.lock().take();
        // Outside the lock, since this waits for calls that take it.
        drop(timers);
    }
}

impl Controller {
    pub(super) fn schedule_scan(&self, delay: Msecs) {
        if let Some(timers) = &*self.timers.lock() {
            timers.scan.schedule(delay);
        }
    }

    pub(super) fn schedule_keep_alive(&self, delay: Msecs) {
        if let Some(timers) = &*self.timers.lock() {
            timers.keep_alive.schedule(delay);
        }
    }
}
