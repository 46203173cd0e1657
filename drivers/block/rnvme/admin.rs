// SPDX-License-Identifier: GPL-2.0

//! The synchronous commands that the driver sends on its own behalf.

mod controller;
mod namespace;
mod sender;

use crate::{
    common::ControllerCore,
    io::Nvme, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SetOnce, //
    }, //
};
use kernel_ext::block::mq::Handle;

pub(crate) use controller::{
    identify_controller,
    read_effects,
    refresh_nvm_limits, //
};
pub(crate) use namespace::{
    identify_namespace,
    NamespaceStatus, //
};
pub(crate) use sender::{
    retry_enomem,
    split_status,
    CommandError,
    CommandSender, //
};

/// A controller's admin queue, for everyone who sends commands to it.
///
/// It does not keep the device bound. Once the controller has been removed, commands fail.
pub(crate) struct AdminQueue {
    pub(crate) core: Arc<ControllerCore>,
    /// Set during probe, when the hardware layer has created the queue.
    handle: SetOnce<Handle<Nvme>>,
}

impl AdminQueue {
    pub(crate) fn new(core: Arc<ControllerCore>) -> Result<Arc<Self>> {
        let handle = SetOnce::new();
        Ok(Arc::new(Self { core, handle }, GFP_KERNEL)?)
    }

    pub(crate) fn handle(&self) -> Result<&Handle<Nvme>> {
        self.handle.as_ref().ok_or(ENODEV)
    }

    pub(crate) fn set_handle(&self, handle: Handle<Nvme>) {
        self.handle.populate(handle);
    }

    /// Returns a sender for the commands that keep the controller going. They use reserved tags.
    pub(crate) fn for_driver(&self) -> Result<CommandSender<'_>> {
        Ok(CommandSender::reserved(self.handle()?))
    }

    /// Returns a sender for the commands that a user can cause, such as by reading a sensor.
    pub(crate) fn for_user(&self) -> Result<CommandSender<'_>> {
        Ok(CommandSender::new(self.handle()?))
    }
}
