// SPDX-License-Identifier: GPL-2.0

//! Processing completion queues, and ending or retrying the requests.

use super::{
    direct,
    failover::{
        self,
        Verdict, //
    },
    hw_queue::Nvme,
    pdu::{
        CompletionCheck,
        Pdu, //
    },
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
            Completed,
            CompletedRequest,
            CqGuard,
            HwQueue,
            Op,
            SucceededRequest, //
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
    let head = cq.reader().publish();
    cq.commit(head)
}

#[inline(always)]
fn process_entries(
    hw: &HwQueue<Nvme>,
    cq: &mut CqGuard<'_, Nvme, impl Backend>,
    batch: Option<&Batch>,
) {
    // A faulty controller that keeps posting entries must not hold this CPU for good.
    let mut budget = cq.reader().head().capacity();
    while let Some((entry, completed)) = cq.pop() {
        let dw3 = CompletionDw3::from_raw(entry.status);
        let store = |pdu: &mut Pdu| (pdu.status, pdu.result) = (dw3.status(), entry.result);
        match completed {
            Completed::Succeeded(mut done) => {
                store(done.pdu_mut());
                // This returns `None` if the CPU that submitted the request is going to end it.
                if let Some(done) = done.complete_remote() {
                    end_request(done, batch);
                }
            }
            // Errors are rare, so such a request is not sent to the CPU that submitted it.
            Completed::Failed(mut done) => {
                store(done.pdu_mut());
                end_failed(done);
            }
            Completed::Direct(mut done) => {
                store(done.pdu_mut());
                direct::end(done, Ok(()), batch);
            }
            Completed::UnknownId => handle_entry_without_request(hw, dw3, entry.result),
            Completed::FakeTimeout => {}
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
            done.fail(block::Status::IoError);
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

/// Ends a request that has succeeded.
#[inline(always)]
pub(super) fn end_request(done: SucceededRequest<'_, Nvme>, batch: Option<&Batch>) {
    let check = done.pdu().attempt.check;
    if check != CompletionCheck::OnError {
        failover::end(&done);
        if check == CompletionCheck::Always {
            return end_request_slow(done);
        }
    }
    trace::completion(&done);
    done.end(batch);
}

/// Handles fault injection and the result of a Zone Append.
#[cold]
fn end_request_slow(mut done: SucceededRequest<'_, Nvme>) {
    let status = status_after_injection(&done);
    done.pdu_mut().status = status;
    if !status.is_success() {
        return handle_error(done.into_failed());
    }
    trace::completion(&done);
    let is_append = done.op() == Op::Zone(block::zone::Op::Append);
    if is_append && zone::set_append_sector(&mut done).is_err() {
        return done.into_failed().fail(block::Status::IoError);
    }
    done.end(None);
}

/// Ends or retries a request that the controller has failed.
#[cold]
fn end_failed(mut done: CompletedRequest<'_, Nvme>) {
    failover::end(&done);
    let status = status_after_injection(&done);
    // An injected status cannot turn a failure into a success.
    if !status.is_success() {
        done.pdu_mut().status = status;
    }
    handle_error(done);
}

fn status_after_injection(done: &CompletedRequest<'_, Nvme>) -> Status {
    let (faults, pdu) = (&report::diagnostics(done).faults, done.pdu());
    faults.inject(pdu.command.opcode()).unwrap_or(pdu.status)
}

fn handle_error(done: CompletedRequest<'_, Nvme>) {
    let (queue, pdu) = (done.hw_queue().data(), done.pdu());
    report::record_failure(queue, &pdu.command, pdu.status);
    trace::completion(&done);
    if done.is_passthrough() {
        report::failed_passthrough(&queue.core, done.disk(), pdu);
        // The command was delivered, and its sender reads the NVMe status from the PDU.
        done.end_passthrough();
    } else {
        retry_or_fail(done, true);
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
            done.fail(match status.error() {
                // The head disk would take this status as a request to try again.
                Some(ErrorKind::Transport) if is_on_path => block::Status::IoError,
                error => error.map_or(block::Status::IoError, block_status),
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
