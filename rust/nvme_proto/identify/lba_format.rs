// SPDX-License-Identifier: GPL-2.0

//! The current LBA format of a namespace, whether or not block I/O can use it.

use super::{
    block_format::{
        current_lba_format,
        format_index, //
    },
    field::{
        byte,
        field, //
    },
    Data, //
};
use crate::{
    bit,
    protection::GuardType, //
};

/// The current LBA format of a namespace, as passthrough commands and sysfs need it.
///
/// Unlike a [`BlockFormat`](super::BlockFormat), it is not checked for use with block I/O. The
/// default, all zeroes, is for a namespace that has no LBA format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LbaFormat {
    /// LBA Data Size (LBADS): the base-2 logarithm of a block's size. It can have any value.
    pub block_shift: u8,
    /// Metadata Size (MS): the bytes of metadata for each block.
    pub metadata_bytes: u16,
    /// Whether metadata is transferred in the data buffer, after each block (FLBAS).
    pub(crate) is_extended: bool,
    /// Whether the metadata has exactly the size of the protection information, whether or not that
    /// is enabled.
    pub(crate) protection_fills_metadata: bool,
    /// Whether the protection information format is one that Linux does not support, so that its
    /// size is unknown here.
    pub(crate) has_unknown_protection: bool,
    /// End-to-end Data Protection Type Settings (DPS).
    protection_settings: u8,
}

impl LbaFormat {
    /// Parses Identify Namespace.
    pub(super) fn parse(data: &Data, guard_types: GuardTypes) -> Self {
        let Ok([ms_low, ms_high, lbads, _]) = current_lba_format(data) else {
            return Self::default();
        };
        let metadata_bytes = u16::from_le_bytes([ms_low, ms_high]);
        let guard = guard_types.of(format_index(data));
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

    /// Returns whether protection information is enabled.
    pub(crate) fn is_protected(self) -> bool {
        self.protection_settings & 0b111 != 0
    }
}

/// The protection information format of each of the 64 LBA formats, as two bitmaps.
///
/// An LBA format whose bit is clear in both has the original format, with a 16-bit guard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct GuardTypes {
    /// The LBA formats with a 64-bit guard and no storage tag.
    crc64: u64,
    /// The LBA formats that Linux cannot protect, because of another guard size or a storage tag.
    unsupported: u64,
}

impl GuardTypes {
    /// Parses the "Extended LBA Format" table of the NVM Command Set's specific Identify Namespace.
    pub(super) fn parse(data: &Data) -> Self {
        // Protection Information Capabilities (PIC): the Qualified PIF field is valid.
        let has_qualified_formats = bit(byte::<8>(data), 3);
        let mut guard_types = Self::default();
        for (&elbaf, index) in field::<[u32; 64], 12>(data).iter().zip(0..64) {
            let elbaf = u32::from_le(elbaf);
            // Protection Information Format (PIF) is 0 for a 16-bit guard and 2 for a 64-bit guard.
            // The value 3 defers to the Qualified PIF field.
            let pif = match (elbaf >> 7) & 0b11 {
                0b11 if has_qualified_formats => (elbaf >> 9) & 0xf,
                pif => pif,
            };
            let storage_tag_bits = elbaf & 0x7f;
            match (pif, storage_tag_bits) {
                (0, 0) => {}
                (2, 0) => guard_types.crc64 |= 1u64.wrapping_shl(index),
                _ => guard_types.unsupported |= 1u64.wrapping_shl(index),
            }
        }
        guard_types
    }

    /// Returns the guard type of LBA format `index`, or `None` if Linux does not support it.
    pub(super) fn of(self, index: u8) -> Option<GuardType> {
        if bit(self.unsupported, index.into()) {
            None
        } else if bit(self.crc64, index.into()) {
            Some(GuardType::Crc64)
        } else {
            Some(GuardType::Crc16)
        }
    }
}
