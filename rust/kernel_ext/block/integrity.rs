// SPDX-License-Identifier: GPL-2.0

//! Integrity profiles, which describe the metadata that a disk stores with each block.
//!
//! C header: [`include/linux/blk-integrity.h`](srctree/include/linux/blk-integrity.h)

use crate::bindings;

/// The checksum in the guard tag of protection information.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checksum {
    /// The CRC of T10 DIF, in 8 bytes of protection information.
    Crc16,
    /// A 64-bit CRC, in 16 bytes of protection information.
    Crc64,
}

/// An integrity profile.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Integrity {
    /// The size of a block's metadata in bytes.
    pub bytes: u8,
    /// `None` if the metadata has no protection information. The fields below are then zero.
    pub checksum: Option<Checksum>,
    /// The offset of the protection information in the metadata.
    pub offset: u8,
    /// The size of the application tag in bytes.
    pub tag_bytes: u8,
    /// Whether the reference tag increments with each block, and so can be checked.
    pub has_reference_tag: bool,
}

impl Integrity {
    pub(super) fn to_raw(self) -> bindings::blk_integrity {
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let (csum_type, pi_tuple_size) = match self.checksum {
            None => (bindings::blk_integrity_checksum_BLK_INTEGRITY_CSUM_NONE, 0),
            Some(Checksum::Crc16) => (bindings::blk_integrity_checksum_BLK_INTEGRITY_CSUM_CRC, 8),
            Some(Checksum::Crc64) => (
                bindings::blk_integrity_checksum_BLK_INTEGRITY_CSUM_CRC64,
                16,
            ),
        };
        bindings::blk_integrity {
            // The DMA mapping code allows a block's data to be split over segments.
            flags: bindings::BLK_SPLIT_INTERVAL_CAPABLE
                | flag(
                    self.checksum.is_some(),
                    bindings::BLK_INTEGRITY_DEVICE_CAPABLE,
                )
                | flag(self.has_reference_tag, bindings::BLK_INTEGRITY_REF_TAG),
            csum_type,
            metadata_size: self.bytes,
            pi_offset: self.offset,
            interval_exp: 0,
            tag_size: self.tag_bytes,
            pi_tuple_size,
        }
    }
}
