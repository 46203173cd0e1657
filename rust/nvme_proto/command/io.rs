// SPDX-License-Identifier: GPL-2.0

//! Commands of the NVM Command Set.

use zerocopy_derive::{
    FromBytes,
    Immutable,
    IntoBytes, //
};

use super::{
    opcode::io as opcode,
    Command, //
};
use crate::block::{
    LbaRange,
    Nsid, //
};

/// The optional fields in dwords 12 and 13 of a Read or Write command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RwOptions {
    /// Force Unit Access (FUA): complete only once the data is on non-volatile media.
    pub fua: bool,
    /// Limited Retry (LR): give up early rather than try every means of recovery.
    pub limited_retry: bool,
    /// How the host expects to access the data.
    pub access: AccessHint,
}

/// A value for the Dataset Management field in dword 13 of a Read or Write command.
///
/// Bits 3:0 are the Access Frequency and bits 5:4 are the Access Latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AccessHint {
    /// No information is given.
    #[default]
    Unknown = 0x00,
    /// The read is speculative, as in read-ahead.
    Prefetch = 0x07,
    /// The data is read and written frequently, and needs the lowest possible latency.
    FrequentLowLatency = 0x35,
    /// The data is accessed with typical frequency, and needs the lowest possible latency.
    LowLatency = 0x31,
}

impl Command {
    /// Makes a Read command.
    #[inline]
    pub const fn read(nsid: Nsid, range: LbaRange) -> Self {
        Self::on_range(opcode::READ, nsid, range, 0)
    }

    /// Makes a Write command.
    #[inline]
    pub const fn write(nsid: Nsid, range: LbaRange) -> Self {
        Self::on_range(opcode::WRITE, nsid, range, 0)
    }

    /// Sets the optional fields of a Read or Write command.
    #[inline]
    pub const fn add_rw_options(&mut self, options: RwOptions) {
        let cdw12 = ((options.limited_retry as u64) << 31) | ((options.fua as u64) << 30);
        let cdw13 = options.access as u64;
        self.0[6] |= ((cdw13 << 32) | cdw12).to_le();
    }

    /// Makes a Flush command. It covers only writes that have already completed.
    #[inline]
    pub const fn flush(nsid: Nsid) -> Self {
        Self::new(opcode::FLUSH, nsid.get(), [0; 4])
    }

    /// Makes a Write Zeroes command.
    ///
    /// `deallocate` (DEAC) lets the drive free the blocks. Set it only if
    /// [deallocated blocks read as zeroes](crate::identify::BlockFormat::deallocates_to_zeroes).
    #[inline]
    pub const fn write_zeroes(nsid: Nsid, range: LbaRange, deallocate: bool) -> Self {
        let control = (deallocate as u32) << 25;
        Self::on_range(opcode::WRITE_ZEROES, nsid, range, control)
    }

    /// Makes a Dataset Management command that deallocates the first `ranges` [`DsmRange`]s of its
    /// buffer. Returns `None` unless `ranges` is from 1 to [`DsmRange::MAX`].
    #[inline]
    pub fn deallocate(nsid: Nsid, ranges: usize) -> Option<Self> {
        /// Attribute - Deallocate.
        const AD: u32 = 1 << 2;

        // NR is 0's based.
        let nr = u8::try_from(ranges.checked_sub(1)?).ok()?;
        let dwords = [nr.into(), AD, 0, 0];
        Some(Self::new(opcode::DATASET_MANAGEMENT, nsid.get(), dwords))
    }

    /// Makes a command that addresses a range of blocks. `control` holds the upper half of dword
    /// 12, already shifted into place.
    #[inline]
    const fn on_range(opcode: u8, nsid: Nsid, range: LbaRange, control: u32) -> Self {
        let LbaRange { slba, nlb } = range;
        let cdw12 = control | nlb as u32;
        let dwords = [slba as u32, (slba >> 32) as u32, cdw12, 0];
        Self::new(opcode, nsid.get(), dwords)
    }
}

/// One "Range Definition" in the buffer of a Dataset Management command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct DsmRange {
    /// Context Attributes, which the driver leaves zero.
    attributes: u32,
    /// Length in logical blocks.
    blocks: u32,
    /// Starting LBA.
    slba: u64,
}

const _: () = assert!(size_of::<DsmRange>() == 16);

impl DsmRange {
    /// The largest number of ranges in a command.
    ///
    /// Some drives fetch this many whatever the command says, so give every buffer this many and
    /// zero the unused ones.
    pub const MAX: usize = 256;

    /// Makes a range of `blocks` blocks. Unlike other block counts, this one is not 0's based.
    #[inline]
    pub const fn new(slba: u64, blocks: u32) -> Self {
        Self {
            attributes: 0,
            blocks: blocks.to_le(),
            slba: slba.to_le(),
        }
    }
}
