// SPDX-License-Identifier: GPL-2.0

//! The Zoned Namespace Command Set: managing zones, and asking about them.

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

/// The Command Set Identifier.
pub const CSI: u8 = 2;

/// The size of a report's header, and of each of its Zone Descriptors.
const UNIT: usize = 64;

/// A Zone Send Action (ZSA).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Free the zone's resources for writing.
    Close,
    /// Make the zone full.
    Finish,
    /// Claim resources for writing.
    Open,
    /// Make the zone empty.
    Reset,
    /// Make every zone empty.
    ResetAll,
}

impl Command {
    /// Turns a Write command for the start of a zone into Zone Append, whose result is the block at
    /// which the data has been written.
    pub fn make_append(&mut self) {
        const { assert!(opcode::WRITE | opcode::ZONE_APPEND == opcode::ZONE_APPEND) };

        self.add_to_dword::<0>(opcode::ZONE_APPEND.into());
    }

    /// Makes the command that applies `action` to the zone that starts at `slba`.
    pub fn manage_zone(nsid: Nsid, slba: u64, action: Action) -> Self {
        const SELECT_ALL: u32 = 1 << 8;

        let cdw13 = match action {
            Action::Close => 0x1,
            Action::Finish => 0x2,
            Action::Open => 0x3,
            Action::Reset => 0x4,
            Action::ResetAll => 0x4 | SELECT_ALL,
        };
        let dwords = [slba as u32, (slba >> 32) as u32, 0, cdw13];
        Self::new(opcode::ZONE_MANAGEMENT_SEND, nsid.get(), dwords)
    }

    /// Makes the command that fills `bytes` with the zones from `slba` on, for [`parse_report`].
    pub fn report_zones(nsid: Nsid, slba: u64, bytes: usize) -> Self {
        /// Count only the zones that fit, which spares the controller a look at all others.
        const PARTIAL: u32 = 1 << 16;

        let dwords = [slba as u32, (slba >> 32) as u32, Self::numd(bytes), PARTIAL];
        Self::new(opcode::ZONE_MANAGEMENT_RECEIVE, nsid.get(), dwords)
    }
}

/// Returns the size of a report on `zones` zones, or on as many as fit in `most` bytes.
pub fn report_bytes(zones: u32, most: usize) -> usize {
    (zones as usize)
        .saturating_add(1)
        .min(most / UNIT)
        .saturating_mul(UNIT)
}

/// A Zone State (ZS).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nothing has been written.
    Empty,
    /// A write has opened it.
    ImplicitlyOpen,
    /// [`Action::Open`] has opened it.
    ExplicitlyOpen,
    /// It is partly written, and not open.
    Closed,
    /// It can be neither written nor reset.
    ReadOnly,
    /// It takes no more data.
    Full,
    /// It cannot even be read.
    Offline,
}

/// A zone that must be written in order. Sizes are in blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone {
    /// What can be done with it.
    pub state: State,
    /// How much of it can be written (ZCAP), which is at most its size.
    pub capacity: u64,
    /// How far the write pointer is from its start. That is its size if it has no pointer.
    pub written: u64,
}

impl Zone {
    fn parse(descriptor: &[u8; UNIT], start: u64, size: u64) -> Option<Self> {
        const SEQUENTIAL_WRITE_REQUIRED: u8 = 0x2;

        let state = match byte::<1>(descriptor) >> 4 {
            0x1 => State::Empty,
            0x2 => State::ImplicitlyOpen,
            0x3 => State::ExplicitlyOpen,
            0x4 => State::Closed,
            0xd => State::ReadOnly,
            0xe => State::Full,
            0xf => State::Offline,
            _ => return None,
        };
        let capacity = le64::<8>(descriptor);
        let written = match state {
            State::Full | State::ReadOnly | State::Offline => size,
            _ => le64::<24>(descriptor).checked_sub(start)?,
        };
        let is_sound = byte::<0>(descriptor) & 0xf == SEQUENTIAL_WRITE_REQUIRED
            && le64::<16>(descriptor) == start
            && capacity <= size
            && written <= size;
        is_sound.then_some(Self {
            state,
            capacity,
            written,
        })
    }
}

/// Returns the zones in the answer to [`Command::report_zones`], which asked from block `start`.
///
/// An item is `None` if it makes no sense, or is not the next zone of `size` blocks.
pub fn parse_report(
    report: &[u8],
    start: u64,
    size: u64,
) -> impl Iterator<Item = Option<Zone>> + '_ {
    let mut units = crate::records::<UNIT>(report);
    let count = units.next().map_or(0, |header| le64::<0>(header));
    (0..count).map_while(move |index| {
        let descriptor = units.next()?;
        let start = size.checked_mul(index).and_then(|it| it.checked_add(start));
        Some(start.and_then(|start| Zone::parse(descriptor, start, size)))
    })
}
