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
use kernel_ext::block::mq::QueueRef;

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
    queue_ref: SetOnce<QueueRef<Nvme>>,
}

impl AdminQueue {
    pub(crate) fn new(core: Arc<ControllerCore>) -> Result<Arc<Self>> {
        let queue_ref = SetOnce::new();
        Ok(Arc::new(Self { core, queue_ref }, GFP_KERNEL)?)
    }

    pub(crate) fn queue_ref(&self) -> Result<&QueueRef<Nvme>> {
        self.queue_ref.as_ref().ok_or(ENODEV)
    }

    pub(crate) fn set_queue_ref(&self, queue_ref: QueueRef<Nvme>) {
        self.queue_ref.populate(queue_ref);
    }

    /// Returns a sender for the commands that keep the controller going. They use reserved tags.
    pub(crate) fn for_driver(&self) -> Result<CommandSender<'_>> {
        Ok(CommandSender::reserved(self.queue_ref()?))
    }

    /// Returns a sender for the commands that a user can cause, such as by reading a sensor.
    pub(crate) fn for_user(&self) -> Result<CommandSender<'_>> {
        Ok(CommandSender::new(self.queue_ref()?))
    }
}
