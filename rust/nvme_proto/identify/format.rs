// SPDX-License-Identifier: GPL-2.0

//! The blocks of a namespace of the NVM Command Set.

use core::{
    fmt,
    num::NonZeroU32, //
};

use super::{
    field::{
        byte,
        le16,
        le32,
        le64,
        zeros_based, //
    },
    layout::Guards,
    Data,
    Zones, //
};
use crate::{
    bit,
    block::BlockSize,
    protection::Metadata,
    regs::Version,
    status::Status, //
};

/// A format that can serve block I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The size of a logical block.
    pub block_size: BlockSize,
    /// The size of the namespace (NSZE) in 512-byte sectors.
    pub sectors: u64,
    /// Whether Write Zeroes may deallocate, because such blocks then read as zeroes (DLFEAT).
    pub deallocates_to_zeroes: bool,
    /// What each block carries besides its data.
    pub metadata: Option<Metadata>,
    pub(crate) zones: Option<Zones>,
    pub(crate) granules: Granules,
}

/// The sizes that a namespace works best with, in blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Granules {
    /// What a power failure cannot tear (NAWUPF).
    pub(crate) atomic: u32,
    /// What such a write must not straddle (NABSPF), or zero if nothing.
    pub(crate) atomic_boundary: u32,
    /// Whether those boundaries are offset from block 0 (NABO), which Linux cannot express.
    pub(crate) atomic_is_offset: bool,
    /// The least that is written without a read first (NPWG).
    pub(crate) write: u32,
    /// NOWS, or zero if not reported.
    pub(crate) optimal_write: u32,
    /// The larger of the preferred granularity and alignment of deallocation.
    pub(crate) deallocate: u32,
    /// What I/O should not straddle (NOIOB), or zero if not reported.
    pub(crate) boundary: u32,
}

impl Format {
    /// Parses Identify Namespace.
    pub(super) fn parse(
        data: &Data,
        version: Version,
        nvm: Option<NvmNamespace>,
        guards: Guards,
    ) -> Result<Self, Unsupported> {
        let [ms_low, ms_high, lbads, _] = current_lba_format(data)?;
        let block_size = BlockSize::from_shift(lbads).ok_or(Unsupported::BlockSize(lbads))?;
        let metadata = Metadata::new(
            u16::from_le_bytes([ms_low, ms_high]),
            bit(byte::<26>(data), 4),
            byte::<29>(data),
            guards.of(format_index(data)),
        );

        // Offsets into a block device are signed 64-bit numbers of bytes.
        let nsze = le64::<0>(data);
        let bytes = nsze
            .checked_mul(block_size.bytes().into())
            .filter(|&bytes| i64::try_from(bytes).is_ok())
            .ok_or(Unsupported::Capacity)?;

        let dlfeat = byte::<33>(data);
        Ok(Self {
            block_size,
            sectors: bytes >> crate::SECTOR_SHIFT,
            deallocates_to_zeroes: dlfeat & 0b111 == 0b001 && bit(dlfeat, 3),
            metadata,
            zones: None,
            granules: Granules::parse(data, version, nvm.unwrap_or_default()),
        })
    }
}

/// Returns which LBA format the namespace has (FLBAS), from 0 to 63.
pub(super) fn format_index(data: &Data) -> u8 {
    let flbas = byte::<26>(data);
    (flbas & 0x0f) | ((flbas & 0x60) >> 1)
}

/// Returns the "LBA Format" data structure that FLBAS selects.
pub(super) fn current_lba_format(data: &Data) -> Result<[u8; 4], Unsupported> {
    const TABLE: usize = 128;

    let index = format_index(data);
    // NLBAF is 0's based. The NULBAF formats with unique attributes come after those.
    let last = byte::<25>(data).saturating_add(byte::<82>(data));

    let offset = usize::from(index).saturating_mul(4).saturating_add(TABLE);
    match data.get(offset..).and_then(<[u8]>::first_chunk) {
        Some(&entry) if index <= last => Ok(entry),
        _ => Err(Unsupported::FormatIndex(index)),
    }
}

