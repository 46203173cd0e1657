// SPDX-License-Identifier: GPL-2.0

//! Metadata, and the End-to-end Data Protection that may be part of it.

use crate::{
    bit,
    command::{
        opcode::io as opcode,
        Command, //
    },
};

/// The size of the checksum, which decides the layout of the protection information.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// The CRC of T10 DIF, with a 32-bit reference tag.
    Crc16,
    /// With a 48-bit reference tag.
    Crc64,
}

impl Guard {
    /// Returns the size of the whole protection information.
    pub fn tuple_bytes(self) -> u8 {
        match self {
            Self::Crc16 => 8,
            Self::Crc64 => 16,
        }
    }

    fn reference_bytes(self) -> u8 {
        match self {
            Self::Crc16 => 4,
            Self::Crc64 => 6,
        }
    }
}

/// The protection information of a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protection {
    /// Its layout.
    pub guard: Guard,
    /// Whether the reference tag counts blocks, as in types 1 and 2.
    pub has_reference_tag: bool,
}

impl Protection {
    /// Returns how many of its bytes an application may use.
    pub fn tag_bytes(self) -> u8 {
        const APPLICATION_TAG: u8 = 2;

        match self.has_reference_tag {
            true => APPLICATION_TAG,
            false => APPLICATION_TAG.saturating_add(self.guard.reference_bytes()),
        }
    }
}

/// What each block carries besides its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata {
    /// Its size (MS), which is not zero.
    pub bytes: u16,
    /// Whether it travels in the data buffer, after each block.
    pub is_extended: bool,
    /// `None` if there is none, or none of a kind that Linux knows.
    pub protection: Option<Protection>,
    /// Whether the protection information comes last, and not first.
    pub protection_is_last: bool,
}

impl Metadata {
    /// Decodes the End-to-end Data Protection Type Settings (DPS) of a format with `bytes`.
    pub(crate) fn new(
        bytes: u16,
        is_extended: bool,
        dps: u8,
        guard: Option<Guard>,
    ) -> Option<Self> {
        let kind = dps & 0b111;
        let protection = guard
            .filter(|guard| matches!(kind, 1..=3) && bytes >= guard.tuple_bytes().into())
            .map(|guard| Protection {
                guard,
                has_reference_tag: kind != 3,
            });
        (bytes != 0).then_some(Self {
            bytes,
            is_extended,
            protection,
            protection_is_last: !bit(dps, 3),
        })
    }

    /// Returns where in the metadata the protection information starts.
    pub fn protection_offset(self) -> u16 {
        self.protection
            .filter(|_| self.protection_is_last)
            .map_or(0, |it| {
                self.bytes.saturating_sub(it.guard.tuple_bytes().into())
            })
    }

    /// Tells whether the controller can add and strip all of it, so that I/O needs no buffer.
    pub fn is_optional(self) -> bool {
        self.protection
            .is_some_and(|it| self.bytes == it.guard.tuple_bytes().into())
    }
}

/// What the controller is to do about the protection information of one command (PRINFO).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks {
    /// PRACT: the controller makes it for a write, and strips it from a read.
    pub by_controller: bool,
    /// Check the guard.
    pub guard: bool,
    /// Check the reference tag.
    pub reference_tag: bool,
    /// Check that the application tag has this value.
    pub application_tag: Option<u16>,
}

impl Command {
    /// Adds `checks` to a Read, Write, Write Zeroes or Zone Append command.
    pub fn protect(&mut self, protection: Protection, checks: Checks) {
        let [lba_low, lba_high, ..] = self.dwords();
        let has_reference =
            protection.has_reference_tag && (checks.by_controller || checks.reference_tag);
        // PIREMAP: the tags count from the start of the zone, as nobody knows where the data goes.
        let remaps = has_reference && self.opcode() == opcode::ZONE_APPEND;

        let cdw12 = (u32::from(checks.by_controller) << 29)
            | (u32::from(checks.guard) << 28)
            | (u32::from(checks.application_tag.is_some()) << 27)
            | (u32::from(checks.reference_tag && protection.has_reference_tag) << 26)
            | (u32::from(remaps) << 25);
        self.add_to_dword::<12>(cdw12);
        if has_reference {
            self.add_to_dword::<14>(lba_low);
            if protection.guard == Guard::Crc64 {
                self.add_to_dword::<3>(lba_high & 0xffff);
            }
        }
        if let Some(tag) = checks.application_tag {
            // The upper half selects the bits that are compared.
            self.add_to_dword::<15>(0xffff_0000 | u32::from(tag));
        }
    }
}
