// SPDX-License-Identifier: GPL-2.0

//! The data that the driver keeps with each request, which blk-mq calls the PDU.

use crate::format::PackedFormat;
use kernel::prelude::*;
use kernel_ext::block::{
    mq::PassthroughResult,
    multipath::Accounting, //
};
use nvme_proto::{
    arbitration::SqPriority,
    command::Command,
    status::Status, //
};

/// The driver's part of a request. blk-mq reuses it without clearing it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Pdu {
    pub(crate) command: Command,
    /// The first two dwords of the completion queue entry.
    pub(crate) result: u64,
    pub(crate) attempt: Attempt,
    pub(crate) status: Status,
    /// How often the command has been retried. It is valid only in a request that was requeued.
    pub(crate) retries: u8,
    /// Whether an earlier attempt has timed out, and has stayed in flight until a reset. It is
    /// valid only in a request that was requeued.
    pub(crate) was_stuck: bool,
    /// It is valid only in a passthrough request.
    pub(crate) source: Source,
    /// It is valid only in a request that has been started on a path.
    pub(crate) path: PathAttempt,
}

impl Pdu {
    pub(crate) fn new(command: Command) -> Self {
        Self {
            command,
            ..Self::default()
        }
    }

    pub(crate) fn is_from_user(&self) -> bool {
        self.source != Source::Driver
    }
}

/// Where a request on a path has been counted.
#[derive(Clone, Copy, Default)]
pub(crate) struct PathAttempt {
    pub(super) accounting: Accounting,
    /// Whether it is in the controller's count for the `queue-depth` policy.
    pub(super) adds_to_depth: bool,
}

/// Who has made a passthrough request.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Source {
    #[default]
    Driver,
    User,
    /// A user, whose command transfers logical blocks. Its length thus depends on the format.
    UserWithBlockCount,
}

/// The fields that are reset each time that a request is submitted. One store clears them all.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(crate) struct Attempt {
    pub(super) check: CompletionCheck,
    /// The priority class of the submission queue that the command is in.
    pub(crate) class: SqPriority,
    pub(crate) escalation: Escalation,
    /// How often the request's timer has expired.
    pub(crate) expiries: u8,
}

/// Whether a request takes the slow path at completion even if it has succeeded.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum CompletionCheck {
    #[default]
    OnError,
    Always,
    /// The request is on a path, and if it succeeds has only to be counted on the head disk.
    OnPath,
}

impl CompletionCheck {
    pub(super) fn of(packed: PackedFormat) -> Self {
        if packed.injects_faults() {
            Self::Always
        } else if packed.is_path() {
            Self::OnPath
        } else {
            Self::OnError
        }
    }
}

/// What the timeout handler has done about a command.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Escalation {
    #[default]
    None,
    /// It has sent an Abort command.
    AbortSent,
    /// It has started a reset, or has marked the controller dead.
    ResetOrDead,
}

/// Returns the NVMe status that user space gets for a passthrough command, or else the error.
#[inline]
pub(crate) fn user_status(ended: &PassthroughResult<Pdu>) -> Result<u16> {
    match (ended.pdu.status, ended.result) {
        // A command that has caused a reset always gives `EINTR`, even if the controller completes
        // it after all while its queue is being deleted.
        _ if ended.pdu.attempt.escalation == Escalation::ResetOrDead => Err(EINTR),
        (Status::HOST_ABORTED, Err(_)) => Err(EINTR),
        (Status::SUCCESS, Err(error)) => Err(error),
        (status, _) => Ok(status.raw()),
    }
}