impl Granules {
    fn parse(data: &Data, version: Version, nvm: NvmNamespace) -> Self {
        let nsfeat = byte::<24>(data);
        // OPTPERF says which fields are valid. Its second bit came with revision 2.1.
        let has_short = bit(nsfeat, 4);
        let has_long = bit(nsfeat, 5) && version.at_least(2, 1);
        let has_any = has_short || has_long;
        let atomic_is_offset = le16::<42>(data) != 0;
        let has_atomic = bit(nsfeat, 1) && le16::<36>(data) != 0 && !atomic_is_offset;

        let or_one = |valid, field: u16| if valid { zeros_based(field) } else { 1 };
        let long = |field: Option<NonZeroU32>| field.filter(|_| has_long).map(NonZeroU32::get);
        let npdg = long(nvm.npdgl).unwrap_or(or_one(has_short, le16::<68>(data)));
        let npda = long(nvm.npdal).unwrap_or(or_one(has_any, le16::<70>(data)));

        Self {
            atomic: or_one(has_atomic, le16::<36>(data)),
            atomic_boundary: match le16::<44>(data) {
                nabspf @ 1.. if has_atomic => zeros_based(nabspf),
                _ => 0,
            },
            atomic_is_offset,
            write: or_one(has_any, le16::<64>(data)),
            optimal_write: match le16::<72>(data) {
                nows @ 1.. if has_any => zeros_based(nows),
                _ => 0,
            },
            deallocate: npdg.max(npda),
            boundary: le16::<46>(data).into(),
        }
    }
}

/// What the NVM Command Set's own Identify Namespace adds to a [`Format`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NvmNamespace {
    /// The large form of NPDG. Not 0's based.
    npdgl: Option<NonZeroU32>,
    /// The large form of NPDA. Not 0's based.
    npdal: Option<NonZeroU32>,
    pub(super) guards: Guards,
}

impl NvmNamespace {
    /// Parses the answer to [`Identify::NvmNamespace`](super::Identify::NvmNamespace).
    pub fn parse(data: &Data) -> Self {
        Self {
            npdgl: NonZeroU32::new(le32::<268>(data)),
            npdal: NonZeroU32::new(le32::<284>(data)),
            guards: Guards::parse(data),
        }
    }
}

/// Why block I/O is not possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsupported {
    /// Each block carries this many bytes of metadata, which the host has no way to supply.
    Metadata(u16),
    /// The namespace is zoned, and the host has no zones or has not been told of them.
    Zoned,
    /// The namespace is zoned, and the controller refused to say how.
    ZonesRefused(Status),
    /// Zones have this many blocks, which is too many or no power of two.
    ZoneSize(u64),
    /// There are this many zones, which is too many.
    ZoneCount(u64),
    /// Zones may change by themselves, in the ways that these bits stand for.
    ZoneCharacteristics(u16),
    /// The namespace has this other Command Set Identifier.
    CommandSet(u8),
    /// The controller has several command sets and did not say which the namespace has.
    UnknownCommandSet,
    /// Blocks are too small or too large. This is the base-2 logarithm of their size.
    BlockSize(u8),
    /// The namespace claims to have this format, which is not in its table.
    FormatIndex(u8),
    /// The namespace claims to hold 2^63 bytes or more.
    Capacity,
    /// A command can move only this many bytes, which is less than a block or a page of the host.
    TransferSize(u32),
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Metadata(bytes) => write!(f, "{bytes} bytes of metadata per block"),
            Self::Zoned => f.write_str("zoned namespace"),
            Self::ZonesRefused(status) => write!(f, "zones not identified: {status}"),
            Self::ZoneSize(blocks) => write!(f, "zones of {blocks} blocks"),
            Self::ZoneCount(count) => write!(f, "{count} zones"),
            Self::ZoneCharacteristics(bits) => write!(f, "zone characteristics {bits:#x}"),
            Self::CommandSet(csi) => write!(f, "command set {csi}"),
            Self::UnknownCommandSet => f.write_str("command set not reported"),
            Self::BlockSize(shift) => write!(f, "block size 2^{shift}"),
            Self::FormatIndex(index) => write!(f, "undefined LBA format {index}"),
            Self::Capacity => f.write_str("capacity out of range"),
            Self::TransferSize(bytes) => write!(f, "transfers limited to {bytes} bytes"),
        }
    }
}
