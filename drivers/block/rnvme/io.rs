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
mod trace;
mod zone;

use crate::{
    controller::Controller,
    namespace::Namespace,
    params, passthrough,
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
    sync::Arc, //
};
use kernel_ext::{
    block::{
        mq::{
            Batch,
            Dispatch,
            Done,
            Ended,
            HwQueue,
            HwQueueRef,
            Id,
            Operations,
            Request,
            Run,
            Submitter, //
        },
        Status,
    },
    pci,
};
use nvme_proto::{
    command::Command,
    priority::Class,
    status, //
};
use prepare::prepare;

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
    /// Whether user space made the command. Stale unless the request is a passthrough.
    pub(crate) from_user: bool,
}

/// What starts afresh each time that a request is sent. One store clears it.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
pub(crate) struct Attempt {
    /// Whether its completion needs a closer look even if it is a success.
    is_watched: bool,
    pub(crate) class: Class,
    pub(crate) escalation: Escalation,
    /// How often its timer has run out.
    pub(crate) expiries: u8,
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
}

/// Which queue pair a hardware queue is.
pub(crate) struct QueueInfo {
    /// The admin queue is number 0.
    pub(crate) id: u16,
    has_priorities: bool,
    pub(crate) controller: Arc<Controller>,
}

impl QueueInfo {
    pub(crate) fn new(id: u16, controller: &Arc<Controller>) -> Self {
        Self {
            id,
            has_priorities: id != 0 && params::PRIORITIES.get(),
            controller: controller.clone(),
        }
    }
}

/// A way to spread requests over the submission queues of a pair.
trait Sorter {
    /// Picks the class of `request`.
    fn sort(request: &mut Request<'_, Nvme>) -> Class;

    /// Tells the controller of all that has been pushed.
    fn commit(sq: &mut Sq);
}

/// Everything goes to one queue.
struct Unsorted;

impl Sorter for Unsorted {
    #[inline(always)]
    fn sort(_request: &mut Request<'_, Nvme>) -> Class {
        Class::Medium
    }

    #[inline(always)]
    fn commit(sq: &mut Sq) {
        sq.ring(Class::Medium).commit();
    }
}

pub(crate) struct Nvme;

impl Operations for Nvme {
    type Disk = Namespace;
    type Queue = QueueInfo;
    type Sq = Sq;
    type Cq = Cq;
    type Pdu = Pdu;

    #[inline(always)]
    fn queue_rq<'r>(
        hw: &Dispatch<'r, Self>,
        request: Request<'r, Self>,
        last: bool,
    ) -> Result<(), Request<'r, Self>> {
        if hw.data().has_priorities {
            return priority::queue_one(hw, request, last);
        }
        queue_one::<Unsorted>(hw, request, last)
    }

    #[inline(always)]
    fn queue_rqs<'r>(hw: &Dispatch<'r, Self>, run: &mut Run<'r, Self>) {
        // Without the short cut, each request goes to `queue_rq`.
        if !hw.data().has_priorities {
            queue_run(hw, run);
        }
    }

    fn commit_rqs(hw: &Dispatch<'_, Self>) {
        if let Some(mut sq) = hw.lock() {
            priority::ByClass::commit(&mut sq);
        }
    }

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

#[inline(always)]
fn queue_one<'r, S: Sorter>(
    hw: &Dispatch<'r, Nvme>,
    mut request: Request<'r, Nvme>,
    last: bool,
) -> Result<(), Request<'r, Nvme>> {
    match prepare(&mut request) {
        Ok(()) => match hw.lock() {
            Some(mut sq) => {
                start::<S>(&mut sq, request);
                if last {
                    S::commit(&mut sq);
                }
            }
            None => refuse(request),
        },
        Err(Status::Resource) => return Err(request),
        Err(status) => {
            request.fail(status);
            // blk-mq takes this request for sent, and with it those before.
            Nvme::commit_rqs(hw);
        }
    }
    Ok(())
}

#[inline(always)]
fn queue_run<'r>(hw: &Dispatch<'r, Nvme>, run: &mut Run<'r, Nvme>) {
    let ready = run.count_while(|request| prepare(request).is_ok());
    if let Some(mut sq) = hw.lock() {
        for _ in 0..ready {
            let Some(request) = run.pop() else { break };
            start::<Unsorted>(&mut sq, request);
        }
        Unsorted::commit(&mut sq);
    }
}

#[inline(always)]
fn start<'r, S: Sorter>(sq: &mut Submitter<'_, 'r, Nvme>, mut request: Request<'r, Nvme>) {
    let class = S::sort(&mut request);
    sq.start(request, |sq, id, request| {
        trace::submission(request, id);
        sq.ring(class).push(&request.pdu().command, id.0);
    });
}

/// Fails a request that found its queue stopped.
///
/// Disks are quiesced while a queue may come back, so this one will not. The admin queue never is:
/// a command that waited through a reset would reach a controller that it was not meant for.
#[cold]
fn refuse(mut request: Request<'_, Nvme>) {
    request.pdu_mut().status = status::Status::HOST_PATH_ERROR;
    request.fail(Status::IoError);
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
