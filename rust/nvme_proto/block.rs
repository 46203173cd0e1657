// SPDX-License-Identifier: GPL-2.0

//! Namespace identifiers, logical block sizes and ranges of logical blocks.

use core::{
    fmt,
    num::NonZeroU32, //
};

use crate::SECTOR_SHIFT;

/// A Namespace Identifier (NSID) that names one namespace. It is never zero, and never the
/// broadcast value 0xffffffff.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nsid(NonZeroU32);

impl Nsid {
    /// Returns `None` if `raw` does not name a single namespace.
    #[inline]
    pub fn new(raw: u32) -> Option<Self> {
        NonZeroU32::new(raw).filter(|_| raw != u32::MAX).map(Self)
    }

    /// Returns the identifier as a number.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0.get()
    }
}

impl fmt::Display for Nsid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.get().fmt(f)
    }
}

/// The size of a logical block: a power of two from 512 bytes to 64 KiB.
///
/// No shift in the methods below can wrap for a size in that range. They use `wrapping_*` only so
/// that the I/O path has no overflow check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockSize {
    /// The base-2 logarithm of the size in bytes.
    shift: u8,
}

impl BlockSize {
    /// Makes a block size from its base-2 logarithm (LBADS). Returns `None` if it is out of range.
    #[inline]
    pub fn from_shift(shift: u8) -> Option<Self> {
        matches!(shift, 9..=16).then_some(Self { shift })
    }

    /// Returns the base-2 logarithm of the size in bytes.
    #[inline]
    pub fn shift(self) -> u8 {
        self.shift
    }

    /// Returns the size in bytes.
    #[inline]
    pub fn bytes(self) -> u32 {
        1u32.wrapping_shl(self.shift.into())
    }

    /// Returns the size in 512-byte sectors.
    #[inline]
    pub(crate) fn sectors(self) -> u32 {
        self.bytes() >> SECTOR_SHIFT
    }

    /// Returns the logical block address (LBA) of the block that holds the 512-byte `sector`.
    #[inline]
    pub fn lba(self, sector: u64) -> u64 {
        sector.wrapping_shr(u32::from(self.shift).wrapping_sub(SECTOR_SHIFT))
    }

    /// Returns the first 512-byte sector of block `lba`, or `None` if that overflows.
    pub fn sector(self, lba: u64) -> Option<u64> {
        lba.checked_mul(self.sectors().into())
    }

    /// Returns the number of whole blocks in `bytes`.
    #[inline]
    pub fn blocks(self, bytes: u32) -> u32 {
        bytes.wrapping_shr(self.shift.into())
    }
}

/// A range of logical blocks that one Read, Write or Write Zeroes command can address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LbaRange {
    /// Starting LBA (SLBA).
    pub(crate) slba: u64,
    /// Number of Logical Blocks (NLB), 0's based.
    pub(crate) nlb: u16,
}

impl LbaRange {
    /// The largest number of blocks that the 16-bit NLB field can express.
    pub const MAX_BLOCKS: u32 = 1 << 16;

    /// Returns `None` unless `blocks` is from 1 to [`Self::MAX_BLOCKS`].
    #[inline]
    pub fn new(slba: u64, blocks: u32) -> Option<Self> {
        // Zero wraps to a value that is out of range, so one comparison tests both ends.
        let nlb = u16::try_from(blocks.wrapping_sub(1)).ok()?;
        Some(Self { slba, nlb })
    }
}
