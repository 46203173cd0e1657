// SPDX-License-Identifier: GPL-2.0

//! The one word that the I/O path reads from a namespace.
//!
//! The low byte holds the block size as a shift. A namespace that needs the slow path sets the top
//! bit of that byte, which makes it an invalid block size. Every request has to check the block
//! size anyway, so that check also selects the path.

use super::config::{
    IoFormat,
    NsConfig, //
};
use nvme_proto::{
    block::BlockSize,
    command::Command,
    passthrough::DataLength,
    protection::{
        GuardType,
        Protection, //
    }, //
};

/// An [`IoFormat`] and some flags, packed so that reading them takes one load and no lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PackedFormat(pub(crate) u32);

impl PackedFormat {
    /// The base-2 logarithm of the block size, or zero if the format is unsupported.
    const BLOCK_SHIFT_MASK: u32 = 0x7f;
    const SLOW_PATH: u32 = 1 << 7;
    const SGLS: u32 = 1 << 8;
    const DEALLOCATES_TO_ZEROES: u32 = 1 << 9;
    const ZEROES_BY_DISCARD: u32 = 1 << 10;
    const METADATA_SGLS: u32 = 1 << 11;
    const CRC16: u32 = 1 << 12;
    const CRC64: u32 = 1 << 13;
    const REFERENCE_TAG: u32 = 1 << 14;
    /// Fault injection is on.
    const FAULTS: u32 = 1 << 15;
    /// Bits 16 to 23 hold the size of each block's metadata.
    const METADATA_BYTES_SHIFT: u32 = 16;

    /// The namespace is a path of a head disk.
    const PATH: u32 = 1 << 24;

    /// The word of a namespace that has been detached, replaced or reformatted behind its disk.
    pub(crate) const STALE: Self = Self(1 << 31);

    /// The word for commands that have no namespace. They are always checked for injected faults.
    pub(crate) const ADMIN: Self = Self(Self::SLOW_PATH | Self::FAULTS);

    pub(crate) fn new(config: &NsConfig, injects_faults: bool, is_unbinding: bool) -> Self {
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        let common = flag(config.has_sgls, Self::SGLS)
            | flag(config.has_metadata_sgls, Self::METADATA_SGLS)
            | flag(injects_faults, Self::FAULTS | Self::SLOW_PATH)
            // Unbinding refuses passthrough commands, and only the slow path checks for that.
            | flag(is_unbinding, Self::SLOW_PATH);
        let Ok(format) = config.format else {
            return Self(common);
        };
        let has_streams = config.disk.limits.streams.count != 0;
        let guard = format.protection.map(|protection| protection.guard);
        let has_reference_tag = format
            .protection
            .is_some_and(|protection| protection.has_reference_tag);
        Self(
            common
                | u32::from(format.block_size.shift())
                | flag(has_streams || format.metadata_bytes != 0, Self::SLOW_PATH)
                | flag(format.deallocates_to_zeroes, Self::DEALLOCATES_TO_ZEROES)
                | flag(format.zeroes_by_discard, Self::ZEROES_BY_DISCARD)
                | flag(guard == Some(GuardType::Crc16), Self::CRC16)
                | flag(guard == Some(GuardType::Crc64), Self::CRC64)
                | flag(has_reference_tag, Self::REFERENCE_TAG)
                | (u32::from(format.metadata_bytes) << Self::METADATA_BYTES_SHIFT),
        )
    }

    /// Returns the same for a namespace that may be a path.
    pub(crate) fn path_if(self, is_path: bool) -> Self {
        Self(self.0 | if is_path { Self::PATH } else { 0 })
    }

    #[inline(always)]
    pub(crate) fn is_path(self) -> bool {
        self.has(Self::PATH)
    }

    #[inline(always)]
    fn has(self, flags: u32) -> bool {
        self.0 & flags != 0
    }

    /// Returns the format, or `None` if it is unsupported or the namespace is stale.
    #[inline(always)]
    pub(crate) fn format(self) -> Option<IoFormat> {
        self.unpack((self.0 & Self::BLOCK_SHIFT_MASK) as u8)
    }

    /// As [`Self::format`], but also `None` if requests have to take the slow path.
    ///
    /// They do if there are metadata, write streams or injected faults, and during an unbind.
    #[inline(always)]
    pub(crate) fn fast_path_format(self) -> Option<IoFormat> {
        // The low byte includes `SLOW_PATH`, with which it is no valid block shift.
        self.unpack(self.0 as u8)
    }

    /// Returns how much `command` transfers if it is a Read or a Write that may take the fast path.
    #[inline(always)]
    pub(crate) fn fast_path_length(self, command: &Command) -> Option<u64> {
        DataLength::of_read_write(command, self.fast_path_format()?.block_size)
    }

    #[inline(always)]
    fn unpack(self, block_shift: u8) -> Option<IoFormat> {
        Some(IoFormat {
            block_size: BlockSize::from_shift(block_shift)?,
            has_sgls: self.has_sgls(),
            deallocates_to_zeroes: self.has(Self::DEALLOCATES_TO_ZEROES),
            zeroes_by_discard: self.has(Self::ZEROES_BY_DISCARD),
            metadata_bytes: (self.0 >> Self::METADATA_BYTES_SHIFT) as u8,
            protection: self.has(Self::CRC16 | Self::CRC64).then_some(Protection {
                guard: if self.has(Self::CRC64) {
                    GuardType::Crc64
                } else {
                    GuardType::Crc16
                },
                has_reference_tag: self.has(Self::REFERENCE_TAG),
            }),
        })
    }

    /// Returns whether commands may use SGLs. That is known even if the format is unsupported.
    #[inline(always)]
    pub(crate) fn has_sgls(self) -> bool {
        self.has(Self::SGLS)
    }

    pub(crate) fn has_metadata_sgls(self) -> bool {
        self.has(Self::METADATA_SGLS)
    }

    pub(crate) fn injects_faults(self) -> bool {
        self.has(Self::FAULTS)
    }

    #[inline(always)]
    pub(crate) fn is_stale(self) -> bool {
        self.has(Self::STALE.0)
    }
}
