// SPDX-License-Identifier: GPL-2.0

//! The state machine of a controller.
//!
//! *Bring-up* is the sequence that enables the controller, identifies it and creates its queues.
//! Probe runs it once, and the driver's *reset work* item runs it again after each reset.

use core::fmt;

use crate::{
    multipath::Condition,
    timeout::TimedOutCommand, //
};

/// The state of a controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Probe has not started to bring it up.
    New,
    /// Bring-up is in progress.
    Connecting,
    /// Bring-up has created a different set of I/O queues than before, and the block layer's
    /// hardware queues are being mapped to them.
    Remapping,
    /// It is enabled and serves I/O.
    Live,
    /// It may have paused to activate new firmware, and the reset work waits for it to continue.
    Activating,
    /// The reset work is about to disable it, or is doing so.
    Resetting,
    /// The PCI core is suspending it, resetting it or recovering it from an error. It is disabled
    /// or about to be. This has nothing to do with Processing Paused (CSTS.PP), for which there is
    /// [`State::Activating`].
    Paused,
    /// It has failed permanently. The driver stays bound to it.
    Dead,
    /// The driver is being unbound. The controller may still be enabled, so that dirty data can be
    /// written.
    Deleting,
}

/// An event that can change the [`State`] of a controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// Bring-up starts.
    Connect,
    /// Bring-up has found that the set of I/O queues has changed.
    Remap,
    /// Bring-up has run out of memory, and starts again.
    Retry,
    /// The controller has reported Firmware Activation Starting.
    Activate,
    /// Bring-up or activation has succeeded.
    Ready,
    /// Bring-up or activation has failed.
    Fail,
    /// A reset is requested.
    Reset,
    /// The PCI core is about to suspend or reset the device. The caller can wait until the state
    /// [is settled](State::is_settled).
    Pause,
    /// PCI error recovery has cut the device off. The caller cannot wait for a bring-up to end.
    ErrorDetected,
    /// The suspend, the PCI reset or the error recovery is over.
    Resume,
    /// The device is gone, or cannot be recovered.
    MarkDead,
    /// The driver is being unbound, and has waited until the state [is settled](State::is_settled).
    Remove,
}

impl State {
    /// Returns the state that `event` leads to, or `None` if the event is ignored in this state.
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
            (Live | Paused | Activating | Resetting | Connecting, Event::ErrorDetected) => Paused,
            // Remapping waits for I/O to drain, and I/O cannot drain while the controller is
            // paused. Pausing here would deadlock.
            (Remapping, Event::ErrorDetected) => Dead,
            (Dead | Deleting, Event::MarkDead) => return None,
            (_, Event::MarkDead) => Dead,
            (Live | Paused | Dead, Event::Remove) => Deleting,
            _ => return None,
        })
    }

    /// Returns whether no bring-up or firmware activation is pending or in progress.
    ///
    /// It is safe to wait for this. Every other state ends by itself, because each of its waits has
    /// a timeout.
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

    /// Returns whether the reset work must be queued on entering this state.
    pub fn needs_reset_work(self) -> bool {
        matches!(self, Self::Resetting | Self::Activating)
    }

    /// Returns whether a namespace scan must be queued on entering this state, to bring the disks
    /// up to date.
    pub fn needs_scan_work(self) -> bool {
        matches!(self, Self::Live | Self::Dead)
    }

    /// Returns what it means for the controller's paths that it has gone from `old` to this state.
    pub fn path_condition(self, old: Self) -> Condition {
        match (old, self) {
            (_, Self::Live) => Condition::GOOD,
            (Self::Live, Self::Deleting) => Condition::UNBINDING,
            (_, Self::Dead | Self::Deleting) => Condition::DEAD,
            _ => Condition::NOT_LIVE,
        }
    }

    /// Returns the value of the `state` sysfs attribute.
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
pub enum ResetCause {
    /// A user asked for it.
    Requested,
    /// A command from user space was blocking the unbinding of the driver.
    Unbind,
    /// The system has resumed from sleep.
    Resume,
    /// The PCI core has reset the function or its bus.
    PciReset,
    /// The PCI core has recovered from an error.
    PciError,
    /// The controller has reported a persistent internal error.
    InternalError,
    /// A firmware activation took longer than its timeout.
    Activation,
    /// An ANA transition took longer than its timeout.
    AnaTransition,
    /// A command timed out.
    Timeout(TimedOutCommand),
}

impl fmt::Display for ResetCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Requested => f.write_str("requested"),
            Self::Unbind => f.write_str("unbind"),
            Self::Resume => f.write_str("resume"),
            Self::PciReset => f.write_str("PCI reset"),
            Self::PciError => f.write_str("PCI error"),
            Self::InternalError => f.write_str("persistent internal error"),
            Self::Activation => f.write_str("firmware activation timed out"),
            Self::AnaTransition => f.write_str("ANA transition timed out"),
            Self::Timeout(command) => command.fmt(f),
        }
    }
}
