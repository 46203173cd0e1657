// SPDX-License-Identifier: GPL-2.0

//! Commands from user space, and the nodes that they come through.
//!
//! Everything in a request is untrusted. What an allowed command then does to the drive, and how
//! much a controller transfers when only PRPs describe the buffer, is the caller's business.

mod ioctl;
mod uapi;
mod uring;

use crate::{
    controller::Controller,
    io::{
        Escalation,
        Nvme,
        Pdu, //
    },
    namespace::Namespace,
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::Msecs, //
};
use kernel_ext::{
    block::{
        mq::{
            Ended,
            RequestQueue,
            UringCmd,
            UserBuffer,
            UserCommand,
            UserMetadata, //
        },
        reservation, zone, DiskOperations,
    },
    chrdev::File,
    user::{
        self,
        Access,
        Ioctl, //
    },
};
use nvme_proto::{
    command::Command,
    lifecycle::State,
    passthrough::{
        self as proto,
        Effects,
        Permission,
        Queue, //
    },
    status::Status,
};

/// Where a command is to go, and what the caller's file allows.
struct Target<'a> {
    controller: &'a Arc<Controller>,
    queue: &'a RequestQueue<Nvme>,
    /// `None` for the admin queue.
    namespace: Option<&'a Namespace>,
    access: Access,
}

impl<'a> Target<'a> {
    fn admin(controller: &'a Arc<Controller>, access: Access) -> Result<Self> {
        Ok(Self {
            controller,
            queue: controller.admin_queue()?,
            namespace: None,
            access,
        })
    }

    #[inline]
    fn io(namespace: &'a Namespace, queue: &'a RequestQueue<Nvme>, access: Access) -> Self {
        Self {
            controller: namespace.controller(),
            queue,
            namespace: Some(namespace),
            access,
        }
    }

    #[inline]
    fn command(&self, fields: &uapi::nvme_uring_cmd) -> Result<Command> {
        let command = proto::UserCommand {
            opcode: fields.opcode,
            flags: fields.flags,
            nsid: fields.nsid,
            cdw2: fields.cdw2,
            cdw3: fields.cdw3,
            dwords: [
                fields.cdw10,
                fields.cdw11,
                fields.cdw12,
                fields.cdw13,
                fields.cdw14,
                fields.cdw15,
            ],
        };
        command
            .command(self.namespace.map(Namespace::nsid))
            .map_err(|_| EINVAL)
    }

    /// Checks that the caller may send `command`, and returns what it disturbs.
    #[inline(always)]
    fn authorize(&self, command: &Command) -> Result<Effects> {
        let queue = self.namespace.map_or(Queue::Admin, |_| Queue::Io);
        let csi = self.namespace.map_or(0, |namespace| namespace.ids().csi);
        let log = self.controller.effects(csi);
        let effects = log
            .map(|log| log.get(queue, command.opcode()))
            .unwrap_or_default();
        let access = proto::Access {
            queue,
            through_partition: self.access.is_partition && queue == Queue::Io,
            open_for_write: self.access.can_write,
        };
        match access.permission(command, effects) {
            Permission::Allowed => Ok(effects),
            Permission::NeedsAdmin if user::is_admin() => Ok(effects),
            _ => Err(EACCES),
        }
    }
}

/// Returns the metadata buffer that a request names, if it has an address and a length.
#[inline]
fn metadata(address: u64, len: u32) -> Option<UserMetadata> {
    let len = len.try_into().ok()?;
    (user::address(address) != 0).then_some(UserMetadata { address, len })
}

#[inline]
fn request(
    command: Command,
    buffer: Option<UserBuffer>,
    metadata: Option<UserMetadata>,
    timeout: Msecs,
) -> UserCommand<Pdu> {
    UserCommand {
        pdu: Pdu {
            from_user: true,
            ..Pdu::new(command)
        },
        is_write: command.sends_data(),
        buffer,
        metadata,
        timeout,
    }
}

/// Returns the status that user space gets, or the error if there is none to give.
#[inline]
pub(crate) fn status_of(ended: &Ended<Pdu>) -> Result<u16> {
    match (ended.pdu.status, ended.result) {
        // The drive may still answer while its queues are being deleted.
        _ if ended.pdu.attempt.escalation == Escalation::Stopped => Err(EINTR),
        (Status::HOST_ABORTED, Err(_)) => Err(EINTR),
        (Status::SUCCESS, Err(error)) => Err(error),
        (status, _) => Ok(status.raw()),
    }
}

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
        self.0.admin_queue().ok()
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
        ioctl::on_namespace(self, self.queue().ok_or(ENODEV)?, call)
    }

    #[inline(always)]
    fn uring_cmd(&self, command: &mut UringCmd<'_>, access: Access) -> Result {
        let is_vectored = match command.op()? {
            uapi::URING_IO => false,
            uapi::URING_IO_VEC => true,
            _ => return Err(ENOTTY),
        };
        Target::io(self, self.queue().ok_or(ENODEV)?, access).submit_uring(command, is_vectored)
    }

    #[inline]
    fn queue(&self) -> Option<&RequestQueue<Nvme>> {
        self.handle().map(|handle| &**handle)
    }
}

/// `/dev/nvmeCnH` and its partitions.
impl DiskOperations for Nvme {
    const GEOMETRY: (u8, u8) = (64, 32);
    const RESERVATIONS: Option<reservation::Table<Self>> = Some(reservation::Table::NEW);

    fn ioctl(namespace: &Namespace, queue: &RequestQueue<Nvme>, call: Ioctl) -> Result<u32> {
        ioctl::on_namespace(namespace, queue, call)
    }

    fn eui(namespace: &Namespace) -> Option<&[u8]> {
        namespace.ids().unique_id()
    }

    fn report_zones(
        namespace: &Namespace,
        queue: &RequestQueue<Nvme>,
        report: &mut zone::Report<'_>,
    ) -> Result {
        namespace.report_zones(queue, report)
    }
}
