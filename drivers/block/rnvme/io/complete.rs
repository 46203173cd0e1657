// SPDX-License-Identifier: GPL-2.0

//! From a completion to the end of a request.

use super::{report, trace, zone, Nvme};
use crate::{
    params,
    queue::Rings, //
};
use kernel::{
    interrupt::LocalInterruptDisabled,
    prelude::*,
    sync::lock::Backend, //
};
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
    completion::Outcome,
    event,
    history::Mishap,
    status::{
        Disposition,
        ErrorKind,
        Status, //
    },
};

/// Ends the requests that have completed on `hw`, and returns whether there were any.
pub(crate) fn reap(hw: &HwQueue<Nvme>) -> bool {
    Batch::with(|batch| {
        hw.reap()
            .is_some_and(|cq| drain_and_commit(hw, cq, Some(batch)))
    })
}

/// As [`reap`], where interrupts are off already.
#[inline(always)]
pub(super) fn reap_with(hw: &HwQueue<Nvme>, context: &LocalInterruptDisabled) -> bool {
    Batch::with(|batch| match hw.reap_with(context) {
        Some(cq) => drain_and_commit(hw, cq, Some(batch)),
        None => false,
    })
}

#[inline(always)]
pub(super) fn drain_and_commit(
    hw: &HwQueue<Nvme>,
    mut cq: Reaper<'_, Nvme, impl Backend>,
    batch: Option<&Batch>,
) -> bool {
    drain(hw, &mut cq, batch);
    cq.commit()
}

#[inline(always)]
fn drain(hw: &HwQueue<Nvme>, cq: &mut Reaper<'_, Nvme, impl Backend>, batch: Option<&Batch>) {
    // A controller that overruns its queue must not keep this CPU for good.
    let mut budget = cq.capacity();
    while let Some((outcome, result)) = cq.pop() {
        match cq.take(Id(outcome.id())) {
            Ok(mut done) => {
                let pdu = done.pdu_mut();
                (pdu.status, pdu.result) = (outcome.status(), result);
                if let Some(done) = done.steer() {
                    finish(done, batch);
                }
            }
            Err(Miss::Injected) => {}
            Err(Miss::Unknown) => without_request(hw, outcome, result),
        }
        budget = budget.wrapping_sub(1);
        if budget == 0 {
            break;
        }
    }
}

#[cold]
fn without_request(hw: &HwQueue<Nvme>, outcome: Outcome, result: u64) {
    let (queue, controller, id) = (hw.data().id, &hw.data().controller, outcome.id());
    if queue == 0 && id == event::REQUEST_ID {
        if outcome.status().is_success() {
            nvme_trace::event(controller.instance(), result as u32);
        }
        controller.event_arrived(outcome.status(), result as u32);
    } else if controller.may_log() {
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
    // However many calls hang, they must not use up the retries of I/O that did nothing wrong.
    let counts = !hw.data().controller.is_resetting_for_a_call();
    let halves = hw.stop(off, |mut done| {
        done.pdu_mut().status = Status::HOST_ABORTED;
        trace::completion(&done);
        if done.is_passthrough() {
            report::passthrough(&done);
            done.end(block::Status::IoError);
        } else {
            recover(done, counts);
        }
    })?;
    Some(Rings::recycle(halves))
}

/// Ends a request according to the status in its PDU, or has it sent again.
#[inline(always)]
pub(super) fn finish(done: Done<'_, Nvme>, batch: Option<&Batch>) {
    if done.pdu().attempt.watch.lets_pass(done.pdu().status) {
        trace::completion(&done);
        done.end_in(batch);
    } else {
        examine(done);
    }
}

#[cold]
fn examine(mut done: Done<'_, Nvme>) {
    let (queue, command) = (done.hw_queue().data(), done.pdu().command);
    let diagnostics = done
        .disk()
        .map_or(&queue.controller.diagnostics, |it| &it.diagnostics);
    let status = diagnostics
        .faults
        .inject(command.opcode())
        .unwrap_or(done.pdu().status);
    if !status.is_success() {
        queue.controller.remember(Mishap::Failed {
            queue: queue.id,
            opcode: command.opcode(),
            nsid: command.nsid(),
            status,
        });
    }
    done.pdu_mut().status = status;
    trace::completion(&done);

    match (done.op(), status.is_success()) {
        (Op::Passthrough, false) => {
            report::passthrough(&done);
            // Whoever sent it reads the status for themselves.
            done.end(block::Status::Ok);
        }
        (_, false) => recover(done, true),
        (Op::Zone(block::zone::Op::Append), true) if zone::note_append(&mut done).is_err() => {
            done.end(block::Status::IoError);
        }
        (_, true) => done.end(block::Status::Ok),
    }
}

/// Returns how often a request has been sent again.
pub(super) fn retries(done: &Done<'_, Nvme>) -> u8 {
    if done.was_requeued() {
        done.pdu().retries
    } else {
        0
    }
}

/// Ends a failed request of the block layer, or has it sent again. That uses a retry if it `counts`.
fn recover(mut done: Done<'_, Nvme>, counts: bool) {
    let (status, retries) = (done.pdu().status, retries(&done));
    let delays = done.hw_queue().data().controller.retry_delays();
    let (used, most) = if counts {
        (retries, params::max_retries())
    } else {
        (0, 1)
    };
    match status.disposition(&delays, used, most, done.may_retry()) {
        Disposition::Retry { delay_ms } => {
            done.disk().inspect(|namespace| namespace.retries.count());
            done.pdu_mut().retries = retries.saturating_add(counts.into());
            done.requeue(delay_ms);
        }
        Disposition::Complete => {
            report::request(&done);
            done.end(status.error().map_or(block::Status::Ok, block_status));
        }
    }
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
