// SPDX-License-Identifier: GPL-2.0

//! Commands from user space: who may send which, and what comes back.
//!
//! Everything in a request is untrusted. What an allowed command then does to the drive, and how
//! much a controller transfers when only PRPs describe the buffer, is the caller's business.

mod ioctl;
mod nodes;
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
    block::mq::{
        Ended,
        RequestQueue,
        UserBuffer,
        UserCommand,
        UserMetadata, //
    },
    user::{
        self,
        Access, //
    },
};
pub(crate) use nodes::ControllerNode;
use nvme_proto::{
    command::Command,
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
