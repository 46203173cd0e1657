// SPDX-License-Identifier: GPL-2.0

//! Reads and Writes from io_uring that go to the drive without a request.
//!
//! They get the checks and the accounting that [`prepare`](super::prepare) and
//! [`complete`](super::complete) give a passthrough request on the fast path.

use super::{
    data::SetDataPointer,
    failover,
    hw_queue::Nvme,
    namespace::IoNamespace,
    pdu::Pdu,
    prepare::is_stopped,
    report,
    trace, //
};
use crate::{
    format::PackedFormat,
    queue::SqSet, //
};
use kernel::prelude::*;
use kernel_ext::block::mq::{
    Batch,
    CommandId,
    CompletedDirect,
    DirectCommand,
    RequestQueue,
    StartDirect,
    UringCmd, //
};
use nvme_proto::arbitration::SqPriority;

/// A passthrough command has no I/O priority, and so always goes to this queue.
const CLASS: SqPriority = SqPriority::Medium;

/// Submits the command in `pdu`, and returns whether it could do so without a request.
///
/// `buffer` must have exactly the length that the command transfers in the format `packed`.
#[inline(always)]
pub(crate) fn try_submit(
    namespace: &IoNamespace,
    packed: PackedFormat,
    queue: &RequestQueue<Nvme>,
    uring: &mut UringCmd<'_, Nvme>,
    pdu: Pdu,
    buffer: (u64, u32),
) -> bool {
    let head = namespace.path.head.as_ref();
    if head.is_some_and(|head| head.counts_passthrough()) {
        return false;
    }
    // If another host has formatted the namespace with larger blocks, the length in an SGL makes
    // the controller fail the command. With PRPs it would overrun the buffer.
    let describer = SetDataPointer {
        has_sgls: packed.has_sgls(),
        wants_sgl: true,
    };
    let is_write = pdu.command.sends_data();
    let start = Start { namespace, packed };
    queue.submit_direct(uring, pdu, is_write, buffer, describer, start)
}

struct Start<'a> {
    namespace: &'a IoNamespace,
    packed: PackedFormat,
}

impl StartDirect<Nvme> for Start<'_> {
    /// A Format, a reset or an unbind may have come since the first checks. None can pass now.
    #[inline(always)]
    fn may_start(&self, pdu: &mut Pdu) -> bool {
        if self.namespace.packed_format() != self.packed {
            return false;
        }
        if self.packed.is_path() {
            if is_stopped(self.namespace, true) {
                return false;
            }
            pdu.path.adds_to_depth = failover::add_to_depth(self.namespace);
        }
        true
    }

    #[inline(always)]
    fn write(&self, sqs: &mut SqSet, id: CommandId, command: &DirectCommand<Nvme>) {
        trace::direct_submission(command, id);
        sqs.for_class(CLASS).push(&command.pdu().command, id.0);
    }

    #[inline(always)]
    fn commit(&self, sqs: &mut SqSet) {
        sqs.for_class(CLASS).commit();
    }
}

/// Ends a command with the status in its PDU. `result` is an error if the driver has cancelled it.
#[inline(always)]
pub(super) fn end(done: CompletedDirect<'_, Nvme>, result: Result, batch: Option<&Batch>) {
    if done.pdu().path.adds_to_depth {
        failover::remove_from_depth(&done.hw_queue().data().core);
    }
    trace::direct_completion(&done);
    if !done.pdu().status.is_success() {
        report_failure(&done, result);
    }
    done.end(result, batch);
}

#[cold]
fn report_failure(done: &CompletedDirect<'_, Nvme>, result: Result) {
    let queue = done.hw_queue().data();
    if result.is_ok() {
        report::record_failure(queue, &done.pdu().command, done.pdu().status);
    }
    report::failed_passthrough(&queue.core, done.disk(), done.pdu());
}
