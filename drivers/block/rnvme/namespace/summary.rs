// SPDX-License-Identifier: GPL-2.0

//! What the I/O path needs to know about a namespace, in one word.

use super::Shape;
use nvme_proto::{
    block::BlockSize,
    protection::{
        Guard,
        Protection, //
    },
};

/// What it takes to make a command for a namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct IoFormat {
    pub(crate) block_size: BlockSize,
    pub(crate) has_sgls: bool,
    pub(crate) deallocates_to_zeroes: bool,
    /// Whether a discard takes the place of Write Zeroes.
    pub(crate) zeroes_by_discard: bool,
    /// For each block.
    pub(crate) metadata_bytes: u8,
    pub(crate) protection: Option<Protection>,
}

/// A [`Shape`] and more, packed so that it takes one load and no lock.
#[derive(Clone, Copy)]
pub(crate) struct Summary(pub(super) u32);

impl Summary {
    /// The base-2 logarithm of the block size, or zero if there is no block I/O.
    const SHIFT: u32 = 0x7f;
    /// A read or a write takes more than its address and its data. Since this puts the low byte
    /// out of the range of block sizes, I/O without it pays for no test.
    const EXTRAS: u32 = 1 << 7;
    const SGLS: u32 = 1 << 8;
    const DEALLOCATES: u32 = 1 << 9;
    const DISCARDS: u32 = 1 << 10;
    const METADATA_SGLS: u32 = 1 << 11;
    const CRC16: u32 = 1 << 12;
    const CRC64: u32 = 1 << 13;
    const REFERENCE_TAG: u32 = 1 << 14;
    const FAULTS: u32 = 1 << 15;
    const METADATA_SHIFT: u32 = 16;

    /// The NSID stands for other media or for none.
    pub(super) const RETIRED: Self = Self(1 << 31);

    /// For the commands of a controller, whose faults are always looked for.
    pub(crate) const NO_DISK: Self = Self(Self::EXTRAS | Self::FAULTS);

    pub(super) fn new(shape: &Shape, injects_faults: bool, is_closed: bool) -> Self {
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        let has_streams = shape.config.limits.streams.count != 0;
        let common = flag(shape.has_sgls, Self::SGLS)
            | flag(shape.has_metadata_sgls, Self::METADATA_SGLS)
            | flag(injects_faults, Self::FAULTS | Self::EXTRAS)
            // Only the slow path refuses users' commands.
            | flag(is_closed, Self::EXTRAS);
        Self(shape.format.map_or(common, |format| {
            let guard = format.protection.map(|it| it.guard);
            common
                | u32::from(format.block_size.shift())
                | flag(has_streams || format.metadata_bytes != 0, Self::EXTRAS)
                | flag(format.deallocates_to_zeroes, Self::DEALLOCATES)
                | flag(format.zeroes_by_discard, Self::DISCARDS)
                | flag(guard == Some(Guard::Crc16), Self::CRC16)
                | flag(guard == Some(Guard::Crc64), Self::CRC64)
                | flag(
                    format.protection.is_some_and(|it| it.has_reference_tag),
                    Self::REFERENCE_TAG,
                )
                | (u32::from(format.metadata_bytes) << Self::METADATA_SHIFT)
        }))
    }

    #[inline(always)]
    fn has(self, flags: u32) -> bool {
        self.0 & flags != 0
    }

    /// Returns the format, or `None` if the namespace takes no I/O.
    #[inline(always)]
    pub(crate) fn format(self) -> Option<IoFormat> {
        self.with_shift((self.0 & Self::SHIFT) as u8)
    }

    /// As [`Self::format`], but also `None` if there are metadata, write streams or injected faults,
    /// or if the controller is being unbound.
    #[inline(always)]
    pub(crate) fn plain_format(self) -> Option<IoFormat> {
        self.with_shift(self.0 as u8)
    }

    #[inline(always)]
    fn with_shift(self, shift: u8) -> Option<IoFormat> {
        Some(IoFormat {
            block_size: BlockSize::from_shift(shift)?,
            has_sgls: self.has_sgls(),
            deallocates_to_zeroes: self.has(Self::DEALLOCATES),
            zeroes_by_discard: self.has(Self::DISCARDS),
            metadata_bytes: (self.0 >> Self::METADATA_SHIFT) as u8,
            protection: self.has(Self::CRC16 | Self::CRC64).then_some(Protection {
                guard: if self.has(Self::CRC64) {
                    Guard::Crc64
                } else {
                    Guard::Crc16
                },
                has_reference_tag: self.has(Self::REFERENCE_TAG),
            }),
        })
    }

    /// Tells whether commands may use SGLs, whatever the format.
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
    pub(crate) fn is_retired(self) -> bool {
        self.has(Self::RETIRED.0)
    }
}
