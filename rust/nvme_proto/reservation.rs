// SPDX-License-Identifier: GPL-2.0

//! Reservations, with which the hosts that share a namespace keep each other out.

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

/// A command that changes registrations or the reservation, and its data.
///
/// A `kind` is a Reservation Type (RTYPE), from 1 to 6.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// The command.
    pub command: Command,
    keys: [u64; 2],
}

impl Change {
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

    /// Replaces this host's key, where zero stands for none. The change outlasts a loss of power.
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

    /// Takes the reservation.
    pub fn acquire(nsid: Nsid, key: u64, kind: u8, ignores_key: bool) -> Self {
        let cdw10 = u32::from(kind) << 8;
        Self::new(
            opcode::RESERVATION_ACQUIRE,
            nsid,
            cdw10,
            ignores_key,
            [key, 0],
        )
    }

    /// Unregisters the hosts that have the key `victim`, and takes their reservation.
    pub fn preempt(nsid: Nsid, key: u64, victim: u64, kind: u8, aborts: bool) -> Self {
        let cdw10 = (u32::from(kind) << 8) | if aborts { 2 } else { 1 };
        Self::new(
            opcode::RESERVATION_ACQUIRE,
            nsid,
            cdw10,
            false,
            [key, victim],
        )
    }

    /// Gives the reservation up.
    pub fn release(nsid: Nsid, key: u64, kind: u8) -> Self {
        let cdw10 = u32::from(kind) << 8;
        Self::new(opcode::RESERVATION_RELEASE, nsid, cdw10, key == 0, [key, 0])
    }

    /// Ends the reservation and every registration.
    pub fn clear(nsid: Nsid, key: u64) -> Self {
        Self::new(opcode::RESERVATION_RELEASE, nsid, 1, key == 0, [key, 0])
    }

    /// Returns the data of the command.
    pub fn data(&self) -> &[u8] {
        match (self.command.opcode(), &self.keys) {
            (opcode::RESERVATION_RELEASE, [key, _]) => zerocopy::IntoBytes::as_bytes(key),
            (_, both) => zerocopy::IntoBytes::as_bytes(both),
        }
    }
}

/// The two layouts of a report. A controller gives only the one that fits its host identifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// For identifiers of 64 bits.
    Short,
    /// For identifiers of 128 bits.
    Extended,
}

impl Form {
    /// Returns the size of the header, which is also that of each registrant's entry.
    fn unit(self) -> usize {
        match self {
            Self::Short => 24,
            Self::Extended => 64,
        }
    }

    /// Returns the size of a report on so many registrants.
    pub fn bytes(self, registrants: u16) -> usize {
        usize::from(registrants)
            .saturating_add(1)
            .saturating_mul(self.unit())
    }

    /// Makes the command that fills `bytes` with a [`Report`].
    pub fn request(self, nsid: Nsid, bytes: usize) -> Command {
        let dwords = [Command::numd(bytes), (self == Self::Extended).into(), 0, 0];
        Command::new(opcode::RESERVATION_REPORT, nsid.get(), dwords)
    }
}

/// The "Reservation Status" data structure, or as much of it as was asked for.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    /// What the controller wrote.
    pub data: &'a [u8],
    /// What it was asked for.
    pub form: Form,
}

/// A host that has registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registrant {
    /// Its key.
    pub key: u64,
    /// Whether it holds the reservation.
    pub is_holder: bool,
}

impl<'a> Report<'a> {
    /// Returns the count of changes to the registrations (GEN).
    pub fn generation(self) -> u32 {
        le32::<0>(self.data)
    }

    /// Returns the type of the reservation, or zero if there is none.
    pub fn kind(self) -> u8 {
        byte::<4>(self.data)
    }

    /// Returns how many registrants there are, whether or not the data has room for them.
    pub fn total(self) -> u16 {
        le16::<5>(self.data)
    }

    /// Returns the registrants that the data has room for.
    pub fn registrants(self) -> impl Iterator<Item = Registrant> + 'a {
        (0..self.total()).map_while(move |index| {
            let entry = self.data.get(self.form.bytes(index)..)?;
            (entry.len() >= self.form.unit()).then(|| Registrant {
                key: match self.form {
                    Form::Short => le64::<16>(entry),
                    Form::Extended => le64::<8>(entry),
                },
                is_holder: bit(byte::<2>(entry), 0),
            })
        })
    }
}

/// Why a command about reservations has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Another host has the reservation, or the key is wrong.
    Conflict,
    /// The controller has no reservations, or does not take this request.
    Invalid,
    /// A report was asked for in the other [`Form`].
    WrongForm,
    /// The command did not get to the namespace.
    Path,
    /// Any other error.
    Other,
}

impl Refusal {
    /// Classifies a status other than success.
    pub fn of(status: Status) -> Self {
        match status.code() {
            0x083 => Self::Conflict,
            0x001 | 0x002 | 0x00b | 0x180 => Self::Invalid,
            0x018 => Self::WrongForm,
            0x300..=0x3ff => Self::Path,
            _ => Self::Other,
        }
    }
}
