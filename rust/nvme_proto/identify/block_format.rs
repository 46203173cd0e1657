// SPDX-License-Identifier: GPL-2.0

//! The format of a namespace as block I/O uses it, from Identify Namespace.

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
    lba_format::GuardTypes,
    Data,
    ZonedNamespace, //
};
use crate::{
    bit,
    block::BlockSize,
    protection::Metadata,
    regs::Version,
    status::Status, //
};

/// The block size, capacity and I/O sizes of a namespace whose LBA format is valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockFormat {
    /// The size of a logical block.
    pub block_size: BlockSize,
    /// The size of the namespace (NSZE) in 512-byte sectors.
    pub sectors: u64,
    /// Whether Write Zeroes may deallocate, because such blocks then read as zeroes (DLFEAT).
    pub deallocates_to_zeroes: bool,
    /// The metadata of each block, if there is any.
    pub metadata: Option<Metadata>,
    /// The zone geometry, if the namespace is zoned.
    pub(crate) zones: Option<ZonedNamespace>,
    pub(crate) io_sizes: IoSizes,
}

/// The atomic and preferred I/O sizes of a namespace, in logical blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IoSizes {
    /// The largest write that is atomic across a power failure (NAWUPF).
    pub(crate) atomic: u32,
    /// The boundary that an atomic write must not cross (NABSPF), or zero if there is none.
    pub(crate) atomic_boundary: u32,
    /// Whether the atomic boundaries are offset from block 0 (NABO), which Linux cannot express.
    pub(crate) atomic_is_offset: bool,
    /// Namespace Preferred Write Granularity (NPWG).
    pub(crate) write: u32,
    /// Namespace Optimal Write Size (NOWS), or zero if it is not reported.
    pub(crate) optimal_write: u32,
    /// The larger of the preferred deallocate granularity (NPDG) and alignment (NPDA).
    pub(crate) deallocate: u32,
    /// Namespace Optimal I/O Boundary (NOIOB), or zero if it is not reported.
    pub(crate) boundary: u32,
}

impl BlockFormat {
    /// Parses Identify Namespace.
    pub(super) fn parse(
        data: &Data,
        version: Version,
        nvm: Option<NvmNamespace>,
        guard_types: GuardTypes,
    ) -> Result<Self, Unsupported> {
        let [ms_low, ms_high, lbads, _] = current_lba_format(data)?;
        let block_size = BlockSize::from_shift(lbads).ok_or(Unsupported::BlockSize(lbads))?;
        let (flbas, dps) = (byte::<26>(data), byte::<29>(data));
        let metadata = Metadata::new(
            u16::from_le_bytes([ms_low, ms_high]),
            bit(flbas, 4),
            dps,
            guard_types.of(format_index(data)),
        );

        // The kernel holds byte offsets into a block device in a signed 64-bit number.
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
            io_sizes: IoSizes::parse(data, version, nvm.unwrap_or_default()),
        })
    }
}

/// Returns the index of the current LBA format (FLBAS), from 0 to 63.
pub(super) fn format_index(data: &Data) -> u8 {
    let flbas = byte::<26>(data);
    (flbas & 0x0f) | ((flbas & 0x60) >> 1)
}

/// Returns the "LBA Format" data structure that FLBAS selects.
pub(super) fn current_lba_format(data: &Data) -> Result<[u8; 4], Unsupported> {
    const TABLE_OFFSET: usize = 128;

    let index = format_index(data);
    // NLBAF is 0's based. NULBAF further formats with unique attributes follow those formats.
    let (nlbaf, nulbaf) = (byte::<25>(data), byte::<82>(data));
    let last = nlbaf.saturating_add(nulbaf);

    let offset = usize::from(index)
        .saturating_mul(4)
        .saturating_add(TABLE_OFFSET);
    match data.get(offset..).and_then(<[u8]>::first_chunk) {
        Some(&entry) if index <= last => Ok(entry),
        _ => Err(Unsupported::FormatIndex(index)),
    }
}

