// SPDX-License-Identifier: GPL-2.0

//! The "Commands Supported and Effects" log.

use super::QueueType;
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
/// Command Submission and Execution, which restricts what may run at the same time.
const CSE: u32 = 0b111 << 16;
/// UUID Selection Supported and Command Scope, which describe a command and are not effects.
const DESCRIPTION: u32 = u32::MAX << 19;

/// The effects of every admin and I/O opcode, reduced to one byte each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EffectsLog {
    admin: [Effects; 256],
    io: [Effects; 256],
}

impl EffectsLog {
    /// The size of the log page in bytes.
    pub const SIZE: usize = 4096;

    /// Parses [`LogPage::Effects`](crate::command::LogPage::Effects), and adds the effects that
    /// standard commands have on every drive.
    ///
    /// Pass `None` if the controller does not support the log or fails to return it.
    pub fn new(page: Option<&[u8; Self::SIZE]>) -> Self {
        // The log has 256 entries for admin opcodes, followed by 256 for I/O opcodes.
        let mut entries = crate::records(page.map_or(&[][..], |page| page));
        let mut next_entry = || entries.next().map_or(0, |entry| u32::from_le_bytes(*entry));

        let mut log = Self {
            admin: [Effects(0); 256],
            io: [Effects(0); 256],
        };
        for (effects, opcode) in log.admin.iter_mut().zip(0..=u8::MAX) {
            *effects = Effects::of_admin(opcode, next_entry());
        }
        for (effects, opcode) in log.io.iter_mut().zip(0..=u8::MAX) {
            *effects = Effects::of_io(opcode, next_entry());
        }
        log
    }

    /// Returns the effects of `opcode`.
    ///
    /// For an I/O command, this must be the log of its namespace's command set.
    #[inline]
    pub fn get(&self, queue: QueueType, opcode: u8) -> Effects {
        let table = match queue {
            QueueType::Admin => &self.admin,
            QueueType::Io => &self.io,
        };
        table.get(usize::from(opcode)).copied().unwrap_or_default()
    }
}

/// The effects of one opcode, in terms of what the driver has to do before and after the command.
/// The driver does so whether or not the command succeeds.
///
/// The default is an unsupported command with no known effects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects(u8);

impl Effects {
    const FREEZE: u8 = 1 << 0;
    const RESCAN: u8 = 1 << 1;
    const CHANGES_CONTROLLER: u8 = 1 << 2;
    const CHANGES_BLOCKS: u8 = 1 << 3;
    const AFFECTS_ONLY_BLOCKS: u8 = 1 << 4;
    const SUPPORTED: u8 = 1 << 5;

    fn of_admin(opcode: u8, reported: u32) -> Self {
        let entry = match opcode {
            admin::FORMAT_NVM | admin::SANITIZE => reported | LBCC | NCC,
            // Drives set CSE to serialise this with Security Send, which a freeze would not do.
            admin::SECURITY_RECEIVE => reported & !CSE,
            _ => reported,
        };
        Self::from_entry(if entry & NCC != 0 {
            // The block size may change, so freeze I/O even if the drive does not ask for it.
            entry | CSE
        } else if entry & CSER != 0 {
            // The drive has relaxed its restrictions, so I/O may continue.
            entry & !CSE
        } else {
            entry
        })
    }

    fn of_io(opcode: u8, reported: u32) -> Self {
        let entry = match opcode {
            io::WRITE | io::WRITE_UNCORRECTABLE | io::WRITE_ZEROES => reported | LBCC,
            _ => reported,
        };
        // An I/O command cannot freeze the I/O queues, because the freeze would wait for it.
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
                | flag(
                    entry & !(LBCC | DESCRIPTION) == CSUPP,
                    Self::AFFECTS_ONLY_BLOCKS,
                ),
        )
    }

    /// Returns whether all I/O and namespace scans must stop while the command runs. It is never
    /// true for an I/O command.
    #[inline]
    pub fn needs_freeze(self) -> bool {
        self.0 & Self::FREEZE != 0
    }

    /// Returns whether the namespaces must be identified again after the command, before I/O is
    /// unfrozen.
    #[inline]
    pub fn needs_rescan(self) -> bool {
        self.0 & Self::RESCAN != 0
    }

    /// Returns whether the command may change the controller's capabilities (CCC). The driver sees
    /// such a change only after a reset.
    #[inline]
    pub fn changes_controller(self) -> bool {
        self.0 & Self::CHANGES_CONTROLLER != 0
    }

    /// Returns whether the command needs no freeze and no rescan, and leaves the controller's
    /// capabilities alone.
    #[inline]
    pub fn needs_no_action(self) -> bool {
        self.0 & (Self::FREEZE | Self::RESCAN | Self::CHANGES_CONTROLLER) == 0
    }

    /// Returns whether the log lists the command as supported (CSUPP).
    pub(crate) fn is_supported(self) -> bool {
        self.0 & Self::SUPPORTED != 0
    }

    /// Returns whether the command may change the contents of logical blocks (LBCC).
    #[inline]
    pub(super) fn changes_blocks(self) -> bool {
        self.0 & Self::CHANGES_BLOCKS != 0
    }

    /// Returns whether the command is supported and has no effect other than LBCC.
    #[inline]
    pub(super) fn affects_only_blocks(self) -> bool {
        self.0 & Self::AFFECTS_ONLY_BLOCKS != 0
    }
}
