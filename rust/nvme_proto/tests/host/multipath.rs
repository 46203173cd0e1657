// SPDX-License-Identifier: GPL-2.0

//! Tests of the choice of a path, and of the ANA log.

use nvme_proto::{
    ana::*,
    block::Nsid,
    command::*,
    multipath::*,
    status::Status, //
};
use proptest::{
    collection::{
        btree_set,
        vec, //
    },
    prelude::*, //
};

use crate::{
    commands::check,
    drive::Drive, //
};

/// Makes paths in at most one bad condition each, whose identifiers are not in order.
fn paths() -> impl Strategy<Value = Vec<Candidate>> {
    vec((0..16u32, 10..13u32, 0..3u32), 0..6).prop_map(|paths| {
        let candidate = |(id, (bit, distance, depth)): (u32, (u32, _, _))| Candidate {
            id: id * 3 % 7,
            condition: Condition((1 << bit) >> 4),
            distance,
            depth,
        };
        (0..).zip(paths).map(candidate).collect()
    })
}

fn choose(policy: IoPolicy, paths: &[Candidate], last: u32) -> Option<Candidate> {
    let ((), path) = policy.choose(paths.iter().map(|&path| ((), path)), last)?;
    Some(path)
}

/// Returns the usable paths that no other beats.
fn best(paths: &[Candidate]) -> Vec<Candidate> {
    let least = paths.iter().map(|path| path.condition).min();
    let is_best = |path: &Candidate| Some(path.condition) == least && path.condition.0 < 1 << 5;
    paths.iter().copied().filter(is_best).collect()
}

fn info(fields: &[(usize, u32)]) -> Option<AnaInfo> {
    let mut drive = Drive::qemu().with_controller(&[(76, &[0b1010])]);
    for (offset, value) in [(344, 9), (348, 4), (516, 100)].iter().chain(fields) {
        drive = drive.with_controller(&[(*offset, &value.to_le_bytes())]);
    }
    drive.controller().ana
}

fn log(groups: &[(u32, u8, Vec<u32>)]) -> Vec<u8> {
    let mut log = 77u64.to_le_bytes().to_vec();
    log.extend((groups.len() as u64).to_le_bytes());
    for (id, state, nsids) in groups {
        let words = [*id, nsids.len() as u32, 5, 0, u32::from(*state), 0, 0, 0];
        log.extend(
            words
                .iter()
                .chain(nsids)
                .flat_map(|word| word.to_le_bytes()),
        );
    }
    log
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_policy_takes_the_first_cheapest_of_the_best_paths(paths in paths()) {
        let best = best(&paths).into_iter();
        let nearest = best.clone().min_by_key(|it| it.distance);
        prop_assert_eq!(choose(IoPolicy::Numa, &paths, 0), nearest);
        prop_assert_eq!(choose(IoPolicy::QueueDepth, &paths, 0), best.min_by_key(|it| it.depth));
    }

    #[test]
    fn round_robin_visits_each_of_the_best_paths_once(paths in paths(), mut last: u32) {
        let mut expected: Vec<u32> = best(&paths).iter().map(|path| path.id).collect();
        let mut visited = Vec::new();
        for _ in &expected {
            last = choose(IoPolicy::RoundRobin, &paths, last).unwrap().id;
            visited.push(last);
        }
        expected.sort();
        visited.sort();
        prop_assert_eq!(visited, expected);
    }

    #[test]
    fn ranges_list_each_number_and_are_as_long_as_can_be(numbers in btree_set(0..20u32, 0..12)) {
        let (text, mut listed) = (Ranges(numbers.iter().copied()).to_string(), Vec::new());
        for range in text.split_terminator(',') {
            let ends: Vec<u32> = range.split('-').map(|end| end.parse().unwrap()).collect();
            prop_assert!(listed.last().is_none_or(|last| last + 1 < ends[0]));
            prop_assert!(ends.len() == 1 || ends[0] < ends[1]);
            listed.extend(ends[0]..=ends[ends.len() - 1]);
        }
        prop_assert_eq!(listed, Vec::from_iter(numbers));
    }

    #[test]
    fn a_log_lists_each_namespace_and_is_refused_if_cut_short(
        states in vec(prop::sample::select(&[1u8, 2, 3, 4, 0xf]), 1..5),
        homes in vec(0..5usize, 0..8),
        cut in 1..50usize,
    ) {
        let members = |group| (1..).zip(&homes).filter(move |(_, &home)| home == group);
        let group = |(index, &state)| {
            (index as u32 + 1, state, members(index).map(|it| it.0).collect())
        };
        let groups = Vec::from_iter(states.iter().enumerate().map(group));
        let (data, info) = (log(&groups), info(&[]).unwrap());
        let parsed = AnaLog::parse(&data, &info).unwrap();
        for (nsid, &home) in (1..).zip(&homes) {
            let group = parsed.group_of(Nsid::new(nsid).unwrap());
            let found = group.map(|it| (it.id, it.state.name()));
            let names = ["optimized", "non-optimized", "inaccessible", "persistent-loss", "change"];
            let name = |&state: &u8| names[usize::from(state.min(5)) - 1];
            prop_assert_eq!(found, states.get(home).map(|state| (home as u32 + 1, name(state))));
        }
        prop_assert_eq!(parsed.transition(), states.contains(&0xf).then_some(77));
        let short = &data[..data.len().saturating_sub(cut)];
        prop_assert_eq!(AnaLog::parse(short, &info).err(), Some(InvalidLog::Truncated));
    }
}

