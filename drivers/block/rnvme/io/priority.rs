// SPDX-License-Identifier: GPL-2.0

//! Sorting requests into submission queues by their priority.

use super::{
    Nvme,
    Sorter, //
};
use crate::queue::{
    Ring,
    Sq, //
};
use kernel_ext::block::mq::{
    Dispatch,
    Priority,
    Request, //
};
use nvme_proto::{
    command::opcode,
    priority::Class, //
};

pub(super) struct ByClass;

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

/// Out of line, so that it costs nothing while priorities are off.
#[inline(never)]
pub(super) fn queue_one<'r>(
    hw: &Dispatch<'r, Nvme>,
    request: Request<'r, Nvme>,
    last: bool,
) -> Result<(), Request<'r, Nvme>> {
    super::queue_one::<ByClass>(hw, request, last)
}
