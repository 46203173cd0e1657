// SPDX-License-Identifier: GPL-2.0

//! The rings, the in-flight table, the descriptors and the mappings, on one thread.
//!
//! Each test also fails on a leak, and unless every mapping is unmapped once, before its read ends.

use crate::c::dma::{self, Mode};
use crate::c::io::{Io, Outcome, Outcome::*};
use crate::c::pci;
use crate::drive::Drive;
use crate::driver::{self, handle_interrupt, Hw, QueueData};
use crate::machine::{Controller, Machine};
use crate::rnvme::queue::Cq;
use kernel::{alloc::KBox, page::PAGE_SIZE};
use kernel_ext::pci::DmaAllowed;

const MODES: [Mode; 5] = [
    Mode::Identity,
    Mode::Direct,
    Mode::Bounce,
    Mode::Iommu,
    Mode::StrictIommu,
];

/// Has the drive post `count` entries, after `seen` others, and checks that each is read once.
fn post_and_pop(machine: &Machine, hw: &Hw, seen: &mut u64, count: u32) {
    let is_idle = || hw.data().ring.is_idle(Cq::ENTRY);
    assert!((0..count).all(|_| machine.drive.post(0)));
    let mut cq = hw.lock_cq().unwrap();
    for _ in 0..count {
        assert!(!is_idle() && cq.reader().has_new_entry(Cq::ENTRY));
        assert_eq!(cq.pop().unwrap().0.result, *seen);
        *seen += 1;
        let head = cq.reader().publish();
        cq.commit(head);
    }
    assert!(is_idle() && !cq.reader().has_new_entry(Cq::ENTRY));
    assert!(cq.pop().is_none());
}

/// Every number of new entries, at every head and phase, in a ring that has been used before.
#[test]
fn small_completion_rings() {
    for slots in 2..=16 {
        Machine::run(slots - 1, Mode::Identity, |machine, controller| {
            for (start, count) in (0..2 * slots).flat_map(|it| (0..slots).map(move |n| (it, n))) {
                let (hw, seen) = (controller.hw(), &mut 0);
                (0..start).for_each(|_| post_and_pop(machine, hw, seen, 1));
                post_and_pop(machine, hw, seen, count);
                driver::disable(hw, false);
                assert!(!hw.data().ring.is_idle(Cq::ENTRY));
                driver::enable(hw, &machine.drive);
            }
        });
    }
}

/// Three passes, with the ring full and with it empty on both sides of its end.
#[test]
fn largest_completion_rings() {
    for slots in [65535, 65536] {
        Machine::run(slots - 1, Mode::Identity, |machine, controller| {
            let seen = &mut 0;
            for count in [slots - 1, 1, 1, slots - 1, slots - 1, 1, 1] {
                post_and_pop(machine, controller.hw(), seen, count);
            }
        });
    }
}

/// Starts `direct` direct commands and `requests` requests, each with a descriptor.
fn start(machine: &Machine, direct: u32, requests: u32) -> Vec<KBox<Io>> {
    let new = |_| Io::new(&[(0, 4), (8, 4)], &[]);
    let reads: Vec<_> = (0..direct + requests).map(new).collect();
    let (first, rest) = reads.split_at(direct as usize);
    first.iter().for_each(|io| machine.file.submit(io));
    (machine.queue()).submit(&rest.iter().map(|io| &**io).collect::<Vec<_>>());
    reads
}

/// Every mix of commands, for long enough to wrap the rings and the generations.
#[test]
fn tags_and_descriptors_are_reused() {
    for tags in 1..=8 {
        for (direct, requests) in (0..=tags / 2).flat_map(|d| (0..=tags - d).map(move |r| (d, r))) {
            Machine::run(tags, Mode::Direct, |machine, controller| {
                let mut allocations = None;
                for _ in 0..20 {
                    let reads = start(machine, direct, requests);
                    assert_eq!(controller.hw().in_flight().count(), reads.len());
                    machine.finish(controller.hw());
                    assert!(reads.iter().all(|io| io.outcome() == Filled));
                    // The pools would grow if descriptors did not come back.
                    let now = smp::allocations();
                    assert_eq!(*allocations.get_or_insert(now), now);
                }
            });
        }
    }
}

#[test]
fn only_ids_in_flight_end_commands() {
    Machine::run(5, Mode::Direct, |machine, controller| {
        let hw = controller.hw();
        drop((start(machine, 1, 3), machine.finish(hw)));
        let reads = start(machine, 2, 2);
        let in_flight: Vec<_> = hw.in_flight().map(|id| id.0).collect();
        for id in (0..=u16::MAX).filter(|id| !in_flight.contains(id)) {
            assert!(machine.drive.post(id.into()));
            handle_interrupt(hw);
        }
        machine.finish(hw);
        assert!(reads.iter().all(|io| io.outcome() == Filled));
    });
}

