// SPDX-License-Identifier: GPL-2.0

//! The file operations of a namespace's two device nodes.

use super::{
    zones,
    Namespace, //
};
use crate::{
    io::{
        IoNamespace,
        Nvme, //
    },
    passthrough::{
        ioctl,
        uring, //
    }, //
};
use kernel::prelude::*;
use kernel_ext::{
    block::{
        mq::{
            QueueRef,
            UringCmd,
            UringPoll, //
        },
        multipath::HeadRef,
        reservation,
        zone,
        DiskOperations,
        MqDiskOperations, //
    },
    chrdev::File,
    user::{
        Access,
        Ioctl, //
    }, //
};

/// The generic node `/dev/ngSnH`, which works whatever the namespace's format is.
impl File for Namespace {
    type Driver = Nvme;

    const CAN_POLL: bool = true;

    fn open(&self) -> Result {
        Ok(())
    }

    fn ioctl(&self, ioctl: Ioctl) -> Result<u32> {
        let queue = self.queue_ref().ok_or(ENODEV)?;
        ioctl::on_namespace(&self.passthrough, &self.io, queue, ioctl)
    }

    #[inline(always)]
    fn uring_cmd(&self, command: &mut UringCmd<'_, Nvme>, access: Access) -> Result {
        let queue = self.queue_ref().ok_or(ENODEV)?;
        uring::io_command(&self.passthrough, &self.io, queue, command, access)
    }

    #[inline]
    fn poll(&self, command: &UringPoll) -> Option<bool> {
        command.poll(self.queue_ref()?)
    }
}

/// The block device `/dev/nvmeSnH` and its partitions, or a hidden path.
impl DiskOperations for Namespace {
    type Queue = QueueRef<Nvme>;

    const GEOMETRY: (u8, u8) = (64, 32);
    const RESERVATIONS: Option<reservation::Table<Self>> = Some(reservation::Table::NEW);

    fn ioctl(&self, queue: &QueueRef<Nvme>, ioctl: Ioctl) -> Result<u32> {
        ioctl::on_namespace(&self.passthrough, &self.io, queue, ioctl)
    }

    fn eui(&self) -> Option<&[u8]> {
        self.io.ids().unique_id()
    }

    fn report_zones(&self, queue: &QueueRef<Nvme>, report: &mut zone::Report<'_>) -> Result {
        zones::report(&self.io, queue, report)
    }
}

impl MqDiskOperations for Namespace {
    type Driver = Nvme;

    fn queue_data(&self) -> &IoNamespace {
        &self.io
    }

    fn head(&self) -> Option<&HeadRef> {
        self.io.path.head.as_ref()
    }
}
