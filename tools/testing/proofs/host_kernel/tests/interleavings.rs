// SPDX-License-Identifier: GPL-2.0

//! Threads that race on one hardware queue, in every order that loom finds.
//!
//! An execution fails on a data race, a use after free, a leak, a deadlock, DMA to memory that is
//! not mapped, and a read that does not end exactly once. A test also names all the ways in which
//! its reads can end, and fails unless each of them has occurred.

use crate::c::io::{Io, Outcome, Outcome::*};
use crate::c::{dma, pci, workqueue};
use crate::driver::{self, handle_interrupt, Nvme};
use crate::machine::{Controller, Machine};
use kernel_ext::block::mq::{HwQueueRef, Operations};
use kernel_ext::pci::{DmaAllowed, IrqTypes, IrqVectors};
use smp::parallel;
use std::{collections::BTreeSet, sync::Mutex};

/// The id of the first command with tag 0.
const FIRST_ID: u32 = 1 << 12;

/// The ways in which each of two reads can end.
type Ends = [&'static [Outcome]; 2];

fn explore(tags: u32, ends: Ends, scenario: fn(&Machine, Controller, [&Io; 2])) {
    static OUTCOMES: Mutex<Vec<[Outcome; 2]>> = Mutex::new(Vec::new());
    smp::explore(Box::leak(Box::new(move || {
        let outcomes = Machine::run(tags, dma::Mode::Bounce, |machine, controller| {
            let reads = [(); 2].map(|()| Io::new(&[(0, 4)], &[]));
            scenario(machine, controller, [&reads[0], &reads[1]]);
            reads.map(|io| io.outcome())
        });
        OUTCOMES.lock().unwrap().push(outcomes);
    })));
    let outcomes = std::mem::take(&mut *OUTCOMES.lock().unwrap());
    println!("{} executions", outcomes.len());
    let found = [0, 1].map(|read| BTreeSet::from_iter(outcomes.iter().map(|it| it[read])));
    assert_eq!(found, ends.map(|it| it.iter().copied().collect()));
}

#[test]
fn interrupt_against_poll() {
    let ends: Ends = [&[Filled], &[Filled]];
    explore(2, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        machine.queue().submit(&[a]);
        parallel(&mut [
            &mut || machine.queue().submit(&[b]),
            &mut || (0..2).for_each(|_| _ = machine.drive.execute()),
            &mut || handle_interrupt(hw),
            &mut || _ = Nvme::poll(hw, None),
        ]);
        machine.finish(hw);
    });
}

/// The drive posts an id before it has been told of the command, so the doorbell orders nothing.
#[test]
fn early_id() {
    let ends: Ends = [&[Filled, Unfilled], &[Filled]];
    explore(1, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        parallel(&mut [
            &mut || machine.queue().submit(&[a]),
            &mut || assert!(machine.drive.post(FIRST_ID)),
            &mut || handle_interrupt(hw),
        ]);
        // The drive must not execute a command that it has already completed.
        controller.reset(&machine.drive);
        machine.finish(hw);
        machine.queue().submit(&[b]);
        machine.finish(hw);
    });
}

/// The drive repeats an id while its tag passes to the next request.
#[test]
fn repeated_id() {
    let ends: Ends = [&[Filled], &[Filled, Refused]];
    explore(1, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        machine.queue().submit(&[a]);
        assert_eq!(machine.drive.execute(), Some(FIRST_ID));
        parallel(&mut [
            &mut || handle_interrupt(hw),
            &mut || machine.queue().submit(&[b]),
            &mut || _ = machine.drive.post(FIRST_ID),
            &mut || _ = Nvme::poll(hw, None),
        ]);
        machine.finish(hw);
    });
}

#[test]
fn completion_against_timeout() {
    let ends: Ends = [&[Filled, Failed], &[Filled, Failed, Refused]];
    explore(1, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        machine.queue().submit(&[a]);
        parallel(&mut [
            &mut || _ = machine.drive.execute(),
            &mut || handle_interrupt(hw),
            &mut || machine.queue().time_out(),
            &mut || machine.queue().submit(&[b]),
        ]);
        machine.finish(hw);
    });
}

#[test]
fn completion_against_cancellation() {
    let ends: Ends = [&[Filled, Failed], &[Filled, Failed]];
    explore(2, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        machine.queue().submit(&[a]);
        parallel(&mut [
            &mut || machine.queue().submit(&[b]),
            &mut || (0..2).for_each(|_| _ = machine.drive.execute()),
            &mut || handle_interrupt(hw),
            &mut || driver::disable(hw, false),
        ]);
    });
}

#[test]
fn completion_against_reset() {
    let ends: Ends = [&[Filled], &[Filled]];
    explore(2, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        machine.queue().submit(&[a]);
        parallel(&mut [
            &mut || machine.queue().submit(&[b]),
            &mut || _ = machine.drive.execute(),
            &mut || _ = Nvme::poll(hw, None),
            &mut || controller.reset(&machine.drive),
        ]);
        machine.finish(hw);
    });
}

