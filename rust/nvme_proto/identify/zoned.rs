// SPDX-License-Identifier: GPL-2.0

//! The Identify data structures of the Zoned Namespace Command Set.

use core::num::NonZeroU32;

use super::{
    controller::size_limit,
    field::{
        byte,
        field,
        le16,
        le32, //
    },
    format::format_index,
    Data,
    Unsupported, //
};
use crate::{
    block::BlockSize,
    command::opcode,
    passthrough::{
        EffectsLog,
        Queue, //
    },
};

/// What a controller can do in any zoned namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZonedController {
    /// The effects of the commands of this set.
    pub effects: EffectsLog,
    /// ZASL.
    max_append_sectors: Option<NonZeroU32>,
}

impl ZonedController {
    /// Parses the answer to [`Identify::ZonedController`](super::Identify::ZonedController).
    pub fn parse(data: &Data, effects: EffectsLog) -> Self {
        Self {
            effects,
            max_append_sectors: size_limit(byte::<0>(data)),
        }
    }
}

/// How a namespace is divided into zones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zones {
    /// The size of a zone in blocks (ZSZE).
    blocks: u64,
    /// Zone Operation Characteristics (ZOC), each of which lets zones change by themselves.
    characteristics: u16,
    /// How many zones may be open, or zero for all (MOR).
    pub(crate) max_open: u32,
    /// How many zones may be active, or zero for all (MAR).
    pub(crate) max_active: u32,
    pub(crate) max_append_sectors: Option<NonZeroU32>,
    /// Whether there is Zone Append. Linux writes to no zoned disk without it.
    pub(super) can_append: bool,
}

impl Zones {
    /// Parses the answer to [`Identify::ZonedNamespace`](super::Identify::ZonedNamespace), given
    /// Identify Namespace as `base`.
    pub fn parse(data: &Data, base: &Data, controller: &ZonedController) -> Self {
        let extensions = field::<[[u64; 2]; 64], 2816>(data);
        let current = extensions.get(usize::from(format_index(base)));
        let append = controller.effects.get(Queue::Io, opcode::io::ZONE_APPEND);
        // Both limits are 0's based, and all ones stands for none.
        let (mar, mor) = (le32::<4>(data), le32::<8>(data));
        Self {
            blocks: current.map_or(0, |&[zsze, _]| u64::from_le(zsze)),
            characteristics: le16::<0>(data),
            // An open zone is active, and the block layer refuses limits that say otherwise.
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
