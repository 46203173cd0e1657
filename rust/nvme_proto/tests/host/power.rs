// SPDX-License-Identifier: GPL-2.0

//! Tests of power states and APST.

use nvme_proto::{
    command::Command,
    power::*,
    quirks::Quirks, //
};
use proptest::prelude::*;
use zerocopy::IntoBytes;

use crate::{
    commands::check,
    drive::Drive, //
};

const DEFAULT: ApstPolicy = ApstPolicy {
    max_exit_latency_us: 100_000,
    primary: ApstTier {
        idle_ms: 100,
        total_latency_us: 15_000,
    },
    secondary: ApstTier {
        idle_ms: 2000,
        total_latency_us: 100_000,
    },
};

/// Returns a drive with two operational states, and a non-operational one for each
/// `(ENLAT, EXLAT)`.
fn drive(idle_states: &[(u32, u32)]) -> Drive {
    let mut drive = Drive::qemu().with_controller(&[(263, &[idle_states.len() as u8 + 1, 0, 1])]);
    for (n, (entry, exit)) in idle_states.iter().enumerate() {
        let at = 2048 + 32 * (n + 2);
        let (entry, exit) = (entry.to_le_bytes(), exit.to_le_bytes());
        drive = drive.with_controller(&[(at + 3, &[2]), (at + 4, &entry), (at + 8, &exit)]);
    }
    drive
}

/// Returns ITPS and ITPT for each of the 32 states.
fn entries(drive: &Drive, policy: ApstPolicy) -> Vec<(u64, u64)> {
    let (_, table) = ApstTable::new(&drive.controller(), policy);
    let words = table.as_bytes().chunks(8);
    let words = words.map(|bytes| u64::from_le_bytes(bytes.try_into().unwrap()));
    words.map(|word| ((word & 0xff) / 8, word >> 8)).collect()
}

const LAPTOP: [(u32, u32); 3] = [(200, 1200), (2000, 8000), (5000, 45_000)];

#[test]
fn two_tiers_lead_to_the_deepest_states_that_fit() {
    let steps = [(3, 100), (3, 100), (3, 100), (4, 2000), (0, 0)];
    assert_eq!(entries(&drive(&LAPTOP), DEFAULT)[..5], steps);
}

#[test]
fn the_latency_limit_and_the_quirk_exclude_states() {
    let first_only = [(3, 100), (3, 100), (3, 100), (0, 0), (0, 0)];
    let tight = ApstPolicy {
        max_exit_latency_us: 44_999,
        ..DEFAULT
    };
    assert_eq!(entries(&drive(&LAPTOP), tight)[..5], first_only);
    let quirky = drive(&LAPTOP).with_quirks(Quirks::NO_DEEPEST_PS);
    assert_eq!(entries(&quirky, DEFAULT)[..5], first_only);
}

#[test]
fn without_tiers_the_idle_time_is_fifty_times_the_latency() {
    let mut policy = DEFAULT;
    (policy.max_exit_latency_us, policy.primary.idle_ms) = (u64::MAX, 0);
    let states = [(1, 0), (2000, 8000), (u32::MAX, u32::MAX)];
    let steps = [(2, 1), (2, 1), (3, 500), (4, 0xff_ffff), (0, 0)];
    assert_eq!(entries(&drive(&states), policy)[..5], steps);
}

#[test]
fn a_latency_limit_of_zero_disables_apst() {
    let (drive, off) = (
        drive(&[(0, 0)]),
        ApstPolicy {
            max_exit_latency_us: 0,
            ..DEFAULT
        },
    );
    let command = |policy| ApstTable::new(&drive.controller(), policy).0;
    check(command(DEFAULT), &[(0, 0x09), (10, 0x0c), (11, 1)]);
    check(command(off), &[(0, 0x09), (10, 0x0c)]);
    assert_eq!(entries(&drive, off), [(0, 0); 32]);
}

#[test]
fn apst_depends_on_support_quirk_and_force() {
    let may = |drive: Drive| [false, true].map(|force| drive.controller().may_use_apst(force));
    assert_eq!(may(drive(&LAPTOP)), [true, true]);
    assert_eq!(
        may(drive(&LAPTOP).with_quirks(Quirks::NO_APST)),
        [false, true]
    );
    assert_eq!(
        may(drive(&LAPTOP).with_controller(&[(263, &[32])])),
        [false, false]
    );
    assert_eq!(may(Drive::qemu()), [false, false]);
}

#[test]
fn suspend_uses_the_deepest_state() {
    let state = drive(&LAPTOP).controller().sleep_state().unwrap();
    check(
        Command::set_power_state(state),
        &[(0, 0x09), (10, 2), (11, 4)],
    );
    check(Command::get_power_state(), &[(0, 0x0a), (10, 2)]);
    for drive in [
        Drive::qemu(),
        drive(&LAPTOP).with_quirks(Quirks::SIMPLE_SUSPEND),
    ] {
        assert_eq!(drive.controller().sleep_state(), None);
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_transition_leads_down_to_an_idle_state_that_wakes_in_time(
        states in prop::collection::vec((0..60_000u32, 0..60_000u32), 0..=30),
        exit_us in 0..70_000u64,
        idle_ms in 0..2u64,
    ) {
        let mut policy = ApstPolicy { max_exit_latency_us: exit_us, ..DEFAULT };
        policy.primary.idle_ms = idle_ms;
        for (from, (to, _)) in entries(&drive(&states), policy).into_iter().enumerate() {
            if to != 0 {
                prop_assert!(to as usize > from.max(1));
                prop_assert!(u64::from(states[to as usize - 2].1) <= exit_us);
            }
        }
    }
}
