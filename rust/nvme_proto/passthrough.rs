// SPDX-License-Identifier: GPL-2.0

//! Commands that user space makes up: their form, who may send them, and what they disturb.
//!
//! An I/O command from user space goes by SGL wherever the controller has them, since the
//! controller can then check the length of the buffer. That is `forced` in [`crate::data`].

mod effects;
mod length;
mod permission;
mod submit_io;

pub use effects::{
    Effects,
    EffectsLog, //
};
pub use length::Length;
pub use permission::{
    Access,
    Permission, //
};
pub use submit_io::{
    Transfer,
    UserIo, //
};

use crate::{
    block::Nsid,
    command::{
        opcode::admin,
        Command, //
    },
};

impl Command {
    /// Tells whether it is a Format NVM that applies to `nsid`, on a drive that may always format
    /// [all namespaces](crate::identify::ControllerInfo::formats_all).
    pub fn formats(&self, nsid: Nsid, formats_all: bool) -> bool {
        let is_named = [nsid.get(), u32::MAX].contains(&self.nsid());
        self.opcode() == admin::FORMAT_NVM && (is_named || formats_all)
    }
}

/// The kind of queue that a command is for, which decides what its opcode means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// The admin queue.
    Admin,
    /// An I/O queue.
    Io,
}

/// Why a request is malformed. Each is `EINVAL`, and comes before any question of [`Permission`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// It has flags, and none are defined.
    Flags,
    /// It is an I/O command for another namespace than the node's.
    Namespace,
    /// A [`UserIo`] is not a read, a write or a compare.
    Opcode,
    /// The metadata buffer of a [`UserIo`] is missing, misaligned or unwanted.
    Metadata,
    /// A [`UserIo`] would move 4 GiB or more, or its namespace has no usable block size.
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
    pub dwords: [u32; 6],
}

impl UserCommand {
    /// Makes the command. `namespace` is the node's for an I/O command, and `None` for an admin
    /// command, which may name any.
    #[inline]
    pub fn command(&self, namespace: Option<Nsid>) -> Result<Command, Invalid> {
        if self.flags != 0 {
            return Err(Invalid::Flags);
        }
        if namespace.is_some_and(|nsid| nsid.get() != self.nsid) {
            return Err(Invalid::Namespace);
        }
        let early = [self.cdw2, self.cdw3];
        Ok(Command::whole(self.opcode, self.nsid, early, self.dwords))
    }
}
