// SPDX-License-Identifier: GPL-2.0

//! Flexible Data Placement, with which writes say what data belongs together.

use crate::{
    bit,
    block::Nsid,
    command::{
        feature,
        opcode::io as opcode,
        Command,
        Log, //
    },
    identify::field::{
        le16,
        le32,
        le64, //
    },
};

/// The most Placement Identifiers that are used. Linux numbers write streams from 1 to 255.
const MAX_IDS: usize = 255;
/// The sizes of the header of Reclaim Unit Handle Status, and of each of its descriptors.
const STATUS_HEADER: usize = 16;
const STATUS_DESCRIPTOR: usize = 32;

/// The size of the fixed part of an FDP Configuration Descriptor.
pub(crate) const CONFIGURATION_SIZE: usize = 64;

impl Command {
    /// Makes the command that asks whether an endurance group places data. See [`Search::new`].
    pub fn get_placement(endurance_group: u16) -> Self {
        Self::get_feature(feature::FLEXIBLE_DATA_PLACEMENT, endurance_group.into())
    }

    /// Makes the I/O command that fills `bytes` with Reclaim Unit Handle Status, for [`ids`].
    pub fn list_placements(nsid: Nsid, bytes: usize) -> Self {
        const HANDLE_STATUS: u32 = 0x1;

        let dwords = [HANDLE_STATUS, Self::numd(bytes), 0, 0];
        Self::new(opcode::IO_MANAGEMENT_RECEIVE, nsid.get(), dwords)
    }

    /// Has a Write command put its data with the rest of Placement Identifier `id`.
    pub fn place(&mut self, id: u16) {
        /// The Directive Type (DTYPE) for data placement.
        const DIRECTIVE: u32 = 0x2 << 20;

        self.add_to_dword::<12>(DIRECTIVE);
        self.add_to_dword::<13>(u32::from(id) << 16);
    }
}

/// A walk through the FDP Configurations log, whose entries differ in size, to the one in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Search {
    group: u16,
    offset: u32,
    to_skip: u8,
}

/// How far a [`Search`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// It goes on with another entry.
    Next(Search),
    /// The size of a reclaim unit in bytes, saturated.
    UnitSize(u32),
    /// The log is broken, or there are several reclaim groups, which streams cannot express.
    Unusable,
}

impl Search {
    /// Starts from the `result` of [`Command::get_placement`], or returns `None` if it is off.
    pub fn new(endurance_group: u16, result: u32) -> Option<Self> {
        const LOG_HEADER: u32 = 16;

        bit(result, 0).then_some(Self {
            group: endurance_group,
            offset: LOG_HEADER,
            to_skip: (result >> 8) as u8,
        })
    }

    /// Returns what to read next.
    pub fn log(self) -> Log {
        Log::PlacementConfiguration {
            group: self.group,
            offset: self.offset,
        }
    }

    /// Takes in what [`Self::log`] gave. A search ends after 256 steps at most.
    pub fn step(self, entry: &[u8]) -> Found {
        let size = le16::<0>(entry);
        if usize::from(size) < CONFIGURATION_SIZE || size % 4 != 0 {
            return Found::Unusable;
        }
        match (self.to_skip.checked_sub(1), le64::<16>(entry)) {
            (Some(to_skip), _) => Found::Next(Self {
                offset: self.offset.saturating_add(size.into()),
                to_skip,
                ..self
            }),
            (None, runs @ 1..) if le32::<4>(entry) <= 1 => {
                Found::UnitSize(runs.try_into().unwrap_or(u32::MAX))
            }
            (None, _) => Found::Unusable,
        }
    }
}

/// Returns the size of the list of placements to ask for, if a transfer may have `most` bytes.
pub fn list_bytes(most: usize) -> usize {
    most.min(STATUS_HEADER + MAX_IDS * STATUS_DESCRIPTOR)
}

/// Returns the Placement Identifiers in the answer to [`Command::list_placements`].
pub fn ids(list: &[u8]) -> impl Iterator<Item = u16> + '_ {
    let count = usize::from(le16::<14>(list)).min(MAX_IDS);
    let mut descriptors =
        crate::records::<STATUS_DESCRIPTOR>(list.get(STATUS_HEADER..).unwrap_or_default());
    (0..count).map_while(move |_| descriptors.next().map(|it| le16::<0>(it)))
}
