// SPDX-License-Identifier: GPL-2.0

//! The states that a controller goes through, and what moves it between them.

use core::fmt;

use crate::timeout::Overdue;

/// Where a controller is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Probe has not touched it yet.
    New,
    /// It is being brought up.
    Connecting,
    /// It is up, and its disks are moving to a different set of queues.
    Remapping,
    /// It works.
    Live,
    /// It has paused to start new firmware, and the reset work waits for that.
    Activating,
    /// The reset work is about to disable it, or is doing so.
    Resetting,
    /// The bus has it, for a sleep state, a reset or error recovery. It is disabled or about to be.
    Paused,
    /// It does not work and never will. It stays bound.
    Dead,
    /// It is being unbound. It may still work, so that dirty data can be written.
    Deleting,
}

/// What can happen to a controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// Bring-up starts.
    Connect,
    /// Bring-up has found that the queues are not those from before.
    Remap,
    /// Bring-up has run out of memory, and starts again.
    Retry,
    /// It has announced that it is starting new firmware.
    Activate,
    /// Bring-up or activation has succeeded.
    Ready,
    /// Bring-up or activation has failed.
    Fail,
    /// Someone wants a reset.
    Reset,
    /// The bus wants it disabled, and can wait until it [is settled](State::is_settled).
    Pause,
    /// The bus has cut it off, and cannot wait.
    Seize,
    /// The bus gives it back.
    Resume,
    /// It is gone, or beyond recovery.
    Lose,
    /// The driver is being unbound, and has waited until it [is settled](State::is_settled).
    Remove,
}

impl State {
    /// Returns the state that `event` leads to, or `None` if it does not apply now.
    pub fn after(self, event: Event) -> Option<Self> {
        use State::*;

        Some(match (self, event) {
            (New | Resetting, Event::Connect) => Connecting,
            (Connecting | Remapping, Event::Retry) => Connecting,
            (Connecting, Event::Remap) => Remapping,
            (Live, Event::Activate) => Activating,
            (Connecting | Remapping | Activating, Event::Ready) => Live,
            (Connecting | Remapping, Event::Fail) => Dead,
            (Live, Event::Reset) | (Paused, Event::Resume) | (Activating, Event::Fail) => Resetting,
            (Live | Paused, Event::Pause) => Paused,
            (Live | Paused | Activating | Resetting | Connecting, Event::Seize) => Paused,
            // Remapping waits for I/O, which a pause would hold back for good.
            (Remapping, Event::Seize) => Dead,
            (Dead | Deleting, Event::Lose) => return None,
            (_, Event::Lose) => Dead,
            (Live | Paused | Dead, Event::Remove) => Deleting,
            _ => return None,
        })
    }

    /// Returns whether no bring-up or activation is due or under way.
    ///
    /// Any other state ends by itself, since each of its waits has a deadline.
    pub fn is_settled(self) -> bool {
        matches!(
            self,
            Self::Live | Self::Paused | Self::Dead | Self::Deleting
        )
    }

    /// Returns whether the controller may be enabled.
    pub fn may_enable(self) -> bool {
        self == Self::Connecting
    }

    /// Returns whether no bring-up will follow, so that I/O must fail rather than wait for one.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Dead | Self::Deleting)
    }

    /// Returns whether entering this state calls for the reset work.
    pub fn needs_reset(self) -> bool {
        matches!(self, Self::Resetting | Self::Activating)
    }

    /// Returns whether entering this state calls for a scan, which brings the disks up to date.
    pub fn needs_scan(self) -> bool {
        matches!(self, Self::Live | Self::Dead)
    }

    /// Returns the name that user space knows the state by.
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Connecting | Self::Remapping => "connecting",
            Self::Live => "live",
            Self::Activating | Self::Resetting | Self::Paused => "resetting",
            Self::Dead => "dead",
            Self::Deleting => "deleting",
        }
    }
}

/// Why a controller is reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A user asked for it.
    Requested,
    /// A user's command was in the way of an unbind.
    Unbind,
    /// The system has woken up.
    Resume,
    /// The PCI core has reset the function or its bus.
    PciReset,
    /// The PCI core has recovered from an error.
    PciError,
    /// The controller has reported a persistent internal error.
    InternalError,
    /// New firmware took longer to start than the controller had said.
    Activation,
    /// A command timed out.
    Timeout(Overdue),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Requested => f.write_str("requested"),
            Self::Unbind => f.write_str("unbind"),
            Self::Resume => f.write_str("resume"),
            Self::PciReset => f.write_str("PCI reset"),
            Self::PciError => f.write_str("PCI error"),
            Self::InternalError => f.write_str("persistent internal error"),
            Self::Activation => f.write_str("firmware activation timed out"),
            Self::Timeout(overdue) => overdue.fmt(f),
        }
    }
}
