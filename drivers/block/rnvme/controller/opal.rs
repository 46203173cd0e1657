// SPDX-License-Identifier: GPL-2.0

//! Self-encrypting drives.

use super::Controller;
use crate::{
    admin::{
        answer,
        persist,
        Admin, //
    },
    io::Nvme,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
};
use kernel_ext::{
    block::mq::Handle,
    opal::{
        Channel,
        Opal,
        Transport, //
    },
    user::Ioctl,
};
use nvme_proto::{
    command::Command,
    identify::ControllerInfo,
    lifecycle::State,
    status::Status, //
};

/// The admin queue, as a way to the drive's security protocols.
pub(super) struct Security(Handle<Nvme>);

fn command(sends: bool, channel: Channel, message: &[u8]) -> Result<Command> {
    let Channel { protocol, specific } = channel;
    Ok(Command::security(
        sends,
        protocol,
        specific,
        message.len().try_into()?,
    ))
}

impl Transport for Security {
    fn send(&self, channel: Channel, message: &[u8]) -> Result<u16> {
        let command = command(true, channel, message)?;
        let result = persist(|| answer(Admin::new(&self.0).write(command, message)))?;
        Ok(result.map_or_else(Status::raw, |_| 0))
    }

    fn receive(&self, channel: Channel, message: &mut [u8]) -> Result<u16> {
        let command = command(false, channel, message)?;
        persist(|| {
            let mut admin = Admin::new(&self.0);
            let reply = answer(admin.read(command, message.len()))?;
            Ok(reply.map_or_else(Status::raw, |reply| {
                message
                    .iter_mut()
                    .zip(reply)
                    .for_each(|(to, from)| *to = *from);
                0
            }))
        })
    }
}

impl Controller {
    /// Finds out whether the drive speaks Opal, or unlocks it if the system has slept.
    ///
    /// A drive that stays locked still works for those who have its keys.
    pub(super) fn bring_up_opal(&self, info: &ControllerInfo) -> Result {
        match self.opal.as_ref() {
            _ if !cfg!(CONFIG_BLK_SED_OPAL) || !info.has_security => {}
            None => {
                let queue = self.admin.as_ref().ok_or(ENODEV)?.clone();
                if let Some(opal) = Opal::discover(Arc::new(Security(queue), GFP_KERNEL)?) {
                    self.opal.populate(opal);
                }
            }
            Some(opal) if self.has_slept.load(Relaxed) => {
                let is_unlocked = opal.unlock();
                if self.state() != State::Connecting {
                    // The next bring-up tries again.
                    return Err(ECANCELED);
                }
                self.has_slept.store(false, Relaxed);
                if !is_unlocked {
                    dev_warn!(self.device(), "a saved key did not unlock the drive\n");
                }
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// Takes note that the drive may lose power in a sleep, which locks it.
    pub(super) fn expect_lock(&self) {
        self.has_slept.store(true, Relaxed);
    }

    pub(crate) fn opal_ioctl(&self, call: Ioctl) -> Result<u32> {
        Opal::ioctl(self.opal.as_ref(), call)
    }
}