#[test]
fn a_reserved_state_or_a_group_out_of_range_spoils_the_log() {
    let error = |id, state| AnaLog::parse(&log(&[(id, state, vec![1])]), &info(&[]).unwrap()).err();
    assert_eq!(error(9, 0xf1), None);
    assert_eq!(error(0, 1), Some(InvalidLog::Group(0)));
    assert_eq!(error(10, 1), Some(InvalidLog::Group(10)));
    assert_eq!(error(1, 0), Some(InvalidLog::State(0)));
    assert_eq!(error(1, 5), Some(InvalidLog::State(5)));
}

#[test]
fn the_length_of_the_log_is_bounded() {
    assert_eq!(info(&[(76, 0b0010)]), None);
    let bytes = |fields: &[_], max_transfer| info(fields).unwrap().log_bytes(max_transfer);
    assert_eq!(bytes(&[(540, 10)], 1 << 20), 16 + 4 * 32 + 10 * 4);
    for invalid_mnan in [0, 101] {
        assert_eq!(
            bytes(&[(540, invalid_mnan)], 1 << 20),
            16 + 4 * 32 + 100 * 4
        );
    }
    assert_eq!(bytes(&[(348, u32::MAX)], 8192), 8192);
    assert_eq!(bytes(&[(348, u32::MAX)], 1 << 20), 64 << 10);
    check(
        Command::get_log(LogPage::Ana { bytes: 64 << 10 }),
        &[(0, 2), (1, !0), (10, 0x3fff_000c)],
    );
}

#[test]
fn a_transition_gets_twice_anatt() {
    let timeout = |anatt: u32| info(&[(340, anatt << 16)]).unwrap().transition_timeout_ms();
    assert_eq!([0, 1, 255].map(timeout), [2000, 2000, 510_000]);
}

#[test]
fn only_path_errors_and_aborts_fail_over() {
    let blames_path = |raw| Status::from_raw(raw).blames_path();
    let codes: Vec<u16> = (0..0x800).filter(|&code| blames_path(code)).collect();
    assert_eq!(
        codes,
        Vec::from_iter([7, 8].into_iter().chain(0x300..0x400))
    );
    assert!(!blames_path(0x4300));
}

#[test]
fn io_waits_only_for_a_path_that_may_come_back() {
    for condition in [Condition::NOT_LIVE, Condition::ANA_UNUSABLE] {
        assert!(condition.is_available() && !condition.is_usable());
        for last in [Condition::UNBINDING, Condition::GONE, Condition::DEAD] {
            assert!(!(condition | last).is_available());
        }
    }
    assert!(Condition::UNBINDING.is_available());
}

#[test]
fn only_the_errors_of_one_command_add_up() {
    let mut slot = None;
    let fail = |slot: &mut _, sectors, now| {
        FailingCommand::record_error(slot, &sectors, Condition::TIMEOUTS, now..=now + 10)
    };
    assert_eq!(fail(&mut slot, 8..=15, 0), 0);
    assert_eq!(fail(&mut slot, 16..=23, 4), 0);
    assert_eq!(fail(&mut slot, 0..=15, 5), 5);
    assert_eq!(fail(&mut slot, 16..=23, 7), 5);
    let other_error =
        FailingCommand::record_error(&mut slot, &(8..=15), Condition::PATH_ERRORS, 8..=18);
    assert_eq!(other_error, 0);
    FailingCommand::record_success(&mut slot, &(16..=23), 8);
    assert_eq!(fail(&mut slot, 8..=15, 14), 14);
    FailingCommand::record_success(&mut slot, &(8..=15), 15);
    assert_eq!(fail(&mut slot, 8..=15, 16), 0);
    assert_eq!(fail(&mut slot, 8..=15, 26), 0);
}
