// SPDX-License-Identifier: GPL-2.0

//! Metadata, and the End-to-end Data Protection that may be part of it.

use crate::{
    bit,
    command::{
        opcode::io as opcode,
        Command, //
    },
};

/// The size of the guard (the checksum), which decides the layout of the protection information.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardType {
    /// A 16-bit guard, which is the CRC of T10 DIF, with a 32-bit reference tag.
    Crc16,
    /// A 64-bit guard with a 48-bit reference tag.
    Crc64,
}

impl GuardType {
    /// Returns the size of one block's protection information, which the block layer calls a tuple.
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
    /// The layout of the protection information.
    pub guard: GuardType,
    /// Whether the reference tag is checked against the block address, as in Types 1 and 2.
    pub has_reference_tag: bool,
}

impl Protection {
    /// Returns how many bytes of the protection information an application may use. In Type 3 they
    /// include the reference tag.
    pub fn tag_bytes(self) -> u8 {
        const APPLICATION_TAG: u8 = 2;

        if self.has_reference_tag {
            APPLICATION_TAG
        } else {
            APPLICATION_TAG.saturating_add(self.guard.reference_bytes())
        }
    }
}

/// The metadata that each logical block has in addition to its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata {
    /// Metadata Size (MS), which is never zero.
    pub bytes: u16,
    /// Whether the metadata is transferred in the data buffer, after each block (extended LBAs).
    pub is_extended: bool,
    /// The protection information, or `None` if it is disabled or Linux does not support its
    /// format.
    pub protection: Option<Protection>,
    /// Whether the protection information is at the end of the metadata instead of at its start.
    pub protection_is_last: bool,
}

impl Metadata {
    /// Describes `bytes` of metadata with the End-to-end Data Protection Type Settings `dps`.
    /// Returns `None` if there is no metadata.
    pub(crate) fn new(
        bytes: u16,
        is_extended: bool,
        dps: u8,
        guard: Option<GuardType>,
    ) -> Option<Self> {
        if bytes == 0 {
            return None;
        }
        let protection = match (guard, dps & 0b111) {
            (Some(guard), pi_type @ 1..=3) if bytes >= guard.tuple_bytes().into() => {
                Some(Protection {
                    guard,
                    has_reference_tag: pi_type != 3,
                })
            }
            _ => None,
        };
        Some(Self {
            bytes,
            is_extended,
            protection,
            protection_is_last: !bit(dps, 3),
        })
    }

    /// Returns where in the metadata the protection information starts.
    pub fn protection_offset(self) -> u16 {
        match self.protection {
            Some(protection) if self.protection_is_last => self
                .bytes
                .saturating_sub(protection.guard.tuple_bytes().into()),
            _ => 0,
        }
    }

    /// Returns whether the metadata is nothing but protection information. The controller can then
    /// insert and strip all of it, so that I/O needs no metadata buffer.
    pub fn is_only_protection(self) -> bool {
        self.protection
            .is_some_and(|protection| self.bytes == protection.guard.tuple_bytes().into())
    }
}

/// The Protection Information field (PRINFO) of a command: what the controller generates and
/// checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PrInfo {
    /// Protection Information Action (PRACT): the controller inserts the protection information on
    /// a write and strips it on a read.
    pub pract: bool,
    /// Check the guard.
    pub guard: bool,
    /// Check the reference tag.
    pub reference_tag: bool,
    /// Check that the application tag has this value.
    pub application_tag: Option<u16>,
}

impl Command {
    /// Sets PRINFO and the expected tags in a Read, Write, Write Zeroes or Zone Append command.
    pub fn set_prinfo(&mut self, protection: Protection, prinfo: PrInfo) {
        let [lba_low, lba_high, ..] = self.cdw10_to_15();
        let has_reference = protection.has_reference_tag && (prinfo.pract || prinfo.reference_tag);
        // The host does not know where a Zone Append will land, so its reference tags count from
        // the start of the zone. PIREMAP makes the controller adjust them.
        let remaps = has_reference && self.opcode() == opcode::ZONE_APPEND;

        let cdw12 = (u32::from(prinfo.pract) << 29)
            | (u32::from(prinfo.guard) << 28)
            | (u32::from(prinfo.application_tag.is_some()) << 27)
            | (u32::from(prinfo.reference_tag && protection.has_reference_tag) << 26)
            | (u32::from(remaps) << 25);
        self.add_to_dword::<12>(cdw12);
        // The initial reference tag is the starting LBA. Its bits above 32 go in dword 3.
        if has_reference {
            self.add_to_dword::<14>(lba_low);
            if protection.guard == GuardType::Crc64 {
                self.add_to_dword::<3>(lba_high & 0xffff);
            }
        }
        if let Some(tag) = prinfo.application_tag {
            // The upper half is the Application Tag Mask, which selects the bits to compare.
            self.add_to_dword::<15>(0xffff_0000 | u32::from(tag));
        }
    }
}