impl IoSizes {
    fn parse(data: &Data, version: Version, nvm: NvmNamespace) -> Self {
        let nsfeat = byte::<24>(data);
        let nawupf = le16::<36>(data);
        let nabo = le16::<42>(data);
        let nabspf = le16::<44>(data);
        let noiob = le16::<46>(data);
        let npwg = le16::<64>(data);
        let npdg = le16::<68>(data);
        let npda = le16::<70>(data);
        let nows = le16::<72>(data);

        // NSFEAT.OPTPERF says which of the preferred sizes are valid. Its second bit, for the
        // large (32-bit) fields, was added in revision 2.1.
        let has_small = bit(nsfeat, 4);
        let has_large = bit(nsfeat, 5) && version.at_least(2, 1);
        let has_any = has_small || has_large;
        let has_atomic = bit(nsfeat, 1) && nawupf != 0 && nabo == 0;

        let or_one = |valid, field: u16| if valid { zeros_based(field) } else { 1 };
        let deallocate_granularity = match nvm.npdgl {
            Some(npdgl) if has_large => npdgl.get(),
            _ => or_one(has_small, npdg),
        };
        let deallocate_alignment = match nvm.npdal {
            Some(npdal) if has_large => npdal.get(),
            _ => or_one(has_any, npda),
        };

        Self {
            atomic: or_one(has_atomic, nawupf),
            atomic_boundary: match nabspf {
                1.. if has_atomic => zeros_based(nabspf),
                _ => 0,
            },
            atomic_is_offset: nabo != 0,
            write: or_one(has_any, npwg),
            optimal_write: match nows {
                1.. if has_any => zeros_based(nows),
                _ => 0,
            },
            deallocate: deallocate_granularity.max(deallocate_alignment),
            boundary: noiob.into(),
        }
    }
}

/// The fields that the NVM Command Set's specific Identify Namespace adds to a [`BlockFormat`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NvmNamespace {
    /// Namespace Preferred Deallocate Granularity Large (NPDGL). It is not 0's based.
    npdgl: Option<NonZeroU32>,
    /// Namespace Preferred Deallocate Alignment Large (NPDAL). It is not 0's based.
    npdal: Option<NonZeroU32>,
    pub(super) guard_types: GuardTypes,
}

impl NvmNamespace {
    /// Parses the data of [`Identify::NvmNamespace`](super::Identify::NvmNamespace).
    pub fn parse(data: &Data) -> Self {
        Self {
            npdgl: NonZeroU32::new(le32::<268>(data)),
            npdal: NonZeroU32::new(le32::<284>(data)),
            guard_types: GuardTypes::parse(data),
        }
    }
}

/// Why a namespace cannot be used for block I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsupported {
    /// Each block has this many bytes of metadata, which the block layer cannot supply.
    Metadata(u16),
    /// The namespace is zoned, and either the kernel has no support for zones or the zoned Identify
    /// data was not read.
    Zoned,
    /// The namespace is zoned, and a command for its zoned Identify data failed with this status.
    ZonedIdentifyFailed(Status),
    /// A zone has this many blocks, which is too many or not a power of two.
    ZoneSize(u64),
    /// The namespace has this many zones, which is too many.
    ZoneCount(u64),
    /// The Zone Operation Characteristics (ZOC) have these bits set, so zones may change without a
    /// command from the host.
    ZoneCharacteristics(u16),
    /// The namespace has this Command Set Identifier, which is neither NVM nor Zoned Namespace.
    CommandSet(u8),
    /// The controller has several command sets and did not say which the namespace has.
    UnknownCommandSet,
    /// Blocks are too small or too large. This is the base-2 logarithm of their size.
    BlockSize(u8),
    /// FLBAS selects this LBA format, which the namespace does not define.
    FormatIndex(u8),
    /// The namespace claims to hold 2^63 bytes or more.
    Capacity,
    /// A command can transfer only this many bytes, which is less than a block or a host page.
    TransferSize(u32),
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Metadata(bytes) => write!(f, "{bytes} bytes of metadata per block"),
            Self::Zoned => f.write_str("zoned namespace"),
            Self::ZonedIdentifyFailed(status) => write!(f, "zones not identified: {status}"),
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