/// The tag set is freed by the removal or by the interrupt handler, whichever is last.
#[test]
fn completion_against_removal() {
    let ends: Ends = [&[Filled, Failed], &[Failed, Refused]];
    explore(2, ends, |machine, controller, [a, b]| {
        machine.queue().completes_remotely.set(true);
        machine.queue().submit(&[a]);
        let mut handler = HwQueueRef::new(&controller.set, 0);
        let mut controller = Some(controller);
        parallel(&mut [
            &mut || {
                machine.drive.execute();
                handle_interrupt(&handler.take().unwrap());
            },
            &mut || machine.queue().submit(&[b]),
            &mut || machine.queue().time_out(),
            &mut || drop(controller.take()),
        ]);
    });
}

/// Both tasks may allocate the table. One that finds it half installed makes a request.
#[test]
fn first_direct_commands() {
    let ends: Ends = [&[Filled], &[Filled]];
    explore(4, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        let submit = |io: &Io| {
            if !machine.file.try_submit(io) {
                machine.queue().submit(&[io]);
            }
        };
        parallel(&mut [&mut || submit(a), &mut || submit(b), &mut workqueue::run]);
        machine.finish(hw);
    });
}

#[test]
fn early_direct_id() {
    let ends: Ends = [&[Unfilled, Failed], &[Filled]];
    explore(2, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        parallel(&mut [
            &mut || machine.file.submit(a),
            &mut || assert!(machine.drive.post(FIRST_ID)),
            &mut || handle_interrupt(hw),
        ]);
        controller.reset(&machine.drive);
        machine.file.submit(b);
        machine.finish(hw);
    });
}

/// The one tag that can be borrowed goes to the next command, or back to blk-mq.
#[test]
fn borrowed_tag_against_watchdog() {
    let ends: Ends = [&[Filled], &[Filled, Refused]];
    explore(2, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        machine.file.submit(a);
        parallel(&mut [
            &mut || _ = machine.drive.execute(),
            &mut || handle_interrupt(hw),
            &mut || machine.file.submit(b),
            &mut workqueue::run,
        ]);
        machine.finish(hw);
    });
}

/// A request may get the slot that the direct command has had.
#[test]
fn direct_completion_against_timeout() {
    let ends: Ends = [&[Filled, Failed], &[Filled, Failed]];
    explore(2, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        machine.file.submit(a);
        parallel(&mut [
            &mut || _ = machine.drive.execute(),
            &mut || handle_interrupt(hw),
            &mut || machine.time_out_direct(),
            &mut || machine.queue().submit(&[b]),
        ]);
        machine.finish(hw);
    });
}

#[test]
fn direct_completion_against_reset() {
    let ends: Ends = [&[Filled, Failed], &[Filled, Failed, Refused]];
    explore(4, ends, |machine, controller, [a, b]| {
        let hw = controller.hw();
        machine.file.submit(a);
        parallel(&mut [
            &mut || machine.file.submit(b),
            &mut || _ = machine.drive.execute(),
            &mut || handle_interrupt(hw),
            &mut || controller.reset(&machine.drive),
        ]);
        machine.finish(hw);
    });
}

#[test]
fn direct_completion_against_removal() {
    let ends: Ends = [&[Filled, Failed], &[Failed, Refused]];
    explore(4, ends, |machine, controller, [a, b]| {
        machine.file.submit(a);
        let mut handler = HwQueueRef::new(&controller.set, 0);
        let mut controller = Some(controller);
        parallel(&mut [
            &mut || {
                machine.drive.execute();
                handle_interrupt(&handler.take().unwrap());
            },
            &mut || machine.file.submit(b),
            &mut || drop(controller.take()),
        ]);
    });
}

#[test]
fn watchdog_against_removal() {
    let ends: Ends = [&[Filled, Failed], &[Failed]];
    explore(4, ends, |machine, controller, [a, b]| {
        machine.file.submit(a);
        machine.file.submit(b);
        machine.drive.execute();
        let mut handler = HwQueueRef::new(&controller.set, 0);
        let mut controller = Some(controller);
        parallel(&mut [
            &mut || machine.time_out_direct(),
            &mut || handle_interrupt(&handler.take().unwrap()),
            &mut || drop(controller.take()),
        ]);
    });
}

/// A command that cannot be mapped leaves the watchdog armed, but no tag for a removal to await.
#[test]
fn idle_watchdog_against_removal() {
    let ends: Ends = [&[Refused], &[Failed, Refused]];
    explore(2, ends, |machine, controller, [a, b]| {
        dma::fail_after(Some(0));
        machine.file.submit(a);
        let mut controller = Some(controller);
        parallel(&mut [
            &mut workqueue::run,
            &mut || machine.queue().submit(&[b]),
            &mut || drop(controller.take()),
        ]);
    });
}

/// Allocating vectors rewrites the register that has Bus Master Enable.
fn against_new_vectors(turns_on: bool) {
    smp::explore(Box::leak(Box::new(move || {
        let registration = pci::Probe::register();
        let (bound, binding) = pci::Bound::new(&registration);
        let set_master = |on| match on {
            true => DmaAllowed::without_reset(&binding).unwrap().set_master(),
            false => drop(binding.disable()),
        };
        set_master(!turns_on);
        parallel(&mut [
            &mut || assert!(IrqVectors::single(&binding, IrqTypes::All).is_ok()),
            &mut || set_master(turns_on),
        ]);
        assert_eq!(bound.function().as_master(|| ()).is_some(), turns_on);
    })));
}

#[test]
fn dma_off_against_new_vectors() {
    against_new_vectors(false);
}

#[test]
fn dma_on_against_new_vectors() {
    against_new_vectors(true);
}
