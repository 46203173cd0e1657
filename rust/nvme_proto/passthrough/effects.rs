// SPDX-License-Identifier: GPL-2.0

//! The "Commands Supported and Effects" log.

use super::Queue;
use crate::command::opcode::{
    admin,
    io, //
};

/// Command Supported.
const CSUPP: u32 = 1 << 0;
/// Logical Block Content Change.
const LBCC: u32 = 1 << 1;
/// Namespace Capability Change.
const NCC: u32 = 1 << 2;
/// Namespace Inventory Change.
const NIC: u32 = 1 << 3;
/// Controller Capability Change.
const CCC: u32 = 1 << 4;
/// Command Submission and Execution Relaxations.
const CSER: u32 = 0b11 << 14;
/// Command Submission and Execution: what must not run at the same time.
const CSE: u32 = 0b111 << 16;
/// UUID Selection Supported and Command Scope, which describe a command and are no effects.
const DESCRIPTION: u32 = u32::MAX << 19;

/// What each opcode does, at one byte apiece.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EffectsLog {
    admin: [Effects; 256],
    io: [Effects; 256],
}

impl EffectsLog {
    /// The size of the log page in bytes.
    pub const SIZE: usize = 4096;

    /// Parses [`Log::Effects`](crate::command::Log::Effects), and adds what is true of any drive.
    ///
    /// Pass `None` if the controller has no such log or refuses it.
    pub fn new(page: Option<&[u8; Self::SIZE]>) -> Self {
        let mut rest = page.map_or(&[][..], |page| page);
        let mut next_entry = || {
            let (entry, tail) = rest.split_first_chunk()?;
            rest = tail;
            Some(u32::from_le_bytes(*entry))
        };

        let mut log = Self {
            admin: [Effects(0); 256],
            io: [Effects(0); 256],
        };
        for (effects, opcode) in log.admin.iter_mut().zip(0..=u8::MAX) {
            *effects = Effects::of_admin(opcode, next_entry().unwrap_or(0));
        }
        for (effects, opcode) in log.io.iter_mut().zip(0..=u8::MAX) {
            *effects = Effects::of_io(opcode, next_entry().unwrap_or(0));
        }
        log
    }

    /// Returns the effects of `opcode`.
    ///
    /// For an I/O command, this must be the log of its namespace's command set.
    #[inline]
    pub fn get(&self, queue: Queue, opcode: u8) -> Effects {
        let table = match queue {
            Queue::Admin => &self.admin,
            Queue::Io => &self.io,
        };
        table.get(usize::from(opcode)).copied().unwrap_or_default()
    }
}

/// What the driver has to do around a command. It does so whether or not the command succeeds.
///
/// The default is a command of which nothing is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects(u8);

impl Effects {
    const FREEZE: u8 = 1 << 0;
    const RESCAN: u8 = 1 << 1;
    const CHANGES_CONTROLLER: u8 = 1 << 2;
    const CHANGES_BLOCKS: u8 = 1 << 3;
    const CONTAINED: u8 = 1 << 4;
    const SUPPORTED: u8 = 1 << 5;

    fn of_admin(opcode: u8, reported: u32) -> Self {
        let entry = match opcode {
            admin::FORMAT_NVM | admin::SANITIZE => reported | LBCC | NCC,
            // Drives mean this to keep it apart from Security Send, which a freeze would not do.
            admin::SECURITY_RECEIVE => reported & !CSE,
            _ => reported,
        };
        Self::from_entry(match entry {
            // Whatever the drive can bear, I/O must not be sized for blocks that are gone.
            _ if entry & NCC != 0 => entry | CSE,
            _ if entry & CSER != 0 => entry & !CSE,
            _ => entry,
        })
    }

    fn of_io(opcode: u8, reported: u32) -> Self {
        let entry = match opcode {
            io::WRITE | io::WRITE_UNCORRECTABLE | io::WRITE_ZEROES => reported | LBCC,
            _ => reported,
        };
        // A freeze would wait for the very command that asked for it.
        Self::from_entry(entry & !CSE)
    }

    fn from_entry(entry: u32) -> Self {
        let flag = |condition: bool, flag: u8| if condition { flag } else { 0 };
        Self(
            flag(entry & CSE != 0, Self::FREEZE)
                | flag(entry & (NCC | NIC) != 0, Self::RESCAN)
                | flag(entry & CCC != 0, Self::CHANGES_CONTROLLER)
                | flag(entry & CSUPP != 0, Self::SUPPORTED)
                | flag(entry & LBCC != 0, Self::CHANGES_BLOCKS)
                | flag(entry & !(LBCC | DESCRIPTION) == CSUPP, Self::CONTAINED),
        )
    }

    /// Returns whether all I/O and scans must stop while it runs. Never true of an I/O command.
    #[inline]
    pub fn needs_freeze(self) -> bool {
        self.0 & Self::FREEZE != 0
    }

    /// Returns whether the namespaces must be looked at again, before a freeze ends.
    #[inline]
    pub fn needs_rescan(self) -> bool {
        self.0 & Self::RESCAN != 0
    }

    /// Returns whether it may change what the controller can do, which only a reset picks up.
    #[inline]
    pub fn changes_controller(self) -> bool {
        self.0 & Self::CHANGES_CONTROLLER != 0
    }

    /// Returns whether the driver has to do nothing around it.
    #[inline]
    pub fn is_plain(self) -> bool {
        self.0 & (Self::FREEZE | Self::RESCAN | Self::CHANGES_CONTROLLER) == 0
    }

    pub(crate) fn is_supported(self) -> bool {
        self.0 & Self::SUPPORTED != 0
    }

    #[inline]
    pub(super) fn changes_blocks(self) -> bool {
        self.0 & Self::CHANGES_BLOCKS != 0
    }

    /// Returns whether it is supported and affects the contents of blocks at most.
    #[inline]
    pub(super) fn is_contained(self) -> bool {
        self.0 & Self::CONTAINED != 0
    }
}
