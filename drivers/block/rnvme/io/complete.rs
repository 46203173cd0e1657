// SPDX-License-Identifier: GPL-2.0

//! From a completion to the end of a request.

use super::Nvme;
use crate::{
    log::Shown,
    params,
    queue::Rings, //
};
use kernel::prelude::*;
use kernel_ext::{
    block::{
        self,
        mq::{
            Batch,
            Done,
            HwQueue,
            Id,
            Miss,
            Op,
            Reaper, //
        },
    },
    pci::DmaOff,
};
use nvme_proto::{
    command::opcode,
    status::{
        Disposition,
        ErrorKind,
        Status, //
    },
};

/// Ends the requests that have completed on `hw`, and returns whether there were any.
#[inline(always)]
pub(crate) fn reap(hw: &HwQueue<Nvme>) -> bool {
    Batch::with(|batch| {
        hw.reap()
            .is_some_and(|cq| drain_and_commit(hw, cq, Some(batch)))
    })
}

#[inline(always)]
pub(super) fn drain_and_commit(
    hw: &HwQueue<Nvme>,
    mut cq: Reaper<'_, Nvme>,
    batch: Option<&Batch>,
) -> bool {
    let found = drain(hw, &mut cq, batch);
    cq.commit();
    found
}

#[inline(always)]
fn drain(hw: &HwQueue<Nvme>, cq: &mut Reaper<'_, Nvme>, batch: Option<&Batch>) -> bool {
    // A controller that overruns its queue must not keep this CPU for good.
    let capacity = cq.capacity();
    for taken in 0..capacity {
        let Some((outcome, result)) = cq.pop() else {
            return taken != 0;
        };
        match cq.take(Id(outcome.id())) {
            Ok(mut done) => {
                let pdu = done.pdu_mut();
                (pdu.status, pdu.result) = (outcome.status(), result);
                if let Some(done) = done.steer() {
                    finish(done, batch);
                }
            }
            Err(Miss::Injected) => {}
            Err(Miss::Unknown) => report_unknown(hw, outcome.id()),
        }
    }
    true
}

#[cold]
fn report_unknown(hw: &HwQueue<Nvme>, id: u16) {
    let (queue, controller) = (hw.data().id, &hw.data().controller);
    if controller.may_log() {
        dev_warn!(
            controller.device(),
            "invalid id {} completed on queue {}\n",
            id,
            queue
        );
    }
}

/// Stops `hw`, ends or requeues all of its requests, and returns its memory.
pub(crate) fn cancel(hw: &HwQueue<Nvme>, off: &DmaOff<'_>) -> Option<Rings> {
    // What did complete keeps its result. A disabled controller gets no doorbell.
    drain(hw, &mut hw.reap()?, None);
    let halves = hw.stop(off, |mut done| {
        done.pdu_mut().status = Status::HOST_ABORTED;
        if done.op() == Op::Passthrough {
            done.end(block::Status::Transport);
        } else {
            recover(done);
        }
    })?;
    Some(Rings::recycle(halves))
}

/// Ends a request according to the status in its PDU, or has it sent again.
#[inline(always)]
pub(super) fn finish(done: Done<'_, Nvme>, batch: Option<&Batch>) {
    // Whoever sent a passthrough command reads its status for themselves.
    if done.pdu().status.is_success() || done.op() == Op::Passthrough {
        done.end_in(batch);
    } else {
        recover(done);
    }
}

#[cold]
fn recover(done: Done<'_, Nvme>) {
    let status = done.pdu().status;
    let delays = done.hw_queue().data().controller.retry_delays();
    match status.disposition(
        &delays,
        done.retries(),
        params::max_retries(),
        done.may_retry(),
    ) {
        Disposition::Retry { delay_ms } => done.requeue(delay_ms),
        Disposition::Complete => {
            report_failure(&done);
            done.end(status.error().map_or(block::Status::Ok, block_status));
        }
    }
}

fn report_failure(done: &Done<'_, Nvme>) {
    let Some((namespace, format)) = done.disk().and_then(|disk| Some((disk, disk.format()?)))
    else {
        return;
    };
    if done.is_quiet() || !namespace.controller().may_log() {
        return;
    }
    let (pdu, extent) = (done.pdu(), done.extent());
    let opcode = pdu.command.opcode();
    pr_err!(
        "{}: {}({:#x}) @ LBA {}, {} blocks, {}\n",
        namespace,
        opcode::io::name(opcode),
        opcode,
        format.block_size.lba(extent.sector),
        format.block_size.blocks(extent.bytes),
        Shown(pdu.status)
    );
}

fn block_status(error: ErrorKind) -> block::Status {
    match error {
        ErrorKind::Io => block::Status::IoError,
        ErrorKind::NoSpace => block::Status::NoSpace,
        ErrorKind::Target => block::Status::Target,
        ErrorKind::NotSupported => block::Status::NotSupported,
        ErrorKind::Medium => block::Status::Medium,
        ErrorKind::Protection => block::Status::Protection,
        ErrorKind::ReservationConflict => block::Status::ReservationConflict,
        ErrorKind::Transport => block::Status::Transport,
        ErrorKind::ZoneActiveResource => block::Status::ZoneActiveResource,
        ErrorKind::ZoneOpenResource => block::Status::ZoneOpenResource,
    }
}
