// SPDX-License-Identifier: GPL-2.0

//! The tracepoints of the I/O path. Their arguments are computed only while they are enabled.

use super::{
    hw_queue::Nvme,
    report, //
};
use kernel_ext::block::mq::{
    CommandId,
    CompletedRequest,
    OwnedRequest, //
};
use nvme_proto::status::Status;
use nvme_trace::{
    CommandSource,
    Completion,
    Submission, //
};

fn source(request: &OwnedRequest<Nvme>, id: CommandId) -> CommandSource {
    let queue = request.hw_queue().data();
    CommandSource {
        controller: queue.core.instance(),
        disk: request.disk_name(),
        queue: queue.id,
        id: id.0,
    }
}

#[inline(always)]
pub(super) fn submission(request: &OwnedRequest<Nvme>, id: CommandId) {
    nvme_trace::setup_cmd(|| Submission {
        source: source(request, id),
        has_metadata: request.has_metadata(),
        words: zerocopy::transmute!(request.pdu().command),
    });
}

#[inline(always)]
pub(super) fn completion(done: &CompletedRequest<'_, Nvme>) {
    nvme_trace::complete_rq(|| Completion {
        source: source(done, done.id().unwrap_or(CommandId(u16::MAX))),
        result: done.pdu().result,
        retries: report::retries(done),
        is_cancelled: done.pdu().status == Status::HOST_ABORTED,
        is_from_user: done.is_passthrough() && done.pdu().is_from_user(),
        status: done.pdu().status.raw(),
    });
}
