// SPDX-License-Identifier: GPL-2.0

//! The file operations of a head's two device nodes.
//!
//! Each call but a bio takes one path and never fails over, since its command may not be safe to
//! repeat. Without a usable path it fails at once.

use super::Head;
use crate::{
    io::Nvme,
    namespace::Namespace,
    passthrough::uring, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::{
        mq::{
            QueueRef,
            UringCmd,
            UringPoll, //
        },
        multipath::{
            Bio,
            HeadOperations, //
        },
        reservation::{
            self,
            Change,
            Failure,
            HeldReservation,
            RegisteredKeys,
            Reservations, //
        },
        zone,
        DiskOperations, //
    },
    chrdev::File,
    user::{
        Access,
        Ioctl, //
    }, //
};

/// Calls `f` with the path that the next command should take.
fn on_path<R, E: From<Error>>(
    head: &Head,
    f: impl FnOnce(&Namespace, &QueueRef<Nvme>) -> Result<R, E>,
) -> Result<R, E> {
    let namespace = head.choose()?;
    f(&namespace, namespace.queue_ref().ok_or(ENODEV)?)
}

/// The generic node `/dev/ngSnH`.
impl File for Head {
    type Driver = Nvme;

    const CAN_POLL: bool = true;

    fn open(&self) -> Result {
        Ok(())
    }

    fn ioctl(&self, ioctl: Ioctl) -> Result<u32> {
        DiskOperations::ioctl(self, &(), ioctl)
    }

    #[inline(never)]
    fn uring_cmd(&self, command: &mut UringCmd<'_, Nvme>, access: Access) -> Result {
        let paths = self.paths.read();
        // The error is not `EAGAIN`, which would have io_uring try again.
        let namespace = &paths.choose().ok_or(EINVAL)?.namespace;
        let (passthrough, io) = (&namespace.passthrough, &namespace.io);
        let queue = namespace.queue_ref().ok_or(ENODEV)?;
        if !command.may_block() && uring::try_io_command(passthrough, io, queue, command, access)? {
            return Ok(());
        }
        // Pinning a buffer can take as long as the user likes, and must not keep a path from going.
        let namespace = namespace.clone();
        drop(paths);
        namespace.uring_cmd(command, access)
    }

    fn poll(&self, command: &UringPoll) -> Option<bool> {
        let paths = self.paths.read();
        let found = paths.iter().find_map(|path| path.namespace.poll(command));
        found
    }
}

/// The block device `/dev/nvmeSnH` and its partitions.
impl DiskOperations for Head {
    type Queue = ();

    const GEOMETRY: (u8, u8) = Namespace::GEOMETRY;
    const RESERVATIONS: Option<reservation::Table<Self>> = Some(reservation::Table::NEW);

    fn ioctl(&self, (): &(), ioctl: Ioctl) -> Result<u32> {
        on_path(self, |path, queue| {
            DiskOperations::ioctl(path, queue, ioctl)
        })
    }

    fn eui(&self) -> Option<&[u8]> {
        self.id().identity.ids.unique_id()
    }

    fn report_zones(&self, (): &(), report: &mut zone::Report<'_>) -> Result {
        on_path(self, |path, queue| path.report_zones(queue, report))
    }
}

impl HeadOperations for Head {
    type Driver = Nvme;

    #[inline(always)]
    fn submit_bio(this: &Arc<Self>, bio: Bio) {
        this.submit(bio);
    }
}

impl Reservations for Head {
    fn change(&self, (): &(), change: Change) -> Result<(), Failure> {
        on_path(self, |path, queue| path.change(queue, change))
    }

    fn read_keys(&self, (): &(), keys: &mut [u64]) -> Result<RegisteredKeys, Failure> {
        on_path(self, |path, queue| path.read_keys(queue, keys))
    }

    fn read_reservation(&self, (): &()) -> Result<HeldReservation, Failure> {
        on_path(self, |path, queue| path.read_reservation(queue))
    }
}
