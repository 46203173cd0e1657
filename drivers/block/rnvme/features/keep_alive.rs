// SPDX-License-Identifier: GPL-2.0

//! The Keep Alive Timer.
//!
//! A PCIe host has no use for it. But another host may have saved a timeout in the drive, and the
//! controller stops when that expires. So the driver turns the timer off, and only if the drive
//! refuses does it send Keep Alive commands, which keep a drive out of its deepest power states.

use crate::{
    admin::{
        split_status,
        AdminQueue,
        CommandError, //
    },
    base::Timer, //
};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        Arc,
        SpinLock, //
    }, //
};
use kernel_ext::compat::{
    system_dfl,
    ECANCELED, //
};
use nvme_proto::{
    command::Command,
    identify::ControllerInfo,
    keep_alive::KeepAliveTimeout, //
};

#[pin_data]
pub(crate) struct KeepAlive {
    admin: Arc<AdminQueue>,
    /// The drive's Keep Alive Timeout, if its timer could not be turned off.
    #[pin]
    timeout: SpinLock<Option<KeepAliveTimeout>>,
    /// Sends the Keep Alive commands.
    #[pin]
    timer: Timer<Self>,
}

impl KeepAlive {
    pub(crate) fn new(admin: Arc<AdminQueue>) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            admin,
            timeout <- new_spinlock!(None),
            timer <- Timer::new(),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Allows commands to be scheduled, until [`Self::stop_timer`].
    pub(crate) fn start_timer(self: &Arc<Self>) -> Result {
        self.timer.start(system_dfl(), Self::send, self)
    }

    pub(crate) fn stop_timer(&self) {
        self.timer.stop();
    }

    /// Turns the drive's timer off during a bring-up, or else starts to send Keep Alive commands.
    pub(crate) fn configure(&self, info: &ControllerInfo) -> Result {
        let timeout = if info.has_keep_alive {
            self.try_to_turn_off()?
        } else {
            None
        };
        *self.timeout.lock() = timeout;
        if timeout.is_some() {
            self.timer.schedule(0);
        }
        Ok(())
    }

    /// Returns the timeout if the drive's timer is still running afterwards.
    fn try_to_turn_off(&self) -> Result<Option<KeepAliveTimeout>> {
        let sender = self.admin.for_driver()?;
        let result = split_status(sender.run(Command::get_keep_alive_timer()))?;
        let Some(timeout) = result.ok().and_then(KeepAliveTimeout::from_result) else {
            return Ok(None);
        };
        Ok(
            match split_status(sender.run(Command::stop_keep_alive_timer()))? {
                Ok(_) => None,
                Err(_) => Some(timeout),
            },
        )
    }

    /// Returns the drive's Keep Alive Timeout, if its timer is running.
    pub(crate) fn timeout(&self) -> Option<KeepAliveTimeout> {
        *self.timeout.lock()
    }

    fn send(self: &Arc<Self>) {
        let (Some(timeout), Ok(sender)) = (self.timeout(), self.admin.for_driver()) else {
            return;
        };
        match sender.run(Command::keep_alive()) {
            // The controller is disabled. Its next bring-up schedules a command if it needs one.
            Err(CommandError::Errno(ECANCELED)) => {}
            _ => self.timer.schedule(timeout.period_ms()),
        }
    }
}
