// SPDX-License-Identifier: GPL-2.0

//! Asymmetric Namespace Access (ANA), by which a controller says how well it can reach each group
//! of namespaces.

use core::fmt;

use crate::{
    bit,
    block::Nsid,
    identify::{
        field::{
            byte,
            le32, //
        },
        Data, //
    },
    multipath::Condition,
    records, //
};

const HEADER_SIZE: usize = 16;
const DESCRIPTOR_SIZE: usize = 32;
const NSID_SIZE: usize = 4;

/// The most bytes of the log that are read, which is room for about 16,000 namespaces.
const MAX_LOG_SIZE: usize = 64 << 10;

/// The fields of Identify Controller that describe ANA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AnaInfo {
    /// ANA Transition Time (ANATT), in seconds.
    transition_secs: u8,
    /// ANA Group Identifier Maximum (ANAGRPMAX).
    max_group: u32,
    /// Number of ANA Group Identifiers (NANAGRPID).
    groups: u32,
    /// Maximum Number of Allowed Namespaces (MNAN), or Number of Namespaces (NN) if that is
    /// invalid.
    namespaces: u32,
}

impl AnaInfo {
    /// Returns `None` unless the subsystem reports ANA (CMIC).
    pub(crate) fn parse(data: &Data) -> Option<Self> {
        let (nn, mnan) = (le32::<516>(data), le32::<540>(data));
        bit(byte::<76>(data), 3).then_some(Self {
            transition_secs: byte::<342>(data),
            max_group: le32::<344>(data),
            groups: le32::<348>(data),
            namespaces: if (1..=nn).contains(&mnan) { mnan } else { nn },
        })
    }

    /// Returns how many bytes of the log to read, if a command can transfer `max_transfer`.
    ///
    /// The log has no gaps, so one that might be longer than that usually still fits.
    pub fn log_bytes(&self, max_transfer: usize) -> usize {
        let descriptors = (self.groups as usize).saturating_mul(DESCRIPTOR_SIZE);
        let nsids = (self.namespaces as usize).saturating_mul(NSID_SIZE);
        let bytes = descriptors
            .saturating_add(nsids)
            .saturating_add(HEADER_SIZE);
        bytes.min(max_transfer).min(MAX_LOG_SIZE)
    }

    /// Returns how long a group may stay in the Change state before the controller is reset.
    ///
    /// That is twice ANATT, since the host learns of both ends of a transition with some delay.
    pub fn transition_timeout_ms(&self) -> u32 {
        u32::from(self.transition_secs.max(1)).saturating_mul(2000)
    }
}

/// The Asymmetric Namespace Access State of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnaState {
    /// The controller reaches the group as well as any does.
    Optimized,
    /// It reaches the group, but another controller may do so better.
    NonOptimized,
    /// It cannot reach the group now.
    Inaccessible,
    /// It will not reach the group again.
    PersistentLoss,
    /// The group is between two other states.
    Change,
}

impl AnaState {
    fn from_raw(raw: u8) -> Option<Self> {
        Some(match raw & 0xf {
            0x1 => Self::Optimized,
            0x2 => Self::NonOptimized,
            0x3 => Self::Inaccessible,
            0x4 => Self::PersistentLoss,
            0xf => Self::Change,
            _ => return None,
        })
    }

    /// Returns the value of the `ana_state` sysfs attribute.
    pub fn name(self) -> &'static str {
        match self {
            Self::Optimized => "optimized",
            Self::NonOptimized => "non-optimized",
            Self::Inaccessible => "inaccessible",
            Self::PersistentLoss => "persistent-loss",
            Self::Change => "change",
        }
    }

    /// Returns what the state means for a path.
    pub fn condition(self) -> Condition {
        match self {
            Self::Optimized => Condition::GOOD,
            Self::NonOptimized => Condition::NON_OPTIMIZED,
            _ => Condition::ANA_UNUSABLE,
        }
    }
}

/// An ANA group and its state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AnaGroup {
    /// ANA Group Identifier (ANAGRPID).
    pub id: u32,
    /// The group's state on this controller.
    pub state: AnaState,
}

/// An Asymmetric Namespace Access log page whose descriptors are all valid.
#[derive(Clone, Copy)]
pub struct AnaLog<'a> {
    change_count: u64,
    groups: u16,
    descriptors: &'a [u8],
}

impl<'a> AnaLog<'a> {
    /// Checks the whole log, since one wrong length makes all that follows it meaningless.
    pub fn parse(data: &'a [u8], info: &AnaInfo) -> Result<Self, InvalidLog> {
        let (header, descriptors) = data
            .split_first_chunk::<HEADER_SIZE>()
            .ok_or(InvalidLog::Truncated)?;
        let [change_count @ .., low, high, _, _, _, _, _, _] = *header;
        let log = Self {
            change_count: u64::from_le_bytes(change_count),
            groups: u16::from_le_bytes([low, high]),
            descriptors,
        };
        for descriptor in log.descriptors() {
            let (group, _) = descriptor?;
            if !(1..=info.max_group).contains(&group.id) {
                return Err(InvalidLog::Group(group.id));
            }
        }
        Ok(log)
    }

    /// Returns each group with its list of NSIDs.
    fn descriptors(&self) -> impl Iterator<Item = Result<(AnaGroup, &'a [u8]), InvalidLog>> {
        let mut rest = self.descriptors;
        (0..self.groups).map(move |_| {
            let (descriptor, after) = rest
                .split_first_chunk::<DESCRIPTOR_SIZE>()
                .ok_or(InvalidLog::Truncated)?;
            let [i0, i1, i2, i3, n0, n1, n2, n3, _, _, _, _, _, _, _, _, state, ..] = *descriptor;
            let bytes = (u32::from_le_bytes([n0, n1, n2, n3]) as usize).saturating_mul(NSID_SIZE);
            let (nsids, after) = after.split_at_checked(bytes).ok_or(InvalidLog::Truncated)?;
            rest = after;
            let group = AnaGroup {
                id: u32::from_le_bytes([i0, i1, i2, i3]),
                state: AnaState::from_raw(state).ok_or(InvalidLog::State(state))?,
            };
            Ok((group, nsids))
        })
    }

    /// Returns the group that lists `nsid`.
    pub fn group_of(&self, nsid: Nsid) -> Option<AnaGroup> {
        let wanted = nsid.get().to_le_bytes();
        self.descriptors()
            .flatten()
            .find(|(_, nsids)| records::<NSID_SIZE>(nsids).any(|nsid| *nsid == wanted))
            .map(|(group, _)| group)
    }

    /// Returns the log's Change Count if any group is in the Change state.
    pub fn transition(&self) -> Option<u64> {
        self.descriptors()
            .flatten()
            .any(|(group, _)| group.state == AnaState::Change)
            .then_some(self.change_count)
    }
}

/// What is wrong with an ANA log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidLog {
    /// It has more descriptors or NSIDs than fit in the bytes that were read.
    Truncated,
    /// A group has this identifier, which is zero or above ANAGRPMAX.
    Group(u32),
    /// A group has this reserved state.
    State(u8),
}

impl fmt::Display for InvalidLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated => f.write_str("it is longer than can be read"),
            Self::Group(id) => write!(f, "it has the invalid group {id}"),
            Self::State(state) => write!(f, "it has the invalid state {state:#x}"),
        }
    }
}
