// SPDX-License-Identifier: GPL-2.0

//! Processing completion queues, and ending or retrying the requests.

use super::{
    direct,
    failover::{
        self,
        Verdict, //
    },
    hw_queue::Nvme,
    pdu::CompletionCheck,
    report,
    trace,
    zone, //
};
use crate::{
    base::params,
    queue::QueueMemory, //
};
use kernel::{
    prelude::*,
    sync::lock::Backend, //
};
use kernel_ext::{
    block::{
        self,
        mq::{
            Batch,
            CommandId,
            CompletedRequest,
            CqGuard, //
            HwQueue,
            Op,
            TakeError,
        }, //
    },
    compat::LocalInterruptDisabled,
    pci::DmaOff, //
};
use nvme_proto::{
    completion::CompletionDw3,
    event,
    status::{
        Disposition,
        ErrorKind,
        Status, //
    }, //
};

/// Ends the requests that have completed on `hw`, and returns whether there were any.
pub(crate) fn process_cq(hw: &HwQueue<Nvme>) -> bool {
    Batch::with(|batch| {
        hw.lock_cq()
            .is_some_and(|cq| process_and_commit(hw, cq, Some(batch)))
    })
}

/// As [`process_cq`], for a caller that has interrupts disabled already.
#[inline(always)]
pub(super) fn process_cq_in_irq(hw: &HwQueue<Nvme>, context: &LocalInterruptDisabled) -> bool {
    Batch::with(|batch| match hw.lock_cq_with(context) {
        Some(cq) => process_and_commit(hw, cq, Some(batch)),
        None => false,
    })
}

/// As [`process_cq`], for a poller, which has its own batch and does not wait for the lock.
#[inline(never)]
pub(super) fn try_process_cq(hw: &HwQueue<Nvme>, batch: Option<&Batch>) -> bool {
    hw.try_lock_cq()
        .is_some_and(|cq| process_and_commit(hw, cq, batch))
}

/// As [`process_cq`], for a caller that has locked the completion queue.
#[inline(always)]
fn process_and_commit(
    hw: &HwQueue<Nvme>,
    mut cq: CqGuard<'_, Nvme, impl Backend>,
    batch: Option<&Batch>,
) -> bool {
    process_entries(hw, &mut cq, batch);
    cq.commit()
}

#[inline(always)]
fn process_entries(
    hw: &HwQueue<Nvme>,
    cq: &mut CqGuard<'_, Nvme, impl Backend>,
    batch: Option<&Batch>,
) {
    // A faulty controller that keeps posting entries must not hold this CPU for good.
    let mut budget = cq.capacity();
    while let Some((dw3, result)) = cq.pop() {
        match cq.take(CommandId(dw3.id())) {
            Ok(mut done) => {
                let pdu = done.pdu_mut();
                (pdu.status, pdu.result) = (dw3.status(), result);
                // This returns `None` if the CPU that submitted the request is going to end it.
                if let Some(done) = done.complete_remote() {
                    end_request(done, batch);
                }
            }
            // The block layer's `fail_io_timeout` has dropped the completion.
            Err(TakeError::FakeTimeout) => {}
            Err(TakeError::UnknownId) => match cq.take_direct(CommandId(dw3.id())) {
                Some(mut done) => {
                    let pdu = done.pdu_mut();
                    (pdu.status, pdu.result) = (dw3.status(), result);
                    direct::end(done, Ok(()), batch);
                }
                None => handle_entry_without_request(hw, dw3, result),
            },
        }
        budget = budget.wrapping_sub(1);
        if budget == 0 {
            break;
        }
    }
}

/// Handles the Asynchronous Event Request, which has no tag, and invalid Command Identifiers.
#[cold]
fn handle_entry_without_request(hw: &HwQueue<Nvme>, dw3: CompletionDw3, result: u64) {
    let (queue, id) = (hw.data(), dw3.id());
    if queue.id == 0 && id == event::REQUEST_ID {
        if dw3.status().is_success() {
            nvme_trace::async_event(queue.core.instance(), result as u32);
        }
        queue
            .events
            .clone()
            .async_event(dw3.status(), result as u32);
    } else if queue.core.may_log() {
        dev_warn!(
            queue.core.device(),
            "invalid id {} completed on queue {}\n",
            id,
            queue.id
        );
    }
}

