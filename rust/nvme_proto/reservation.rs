// SPDX-License-Identifier: GPL-2.0

//! Reservations, with which hosts that share a namespace control each other's access to it.
//!
//! The block layer exposes them as persistent reservations (`struct pr_ops`).

use crate::{
    bit,
    block::Nsid,
    command::{
        opcode::io as opcode,
        Command, //
    },
    identify::field::{
        byte,
        le16,
        le32,
        le64, //
    },
    status::Status,
};

/// Ignore Existing Key (IEKEY).
const IGNORE_KEY: u32 = 1 << 3;

/// A Reservation Register, Acquire or Release command, with the keys that are its data.
///
/// An `rtype` argument is a Reservation Type (RTYPE), from 1 to 6.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReservationCommand {
    /// The command, without its data pointer.
    pub command: Command,
    /// The current key (CRKEY) and the new or preempted key, both little endian.
    keys: [u64; 2],
}

impl ReservationCommand {
    fn new(opcode: u8, nsid: Nsid, cdw10: u32, ignores_key: bool, keys: [u64; 2]) -> Self {
        let cdw10 = if ignores_key {
            cdw10 | IGNORE_KEY
        } else {
            cdw10
        };
        Self {
            command: Command::new(opcode, nsid.get(), [cdw10, 0, 0, 0]),
            keys: keys.map(u64::to_le),
        }
    }

    /// Makes a Reservation Register command that changes this host's key from `old` to `new`.
    ///
    /// A key of zero means "not registered". The command also enables Persist Through Power Loss.
    pub fn register(nsid: Nsid, old: u64, new: u64, ignores_key: bool) -> Self {
        const REGISTER: u32 = 0;
        const UNREGISTER: u32 = 1;
        const REPLACE: u32 = 2;
        const PERSIST: u32 = 0b11 << 30;

        let action = match (old, new) {
            (_, 0) => UNREGISTER,
            (0, _) => REGISTER,
            _ => REPLACE,
        };
        let opcode = opcode::RESERVATION_REGISTER;
        Self::new(opcode, nsid, PERSIST | action, ignores_key, [old, new])
    }

    /// Makes a Reservation Acquire command that acquires the reservation.
    pub fn acquire(nsid: Nsid, key: u64, rtype: u8, ignores_key: bool) -> Self {
        let cdw10 = u32::from(rtype) << 8;
        Self::new(
            opcode::RESERVATION_ACQUIRE,
            nsid,
            cdw10,
            ignores_key,
            [key, 0],
        )
    }

    /// Makes a Reservation Acquire command that unregisters the hosts with `preempt_key` and takes
    /// over their reservation. With `aborts`, it also aborts their commands.
    pub fn preempt(nsid: Nsid, key: u64, preempt_key: u64, rtype: u8, aborts: bool) -> Self {
        const PREEMPT: u32 = 1;
        const PREEMPT_AND_ABORT: u32 = 2;

        let action = if aborts { PREEMPT_AND_ABORT } else { PREEMPT };
        let cdw10 = (u32::from(rtype) << 8) | action;
        Self::new(
            opcode::RESERVATION_ACQUIRE,
            nsid,
            cdw10,
            false,
            [key, preempt_key],
        )
    }

    /// Makes a Reservation Release command that releases the reservation.
    pub fn release(nsid: Nsid, key: u64, rtype: u8) -> Self {
        let cdw10 = u32::from(rtype) << 8;
        Self::new(opcode::RESERVATION_RELEASE, nsid, cdw10, key == 0, [key, 0])
    }

    /// Makes a Reservation Release command that clears the reservation and all registrations.
    pub fn clear(nsid: Nsid, key: u64) -> Self {
        const CLEAR: u32 = 1;

        Self::new(opcode::RESERVATION_RELEASE, nsid, CLEAR, key == 0, [key, 0])
    }

    /// Returns the data of the command: one key for Reservation Release, and otherwise two.
    pub fn data(&self) -> &[u8] {
        match (self.command.opcode(), &self.keys) {
            (opcode::RESERVATION_RELEASE, [key, _]) => zerocopy::IntoBytes::as_bytes(key),
            (_, both) => zerocopy::IntoBytes::as_bytes(both),
        }
    }
}

/// The two layouts of the Reservation Status data structure. A controller returns only the one that
/// matches the size of its host identifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportFormat {
    /// The layout for 64-bit host identifiers.
    Short,
    /// The Extended Data Structure (EDS), for 128-bit host identifiers.
    Extended,
}

impl ReportFormat {
    /// Returns the size of the header, which is also that of each registrant's entry.
    fn entry_bytes(self) -> usize {
        match self {
            Self::Short => 24,
            Self::Extended => 64,
        }
    }

    /// Returns the size of a report with this many registrants.
    pub fn bytes(self, registrants: u16) -> usize {
        usize::from(registrants)
            .saturating_add(1)
            .saturating_mul(self.entry_bytes())
    }

    /// Makes the Reservation Report command that reads `bytes` of a [`Report`].
    pub fn report_command(self, nsid: Nsid, bytes: usize) -> Command {
        let dwords = [Command::numd(bytes), (self == Self::Extended).into(), 0, 0];
        Command::new(opcode::RESERVATION_REPORT, nsid.get(), dwords)
    }
}

/// The "Reservation Status" data structure, which may be truncated.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    /// The data that the controller returned.
    pub data: &'a [u8],
    /// The layout that was requested.
    pub format: ReportFormat,
}

/// A host that has registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registrant {
    /// The host's Reservation Key (RKEY).
    pub key: u64,
    /// Whether the host holds the reservation.
    pub is_holder: bool,
}

impl<'a> Report<'a> {
    /// Returns the Generation (GEN), which counts changes to the registrations.
    pub fn generation(self) -> u32 {
        le32::<0>(self.data)
    }

    /// Returns the Reservation Type (RTYPE), or zero if there is no reservation.
    pub fn reservation_type(self) -> u8 {
        byte::<4>(self.data)
    }

    /// Returns the number of registrants, including any that the data was too short for.
    pub fn registrant_count(self) -> u16 {
        le16::<5>(self.data)
    }

    /// Returns the registrants whose entries are complete in the data.
    pub fn registrants(self) -> impl Iterator<Item = Registrant> + 'a {
        (0..self.registrant_count()).map_while(move |index| {
            let entry = self.data.get(self.format.bytes(index)..)?;
            if entry.len() < self.format.entry_bytes() {
                return None;
            }
            Some(Registrant {
                key: match self.format {
                    ReportFormat::Short => le64::<16>(entry),
                    ReportFormat::Extended => le64::<8>(entry),
                },
                is_holder: bit(byte::<2>(entry), 0),
            })
        })
    }
}

/// Why a reservation command failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReservationError {
    /// Another host has the reservation, or the key is wrong.
    Conflict,
    /// The controller does not support reservations, or rejects a field of the command.
    Invalid,
    /// A report was requested in the wrong [`ReportFormat`] (Host Identifier Inconsistent Format).
    WrongFormat,
    /// A Path Related Status: the command did not reach the namespace.
    Path,
    /// Any other error.
    Other,
}

impl ReservationError {
    /// Classifies a status other than success.
    pub fn of(status: Status) -> Self {
        match status.code() {
            0x083 => Self::Conflict,
            // Invalid Command Opcode, Invalid Field in Command, Invalid Namespace or Format, and
            // Conflicting Attributes.
            0x001 | 0x002 | 0x00b | 0x180 => Self::Invalid,
            0x018 => Self::WrongFormat,
            0x300..=0x3ff => Self::Path,
            _ => Self::Other,
        }
    }
}
