// SPDX-License-Identifier: GPL-2.0

//! The file operations of `/dev/nvmeC`.

use crate::{
    controller::Controller,
    io::Nvme,
    passthrough::{
        ioctl,
        uapi,
        uring,
        Passthrough, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::UringCmd,
    chrdev::File,
    user::{
        self,
        Access,
        Ioctl, //
    }, //
};

pub(crate) struct ControllerNode {
    controller: Arc<Controller>,
    passthrough: Passthrough,
}

impl ControllerNode {
    pub(super) fn new(controller: &Arc<Controller>) -> Result<Arc<Self>> {
        let node = Self {
            controller: controller.clone(),
            passthrough: controller.scanner.passthrough(),
        };
        Ok(Arc::new(node, GFP_KERNEL)?)
    }

    /// Serves `NVME_IOCTL_IO_CMD`, which this node takes only if there is exactly one namespace.
    fn io_command(&self, ioctl: Ioctl) -> Result<u32> {
        let mut namespaces = self.controller.scanner.attached.iter();
        let namespace = namespaces.next().ok_or(ENOTTY)?;
        if namespaces.next().is_some() {
            return Err(EINVAL);
        }
        let queue = namespace.queue_ref().ok_or(ENXIO)?;
        ioctl::on_namespace(&self.passthrough, &namespace.io, queue, ioctl)
    }
}

impl File for ControllerNode {
    type Driver = Nvme;

    const CAN_POLL: bool = false;

    fn open(&self) -> Result {
        if !self.controller.core.is_live() {
            return Err(EAGAIN);
        }
        Ok(())
    }

    fn ioctl(&self, ioctl: Ioctl) -> Result<u32> {
        match ioctl.number {
            uapi::RESET | uapi::SUBSYSTEM_RESET | uapi::RESCAN if !user::is_admin() => {
                return Err(EACCES)
            }
            uapi::RESET => self.controller.reset()?,
            uapi::SUBSYSTEM_RESET => self.controller.reset_subsystem()?,
            uapi::RESCAN => self.controller.scanner.request_scan(),
            uapi::IO => return self.io_command(ioctl),
            _ => return ioctl::admin_command(&self.passthrough, ioctl),
        }
        Ok(0)
    }

    fn uring_cmd(&self, command: &mut UringCmd<'_, Nvme>, access: Access) -> Result {
        uring::admin_command(&self.passthrough, command, access)
    }
}