/// Stops `hw`, ends or requeues all of its requests, and returns the memory of its queue pair.
///
/// Returns `None` if it was stopped already.
pub(crate) fn cancel_all(hw: &HwQueue<Nvme>, dma_off: &DmaOff<'_>) -> Option<QueueMemory> {
    // Commands that did complete keep their results. The controller is disabled, so it gets no
    // doorbell write for them.
    process_entries(hw, &mut hw.lock_cq()?, None);
    // A user's vendor-specific commands may time out again and again. The resets that follow must
    // not use up the retries of other I/O.
    let counts_as_retry = !hw.data().core.lifecycle.is_resetting_for_vendor_command();
    let cancel = |mut done: CompletedRequest<'_, Nvme>| {
        done.pdu_mut().status = Status::HOST_ABORTED;
        trace::completion(&done);
        failover::end(&done);
        if done.is_passthrough() {
            report::failed_passthrough(&hw.data().core, done.disk(), done.pdu());
            done.end(block::Status::IoError);
        } else {
            retry_or_fail(done, counts_as_retry);
        }
    };
    let queues = hw.stop(dma_off, cancel, |mut done| {
        done.pdu_mut().status = Status::HOST_ABORTED;
        direct::end(done, Err(EIO), None);
    })?;
    Some(QueueMemory::from_stopped(queues))
}

/// Ends a request according to the status in its PDU, or requeues it.
#[inline(always)]
pub(super) fn end_request(done: CompletedRequest<'_, Nvme>, batch: Option<&Batch>) {
    let (check, status) = (done.pdu().attempt.check, done.pdu().status);
    if !check.allows_fast_path(status) {
        failover::end(&done);
        if check != CompletionCheck::OnPath || status != Status::SUCCESS {
            return end_request_slow(done);
        }
    }
    trace::completion(&done);
    done.end_batched(batch);
}

/// Handles errors, fault injection and the result of a Zone Append.
#[cold]
fn end_request_slow(mut done: CompletedRequest<'_, Nvme>) {
    let (queue, command) = (done.hw_queue().data(), done.pdu().command);
    let injected = report::diagnostics(&done).faults.inject(command.opcode());
    let status = injected.unwrap_or(done.pdu().status);
    if !status.is_success() {
        report::record_failure(queue, &command, status);
    }
    done.pdu_mut().status = status;
    trace::completion(&done);

    match done.op() {
        Op::Passthrough if !status.is_success() => {
            report::failed_passthrough(&done.hw_queue().data().core, done.disk(), done.pdu());
            // The command was delivered, and its sender reads the NVMe status from the PDU.
            done.end(block::Status::Ok);
        }
        _ if !status.is_success() => retry_or_fail(done, true),
        Op::Zone(block::zone::Op::Append) => match zone::set_append_sector(&mut done) {
            Ok(()) => done.end(block::Status::Ok),
            Err(_) => done.end(block::Status::IoError),
        },
        _ => done.end(block::Status::Ok),
    }
}

/// Moves a failed block request to another path, requeues it, or ends it with an error.
///
/// Unless `counts_as_retry` is set, the attempt does not count against `max_retries`.
fn retry_or_fail(mut done: CompletedRequest<'_, Nvme>, counts_as_retry: bool) {
    let (status, retries) = (done.pdu().status, report::retries(&done));
    let delays = done.hw_queue().data().core.retry_delays();
    let (used, allowed) = if counts_as_retry {
        (retries, params::max_retries())
    } else {
        // One retry is left, so that the status and the request's flags alone decide.
        (0, 1)
    };
    let is_stuck = is_stuck(&done);
    let was_stuck = done.was_requeued() && done.pdu().was_stuck;
    let may_retry = match failover::judge(&done) {
        // A reset has not helped this command once, and each further one would hold up all I/O.
        Verdict::Stay if is_stuck && was_stuck => false,
        Verdict::Stay => done.may_retry(),
        Verdict::FailOver => return done.fail_over(),
        Verdict::GiveUp => false,
    };
    match status.disposition(&delays, used, allowed, may_retry) {
        Disposition::Retry { delay_ms } => {
            if let Some(namespace) = done.disk() {
                namespace.retries.increment();
            }
            done.pdu_mut().retries = retries.saturating_add(counts_as_retry.into());
            done.pdu_mut().was_stuck = was_stuck || is_stuck;
            done.requeue(delay_ms);
        }
        Disposition::Complete => {
            report::failed_request(&done);
            let is_on_path = done.disk().is_some_and(|ns| ns.path.head.is_some());
            done.end(match status.error() {
                // The head disk would take this status as a request to try again.
                Some(ErrorKind::Transport) if is_on_path => block::Status::IoError,
                error => error.map_or(block::Status::Ok, block_status),
            });
        }
    }
}

/// Returns whether a request has timed out, and has then stayed in flight until a reset.
///
/// One that has waited behind a user's vendor-specific command is not to blame.
fn is_stuck(done: &CompletedRequest<'_, Nvme>) -> bool {
    let (pdu, lifecycle) = (done.pdu(), &done.hw_queue().data().core.lifecycle);
    // The timer may have expired without its handler having run yet.
    let has_expired = pdu.attempt.expiries != 0 || done.age() >= done.timeout();
    pdu.status.means_queue_was_stopped()
        && has_expired
        && !lifecycle.is_resetting_for_vendor_command()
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
