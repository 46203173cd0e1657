// SPDX-License-Identifier: GPL-2.0

//! The Identify data structures of the Zoned Namespace Command Set.

use core::num::NonZeroU32;

use super::{
    block_format::format_index,
    controller::size_limit,
    field::{
        byte,
        field,
        le16,
        le32, //
    },
    Data,
    Unsupported, //
};
use crate::{
    block::BlockSize,
    command::opcode,
    passthrough::{
        EffectsLog,
        QueueType, //
    },
};

/// The controller's data for the Zoned Namespace Command Set, which all its zoned namespaces share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZonedController {
    /// The Commands Supported and Effects log of this command set.
    pub effects: EffectsLog,
    /// Zone Append Size Limit (ZASL) in 512-byte sectors, or `None` if only MDTS applies.
    max_append_sectors: Option<NonZeroU32>,
}

impl ZonedController {
    /// Parses the data of [`Identify::ZonedController`](super::Identify::ZonedController).
    pub fn parse(data: &Data, effects: EffectsLog) -> Self {
        Self {
            effects,
            max_append_sectors: size_limit(byte::<0>(data)),
        }
    }
}

/// The zone geometry and zone limits of a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZonedNamespace {
    /// The size of a zone in blocks (ZSZE).
    blocks: u64,
    /// Zone Operation Characteristics (ZOC). Each bit lets the controller change zones by itself.
    characteristics: u16,
    /// How many zones may be open (MOR), or zero if there is no limit.
    pub(crate) max_open: u32,
    /// How many zones may be active (MAR), or zero if there is no limit.
    pub(crate) max_active: u32,
    /// The controller's Zone Append Size Limit (ZASL), in 512-byte sectors.
    pub(crate) max_append_sectors: Option<NonZeroU32>,
    /// Whether Zone Append is supported. Without it the disk is read-only.
    pub(super) can_append: bool,
}

impl ZonedNamespace {
    /// Parses the data of [`Identify::ZonedNamespace`](super::Identify::ZonedNamespace). `base` is
    /// the same namespace's Identify Namespace, which selects the LBA format.
    pub fn parse(data: &Data, base: &Data, controller: &ZonedController) -> Self {
        // Each LBA Format Extension starts with its Zone Size (ZSZE).
        let extensions = field::<[[u64; 2]; 64], 2816>(data);
        let current = extensions.get(usize::from(format_index(base)));
        let append = controller
            .effects
            .get(QueueType::Io, opcode::io::ZONE_APPEND);
        // MAR and MOR are 0's based, and all ones means "no limit". Adding one wraps that to zero.
        let (mar, mor) = (le32::<4>(data), le32::<8>(data));
        Self {
            blocks: current.map_or(0, |&[zsze, _]| u64::from_le(zsze)),
            characteristics: le16::<0>(data),
            // Every open zone is also active, so the block layer rejects a higher open limit.
            max_open: if mor == u32::MAX { mor } else { mor.min(mar) }.wrapping_add(1),
            max_active: mar.wrapping_add(1),
            max_append_sectors: controller.max_append_sectors,
            can_append: append.is_supported(),
        }
    }

    /// Returns the size of a zone in sectors, if the block layer can use such zones.
    pub(crate) fn sectors(&self, block_size: BlockSize) -> Result<u32, Unsupported> {
        if self.characteristics != 0 {
            return Err(Unsupported::ZoneCharacteristics(self.characteristics));
        }
        u32::try_from(self.blocks)
            .ok()
            .and_then(|blocks| blocks.checked_mul(block_size.sectors()))
            .filter(|sectors| sectors.is_power_of_two())
            .ok_or(Unsupported::ZoneSize(self.blocks))
    }
}
