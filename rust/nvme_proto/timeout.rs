// SPDX-License-Identifier: GPL-2.0

//! The escalation for a command that has timed out: wait, abort, reset, or mark the controller
//! dead.

use core::fmt;

use crate::{
    command::opcode,
    lifecycle::State,
    regs::{
        Cap,
        Csts, //
    },
};

/// The state of the PCIe link to a controller, as the PCI core knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    /// Nothing is known to be wrong.
    Up,
    /// PCI error recovery is in progress.
    Recovering,
    /// The device has been removed or has failed permanently.
    Disconnected,
}

/// The condition of a controller according to its CSTS register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControllerHealth {
    /// Nothing is known to be wrong.
    Healthy,
    /// The controller reports Controller Fatal Status (CFS).
    Fatal,
    /// The NVM subsystem was reset (NSSRO).
    SubsystemReset,
    /// The registers read as all ones.
    Unresponsive,
}

impl ControllerHealth {
    /// Classifies the result of [`Csts::from_raw`].
    pub fn new(csts: Option<Csts>, cap: Cap) -> Self {
        match csts {
            None => Self::Unresponsive,
            Some(csts) if csts.is_fatal() => Self::Fatal,
            Some(csts) if csts.subsystem_was_reset(cap) => Self::SubsystemReset,
            Some(_) => Self::Healthy,
        }
    }
}

/// A command that has timed out, and is still in flight after its completion queue was polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedOutCommand {
    /// The command's queue. The admin queue is number 0.
    pub queue: u16,
    /// The Command Identifier (CID).
    pub id: u16,
    /// The opcode.
    pub opcode: u8,
    /// Whether an Abort has already been sent for the command, or an earlier attempt at it has
    /// needed a reset.
    pub abort_sent: bool,
    /// The condition of the controller when the timeout was handled.
    pub health: ControllerHealth,
}

/// The action to take for a [`TimedOutCommand`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeoutAction {
    /// Restart the command's timer. Another task is about to disable the controller, is waiting for
    /// a firmware activation with its own timeout, or is finishing the bring-up.
    Wait,
    /// Send an Abort if the controller's Abort limit allows one, and restart the timer.
    Abort,
    /// Reset the controller.
    Reset,
    /// Disable the controller permanently. A reset is not possible, because the task that would
    /// perform it may be waiting for this command.
    MarkDead,
}

impl TimedOutCommand {
    /// Returns the mildest action that can still end the command.
    pub fn next_action(&self, state: State, link: LinkState) -> TimeoutAction {
        match (link, state) {
            (LinkState::Disconnected, _) | (_, State::Dead | State::Deleting) => {
                TimeoutAction::MarkDead
            }
            (LinkState::Recovering, _)
            | (_, State::Activating | State::Resetting | State::Paused) => TimeoutAction::Wait,
            // I/O restarts before bring-up has ended, but bring-up does not wait for that I/O. The
            // next timeout will find the controller live.
            (_, State::Connecting) if self.queue != 0 => TimeoutAction::Wait,
            (_, State::New | State::Connecting | State::Remapping) => TimeoutAction::MarkDead,
            (_, State::Live) if self.admin_queue_works() && !self.abort_sent => {
                TimeoutAction::Abort
            }
            (_, State::Live) => TimeoutAction::Reset,
        }
    }

    /// Returns whether this is a vendor-specific I/O command on a healthy controller. Such a
    /// command may take any time, so its timeout does not suggest that other commands would fail.
    pub fn is_vendor_io(&self) -> bool {
        self.admin_queue_works() && opcode::io::is_vendor_specific(self.opcode)
    }

    /// Returns whether the admin queue can be expected to work, which needs a healthy controller
    /// and a timeout on an I/O queue.
    pub fn admin_queue_works(&self) -> bool {
        self.queue != 0 && self.health == ControllerHealth::Healthy
    }
}

impl fmt::Display for TimedOutCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queue, id, .. } = self;
        let name = opcode::name(*queue, self.opcode);
        let health = match self.health {
            ControllerHealth::Healthy => "",
            ControllerHealth::Fatal => ", fatal controller status",
            ControllerHealth::SubsystemReset => ", subsystem was reset",
            ControllerHealth::Unresponsive => ", registers read all ones",
        };
        let opcode = self.opcode;
        write!(
            f,
            "timeout of {name} (opcode {opcode:#x}, id {id:#x}) on queue {queue}{health}"
        )
    }
}
