// SPDX-License-Identifier: GPL-2.0

//! What each kind of device node does with the calls made on it.

use super::{
    ioctl,
    uapi,
    Target, //
};
use crate::{
    controller::Controller,
    io::Nvme,
    namespace::Namespace, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::{
        mq::{
            Handle,
            RequestQueue,
            UringCmd, //
        },
        reservation, zone, DiskOperations,
    },
    chrdev::File,
    user::{
        Access,
        Ioctl, //
    },
};
use nvme_proto::lifecycle::State;

/// `/dev/nvmeC`.
pub(crate) struct ControllerNode(pub(crate) Arc<Controller>);

impl File for ControllerNode {
    type Driver = Nvme;

    const CAN_POLL: bool = false;

    fn open(&self) -> Result {
        (self.0.state() == State::Live).then_some(()).ok_or(EAGAIN)
    }

    fn ioctl(&self, call: Ioctl) -> Result<u32> {
        ioctl::on_controller(&self.0, call)
    }

    fn uring_cmd(&self, command: &mut UringCmd<'_>, access: Access) -> Result {
        let is_vectored = match command.op()? {
            uapi::URING_ADMIN => false,
            uapi::URING_ADMIN_VEC => true,
            _ => return Err(ENOTTY),
        };
        Target::admin(&self.0, access)?.submit_uring(command, is_vectored)
    }

    fn queue(&self) -> Option<&RequestQueue<Nvme>> {
        self.0.admin_queue().ok().map(|handle| &**handle)
    }
}

/// `/dev/ngCnH`, which works whatever the namespace's format is.
impl File for Namespace {
    type Driver = Nvme;

    const CAN_POLL: bool = true;

    fn open(&self) -> Result {
        Ok(())
    }

    fn ioctl(&self, call: Ioctl) -> Result<u32> {
        ioctl::on_namespace(self, self.handle().ok_or(ENODEV)?, call)
    }

    #[inline(always)]
    fn uring_cmd(&self, command: &mut UringCmd<'_>, access: Access) -> Result {
        let is_vectored = match command.op()? {
            uapi::URING_IO => false,
            uapi::URING_IO_VEC => true,
            _ => return Err(ENOTTY),
        };
        Target::io(self, self.handle().ok_or(ENODEV)?, access).submit_uring(command, is_vectored)
    }

    #[inline]
    fn queue(&self) -> Option<&RequestQueue<Nvme>> {
        self.handle().map(|handle| &**handle)
    }
}

/// `/dev/nvmeCnH` and its partitions.
impl DiskOperations for Namespace {
    type Driver = Nvme;

    const GEOMETRY: (u8, u8) = (64, 32);
    const RESERVATIONS: Option<reservation::Table<Self>> = Some(reservation::Table::NEW);

    fn queue_data(&self) -> &Self {
        self
    }

    fn ioctl(&self, queue: &Handle<Nvme>, call: Ioctl) -> Result<u32> {
        ioctl::on_namespace(self, queue, call)
    }

    fn eui(&self) -> Option<&[u8]> {
        self.ids().unique_id()
    }

    fn report_zones(&self, queue: &RequestQueue<Nvme>, report: &mut zone::Report<'_>) -> Result {
        Namespace::report_zones(self, queue, report)
    }
}
