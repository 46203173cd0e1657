// SPDX-License-Identifier: GPL-2.0

//! Holding the disks' I/O back while something changes under it.

use super::Controller;
use crate::io::{
    Nvme,
    Pdu, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::{
        Ended,
        Passthrough, //
    },
    workqueue,
};
use nvme_proto::passthrough::Effects;

impl Controller {
    /// Runs `f` once all I/O has ended, and holds new I/O back meanwhile.
    pub(super) fn without_disk_io<R>(&self, f: impl FnOnce() -> R) -> R {
        let mut disks = self.disks.lock();
        disks.freeze();
        let result = f();
        disks.unfreeze();
        result
    }

    /// Runs a user's command, with I/O stopped if need be, and catches up with what it changed.
    pub(crate) fn with_effects(
        self: &Arc<Self>,
        effects: Effects,
        request: Passthrough<Nvme>,
    ) -> Ended<Pdu> {
        let frozen = effects.needs_freeze().then(|| {
            let mut disks = self.disks.lock();
            disks.freeze();
            disks
        });
        let ended = request.execute(|| frozen.into_iter().for_each(|mut disks| disks.unfreeze()));
        if effects.changes_controller() && self.may_log() {
            dev_info!(
                self.device(),
                "a command may have changed the controller: reset it to be sure\n"
            );
        }
        if effects.needs_rescan() {
            self.request_scan();
            workqueue::flush(&self.scan_work);
        }
        ended
    }
}
