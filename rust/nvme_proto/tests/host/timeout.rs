// SPDX-License-Identifier: GPL-2.0

//! Checks that a command that has timed out gets the mildest action that can still end it.

use nvme_proto::{
    lifecycle::{
        ResetCause,
        State::*, //
    },
    regs::{
        Cap,
        Csts, //
    },
    timeout::{
        ControllerHealth::*,
        TimeoutAction::*,
        *, //
    },
};

const READ: TimedOutCommand = TimedOutCommand {
    queue: 3,
    id: 0x102a,
    opcode: 2,
    abort_sent: false,
    health: Healthy,
};

fn every_command() -> impl Iterator<Item = TimedOutCommand> {
    [Healthy, Fatal, SubsystemReset, Unresponsive]
        .into_iter()
        .flat_map(|health| [0, 3].map(|queue| (health, queue)))
        .flat_map(|(health, queue)| {
            [false, true].map(|abort_sent| TimedOutCommand {
                queue,
                abort_sent,
                health,
                ..READ
            })
        })
}

#[test]
fn escalation() {
    for command in every_command() {
        let first = if command == READ { Abort } else { Reset };
        let in_bring_up = if command.queue == 0 { MarkDead } else { Wait };
        for (state, steps) in [
            (New, [MarkDead, Wait, MarkDead]),
            (Connecting, [in_bring_up, Wait, MarkDead]),
            (Remapping, [MarkDead, Wait, MarkDead]),
            (Live, [first, Wait, MarkDead]),
            (Resetting, [Wait, Wait, MarkDead]),
            (Paused, [Wait, Wait, MarkDead]),
            (Dead, [MarkDead; 3]),
            (Deleting, [MarkDead; 3]),
        ] {
            let links = [
                LinkState::Up,
                LinkState::Recovering,
                LinkState::Disconnected,
            ];
            let found = links.map(|link| command.next_action(state, link));
            assert_eq!(found, steps, "{state:?} {command:?}");
        }
    }
}

#[test]
fn only_an_io_timeout_on_a_healthy_drive_leaves_the_admin_queue_trusted() {
    for command in every_command() {
        let expected = (command.queue, command.health) == (3, Healthy);
        assert_eq!(command.admin_queue_works(), expected, "{command:?}");
    }
}

#[test]
fn health() {
    const NSSRS: u32 = 1 << 4;
    for (csts, cap_high, expected) in [
        (0x01, NSSRS, Healthy),
        (0x03, NSSRS, Fatal),
        (0x13, NSSRS, Fatal),
        (0x11, NSSRS, SubsystemReset),
        (0x11, 0, Healthy),
        (u32::MAX, NSSRS, Unresponsive),
    ] {
        let found = ControllerHealth::new(Csts::from_raw(csts), Cap::from_halves(0, cap_high));
        assert_eq!(found, expected, "{csts:#x}");
    }
}

#[test]
fn log_text() {
    for (health, suffix) in [
        (Healthy, ""),
        (Fatal, ", fatal controller status"),
        (SubsystemReset, ", subsystem was reset"),
        (Unresponsive, ", registers read all ones"),
    ] {
        assert_eq!(
            ResetCause::Timeout(TimedOutCommand { health, ..READ }).to_string(),
            format!("timeout of Read (opcode 0x2, id 0x102a) on queue 3{suffix}")
        );
    }
    let identify = TimedOutCommand {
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
    let vendor_io = TimedOutCommand {
        opcode: 0x99,
        ..READ
    };
    assert!(vendor_io.is_vendor_io());
    for other in [
        READ,
        TimedOutCommand {
            queue: 0,
            ..vendor_io
        },
        TimedOutCommand {
            health: Fatal,
            ..vendor_io
        },
    ] {
        assert!(!other.is_vendor_io(), "{other}");
    }
}
