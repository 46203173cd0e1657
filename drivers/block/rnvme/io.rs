// SPDX-License-Identifier: GPL-2.0

//! The I/O path: what blk-mq calls, for the admin queue and the I/O queues alike.
//!
//! It takes no reference count and no lock that CPUs share. A batch costs one lock and one
//! doorbell on the way down, and the same on the way up.

mod complete;
mod data;
mod prepare;
mod report;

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
    status, //
};
use prepare::prepare;

/// What the driver keeps with each request.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Pdu {
    pub(crate) command: Command,
    pub(crate) result: u64,
    pub(crate) status: status::Status,
    /// How often it has been sent again. Stale unless the request has been requeued.
    pub(crate) retries: u8,
    /// Whether an Abort has been sent for this attempt.
    pub(crate) aborted: bool,
    /// Whether the controller was stopped because of it. Stale unless the request is a passthrough.
    pub(crate) timed_out: bool,
    /// Whether user space made the command. Stale unless the request is a passthrough.
    pub(crate) from_user: bool,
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
    pub(crate) controller: Arc<Controller>,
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
        mut request: Request<'r, Self>,
        last: bool,
    ) -> Result<(), Request<'r, Self>> {
        match prepare(&mut request) {
            Ok(()) => match hw.lock() {
                Some(mut sq) => {
                    start(&mut sq, request);
                    if last {
                        sq.commit();
                    }
                }
                None => refuse(request),
            },
            Err(Status::Resource) => return Err(request),
            Err(status) => {
                request.fail(status);
                // blk-mq takes this request for sent, and with it those before.
                Self::commit_rqs(hw);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn queue_rqs<'r>(hw: &Dispatch<'r, Self>, run: &mut Run<'r, Self>) {
        let ready = run.count_while(|request| prepare(request).is_ok());
        if let Some(mut sq) = hw.lock() {
            for _ in 0..ready {
                let Some(request) = run.pop() else { break };
                start(&mut sq, request);
            }
            sq.commit();
        }
    }

    #[inline]
    fn commit_rqs(hw: &Dispatch<'_, Self>) {
        if let Some(mut sq) = hw.lock() {
            sq.commit();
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
fn start<'r>(sq: &mut Submitter<'_, 'r, Nvme>, request: Request<'r, Nvme>) {
    sq.start(request, |sq, id, pdu| sq.push(&pdu.command, id.0));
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
