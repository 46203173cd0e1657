// SPDX-License-Identifier: GPL-2.0

//! The commands of the Zoned Namespace Command Set, and the parser of zone reports.

use crate::{
    block::Nsid,
    command::{
        opcode::io as opcode,
        Command, //
    },
    identify::field::{
        byte,
        le64, //
    },
};

/// The Command Set Identifier (CSI) of the Zoned Namespace Command Set.
pub const CSI: u8 = 2;

/// The size of a report's header, and of each of its Zone Descriptors.
const ENTRY_SIZE: usize = 64;

/// A Zone Send Action (ZSA).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ZoneAction {
    /// Close the zone, which releases its open resource.
    Close,
    /// Make the zone full.
    Finish,
    /// Open the zone explicitly.
    Open,
    /// Make the zone empty.
    Reset,
    /// Make every zone empty.
    ResetAll,
}

impl Command {
    /// Turns a Write command that addresses the start of a zone into Zone Append. The result of its
    /// completion is the LBA at which the data was written.
    pub fn make_append(&mut self) {
        // The opcode can be changed by setting bits, without clearing any.
        const { assert!(opcode::WRITE | opcode::ZONE_APPEND == opcode::ZONE_APPEND) };

        self.add_to_dword::<0>(opcode::ZONE_APPEND.into());
    }

    /// Makes the Zone Management Send command that applies `action` to the zone at `slba`.
    pub fn manage_zone(nsid: Nsid, slba: u64, action: ZoneAction) -> Self {
        const SELECT_ALL: u32 = 1 << 8;

        let cdw13 = match action {
            ZoneAction::Close => 0x1,
            ZoneAction::Finish => 0x2,
            ZoneAction::Open => 0x3,
            ZoneAction::Reset => 0x4,
            ZoneAction::ResetAll => 0x4 | SELECT_ALL,
        };
        let dwords = [slba as u32, (slba >> 32) as u32, 0, cdw13];
        Self::new(opcode::ZONE_MANAGEMENT_SEND, nsid.get(), dwords)
    }

    /// Makes the Zone Management Receive command that reads `bytes` of a report on the zones from
    /// `slba` on, for [`parse_report`].
    pub fn report_zones(nsid: Nsid, slba: u64, bytes: usize) -> Self {
        /// Partial Report: the header counts only the zones that fit in the buffer, so the
        /// controller need not look at all the others.
        const PARTIAL: u32 = 1 << 16;

        let dwords = [slba as u32, (slba >> 32) as u32, Self::numd(bytes), PARTIAL];
        Self::new(opcode::ZONE_MANAGEMENT_RECEIVE, nsid.get(), dwords)
    }
}

/// Returns the size of a report on `zones` zones, limited to whole descriptors in `max_bytes`.
pub fn report_bytes(zones: u32, max_bytes: usize) -> usize {
    (zones as usize)
        .saturating_add(1)
        .min(max_bytes / ENTRY_SIZE)
        .saturating_mul(ENTRY_SIZE)
}

/// A Zone State (ZS).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ZoneState {
    /// Nothing has been written to the zone.
    Empty,
    /// A write has opened the zone.
    ImplicitlyOpen,
    /// [`ZoneAction::Open`] has opened the zone.
    ExplicitlyOpen,
    /// The zone is active, but not open.
    Closed,
    /// The zone can be neither written nor reset.
    ReadOnly,
    /// The zone cannot be written until it is reset.
    Full,
    /// The zone can be neither read nor written.
    Offline,
}

/// A checked Zone Descriptor of type Sequential Write Required. Sizes are in logical blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone {
    /// Zone State (ZS).
    pub state: ZoneState,
    /// Zone Capacity (ZCAP): how many blocks can be written. It is at most the zone size.
    pub capacity: u64,
    /// The offset of the write pointer from the start of the zone. It is the zone size in the
    /// states that have no valid write pointer.
    pub written: u64,
}

impl Zone {
    /// Parses the descriptor of the zone of `size` blocks that is expected at block `start`.
    fn parse(descriptor: &[u8; ENTRY_SIZE], start: u64, size: u64) -> Option<Self> {
        const SEQUENTIAL_WRITE_REQUIRED: u8 = 0x2;

        let state = match byte::<1>(descriptor) >> 4 {
            0x1 => ZoneState::Empty,
            0x2 => ZoneState::ImplicitlyOpen,
            0x3 => ZoneState::ExplicitlyOpen,
            0x4 => ZoneState::Closed,
            0xd => ZoneState::ReadOnly,
            0xe => ZoneState::Full,
            0xf => ZoneState::Offline,
            _ => return None,
        };
        let capacity = le64::<8>(descriptor);
        let written = match state {
            ZoneState::Full | ZoneState::ReadOnly | ZoneState::Offline => size,
            _ => le64::<24>(descriptor).checked_sub(start)?,
        };
        let zone_type = byte::<0>(descriptor) & 0xf;
        let zslba = le64::<16>(descriptor);
        if zone_type != SEQUENTIAL_WRITE_REQUIRED
            || zslba != start
            || capacity > size
            || written > size
        {
            return None;
        }
        Some(Self {
            state,
            capacity,
            written,
        })
    }
}

/// Returns the zones in the data of a [`Command::report_zones`] that started at block `start`.
///
/// An item is `None` if its descriptor is invalid, or does not describe the next zone of `size`
/// blocks.
pub fn parse_report(
    report: &[u8],
    start: u64,
    size: u64,
) -> impl Iterator<Item = Option<Zone>> + '_ {
    let mut entries = crate::records::<ENTRY_SIZE>(report);
    let count = entries.next().map_or(0, |header| le64::<0>(header));
    (0..count).map_while(move |index| {
        let descriptor = entries.next()?;
        let start = size
            .checked_mul(index)
            .and_then(|offset| offset.checked_add(start));
        Some(start.and_then(|start| Zone::parse(descriptor, start, size)))
    })
}
