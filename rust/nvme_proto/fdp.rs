// SPDX-License-Identifier: GPL-2.0

//! Flexible Data Placement (FDP), which the block layer exposes as write streams.
//!
//! A write carries a Placement Identifier, and the drive stores data with the same identifier in
//! the same reclaim unit.

use crate::{
    bit,
    block::Nsid,
    command::{
        feature,
        opcode::io as opcode,
        Command,
        LogPage, //
    },
    identify::field::{
        le16,
        le32,
        le64, //
    },
};

/// The largest number of Placement Identifiers that are used. Linux numbers write streams from 1 to
/// 255.
const MAX_IDS: usize = 255;
/// The size of the header of the Reclaim Unit Handle Status data structure.
const STATUS_HEADER: usize = 16;
/// The size of each Reclaim Unit Handle Status Descriptor.
const STATUS_DESCRIPTOR: usize = 32;

/// The size of the fixed part of an FDP Configuration Descriptor.
pub(crate) const CONFIGURATION_SIZE: usize = 64;

impl Command {
    /// Makes the Get Features command that reports whether FDP is enabled in an endurance group.
    /// [`ConfigSearch::new`] decodes the result.
    pub fn get_fdp(endurance_group: u16) -> Self {
        Self::get_feature(feature::FLEXIBLE_DATA_PLACEMENT, endurance_group.into())
    }

    /// Makes the I/O Management Receive command that reads `bytes` of Reclaim Unit Handle Status,
    /// for [`placement_ids`].
    pub fn get_ruh_status(nsid: Nsid, bytes: usize) -> Self {
        const HANDLE_STATUS: u32 = 0x1;

        let dwords = [HANDLE_STATUS, Self::numd(bytes), 0, 0];
        Self::new(opcode::IO_MANAGEMENT_RECEIVE, nsid.get(), dwords)
    }

    /// Adds Placement Identifier `id` to a Write command, in the Directive Specific field.
    pub fn set_placement_id(&mut self, id: u16) {
        /// The Directive Type (DTYPE) for data placement.
        const DIRECTIVE: u32 = 0x2 << 20;

        self.add_to_dword::<12>(DIRECTIVE);
        self.add_to_dword::<13>(u32::from(id) << 16);
    }
}

/// A search for the active configuration in the FDP Configurations log.
///
/// The log's descriptors differ in size, so they are read one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConfigSearch {
    /// The Endurance Group Identifier.
    group: u16,
    /// The byte offset in the log of the next descriptor to read.
    offset: u32,
    /// The number of descriptors between that one and the active one.
    to_skip: u8,
}

/// The result of one step of a [`ConfigSearch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchStep {
    /// The search continues with the next descriptor.
    Next(ConfigSearch),
    /// The active configuration has this Reclaim Unit Nominal Size (RUNS) in bytes, saturated to 32
    /// bits.
    ReclaimUnitSize(u32),
    /// The log is malformed, or the configuration has several reclaim groups, which write streams
    /// cannot express.
    Unusable,
}

impl ConfigSearch {
    /// Starts a search from dword 0 of the completion of [`Command::get_fdp`]. Returns `None`
    /// if FDP is disabled.
    pub fn new(endurance_group: u16, result: u32) -> Option<Self> {
        const LOG_HEADER: u32 = 16;

        let is_enabled = bit(result, 0);
        if !is_enabled {
            return None;
        }
        let configuration_index = (result >> 8) as u8;
        Some(Self {
            group: endurance_group,
            offset: LOG_HEADER,
            to_skip: configuration_index,
        })
    }

    /// Returns the part of the log to read next.
    pub fn log(self) -> LogPage {
        LogPage::FdpConfiguration {
            group: self.group,
            offset: self.offset,
        }
    }

    /// Parses the descriptor that was read for [`Self::log`]. A search takes at most 256 steps.
    pub fn step(self, entry: &[u8]) -> SearchStep {
        let size = le16::<0>(entry);
        if usize::from(size) < CONFIGURATION_SIZE || size % 4 != 0 {
            return SearchStep::Unusable;
        }
        if let Some(to_skip) = self.to_skip.checked_sub(1) {
            return SearchStep::Next(Self {
                offset: self.offset.saturating_add(size.into()),
                to_skip,
                ..self
            });
        }
        let reclaim_groups = le32::<4>(entry);
        let unit_size = le64::<16>(entry);
        if reclaim_groups > 1 || unit_size == 0 {
            return SearchStep::Unusable;
        }
        SearchStep::ReclaimUnitSize(unit_size.try_into().unwrap_or(u32::MAX))
    }
}

/// Returns how many bytes of Reclaim Unit Handle Status to read, given the largest transfer.
pub fn ruh_status_bytes(max_bytes: usize) -> usize {
    max_bytes.min(STATUS_HEADER + MAX_IDS * STATUS_DESCRIPTOR)
}

/// Returns the Placement Identifiers in the data of [`Command::get_ruh_status`].
pub fn placement_ids(list: &[u8]) -> impl Iterator<Item = u16> + '_ {
    let count = usize::from(le16::<14>(list)).min(MAX_IDS);
    let mut descriptors =
        crate::records::<STATUS_DESCRIPTOR>(list.get(STATUS_HEADER..).unwrap_or_default());
    (0..count).map_while(move |_| descriptors.next().map(|descriptor| le16::<0>(descriptor)))
}
