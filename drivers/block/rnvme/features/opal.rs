// SPDX-License-Identifier: GPL-2.0

//! Self-encrypting drives, which the kernel's `sed-opal` library manages through this driver.

use crate::{
    admin::{
        retry_enomem,
        split_status,
        AdminQueue,
        CommandSender, //
    },
    io::Nvme, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        SetOnce, //
    }, //
};
use kernel_ext::{
    block::mq::QueueRef,
    compat::ECANCELED,
    opal::{
        Opal,
        SecurityProtocol,
        Transport, //
    },
    user::Ioctl, //
};
use nvme_proto::{
    command::Command,
    identify::ControllerInfo,
    lifecycle::State, //
};

/// Carries the library's messages in Security Send and Security Receive on the admin queue.
struct SecurityCommands(QueueRef<Nvme>);

fn security_command(sends: bool, channel: SecurityProtocol, message: &[u8]) -> Result<Command> {
    let len = message.len().try_into()?;
    Ok(Command::security(
        sends,
        channel.protocol,
        channel.specific,
        len,
    ))
}

/// Both methods return the NVMe status. They wait for memory, since a failure leaves the drive
/// locked.
impl Transport for SecurityCommands {
    fn send(&self, channel: SecurityProtocol, message: &[u8]) -> Result<u16> {
        let command = security_command(true, channel, message)?;
        retry_enomem(
            || match split_status(CommandSender::new(&self.0).write(command, message))? {
                Ok(_) => Ok(0),
                Err(status) => Ok(status.raw()),
            },
        )
    }

    fn receive(&self, channel: SecurityProtocol, message: &mut [u8]) -> Result<u16> {
        let command = security_command(false, channel, message)?;
        let mut sender = CommandSender::new(&self.0);
        retry_enomem(
            || match split_status(sender.read(command, message.len()))? {
                Ok(reply) => {
                    for (to, from) in message.iter_mut().zip(reply) {
                        *to = *from;
                    }
                    Ok(0)
                }
                Err(status) => Ok(status.raw()),
            },
        )
    }
}

/// The Opal state of one controller.
pub(crate) struct SedOpal {
    admin: Arc<AdminQueue>,
    /// Set once a bring-up has found that the drive supports Opal.
    device: SetOnce<Opal<SecurityCommands>>,
    /// Whether the drive may have lost power, and so locked itself, since it was last unlocked.
    may_be_locked: AtomicFlag,
}

impl SedOpal {
    pub(crate) fn new(admin: Arc<AdminQueue>) -> Result<Arc<Self>> {
        let opal = Self {
            admin,
            device: SetOnce::new(),
            may_be_locked: AtomicFlag::new(false),
        };
        Ok(Arc::new(opal, GFP_KERNEL)?)
    }

    /// During a bring-up, finds out whether the drive supports Opal, or unlocks it after a suspend.
    ///
    /// A drive that stays locked is no error, because users can still unlock it with their keys.
    pub(crate) fn configure(&self, info: &ControllerInfo) -> Result {
        if !cfg!(CONFIG_BLK_SED_OPAL) || !info.has_security {
            return Ok(());
        }
        let Some(device) = self.device.as_ref() else {
            let transport = Arc::new(
                SecurityCommands(self.admin.queue_ref()?.clone()),
                GFP_KERNEL,
            )?;
            if let Some(device) = Opal::discover(transport) {
                self.device.populate(device);
            }
            return Ok(());
        };
        if !self.may_be_locked.load(Relaxed) {
            return Ok(());
        }
        let is_unlocked = device.unlock();
        if self.admin.core.state() != State::Connecting {
            // The bring-up has been interrupted, so the next one has to try again.
            return Err(ECANCELED);
        }
        self.may_be_locked.store(false, Relaxed);
        if !is_unlocked {
            dev_warn!(
                self.admin.core.device(),
                "a saved key did not unlock the drive\n"
            );
        }
        Ok(())
    }

    /// Makes the next bring-up unlock the drive with the keys that users have saved.
    pub(crate) fn unlock_at_next_bring_up(&self) {
        self.may_be_locked.store(true, Relaxed);
    }

    pub(crate) fn ioctl(&self, ioctl: Ioctl) -> Result<u32> {
        Opal::ioctl(self.device.as_ref(), ioctl)
    }
}
