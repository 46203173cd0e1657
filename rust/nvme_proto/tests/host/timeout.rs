// SPDX-License-Identifier: GPL-2.0

//! Checks that a command that has timed out gets the mildest action that can still end it.

use nvme_proto::{
    lifecycle::{
        Cause,
        State::*, //
    },
    regs::{
        Cap,
        Csts, //
    },
    timeout::{
        Health::*,
        Step::*,
        *, //
    },
};

const READ: Overdue = Overdue {
    queue: 3,
    id: 0x102a,
    opcode: 2,
    aborted: false,
    health: Fine,
};

fn every_command() -> impl Iterator<Item = Overdue> {
    [Fine, Fatal, SubsystemReset, Silent]
        .into_iter()
        .flat_map(|health| [0, 3].map(|queue| (health, queue)))
        .flat_map(|(health, queue)| {
            [false, true].map(|aborted| Overdue {
                queue,
                aborted,
                health,
                ..READ
            })
        })
}

#[test]
fn escalation() {
    for command in every_command() {
        let first = if command == READ { Abort } else { Reset };
        let in_bring_up = if command.queue == 0 { GiveUp } else { Wait };
        for (state, steps) in [
            (New, [GiveUp, Wait, GiveUp]),
            (Connecting, [in_bring_up, Wait, GiveUp]),
            (Remapping, [GiveUp, Wait, GiveUp]),
            (Live, [first, Wait, GiveUp]),
            (Resetting, [Wait, Wait, GiveUp]),
            (Paused, [Wait, Wait, GiveUp]),
            (Dead, [GiveUp; 3]),
            (Deleting, [GiveUp; 3]),
        ] {
            let links = [Link::Up, Link::Recovering, Link::Gone];
            let found = links.map(|link| command.escalate(state, link));
            assert_eq!(found, steps, "{state:?} {command:?}");
        }
    }
}

#[test]
fn only_an_io_timeout_on_a_healthy_drive_leaves_the_admin_queue_trusted() {
    for command in every_command() {
        let expected = (command.queue, command.health) == (3, Fine);
        assert_eq!(command.admin_queue_works(), expected, "{command:?}");
    }
}

#[test]
fn health() {
    const NSSRS: u32 = 1 << 4;
    for (csts, cap_high, expected) in [
        (0x01, NSSRS, Fine),
        (0x03, NSSRS, Fatal),
        (0x13, NSSRS, Fatal),
        (0x11, NSSRS, SubsystemReset),
        (0x11, 0, Fine),
        (u32::MAX, NSSRS, Silent),
    ] {
        let found = Health::new(Csts::from_raw(csts), Cap::from_halves(0, cap_high));
        assert_eq!(found, expected, "{csts:#x}");
    }
}

#[test]
fn log_text() {
    for (health, suffix) in [
        (Fine, ""),
        (Fatal, ", fatal controller status"),
        (SubsystemReset, ", subsystem was reset"),
        (Silent, ", registers read all ones"),
    ] {
        assert_eq!(
            Cause::Timeout(Overdue { health, ..READ }).to_string(),
            format!("timeout of Read (opcode 0x2, id 0x102a) on queue 3{suffix}")
        );
    }
    let identify = Overdue {
        queue: 0,
        opcode: 6,
        ..READ
    };
    assert_eq!(
        identify.to_string(),
        "timeout of Identify (opcode 0x6, id 0x102a) on queue 0"
    );
}

#[test]
fn vendor_io_needs_a_vendor_opcode_an_io_queue_and_a_healthy_controller() {
    let vendor_io = Overdue {
        opcode: 0x99,
        ..READ
    };
    assert!(vendor_io.is_vendor_call());
    for other in [
        READ,
        Overdue {
            queue: 0,
            ..vendor_io
        },
        Overdue {
            health: Fatal,
            ..vendor_io
        },
    ] {
        assert!(!other.is_vendor_call(), "{other}");
    }
}
