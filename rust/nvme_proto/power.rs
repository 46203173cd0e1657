// SPDX-License-Identifier: GPL-2.0

//! Power states, and the table by which an idle controller moves between them (APST).

use zerocopy_derive::{
    Immutable,
    IntoBytes, //
};

use crate::{
    bit,
    command::{
        feature,
        Command, //
    },
    identify::{
        field::{
            byte,
            field, //
        },
        ControllerInfo,
        Data, //
    },
    quirks::Quirks,
};

const MAX_STATES: usize = 32;

/// The number of a power state. A higher one draws less.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PowerState(u8);

impl PowerState {
    /// Decodes dword 0 of the completion of [`Command::get_power_state`].
    ///
    /// The workload hint that a user may have set comes along.
    pub fn from_result(result: u32) -> Self {
        Self(result as u8)
    }
}

impl Command {
    /// Makes the command that asks for the current power state.
    pub fn get_power_state() -> Self {
        Self::get_feature(feature::POWER_MANAGEMENT, 0)
    }

    /// Makes the command that enters a power state.
    pub fn set_power_state(state: PowerState) -> Self {
        Self::set_feature(feature::POWER_MANAGEMENT, state.0.into())
    }
}

/// ENLAT and EXLAT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Latency {
    entry_us: u32,
    exit_us: u32,
}

/// The power states of a controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PowerStates {
    /// NPSS.
    last: u8,
    /// APSTA.
    is_autonomous: bool,
    /// The set of states that serve no I/O (NOPS).
    non_operational: u32,
    latencies: [Latency; MAX_STATES],
}

impl PowerStates {
    /// Parses Identify Controller.
    pub(crate) fn parse(data: &Data) -> Self {
        let mut states = Self {
            last: byte::<263>(data),
            is_autonomous: bit(byte::<265>(data), 0),
            non_operational: 0,
            latencies: [Latency {
                entry_us: 0,
                exit_us: 0,
            }; MAX_STATES],
        };
        let descriptors = field::<[[u32; 8]; MAX_STATES], 2048>(data);
        for (&[flags, entry, exit, ..], state) in descriptors.iter().zip(0..u32::BITS) {
            states.non_operational |= u32::from(bit(u32::from_le(flags), 25)).wrapping_shl(state);
            if let Some(latency) = states.latencies.get_mut(state as usize) {
                (latency.entry_us, latency.exit_us) = (u32::from_le(entry), u32::from_le(exit));
            }
        }
        states
    }

    fn is_valid(&self) -> bool {
        usize::from(self.last) < MAX_STATES
    }

    /// Returns whether the controller has a table to set, even if only to turn it off.
    pub fn has_apst(&self) -> bool {
        self.is_autonomous && self.is_valid()
    }
}

impl ControllerInfo {
    /// Returns the state in which to sit out a system's sleep, or `None` if it takes a shutdown.
    pub fn sleep_state(&self) -> Option<PowerState> {
        let can_stay_on = !self.quirks.contains(Quirks::SIMPLE_SUSPEND);
        (can_stay_on && self.power.last != 0 && self.power.is_valid())
            .then_some(PowerState(self.power.last))
    }

    /// Returns whether the controller may change states by itself. `force` overrules a quirk.
    pub fn may_use_apst(&self, force: bool) -> bool {
        self.power.has_apst() && (force || !self.quirks.contains(Quirks::NO_APST))
    }
}

/// One step down: after so much idleness, to the deepest state that is quick enough.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tier {
    /// How long the controller has to be idle. Zero turns the tier off.
    pub idle_ms: u64,
    /// The most that entering and leaving the state may take together.
    pub round_trip_us: u64,
}

impl Tier {
    fn admits(self, round_trip_us: u64) -> bool {
        self.idle_ms != 0 && round_trip_us <= self.round_trip_us
    }
}

/// How much latency the host trades for power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// The most that leaving a state may take. Zero turns APST off.
    pub exit_us: u64,
    /// The first step. Without it every state is used, each after 50 times its round trip.
    pub primary: Tier,
    /// A further step, to a state that is too slow for the first.
    pub secondary: Tier,
}

/// Hands out the steps of a [`Policy`] to states that come deepest first.
struct Steps {
    policy: Policy,
    has_primary: bool,
    has_secondary: bool,
}

impl Steps {
    /// Returns after how much idleness to enter a state, if at all.
    fn idle_ms(&mut self, latency: Latency) -> Option<u64> {
        let Policy {
            exit_us,
            primary,
            secondary,
        } = self.policy;
        let round_trip = u64::from(latency.entry_us).saturating_add(latency.exit_us.into());
        if u64::from(latency.exit_us) > exit_us {
            None
        } else if primary.idle_ms == 0 || primary.round_trip_us == 0 {
            // In 32 bits, since not every kernel can divide 64. The field is shorter still.
            let round_trip = u32::try_from(round_trip).unwrap_or(u32::MAX);
            Some(round_trip.div_ceil(1000 / 50).into())
        } else if primary.admits(round_trip) {
            // The second step leads deeper than the first, so its chance has passed.
            self.has_secondary = false;
            core::mem::take(&mut self.has_primary).then_some(primary.idle_ms)
        } else if secondary.admits(round_trip) {
            core::mem::take(&mut self.has_secondary).then_some(secondary.idle_ms)
        } else {
            None
        }
    }
}

/// The "Autonomous Power State Transition" data structure: for each state, where to go when idle.
#[derive(Clone, Debug, Default, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Transitions([u64; MAX_STATES]);

impl Transitions {
    /// Returns the command that sets the table, and the table for its buffer.
    pub fn new(controller: &ControllerInfo, policy: Policy) -> (Command, Self) {
        const MAX_IDLE_MS: u64 = (1 << 24) - 1;

        let is_on = policy.exit_us != 0;
        let command = Command::set_feature(feature::AUTONOMOUS_POWER_STATES, is_on.into());
        let mut table = Self::default();
        let states = &controller.power;
        let is_barred =
            |state| state == states.last && controller.quirks.contains(Quirks::NO_DEEPEST_PS);
        let mut steps = Steps {
            policy,
            has_primary: true,
            has_secondary: true,
        };

        let mut next_down = 0;
        for state in (0..=states.last).rev().filter(|_| is_on) {
            let index = usize::from(state);
            let (Some(entry), Some(&latency)) =
                (table.0.get_mut(index), states.latencies.get(index))
            else {
                continue;
            };
            *entry = next_down;
            if !bit(states.non_operational, state.into()) || is_barred(state) {
                continue;
            }
            if let Some(idle_ms) = steps.idle_ms(latency) {
                // ITPT and ITPS.
                next_down = ((idle_ms.min(MAX_IDLE_MS) << 8) | (u64::from(state) << 3)).to_le();
            }
        }
        (command, table)
    }
}
