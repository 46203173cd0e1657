// SPDX-License-Identifier: GPL-2.0

//! The log lines for failed commands.
//!
//! Tools match on these, so words and spaces are exactly the C driver's. Each line follows the name
//! of the disk or controller and `": "`.

mod names;

use core::fmt;

use crate::{
    passthrough::Queue,
    status::Status, //
};

/// A block request that failed.
#[derive(Clone, Copy, Debug)]
pub struct FailedIo {
    /// The opcode of its command.
    pub opcode: u8,
    /// Its first block.
    pub lba: u64,
    /// Its length in blocks.
    pub blocks: u32,
    /// How it ended.
    pub status: Status,
    /// Whether to name the opcode and the status, as `CONFIG_NVME_VERBOSE_ERRORS` does.
    pub verbose: bool,
}

impl fmt::Display for FailedIo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_opcode(f, Queue::Io, self.opcode, self.verbose)?;
        write!(f, " @ LBA {}, {} blocks, ", self.lba, self.blocks)?;
        write_status(f, self.status, self.verbose)
    }
}

/// A passthrough command that failed.
#[derive(Clone, Copy, Debug)]
pub struct FailedPassthrough {
    /// Where it went.
    pub queue: Queue,
    /// [`Command::opcode`](crate::command::Command::opcode).
    pub opcode: u8,
    /// [`Command::dwords`](crate::command::Command::dwords).
    pub dwords: [u32; 6],
    /// How it ended.
    pub status: Status,
    /// Whether to name the opcode and the status, as `CONFIG_NVME_VERBOSE_ERRORS` does.
    pub verbose: bool,
}

impl fmt::Display for FailedPassthrough {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_opcode(f, self.queue, self.opcode, self.verbose)?;
        f.write_str(", ")?;
        write_status(f, self.status, self.verbose)?;
        let [cdw10, rest @ ..] = &self.dwords;
        write!(f, "cdw10={cdw10:#x}")?;
        (11..16)
            .zip(rest)
            .try_for_each(|(n, dword)| write!(f, " cdw{n}={dword:#x}"))
    }
}

fn write_opcode(
    f: &mut fmt::Formatter<'_>,
    queue: Queue,
    opcode: u8,
    verbose: bool,
) -> fmt::Result {
    let name = match (queue, verbose) {
        (Queue::Admin, true) => names::admin_opcode(opcode),
        (Queue::Admin, false) => "Admin Cmd",
        (Queue::Io, true) => names::io_opcode(opcode),
        (Queue::Io, false) => "I/O Cmd",
    };
    write!(f, "{name}({opcode:#x})")
}

/// What this writes always ends in a space.
fn write_status(f: &mut fmt::Formatter<'_>, status: Status, verbose: bool) -> fmt::Result {
    let name = if verbose {
        names::status(status.code())
    } else {
        "I/O Error"
    };
    let [sc, sct] = status.code().to_le_bytes();
    let more = if status.has_more() { "MORE " } else { "" };
    let dnr = if status.do_not_retry() { "DNR " } else { "" };
    write!(f, "{name} (sct {sct:#x} / sc {sc:#x}) {more}{dnr}")
}
