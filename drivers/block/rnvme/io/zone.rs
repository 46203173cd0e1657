// SPDX-License-Identifier: GPL-2.0

//! Requests about zones.

use super::Nvme;
use crate::namespace::Namespace;
use kernel::prelude::*;
use kernel_ext::block::{
    mq::Done,
    zone::Op, //
};
use nvme_proto::zone::Action;

/// Returns what a request asks for, or `None` if it is an append.
pub(super) fn action(op: Op) -> Option<Action> {
    Some(match op {
        Op::Append => return None,
        Op::Open => Action::Open,
        Op::Close => Action::Close,
        Op::Finish => Action::Finish,
        Op::Reset => Action::Reset,
        Op::ResetAll => Action::ResetAll,
    })
}

/// Passes on where an append has put its data. That fails if the controller names another zone.
pub(super) fn note_append(done: &mut Done<'_, Nvme>) -> Result {
    let (format, lba) = (done.disk().and_then(Namespace::format), done.pdu().result);
    let sector = format.and_then(|format| format.block_size.sector(lba));
    done.set_appended(sector.ok_or(EIO)?).inspect_err(|_| {
        let controller = &done.hw_queue().data().controller;
        if controller.may_log() {
            dev_err!(
                controller.device(),
                "an append claims block {}, outside its zone\n",
                lba
            );
        }
    })
}