#[test]
fn another_device_neither_stops_nor_feeds_a_queue() {
    Machine::run(1, Mode::Direct, |machine, controller| {
        let (bound, other) = pci::Bound::new(&machine.registration);
        // The drive's unbind waits for the binding, so that has to be dropped first.
        let (drive, other, hw) = (Drive::new(bound), other, controller.hw());

        let reads = start(machine, 0, 1);
        assert!(hw.stop(&other.disable(), |_| {}, |_| {}).is_none());
        machine.finish(hw);
        assert!(reads[0].outcome() == Filled);

        driver::disable(hw, false);
        let rings = QueueData::new(&other, 2).unwrap();
        assert!(!driver::install(hw, &rings, &drive));
        driver::enable(hw, &machine.drive);
    });
}

#[test]
fn resuming_does_not_undo_dma_off() {
    let registration = pci::Probe::register();
    let (bound, binding) = pci::Bound::new(&registration);
    DmaAllowed::after_reset(&binding).unwrap().set_master();
    binding.keep_power_state();
    assert!(bound.function().is_saved_as_master());
    drop(binding.disable());
    assert!(!bound.function().is_saved_as_master());
}

/// Returns the buffers of up to `most` vectors, which meet in each of three ways at each joint.
fn buffers(most: usize) -> Vec<Vec<(usize, u32)>> {
    let mut all = vec![vec![(512, 512)]];
    for index in 0.. {
        let Some(shorter) = all.get(index).filter(|it| it.len() < most).cloned() else {
            break;
        };
        let (&(start, len), others) = shorter.split_last().unwrap();
        let (end, page_end) = (
            start + len as usize,
            (start + 1).next_multiple_of(PAGE_SIZE),
        );
        for (end, next) in [
            (end, end),
            (end, end + 64),
            (page_end, page_end + PAGE_SIZE),
        ] {
            all.push([others, &[(start, (end - start) as u32), (next, 512)]].concat());
        }
    }
    all
}

/// Runs `submit` with each of its mappings and allocations failing in turn, and with none failing.
/// The read is then completed, cancelled, or requeued by a reset.
fn with_each_failure(
    mode: Mode,
    new: impl Fn() -> KBox<Io>,
    submit: fn(&Machine, &Io),
) -> Vec<Outcome> {
    let endings: [fn(&Machine, &Controller); 3] = [
        |_, _| {},
        |_, controller| driver::disable(controller.hw(), false),
        |machine, controller| controller.reset(&machine.drive),
    ];
    let mut outcomes = Vec::new();
    for successes in 0.. {
        let mut has_failed = false;
        outcomes.extend(endings.map(|ending| {
            Machine::run(2, mode, |machine, controller| {
                let io = new();
                dma::fail_after(Some(successes));
                submit(machine, &io);
                has_failed = dma::fail_after(None).is_none();
                ending(machine, &controller);
                machine.finish(controller.hw());
                io.outcome()
            })
        }));
        if !has_failed {
            break;
        }
    }
    outcomes
}

#[test]
fn requests_are_unmapped_once() {
    let metadata: [&[_]; 3] = [&[], &[(0, 8), (8, 8)], &[(0, 8), (64, 8)]];
    let mut runs = 0;
    for (mode, data) in MODES
        .iter()
        .flat_map(|it| buffers(4).into_iter().map(|data| (*it, data)))
    {
        for metadata in metadata {
            let new = || Io::new(&data, metadata);
            let outcomes = with_each_failure(mode, new, |it, io| it.queue().submit(&[io]));
            let is_right = |it: &[_]| it == [Filled, Failed, Filled];
            assert!(outcomes.chunks(3).all(is_right), "{mode:?} {data:?}");
            runs += outcomes.len();
        }
    }
    println!("{runs} runs");
}

#[test]
fn too_many_segments_are_unmapped() {
    for (count, outcome) in [(5, Filled), (6, Failed)] {
        let data: Vec<_> = (0..count).map(|index| (index * 8, 4)).collect();
        let new = || Io::new(&data, &[]);
        let outcomes = with_each_failure(Mode::Bounce, new, |it, io| it.queue().submit(&[io]));
        assert!(outcomes
            .chunks(3)
            .all(|it| it == [outcome, Failed, outcome]));
    }
}

#[test]
fn direct_commands_are_unmapped_once() {
    let mut runs = 0;
    for (mode, data) in MODES
        .iter()
        .flat_map(|it| buffers(4).into_iter().map(|data| (*it, data)))
    {
        let outcomes = with_each_failure(mode, || Io::new(&data, &[]), |it, io| it.file.submit(io));
        let (after_failures, last) = outcomes.split_last_chunk().unwrap();
        assert!(after_failures.iter().all(|it| *it == Refused));
        match data.len() == 1 || matches!(mode, Mode::Identity | Mode::Direct) {
            true => assert_eq!(*last, [Filled, Failed, Failed]),
            false => assert_eq!(*last, [Refused; 3]),
        }
        runs += outcomes.len();
    }
    println!("{runs} runs");
}
