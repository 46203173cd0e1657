// SPDX-License-Identifier: GPL-2.0

//! Choosing among the submission queues of a queue pair.

use super::hw_queue::Nvme;
use crate::queue::{
    Sq,
    SqSet, //
};
use kernel_ext::block::mq::{
    Priority,
    Request, //
};
use nvme_proto::{
    arbitration::SqPriority,
    command::opcode, //
};

/// A way to choose the submission queue for each request.
///
/// It is a type parameter of the blk-mq callbacks, so a tag set without priorities pays nothing.
pub(crate) trait SqSelector: 'static {
    /// Returns the class of the queue that `request` goes to.
    fn select(request: &mut Request<'_, Nvme>) -> SqPriority;

    /// Rings the doorbell of every queue that `select` can choose.
    fn commit(sqs: &mut SqSet);
}

/// Sends every request to the same queue.
pub(crate) struct SingleSq;

impl SqSelector for SingleSq {
    #[inline(always)]
    fn select(_request: &mut Request<'_, Nvme>) -> SqPriority {
        SqPriority::Medium
    }

    #[inline(always)]
    fn commit(sqs: &mut SqSet) {
        sqs.for_class(SqPriority::Medium).commit();
    }
}

/// Sends each request to the queue for its I/O priority class, if the pair has such a queue.
pub(crate) struct ByPriority;

impl SqSelector for ByPriority {
    #[inline]
    fn select(request: &mut Request<'_, Nvme>) -> SqPriority {
        // A vendor-specific command may run for any length of time, and must not delay other I/O.
        let is_vendor_specific = opcode::io::is_vendor_specific(request.pdu().command.opcode());
        let class = match request.priority() {
            _ if is_vendor_specific => SqPriority::Low,
            Priority::RealTime => SqPriority::High,
            Priority::BestEffort => SqPriority::Medium,
            Priority::Idle => SqPriority::Low,
        };
        // An Abort has to name the submission queue.
        request.pdu_mut().attempt.class = class;
        class
    }

    #[inline]
    fn commit(sqs: &mut SqSet) {
        sqs.iter_mut().for_each(Sq::commit);
    }
}
