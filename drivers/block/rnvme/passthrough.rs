// SPDX-License-Identifier: GPL-2.0

//! Commands from user space: who may send which, and what comes back.
//!
//! Everything in a request is untrusted. The drive gets as much of a buffer as the command makes it
//! transfer, and only root may send a command for which that is unknown.

mod ioctl;
mod nodes;
mod timed;
mod uapi;
mod uring;

use crate::{
    controller::Controller,
    io::{
        Escalation,
        Nvme,
        Pdu,
        Source, //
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
        Handle,
        Transfer,
        UserBuffer,
        UserBuffers,
        UserCommand,
        UserMemory,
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
        Length,
        Permission,
        Queue, //
    },
    status::Status,
};
pub(crate) use timed::UserCommands;

/// Where a command is to go, and what the caller's file allows.
struct Target<'a> {
    controller: &'a Arc<Controller>,
    queue: &'a Handle<Nvme>,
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
    fn io(namespace: &'a Namespace, queue: &'a Handle<Nvme>, access: Access) -> Self {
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

    fn length_of(&self, command: &Command) -> Length {
        let Some(namespace) = self.namespace else {
            return Length::of_admin(command);
        };
        // The short cut takes no lock that CPUs share.
        let format = namespace.summary().plain_format();
        match format.and_then(|it| Length::of_plain_transfer(command, it.block_size)) {
            Some(data) => Length::Blocks { data, metadata: 0 },
            None => namespace.length_of(command),
        }
    }

    /// Checks that the caller may send `command`, and returns what it disturbs.
    #[inline(always)]
    fn authorize(&self, command: &Command, length: Length) -> Result<Effects> {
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
        match access.permission(command, effects, length) {
            Permission::Allowed => Ok(effects),
            Permission::NeedsAdmin if user::is_admin() => Ok(effects),
            _ => Err(EACCES),
        }
    }

    /// Tells whether a caller who gives `timeout` leaves before the driver would act.
    fn is_impatient(&self, timeout: Msecs) -> bool {
        timeout != 0 && timeout < self.queue.timeout()
    }

    /// Makes the request for `command`. The drive's time for it is never less than the driver's own
    /// timeout, and only root can make it more, since freezes wait for it.
    #[inline(always)]
    fn request(&self, command: Command, length: Length, timeout: Msecs) -> UserCommand<Pdu> {
        let is_extended = timeout != 0 && timeout > self.queue.timeout() && user::is_admin();
        UserCommand {
            pdu: Pdu {
                source: match length {
                    Length::Blocks { .. } => Source::UserWithBlocks,
                    _ => Source::User,
                },
                ..Pdu::new(command)
            },
            timeout: if is_extended { timeout } else { 0 },
        }
    }

    /// Sends `request`, deals with its effects, and waits for both as long as the caller wants to.
    fn run(
        &self,
        request: UserCommand<Pdu>,
        effects: Effects,
        memory: &UserMemory<'_>,
        timeout: Msecs,
    ) -> Result<Ended<Pdu>> {
        if self.is_impatient(timeout) {
            return timed::run(
                self.controller,
                self.queue,
                (request, effects),
                memory,
                timeout,
            );
        }
        let execute = || self.queue.execute_user(request, memory);
        self.controller
            .with_effects(&request.pdu.command, effects, execute)
    }
}

/// Returns the metadata buffer that a request names, if it has an address and a length.
#[inline]
fn metadata(address: u64, len: u32) -> Option<UserMetadata> {
    let len = len.try_into().ok()?;
    (user::address(address) != 0).then_some(UserMetadata { address, len })
}

/// Returns the buffer that a request names, if it has a length.
#[inline]
fn buffer(address: u64, len: u32, is_vectored: bool) -> Option<UserBuffer> {
    (len != 0).then_some(UserBuffer {
        address,
        len,
        is_vectored,
        transfer: Transfer::Whole,
    })
}

/// Fits the buffers that a request names to the `length` of its `command`, or refuses them.
fn fit(
    command: &Command,
    length: Length,
    data: Option<UserBuffer>,
    metadata: Option<UserMetadata>,
) -> Result<UserBuffers> {
    let first = |bytes: u64| bytes.try_into().map(Transfer::First).map_err(|_| EINVAL);
    let needs = |transfer| data.map(|it| UserBuffer { transfer, ..it }).ok_or(EINVAL);
    let data = match length {
        Length::Unknown => data,
        Length::Bytes(0) => None,
        Length::Bytes(bytes) => Some(needs(first(bytes)?)?),
        Length::Structure(bytes) => Some(needs(Transfer::Exactly(bytes))?),
        Length::Ranges(bytes) => Some(needs(Transfer::First(bytes))?),
        Length::Blocks {
            data,
            metadata: least,
        } => {
            if metadata.map_or(0, |it| it.len.get()) < least {
                return Err(EINVAL);
            }
            Some(needs(first(data)?)?)
        }
    };
    Ok(UserBuffers {
        is_write: command.sends_data(),
        data,
        metadata,
        must_bounce: matches!(length, Length::Ranges(_)),
    })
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
