// SPDX-License-Identifier: GPL-2.0

//! Passthrough commands from user space: their validation, transfer length, permissions and
//! effects.
//!
//! An I/O command from user space uses an SGL whenever the controller supports them, because the
//! controller can then check the length of the buffer. See [`SglPolicy`](crate::data::SglPolicy).

mod effects;
mod length;
mod permission;
mod submit_io;

pub use effects::{
    Effects,
    EffectsLog, //
};
pub use length::DataLength;
pub use permission::{
    Access,
    Permission, //
};
pub use submit_io::{
    UserIo,
    UserTransfer, //
};

use crate::{
    block::Nsid,
    command::{
        opcode::admin,
        Command, //
    },
};

impl Command {
    /// Returns whether this admin command is a Format NVM that affects namespace `nsid`.
    /// `formats_all` is the controller's
    /// [`formats_all`](crate::identify::ControllerInfo::formats_all).
    pub fn formats_namespace(&self, nsid: Nsid, formats_all: bool) -> bool {
        let is_named = [nsid.get(), u32::MAX].contains(&self.nsid());
        self.opcode() == admin::FORMAT_NVM && (is_named || formats_all)
    }
}

/// The type of queue that a command is sent to, which decides what its opcode means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueType {
    /// The admin queue.
    Admin,
    /// An I/O queue.
    Io,
}

/// Why a passthrough request is malformed. Each case is `EINVAL`, and is checked before the
/// [`Permission`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidCommand {
    /// The `flags` field is not zero. No flags are defined.
    Flags,
    /// The NSID of an I/O command is not that of the device node's namespace.
    Namespace,
    /// A [`UserIo`] is not a Read, a Write or a Compare.
    Opcode,
    /// The metadata buffer of a [`UserIo`] is missing, misaligned or unwanted.
    Metadata,
    /// A [`UserIo`] would transfer 4 GiB or more, or its namespace has no usable block size.
    Length,
}

/// The fields that `nvme_passthru_cmd`, `nvme_passthru_cmd64` and `nvme_uring_cmd` put in a
/// command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UserCommand {
    /// The opcode.
    pub opcode: u8,
    /// Must be zero.
    pub flags: u8,
    /// The NSID field.
    pub nsid: u32,
    /// Dword 2.
    pub cdw2: u32,
    /// Dword 3.
    pub cdw3: u32,
    /// Dwords 10 to 15.
    pub cdw10_to_15: [u32; 6],
}

impl UserCommand {
    /// Validates the fields and makes the command.
    ///
    /// For an I/O command, `namespace` is the device node's NSID. For an admin command it is
    /// `None`, because an admin command may have any NSID.
    #[inline]
    pub fn command(&self, namespace: Option<Nsid>) -> Result<Command, InvalidCommand> {
        if self.flags != 0 {
            return Err(InvalidCommand::Flags);
        }
        if namespace.is_some_and(|nsid| nsid.get() != self.nsid) {
            return Err(InvalidCommand::Namespace);
        }
        let cdw2_3 = [self.cdw2, self.cdw3];
        Ok(Command::from_dwords(
            self.opcode,
            self.nsid,
            cdw2_3,
            self.cdw10_to_15,
        ))
    }
}
