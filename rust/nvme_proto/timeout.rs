// SPDX-License-Identifier: GPL-2.0

//! What to do about a command that has not completed in time.

use core::fmt;

use crate::{
    command::opcode,
    lifecycle::State,
    regs::{
        Cap,
        Csts, //
    },
};

/// What the PCI core knows of the link to a controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Nothing is known to be wrong.
    Up,
    /// Error recovery is under way.
    Recovering,
    /// The device is gone for good.
    Gone,
}

/// What a controller's status register says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// Nothing is known to be wrong.
    Fine,
    /// It reports a fatal error (CFS).
    Fatal,
    /// Its NVM subsystem was reset (NSSRO).
    SubsystemReset,
    /// Its registers read as all ones.
    Silent,
}

impl Health {
    /// Judges CSTS as [`Csts::from_raw`] decoded it.
    pub fn new(csts: Option<Csts>, cap: Cap) -> Self {
        match csts {
            None => Self::Silent,
            Some(csts) if csts.is_fatal() => Self::Fatal,
            Some(csts) if csts.subsystem_was_reset(cap) => Self::SubsystemReset,
            Some(_) => Self::Fine,
        }
    }
}

/// A command that is still in flight after its completion queue has been polled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overdue {
    /// Its queue. The admin queue is number 0.
    pub queue: u16,
    /// Its Command Identifier.
    pub id: u16,
    /// Its opcode.
    pub opcode: u8,
    /// Whether an Abort has been sent for it.
    pub aborted: bool,
    /// How its controller is.
    pub health: Health,
}

/// The next step against an [`Overdue`] command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Do nothing: someone else is about to disable the controller, is timing its pause, or is
    /// finishing its bring-up.
    Wait,
    /// Send an Abort if the controller has room for one, and wait again.
    Abort,
    /// Reset the controller.
    Reset,
    /// Disable the controller for good. Whoever could reset it may be waiting for this command.
    GiveUp,
}

impl Overdue {
    /// Returns the next step.
    pub fn escalate(&self, state: State, link: Link) -> Step {
        match (link, state) {
            (Link::Gone, _) | (_, State::Dead | State::Deleting) => Step::GiveUp,
            (Link::Recovering, _) | (_, State::Activating | State::Resetting | State::Paused) => {
                Step::Wait
            }
            // The disks start one by one, and the bring-up ends without waiting for their I/O.
            (_, State::Connecting) if self.queue != 0 => Step::Wait,
            (_, State::New | State::Connecting | State::Remapping) => Step::GiveUp,
            (_, State::Live) if self.admin_queue_works() && !self.aborted => Step::Abort,
            (_, State::Live) => Step::Reset,
        }
    }

    /// Tells whether it is a vendor's I/O command on a controller that is otherwise well. Its
    /// timeout then says nothing about any other command.
    pub fn is_vendor_call(&self) -> bool {
        self.admin_queue_works() && opcode::io::is_vendor_specific(self.opcode)
    }

    /// Returns whether an admin command is still worth sending.
    pub fn admin_queue_works(&self) -> bool {
        self.queue != 0 && self.health == Health::Fine
    }
}

impl fmt::Display for Overdue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queue, id, .. } = self;
        let name = opcode::name(*queue, self.opcode);
        let health = match self.health {
            Health::Fine => "",
            Health::Fatal => ", fatal controller status",
            Health::SubsystemReset => ", subsystem was reset",
            Health::Silent => ", registers read all ones",
        };
        let opcode = self.opcode;
        write!(
            f,
            "timeout of {name} (opcode {opcode:#x}, id {id:#x}) on queue {queue}{health}"
        )
    }
}
