// SPDX-License-Identifier: GPL-2.0

//! Sorting requests into submission queues by their priority.

use super::{
    submit::Sorter,
    Nvme, //
};
use crate::queue::{
    Ring,
    Sq, //
};
use kernel_ext::block::mq::{
    Priority,
    Request, //
};
use nvme_proto::{
    command::opcode,
    priority::Class, //
};

/// Each class goes to its own queue, if the pair has got one.
pub(crate) struct ByClass;

impl Sorter for ByClass {
    #[inline]
    fn sort(request: &mut Request<'_, Nvme>) -> Class {
        // A call into the drive may take any time.
        let is_call = opcode::io::is_vendor_specific(request.pdu().command.opcode());
        let class = match request.priority() {
            _ if is_call => Class::Low,
            Priority::RealTime => Class::High,
            Priority::BestEffort => Class::Medium,
            Priority::Idle => Class::Low,
        };
        request.pdu_mut().attempt.class = class;
        class
    }

    #[inline]
    fn commit(sq: &mut Sq) {
        sq.rings().for_each(Ring::commit);
    }
}
