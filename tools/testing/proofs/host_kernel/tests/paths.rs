// SPDX-License-Identifier: GPL-2.0

//! Bios of a head disk that race with changes to its paths, in every order that loom finds.
//!
//! An execution fails on a data race, a use after free, a leak, a deadlock, a bio that ends twice,
//! and one that is left waiting when nothing more would happen. A test also names all the ways in
//! which its bios can end, and fails unless each of them has occurred.

use crate::c::bio::{Write, SECTORS};
use crate::c::workqueue;
use crate::multipath::Rig;
use kernel::alloc::{flags::GFP_KERNEL, KBox};
use nvme_proto::multipath::{Condition, IoPolicy};
use smp::parallel;
use std::{collections::BTreeMap, sync::Mutex};

const GOOD: Condition = Condition::GOOD;
const NOT_LIVE: Condition = Condition::NOT_LIVE;

/// How many requests have succeeded on each path, or `None` if a bio has failed.
type Outcome = Option<[u32; 2]>;

fn explore<const N: usize>(
    (policy, is_zoned): (IoPolicy, bool),
    expected: &[Outcome],
    scenario: fn(&Rig, &[Write; N]),
) {
    let counts = &*Box::leak(Box::new(Mutex::new(BTreeMap::new())));
    smp::explore(Box::leak(Box::new(move || {
        let outcome = Rig::run(policy, is_zoned, |rig| {
            let writes = KBox::new([(); N].map(|()| Write::default()), GFP_KERNEL).unwrap();
            scenario(rig, &writes);
            rig.finish();
            let failed = writes.iter().filter(|write| !write.has_succeeded());
            (failed.count() == 0).then(|| rig.executed())
        });
        *counts.lock().unwrap().entry(outcome).or_insert(0) += 1;
    })));
    let counts = counts.lock().unwrap();
    println!("{} executions: {counts:?}", counts.values().sum::<u64>());
    assert!(counts.keys().eq(expected), "{expected:?} were expected");
}

const NUMA: (IoPolicy, bool) = (IoPolicy::Numa, false);
const ROUND_ROBIN: (IoPolicy, bool) = (IoPolicy::RoundRobin, false);
const ZONED: (IoPolicy, bool) = (IoPolicy::RoundRobin, true);

fn join_second(rig: &Rig) {
    rig.start_joining();
    rig.join(1);
}

#[test]
fn a_path_fails() {
    explore(NUMA, &[Some([0, 1]), Some([1, 0])], |rig, [write]| {
        join_second(rig);
        parallel(&mut [
            &mut || rig.submit(write, Some(0)),
            &mut || rig.dispatch(),
            &mut || rig.change(0, GOOD, NOT_LIVE),
            &mut workqueue::run,
        ]);
    });
}

/// The bio may be put on the requeue list just after the head has been kicked.
#[test]
fn the_only_path_returns() {
    explore(NUMA, &[Some([1, 0])], |rig, [write]| {
        rig.change(0, GOOD, NOT_LIVE);
        parallel(&mut [
            &mut || rig.submit(write, Some(0)),
            &mut || rig.change(0, NOT_LIVE, GOOD),
            &mut workqueue::run,
        ]);
    });
}

#[test]
fn the_only_path_is_reset() {
    explore(ROUND_ROBIN, &[Some([1, 0])], |rig, [write]| {
        rig.submit(write, Some(0));
        parallel(&mut [
            &mut || {
                rig.change(0, GOOD, NOT_LIVE);
                rig.change(0, NOT_LIVE, GOOD);
            },
            &mut || rig.dispatch(),
            &mut workqueue::run,
        ]);
    });
}

#[test]
fn the_only_path_dies() {
    explore(NUMA, &[None], |rig, [write]| {
        rig.change(0, GOOD, NOT_LIVE);
        parallel(&mut [
            &mut || rig.submit(write, Some(0)),
            &mut || rig.change(0, NOT_LIVE, Condition::DEAD),
            &mut workqueue::run,
        ]);
    });
}

/// The head has no path, but one has been announced.
#[test]
fn a_path_is_added() {
    explore(NUMA, &[Some([0, 1])], |rig, [write]| {
        rig.start_joining();
        rig.remove(0);
        parallel(&mut [
            &mut || rig.submit(write, Some(0)),
            &mut || rig.join(1),
            &mut workqueue::run,
        ]);
    });
}

/// A bio must not reach the disk of a path after that has been deleted.
#[test]
fn a_path_is_removed() {
    explore(NUMA, &[Some([0, 1]), Some([1, 0])], |rig, [write]| {
        join_second(rig);
        parallel(&mut [
            &mut || {
                rig.submit(write, Some(0));
                rig.dispatch();
            },
            &mut || rig.remove(0),
            &mut workqueue::run,
        ]);
    });
}

#[test]
fn the_head_is_deleted() {
    explore(NUMA, &[None], |rig, [write]| {
        rig.change(0, GOOD, NOT_LIVE);
        parallel(&mut [
            &mut || rig.submit(write, Some(0)),
            &mut || rig.delete_head(),
            &mut workqueue::run,
        ]);
    });
}

/// Each path has had a write, so the flush goes along both, and is repeated if the first fails.
#[test]
fn a_path_fails_under_a_flush() {
    let expected = [Some([1, 2]), Some([1, 3]), Some([2, 2])];
    explore(ROUND_ROBIN, &expected, |rig, [first, second, flush]| {
        join_second(rig);
        rig.submit(first, Some(0));
        rig.submit(second, Some(SECTORS));
        rig.dispatch();
        parallel(&mut [
            &mut || rig.submit(flush, None),
            &mut || rig.dispatch(),
            &mut || rig.change(0, GOOD, NOT_LIVE),
            &mut workqueue::run,
        ]);
    });
}

/// A write fails unless it is at the write pointer, so both succeed only if they keep their order.
#[test]
fn a_path_fails_under_zone_writes() {
    let expected = [Some([0, 2]), Some([1, 1]), Some([2, 0])];
    explore(ZONED, &expected, |rig, [first, second]| {
        join_second(rig);
        rig.submit(first, Some(0));
        workqueue::run();
        parallel(&mut [
            &mut || rig.submit(second, Some(SECTORS)),
            &mut || rig.dispatch(),
            &mut || rig.change(0, GOOD, NOT_LIVE),
            &mut workqueue::run,
        ]);
    });
}
