// SPDX-License-Identifier: GPL-2.0

//! The I/O path: what blk-mq calls, for the admin queue and the I/O queues alike.
//!
//! It takes no reference count and no lock that CPUs share. A batch costs one lock and one
//! doorbell on the way down, and the same on the way up.

mod complete;
mod data;
mod metadata;
mod prepare;
mod priority;
mod report;
mod submit;
mod trace;
mod zone;

use crate::{
    controller::Controller,
    namespace::Namespace,
    passthrough,
    queue::{
        Cq,
        Sq, //
    },
};
pub(crate) use complete::{
    cancel,
    reap, //
};
use kernel::{
    interrupt::LocalInterruptDisabled,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        Arc,
    },
};
use kernel_ext::{
    block::mq::{
        Batch,
        Done,
        Ended,
        HwQueue,
        HwQueueRef,
        Id,
        Operations, //
    },
    pci,
};
use nvme_proto::{
    command::Command,
    priority::Class,
    status, //
};
pub(crate) use priority::ByClass;
pub(crate) use submit::{
    Sender,
    Unsorted, //
};

/// What the driver keeps with each request.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Pdu {
    pub(crate) command: Command,
    pub(crate) result: u64,
    pub(crate) attempt: Attempt,
    pub(crate) status: status::Status,
    /// How often it has been sent again. Stale unless the request has been requeued.
    pub(crate) retries: u8,
    /// Stale unless the request is a passthrough.
    pub(crate) source: Source,
}

/// Who has made a passthrough command.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Source {
    #[default]
    Driver,
    User,
    /// A user, and its buffers have been sized for the namespace's blocks.
    UserWithBlocks,
}

/// What starts afresh each time that a request is sent. One store clears it.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(crate) struct Attempt {
    watch: Watch,
    pub(crate) class: Class,
    pub(crate) escalation: Escalation,
    /// How often its timer has run out.
    pub(crate) expiries: u8,
}

/// Whether a completion needs a closer look even if it is a success.
///
/// Each stands for the one status that needs none, so a single comparison tests both.
#[derive(Clone, Copy, Default)]
#[repr(i8)]
enum Watch {
    #[default]
    Off = 0,
    /// No status has all bits set.
    On = -1,
}

impl Watch {
    fn when(is_on: bool) -> Self {
        if is_on {
            Self::On
        } else {
            Self::Off
        }
    }

    #[inline(always)]
    fn lets_pass(self, status: status::Status) -> bool {
        status.raw() == self as u16
    }
}

/// What has been done about a command that is overdue.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Escalation {
    #[default]
    None,
    /// An Abort has been sent for it.
    Aborted,
    /// The controller is stopped because of it.
    Stopped,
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

/// Which queue pair a hardware queue is.
pub(crate) struct QueueInfo {
    /// The admin queue is number 0.
    pub(crate) id: u16,
    pub(crate) controller: Arc<Controller>,
    /// Whether requests wait if the queue is stopped, because it is going to get a turn at another
    /// queue pair. Otherwise they fail.
    holds_requests: AtomicFlag,
    /// Whether a request is waiting for that turn.
    has_held: AtomicFlag,
}

impl QueueInfo {
    pub(crate) fn new(id: u16, controller: &Arc<Controller>) -> Self {
        Self {
            id,
            controller: controller.clone(),
            holds_requests: AtomicFlag::new(false),
            has_held: AtomicFlag::new(false),
        }
    }

    /// Says whether requests wait if the queue is stopped.
    pub(crate) fn hold_requests(&self, holds: bool) {
        self.holds_requests.store(holds, Relaxed);
        self.forget_held();
    }

    /// Returns whether a request that found the queue stopped is to wait.
    fn hold(&self) -> bool {
        let holds = self.holds_requests.load(Relaxed);
        self.has_held.store(holds, Relaxed);
        holds
    }

    pub(crate) fn has_held(&self) -> bool {
        self.has_held.load(Relaxed)
    }

    pub(crate) fn forget_held(&self) {
        self.has_held.store(false, Relaxed);
    }
}

pub(crate) struct Nvme;

impl Operations for Nvme {
    type Device = Arc<pci::Binding>;
    type Disk = Namespace;
    type Queue = QueueInfo;
    type Sq = Sq;
    type Cq = Cq;
    type Pdu = Pdu;

    fn poll(hw: &HwQueue<Self>, batch: Option<&Batch>) -> bool {
        hw.try_reap()
            .is_some_and(|cq| complete::drain_and_commit(hw, cq, batch))
    }

    fn complete(done: Done<'_, Self>) {
        complete::finish(done, None);
    }

    fn timeout(hw: &HwQueue<Self>, id: Id) {
        hw.data().controller.handle_timeout(hw, id);
    }

    #[inline(always)]
    fn uring_result(ended: &Ended<Pdu>) -> (i32, u64) {
        let status = passthrough::status_of(ended);
        (
            status.map_or_else(|error| error.to_errno(), i32::from),
            ended.pdu.result,
        )
    }
}

/// The interrupt of one queue pair.
pub(crate) struct Interrupt(pub(crate) HwQueueRef<Nvme>);

impl pci::Handler for Interrupt {
    #[inline(always)]
    fn handle(&self, context: Option<&LocalInterruptDisabled>) -> bool {
        match context {
            Some(context) => complete::reap_with(&self.0, context),
            None => reap(&self.0),
        }
    }
}
