// SPDX-License-Identifier: GPL-2.0

//! The steps that ioctls and io_uring have in common: building, checking and running a command.

use super::{
    effects,
    short_timeout,
    uapi,
    Passthrough, //
};
use crate::io::{
    IoNamespace,
    Nvme,
    Pdu,
    Source, //
};
use kernel::{
    prelude::*,
    time::Msecs, //
};
use kernel_ext::{
    block::mq::{
        PassthroughResult,
        QueueRef,
        UserCommand,
        UserMemory, //
    },
    user::{
        self,
        Access, //
    }, //
};
use nvme_proto::{
    command::Command,
    passthrough as proto,
    passthrough::{
        DataLength,
        Effects,
        Permission,
        QueueType, //
    }, //
};

/// The queue that a command is for, and what the caller's open file allows.
pub(super) struct CommandContext<'a> {
    passthrough: &'a Passthrough,
    pub(super) queue: &'a QueueRef<Nvme>,
    /// `None` for the admin queue.
    pub(super) namespace: Option<&'a IoNamespace>,
    access: Access,
}

impl<'a> CommandContext<'a> {
    pub(super) fn admin(passthrough: &'a Passthrough, access: Access) -> Result<Self> {
        Ok(Self {
            passthrough,
            queue: passthrough.admin().queue_ref()?,
            namespace: None,
            access,
        })
    }

    #[inline]
    pub(super) fn io(
        passthrough: &'a Passthrough,
        namespace: &'a IoNamespace,
        queue: &'a QueueRef<Nvme>,
        access: Access,
    ) -> Self {
        Self {
            passthrough,
            queue,
            namespace: Some(namespace),
            access,
        }
    }

    /// Builds the command that `fields` describe. On a namespace, it must name that namespace.
    #[inline]
    pub(super) fn command(&self, fields: &uapi::nvme_uring_cmd) -> Result<Command> {
        let command = proto::UserCommand {
            opcode: fields.opcode,
            flags: fields.flags,
            nsid: fields.nsid,
            cdw2: fields.cdw2,
            cdw3: fields.cdw3,
            cdw10_to_15: [
                fields.cdw10,
                fields.cdw11,
                fields.cdw12,
                fields.cdw13,
                fields.cdw14,
                fields.cdw15,
            ],
        };
        command
            .command(self.namespace.map(IoNamespace::nsid))
            .map_err(|_| EINVAL)
    }

    /// Returns how much `command` transfers.
    pub(super) fn length_of(&self, command: &Command) -> DataLength {
        let Some(namespace) = self.namespace else {
            return DataLength::of_admin(command);
        };
        match namespace.packed_format().fast_path_length(command) {
            Some(data) => DataLength::Blocks { data, metadata: 0 },
            None => namespace.length_of(command),
        }
    }

    /// Checks that the caller may send `command`, and returns its effects.
    #[inline(always)]
    pub(super) fn authorize(&self, command: &Command, length: DataLength) -> Result<Effects> {
        let queue = self.namespace.map_or(QueueType::Admin, |_| QueueType::Io);
        let csi = self.namespace.map_or(0, |namespace| namespace.ids().csi);
        let log = self.passthrough.core.effects(csi);
        let effects = log
            .map(|log| log.get(queue, command.opcode()))
            .unwrap_or_default();
        let access = proto::Access {
            queue,
            through_partition: self.access.is_partition && queue == QueueType::Io,
            open_for_write: self.access.can_write,
        };
        match access.permission(command, effects, length) {
            Permission::Allowed => Ok(effects),
            Permission::NeedsCapSysAdmin if user::is_admin() => Ok(effects),
            _ => Err(EACCES),
        }
    }

    /// Returns whether the caller's `timeout` is shorter than the queue's. Zero means the queue's.
    pub(super) fn is_short_timeout(&self, timeout: Msecs) -> bool {
        timeout != 0 && timeout < self.queue.timeout()
    }

    /// Returns the request for `command`.
    ///
    /// The request's timeout is never less than the queue's, since its expiry can reset the
    /// controller. Making it longer needs `CAP_SYS_ADMIN`, since every freeze has to wait for the
    /// request.
    #[inline(always)]
    pub(super) fn request(
        &self,
        command: Command,
        length: DataLength,
        timeout: Msecs,
    ) -> UserCommand<Pdu> {
        let is_extended = timeout != 0 && timeout > self.queue.timeout() && user::is_admin();
        let source = match length {
            DataLength::Blocks { .. } => Source::UserWithBlockCount,
            _ => Source::User,
        };
        UserCommand {
            pdu: Pdu {
                source,
                ..Pdu::new(command)
            },
            timeout: if is_extended { timeout } else { 0 },
        }
    }

    /// Sends `request` and handles its effects. The wait for both ends after the caller's
    /// `timeout`.
    pub(super) fn run(
        &self,
        request: UserCommand<Pdu>,
        effects: Effects,
        memory: &UserMemory<'_>,
        timeout: Msecs,
    ) -> Result<PassthroughResult<Pdu>> {
        let handler = &self.passthrough.effects;
        if self.is_short_timeout(timeout) {
            let job = short_timeout::Job {
                handler: handler.clone(),
                queue: self.queue.clone(),
                request,
                effects,
            };
            return self.passthrough.commands.workers.run(job, memory, timeout);
        }
        let mut execute = || self.queue.execute_user(request, memory);
        effects::run(handler, &request.pdu.command, effects, &mut execute)
    }
}
