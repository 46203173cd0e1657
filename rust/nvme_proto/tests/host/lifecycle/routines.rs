// SPDX-License-Identifier: GPL-2.0

//! The driver's routines, as lists of steps between which any other task may run.
//!
//! Change these along with `drivers/block/rnvme/{pci.rs,controller/}`.

use nvme_proto::lifecycle::Event;
use Op::*;

/// One step. A wait that has a deadline of its own is left out: it holds nothing up for good.
#[derive(Clone, Copy, Debug)]
pub(super) enum Op {
    /// Applies an event, whether or not it applies.
    Apply(Event),
    /// Applies an event, or else gives up.
    Require(Event),
    /// Applies `Connect`, or else returns.
    Connect,
    /// May apply `Retry` and start [`Routine::ResetAgain`], as after a lack of memory.
    MayRetry,
    /// Applies `Resume`, unless error recovery is under way.
    Resume,
    /// Waits until the state is settled and applies an event. Skips so many steps unless the
    /// controller was live.
    Pause(u8),
    /// The same for `Remove`. It skips so many steps if the controller was live.
    Remove(u8),
    /// Skips so many steps if the device is still there.
    IfGone(u8),
    /// Skips so many steps if the controller is paused.
    SkipIfPaused(u8),
    /// May skip so many steps.
    Maybe(u8),

    /// Takes the engine's lock and asks `may_enable`.
    Lock,
    /// Enables the controller and drops the lock. It may fail.
    Enable,
    /// Sends an admin command.
    Send,
    /// Waits for that command. It may have failed.
    Await,
    /// Unquiesces, unless the controller has been disabled.
    RunQueued,
    /// Unquiesces and unfreezes, unless the controller has been disabled.
    ResumeIo,
    /// Quiesces, unless the controller has been disabled.
    HoldIo,
    /// `Hardware::disable`.
    Disable,
    /// The second half of `Controller::stop`.
    ReleaseIfFinal,
    /// `Hardware::fail_cancelled_io`.
    Unquiesce,

    /// Waits until no request holds a tag.
    WaitDrained,
    /// Does I/O and waits for it, so a freeze holds it up too.
    WaitIo,
    WaitReset,
    WaitScan,
    WaitTimeouts,
    Unbound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Routine {
    Probe,
    ProbeFailed,
    Unbind,
    /// Shutdown is the same, as far as it goes.
    Suspend,
    Wake,
    FunctionReset,
    ErrorDetected,
    SlotReset,
    ErrorResume,
    Lose,
    ResetWork,
    ResetFailed,
    ResetAgain,
    /// The reset work, if it finds the controller activating.
    Activation,
    ActivationFailed,
    ScanWork,
    TimeoutReset,
}

const STOP: &[Op] = &[Disable, ReleaseIfFinal];
const LOSE: &[Op] = &[Apply(Event::Lose), Disable, ReleaseIfFinal];
const BRING_UP: &[Op] = &[Lock, Enable, Send, Await];
/// Without a remap, the disks start while namespaces are still being verified.
const ADOPT: &[Op] = &[
    RunQueued,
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
                LOSE,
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
                &[Apply(Event::Seize)],
                STOP,
                &[WaitReset, SkipIfPaused(3)],
                LOSE,
            ],
            Self::SlotReset => &[&[Apply(Event::Seize)], STOP, &[WaitReset]],
            Self::ErrorResume => &[&[Resume, WaitReset]],
            Self::Lose => &[LOSE],
            Self::ResetWork => &[STOP, &[WaitTimeouts, Connect], BRING_UP, ADOPT, GO_LIVE],
            Self::ResetAgain => &[STOP, &[WaitTimeouts], BRING_UP, ADOPT, GO_LIVE],
            Self::Activation => &[&[HoldIo], GO_LIVE],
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

    /// Returns what runs instead once a step has failed.
    pub(super) fn on_error(self) -> Option<Self> {
        match self {
            Self::Probe => Some(Self::ProbeFailed),
            Self::ResetWork | Self::ResetAgain => Some(Self::ResetFailed),
            Self::Activation => Some(Self::ActivationFailed),
            _ => None,
        }
    }

    /// Returns what runs after the last step.
    pub(super) fn then(self) -> Option<Self> {
        (self == Self::ProbeFailed).then_some(Self::Unbind)
    }
}
