// SPDX-License-Identifier: GPL-2.0

//! Power states, and Autonomous Power State Transitions (APST), with which an idle controller
//! enters lower power states by itself.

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

/// The number of Power State Descriptors in Identify Controller.
const MAX_STATES: usize = 32;

/// The number of a power state. A higher number uses less power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PowerState(u8);

impl PowerState {
    /// Decodes dword 0 of the completion of [`Command::get_power_state`].
    ///
    /// The value includes the Workload Hint, so restoring it also restores a hint that a user set.
    pub fn from_result(result: u32) -> Self {
        Self(result as u8)
    }
}

impl Command {
    /// Makes the Get Features command for the current power state.
    pub fn get_power_state() -> Self {
        Self::get_feature(feature::POWER_MANAGEMENT, 0)
    }

    /// Makes the Set Features command that enters a power state.
    pub fn set_power_state(state: PowerState) -> Self {
        Self::set_feature(feature::POWER_MANAGEMENT, state.0.into())
    }
}

/// The Entry Latency (ENLAT) and Exit Latency (EXLAT) of a power state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Latency {
    entry_us: u32,
    exit_us: u32,
}

/// The power states of a controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PowerStates {
    /// Number of Power States Support (NPSS). It is 0's based, so it is also the number of the
    /// deepest state.
    last: u8,
    /// Whether APST is supported (APSTA).
    is_autonomous: bool,
    /// A bitmap of the non-operational states (NOPS), in which no I/O is processed.
    non_operational: u32,
    /// The latencies of each state, indexed by its number.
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
        // Dwords 0 to 2 of a Power State Descriptor hold NOPS (bit 25), ENLAT and EXLAT.
        let descriptors = field::<[[u32; 8]; MAX_STATES], 2048>(data);
        for (&[flags, entry, exit, ..], state) in descriptors.iter().zip(0..u32::BITS) {
            states.non_operational |= u32::from(bit(u32::from_le(flags), 25)).wrapping_shl(state);
            if let Some(latency) = states.latencies.get_mut(state as usize) {
                (latency.entry_us, latency.exit_us) = (u32::from_le(entry), u32::from_le(exit));
            }
        }
        states
    }

    /// Returns whether NPSS is within the 32 states that the specification allows.
    fn is_valid(&self) -> bool {
        usize::from(self.last) < MAX_STATES
    }

    /// Returns whether the controller supports the APST feature, which the driver then sets even if
    /// only to disable it.
    pub fn has_apst(&self) -> bool {
        self.is_autonomous && self.is_valid()
    }
}

impl ControllerInfo {
    /// Returns the power state to use during system suspend, or `None` if the controller must be
    /// shut down instead.
    pub fn sleep_state(&self) -> Option<PowerState> {
        let needs_shutdown = self.quirks.contains(Quirks::SIMPLE_SUSPEND);
        if needs_shutdown || self.power.last == 0 || !self.power.is_valid() {
            return None;
        }
        Some(PowerState(self.power.last))
    }

    /// Returns whether APST may be enabled. `force` overrides [`Quirks::NO_APST`].
    pub fn may_use_apst(&self, force: bool) -> bool {
        self.power.has_apst() && (force || !self.quirks.contains(Quirks::NO_APST))
    }
}

/// One tier of APST: after `idle_ms`, enter the deepest state whose latency is within the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApstTier {
    /// How long the controller has to be idle. Zero disables the tier.
    pub idle_ms: u64,
    /// The limit on the sum of a state's entry and exit latencies.
    pub total_latency_us: u64,
}

impl ApstTier {
    /// Returns whether the tier is enabled and allows a state with this total latency.
    fn allows(self, total_latency_us: u64) -> bool {
        self.idle_ms != 0 && total_latency_us <= self.total_latency_us
    }
}

/// The host's settings for APST, which trade latency for power.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApstPolicy {
    /// The limit on a state's exit latency. Zero disables APST.
    pub max_exit_latency_us: u64,
    /// The first tier. If either of its fields is zero, no tiers are used. Every non-operational
    /// state is then entered after an idle time of 50 times its total latency.
    pub primary: ApstTier,
    /// The second tier, for a deeper state whose latency is too high for the first.
    pub secondary: ApstTier,
}

/// Chooses the idle time for each power state. It must be given the deepest state first, so that
/// each tier goes to the deepest state that it allows.
struct TierSelector {
    policy: ApstPolicy,
    /// Whether the primary tier can still be given to a state.
    primary_is_free: bool,
    /// Whether the secondary tier can still be given to a state.
    secondary_is_free: bool,
}

impl TierSelector {
    /// Returns the idle time after which to enter a state with `latency`, or `None` to skip it.
    fn idle_ms(&mut self, latency: Latency) -> Option<u64> {
        let ApstPolicy {
            max_exit_latency_us,
            primary,
            secondary,
        } = self.policy;
        let total_us = u64::from(latency.entry_us).saturating_add(latency.exit_us.into());
        if u64::from(latency.exit_us) > max_exit_latency_us {
            None
        } else if primary.idle_ms == 0 || primary.total_latency_us == 0 {
            // Multiply by 50 and convert to milliseconds. The division is done in 32 bits, because
            // 32-bit kernels have no 64-bit division. A value that saturates would exceed the
            // 24-bit ITPT field anyway.
            let total_us = u32::try_from(total_us).unwrap_or(u32::MAX);
            Some(total_us.div_ceil(1000 / 50).into())
        } else if primary.allows(total_us) {
            // The secondary tier must lead to a deeper state than the primary one, and all deeper
            // states have been visited.
            self.secondary_is_free = false;
            core::mem::take(&mut self.primary_is_free).then_some(primary.idle_ms)
        } else if secondary.allows(total_us) {
            core::mem::take(&mut self.secondary_is_free).then_some(secondary.idle_ms)
        } else {
            None
        }
    }
}

/// The "Autonomous Power State Transition" data structure. For each power state, it gives the state
/// to enter next and the idle time before that.
#[derive(Clone, Debug, Default, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct ApstTable([u64; MAX_STATES]);

impl ApstTable {
    /// Returns the Set Features command for APST, and the table that is its data.
    pub fn new(controller: &ControllerInfo, policy: ApstPolicy) -> (Command, Self) {
        const MAX_IDLE_MS: u64 = (1 << 24) - 1;

        let is_enabled = policy.max_exit_latency_us != 0;
        let command = Command::set_feature(feature::AUTONOMOUS_POWER_STATES, is_enabled.into());
        let mut table = Self::default();
        if !is_enabled {
            return (command, table);
        }
        let states = &controller.power;
        let is_forbidden =
            |state| state == states.last && controller.quirks.contains(Quirks::NO_DEEPEST_PS);
        let mut tiers = TierSelector {
            policy,
            primary_is_free: true,
            secondary_is_free: true,
        };

        // The entry that leads to the nearest deeper state in use. Zero means no transition.
        let mut next_down = 0;
        for state in (0..=states.last).rev() {
            let index = usize::from(state);
            let (Some(entry), Some(&latency)) =
                (table.0.get_mut(index), states.latencies.get(index))
            else {
                continue;
            };
            *entry = next_down;
            if !bit(states.non_operational, state.into()) || is_forbidden(state) {
                continue;
            }
            if let Some(idle_ms) = tiers.idle_ms(latency) {
                // Idle Time Prior to Transition (ITPT) and Idle Transition Power State (ITPS).
                next_down = ((idle_ms.min(MAX_IDLE_MS) << 8) | (u64::from(state) << 3)).to_le();
            }
        }
        (command, table)
    }
}
