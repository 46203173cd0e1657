// SPDX-License-Identifier: GPL-2.0

//! The driver's routines, each as a list of atomic steps. Any other task may run between two steps.
//!
//! Keep these consistent with the PCI callbacks and the controller's life cycle in
//! `drivers/block/rnvme`.

use nvme_proto::lifecycle::Event;
use Op::*;

/// One step of a routine. Waits that have their own timeout are left out, because they cannot cause
/// a deadlock. A `u8` argument is a number of following steps to skip.
#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    /// Applies an event, and continues even if the state machine ignores it.
    Apply(Event),
    /// Applies an event, and fails the routine if the state machine ignores it.
    Require(Event),
    /// Applies `Connect`, and returns from the routine if the state machine ignores it.
    Connect,
    /// May apply `Retry` and start [`Routine::ResetAgain`], as after an allocation failure.
    MayRetry,
    /// Applies `Resume`, unless error recovery is under way.
    Resume,
    /// Waits until the state is settled and applies `Pause`. Skips unless the controller was live.
    Pause(u8),
    /// Waits until the state is settled and applies `Remove`. Skips if the controller was live.
    Remove(u8),
    /// Skips if the device is still present.
    IfGone(u8),
    /// Skips if the controller is paused.
    SkipIfPaused(u8),
    /// May or may not skip.
    Maybe(u8),

    /// Takes the lock on the hardware state, and fails unless `State::may_enable`.
    Lock,
    /// Enables the controller and drops the lock. It may fail.
    Enable,
    /// Sends an admin command.
    Send,
    /// Waits for that admin command, which may fail.
    Await,
    /// Unquiesces the I/O queues, or fails if the controller has been disabled.
    StartIo,
    /// Unquiesces and unfreezes the I/O queues, or fails if the controller has been disabled.
    ResumeIo,
    /// Quiesces the I/O queues, or fails if the controller has been disabled.
    QuiesceIo,
    /// Freezes and quiesces the I/O queues, disables the controller and cancels its commands.
    Disable,
    /// Unquiesces and unfreezes the I/O queues if the state is final, so that waiting I/O fails.
    ReleaseIfFinal,
    /// Unquiesces the I/O queues of a disabled controller, so that cancelled I/O fails.
    Unquiesce,

    /// Waits until no request holds a tag.
    WaitDrained,
    /// Submits I/O and waits for it, so a frozen queue blocks this step too.
    WaitIo,
    /// Waits until the reset work is neither queued nor running.
    WaitReset,
    /// Waits until the scan work is neither queued nor running.
    WaitScan,
    /// Waits until no timeout handler is running.
    WaitTimeouts,
    /// Marks the end of the driver's `remove` callback.
    Unbound,
}

/// A PCI callback, work item or timeout action of the driver, or the error path of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Routine {
    Probe,
    ProbeFailed,
    Unbind,
    /// System suspend. The shutdown callback takes the same steps.
    Suspend,
    Wake,
    FunctionReset,
    ErrorDetected,
    SlotReset,
    ErrorResume,
    MarkDead,
    ResetWork,
    ResetFailed,
    ResetAgain,
    /// The reset work when the controller is activating firmware.
    Activation,
    ActivationFailed,
    ScanWork,
    TimeoutReset,
}

const STOP: &[Op] = &[Disable, ReleaseIfFinal];
const MARK_DEAD: &[Op] = &[Apply(Event::MarkDead), Disable, ReleaseIfFinal];
const BRING_UP: &[Op] = &[Lock, Enable, Send, Await];
/// Reattaches the existing disks after a reset. Unless the queues need remapping, I/O restarts
/// while the namespaces are still being verified.
const REATTACH_DISKS: &[Op] = &[
    StartIo,
    Send,
    Await,
    Maybe(2),
    Require(Event::Remap),
    WaitDrained,
];
const GO_LIVE: &[Op] = &[ResumeIo, Require(Event::Ready)];

impl Routine {
    /// Returns step `index`, or `None` after the last.
    pub(super) fn op(self, index: u8) -> Option<Op> {
        let parts: &[&[Op]] = match self {
            Self::Probe => &[&[Connect], BRING_UP, GO_LIVE, &[WaitScan]],
            Self::ProbeFailed => &[&[Apply(Event::Fail)], STOP],
            Self::ResetFailed => &[&[MayRetry, Apply(Event::Fail)], STOP],
            Self::Unbind => &[
                &[IfGone(3)],
                MARK_DEAD,
                &[Maybe(1), Apply(Event::Reset), Remove(3), WaitReset],
                STOP,
                &[WaitReset, WaitScan, WaitIo],
                STOP,
                &[WaitTimeouts, Unbound],
            ],
            Self::Suspend => &[&[Pause(3)], STOP, &[Unquiesce]],
            Self::Wake => &[&[Resume]],
            Self::FunctionReset => &[&[Pause(2)], STOP, &[Resume, WaitReset]],
            Self::ErrorDetected => &[
                &[Apply(Event::ErrorDetected)],
                STOP,
                &[WaitReset, SkipIfPaused(3)],
                MARK_DEAD,
            ],
            Self::SlotReset => &[&[Apply(Event::ErrorDetected)], STOP, &[WaitReset]],
            Self::ErrorResume => &[&[Resume, WaitReset]],
            Self::MarkDead => &[MARK_DEAD],
            Self::ResetWork => &[
                STOP,
                &[WaitTimeouts, Connect],
                BRING_UP,
                REATTACH_DISKS,
                GO_LIVE,
            ],
            Self::ResetAgain => &[STOP, &[WaitTimeouts], BRING_UP, REATTACH_DISKS, GO_LIVE],
            Self::Activation => &[&[QuiesceIo], GO_LIVE],
            Self::ActivationFailed => &[&[Apply(Event::Fail)]],
            // Adding a disk reads its partition table.
            Self::ScanWork => &[&[Send, Await, WaitIo]],
            Self::TimeoutReset => &[&[Apply(Event::Reset)]],
        };
        let mut index = usize::from(index);
        for part in parts {
            match part.get(index) {
                Some(&op) => return Some(op),
                None => index -= part.len(),
            }
        }
        None
    }

    /// Returns the routine that takes over when a step of this one fails.
    pub(super) fn on_error(self) -> Option<Self> {
        match self {
            Self::Probe => Some(Self::ProbeFailed),
            Self::ResetWork | Self::ResetAgain => Some(Self::ResetFailed),
            Self::Activation => Some(Self::ActivationFailed),
            _ => None,
        }
    }

    /// Returns the routine that follows the last step of this one.
    pub(super) fn then(self) -> Option<Self> {
        match self {
            Self::ProbeFailed => Some(Self::Unbind),
            _ => None,
        }
    }
}
