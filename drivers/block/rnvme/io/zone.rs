// SPDX-License-Identifier: GPL-2.0

//! The requests that only zoned namespaces get.

use super::{
    hw_queue::Nvme,
    namespace::IoNamespace, //
};
use kernel::prelude::*;
use kernel_ext::block::{
    mq::SucceededRequest,
    zone::Op, //
};
use nvme_proto::zone::ZoneAction;

/// Returns the Zone Send Action for `op`, or `None` for an append, which is a command of its own.
pub(super) fn send_action(op: Op) -> Option<ZoneAction> {
    Some(match op {
        Op::Append => return None,
        Op::Open => ZoneAction::Open,
        Op::Close => ZoneAction::Close,
        Op::Finish => ZoneAction::Finish,
        Op::Reset => ZoneAction::Reset,
        Op::ResetAll => ZoneAction::ResetAll,
    })
}

/// Tells the block layer where a Zone Append has written. Fails if that is outside the zone.
pub(super) fn set_append_sector(done: &mut SucceededRequest<'_, Nvme>) -> Result {
    let lba = done.pdu().result;
    let format = done.disk().and_then(IoNamespace::format).ok_or(EIO)?;
    let result = done.set_append_sector(format.block_size.sector(lba).ok_or(EIO)?);
    let core = &done.hw_queue().data().core;
    if result.is_err() && core.may_log() {
        dev_err!(
            core.device(),
            "an append claims block {}, outside its zone\n",
            lba
        );
    }
    result
}
