// SPDX-License-Identifier: GPL-2.0

//! The size of a block and of its metadata, whether or not block I/O can use them.

use super::{
    field::{
        byte,
        field, //
    },
    format::{
        current_lba_format,
        format_index, //
    },
    Data, //
};
use crate::{
    bit,
    protection::Guard, //
};

/// What passthrough and sysfs need to know about the blocks of a namespace.
///
/// The default, all zeroes, is for a namespace that has no LBA format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// The base-2 logarithm of the bytes of data in a block (LBADS). It can have any value.
    pub block_shift: u8,
    /// The bytes of metadata in a block (MS).
    pub metadata_bytes: u16,
    /// Whether metadata travels in the data buffer, after each block (FLBAS).
    pub(crate) is_extended: bool,
    /// Whether protection information would be all of the metadata.
    pub(crate) protection_fills_metadata: bool,
    /// Whether protection information would be of a kind whose size is not kept here.
    pub(crate) has_unknown_protection: bool,
    /// The type of protection information and its place (DPS).
    protection_settings: u8,
}

impl Layout {
    /// Parses Identify Namespace.
    pub(super) fn parse(data: &Data, guards: Guards) -> Self {
        let Ok([ms_low, ms_high, lbads, _]) = current_lba_format(data) else {
            return Self::default();
        };
        let metadata_bytes = u16::from_le_bytes([ms_low, ms_high]);
        let guard = guards.of(format_index(data));
        Self {
            block_shift: lbads,
            metadata_bytes,
            is_extended: bit(byte::<26>(data), 4),
            protection_settings: byte::<29>(data),
            has_unknown_protection: guard.is_none(),
            protection_fills_metadata: guard
                .is_some_and(|guard| metadata_bytes == guard.tuple_bytes().into()),
        }
    }

    /// Tells whether protection information is turned on.
    pub(crate) fn is_protected(self) -> bool {
        self.protection_settings & 0b111 != 0
    }
}

/// The kind of protection information in each LBA format, as sets of format indices.
///
/// A format in neither set has the classic kind, with a 16-bit guard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Guards {
    /// A 64-bit guard.
    wide: u64,
    /// A kind that Linux does not use: any other guard, or a storage tag.
    other: u64,
}

impl Guards {
    /// Parses the "Extended LBA Format" table of the NVM Command Set's Identify Namespace.
    pub(super) fn parse(data: &Data) -> Self {
        let has_qualified_formats = bit(byte::<8>(data), 3);
        let mut guards = Self::default();
        for (&elbaf, index) in field::<[u32; 64], 12>(data).iter().zip(0..64) {
            let elbaf = u32::from_le(elbaf);
            let pif = match (elbaf >> 7) & 0b11 {
                0b11 if has_qualified_formats => (elbaf >> 9) & 0xf,
                pif => pif,
            };
            let storage_tag_bits = elbaf & 0x7f;
            match (pif, storage_tag_bits) {
                (0, 0) => {}
                (2, 0) => guards.wide |= 1u64.wrapping_shl(index),
                _ => guards.other |= 1u64.wrapping_shl(index),
            }
        }
        guards
    }

    /// Returns the kind in format `index`, if Linux can use it.
    pub(super) fn of(self, index: u8) -> Option<Guard> {
        let is_wide = bit(self.wide, index.into());
        (!bit(self.other, index.into())).then_some(if is_wide {
            Guard::Crc64
        } else {
            Guard::Crc16
        })
    }
}
