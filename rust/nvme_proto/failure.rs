// SPDX-License-Identifier: GPL-2.0

//! The log lines for failed commands.
//!
//! Tools match on these lines, so their words and spaces are exactly the C driver's. The caller
//! prints the name of the disk or controller and `": "` before each.

use core::fmt;

use crate::{
    command::opcode::{
        admin,
        io, //
    },
    passthrough::QueueType,
    status::Status, //
};

/// The log line for a block request that failed.
#[derive(Clone, Copy, Debug)]
pub struct FailedIo {
    /// The opcode of the command.
    pub opcode: u8,
    /// The first block of the request.
    pub lba: u64,
    /// The length of the request in blocks.
    pub blocks: u32,
    /// The status of the completion.
    pub status: Status,
    /// Whether to name the opcode and the status, as `CONFIG_NVME_VERBOSE_ERRORS` does.
    pub verbose: bool,
}

impl fmt::Display for FailedIo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_opcode(f, QueueType::Io, self.opcode, self.verbose)?;
        write!(f, " @ LBA {}, {} blocks, ", self.lba, self.blocks)?;
        write_status(f, self.status, self.verbose)
    }
}

/// The log line for a passthrough command that failed.
#[derive(Clone, Copy, Debug)]
pub struct FailedPassthrough {
    /// The type of queue that the command was sent to.
    pub queue: QueueType,
    /// The opcode of the command.
    pub opcode: u8,
    /// Dwords 10 to 15 of the command.
    pub cdw10_to_15: [u32; 6],
    /// The status of the completion.
    pub status: Status,
    /// Whether to name the opcode and the status, as `CONFIG_NVME_VERBOSE_ERRORS` does.
    pub verbose: bool,
}

impl fmt::Display for FailedPassthrough {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_opcode(f, self.queue, self.opcode, self.verbose)?;
        f.write_str(", ")?;
        write_status(f, self.status, self.verbose)?;
        let [cdw10, rest @ ..] = &self.cdw10_to_15;
        write!(f, "cdw10={cdw10:#x}")?;
        for (n, dword) in (11..16).zip(rest) {
            write!(f, " cdw{n}={dword:#x}")?;
        }
        Ok(())
    }
}

fn write_opcode(
    f: &mut fmt::Formatter<'_>,
    queue: QueueType,
    opcode: u8,
    verbose: bool,
) -> fmt::Result {
    let name = match (queue, verbose) {
        (QueueType::Admin, true) => admin::verbose_name(opcode),
        (QueueType::Admin, false) => "Admin Cmd",
        (QueueType::Io, true) => io::verbose_name(opcode),
        (QueueType::Io, false) => "I/O Cmd",
    };
    write!(f, "{name}({opcode:#x})")
}

/// Writes the name, the code and the flags of `status`. The text always ends in a space.
fn write_status(f: &mut fmt::Formatter<'_>, status: Status, verbose: bool) -> fmt::Result {
    let name = if verbose {
        status.verbose_name()
    } else {
        "I/O Error"
    };
    let [sc, sct] = status.code().to_le_bytes();
    let more = if status.has_more() { "MORE " } else { "" };
    let dnr = if status.do_not_retry() { "DNR " } else { "" };
    write!(f, "{name} (sct {sct:#x} / sc {sc:#x}) {more}{dnr}")
}
