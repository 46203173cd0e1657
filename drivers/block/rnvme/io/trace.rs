// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of the I/O path. Their arguments are computed only while they are enabled.

use super::{
    hw_queue::Nvme,
    report, //
};
use kernel_ext::block::mq::{
    CommandId,
    CompletedDirect,
    CompletedRequest,
    DirectCommand,
    HwQueue,
    OwnedRequest, //
};
use nvme_proto::status::Status;
use nvme_trace::{
    CommandSource,
    Completion,
    DiskName,
    Submission, //
};

fn source(hw: &HwQueue<Nvme>, disk: DiskName, id: Option<CommandId>) -> CommandSource {
    let queue = hw.data();
    CommandSource {
        controller: queue.core.instance(),
        disk,
        queue: queue.id,
        id: id.map_or(u16::MAX, |id| id.0),
    }
}

#[inline(always)]
pub(super) fn submission(request: &OwnedRequest<Nvme>, id: CommandId) {
    nvme_trace::setup_cmd(|| Submission {
        source: source(request.hw_queue(), request.disk_name(), Some(id)),
        has_metadata: request.has_metadata(),
        words: zerocopy::transmute!(request.pdu().command),
    });
}

#[inline(always)]
pub(super) fn completion(done: &CompletedRequest<'_, Nvme>) {
    nvme_trace::complete_rq(|| Completion {
        source: source(done.hw_queue(), done.disk_name(), done.id()),
        result: done.pdu().result,
        retries: report::retries(done),
        is_cancelled: done.pdu().status == Status::HOST_ABORTED,
        is_from_user: done.is_passthrough() && done.pdu().is_from_user(),
        status: done.pdu().status.raw(),
    });
}

#[inline(always)]
pub(super) fn direct_submission(command: &DirectCommand<Nvme>, id: CommandId) {
    nvme_trace::setup_cmd(|| Submission {
        source: source(command.hw_queue(), command.disk_name(), Some(id)),
        has_metadata: false,
        words: zerocopy::transmute!(command.pdu().command),
    });
}

#[inline(always)]
pub(super) fn direct_completion(done: &CompletedDirect<'_, Nvme>) {
    nvme_trace::complete_rq(|| Completion {
        source: source(done.hw_queue(), done.disk_name(), done.id()),
        result: done.pdu().result,
        retries: 0,
        is_cancelled: done.pdu().status == Status::HOST_ABORTED,
        is_from_user: true,
        status: done.pdu().status.raw(),
    });
}
