// SPDX-License-Identifier: GPL-2.0

//! Commands that do not complete in time.

use super::Controller;
use crate::{
    io::{
        self,
        Nvme,
        Pdu, //
    },
    log::Shown, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::block::mq::{
    HwQueue,
    Id, //
};
use nvme_proto::{
    lifecycle::{
        Cause,
        Event, //
    },
    timeout::{
        Overdue,
        Step, //
    },
};

impl Controller {
    /// Takes the next step against command `id` of `hw`.
    pub(crate) fn handle_timeout(self: &Arc<Self>, hw: &HwQueue<Nvme>, id: Id) {
        let Some(hardware) = self.hardware() else {
            return;
        };
        let (dev, queue) = (self.device(), hw.data().id);
        // On some platforms it takes a read to find out that the link is down.
        let health = hardware.health();
        let link = hardware.link();

        let found = io::reap(hw);
        let Some(pdu) = hw.reap().and_then(|mut reaper| reaper.peek(id).copied()) else {
            if found && self.may_log() {
                dev_warn!(
                    dev,
                    "lost an interrupt on queue {}: completion polled\n",
                    queue
                );
            }
            return;
        };
        let overdue = Overdue {
            queue,
            id: id.0,
            opcode: pdu.command.opcode(),
            aborted: pdu.aborted,
            health,
        };

        let mark = |set: fn(&mut Pdu)| {
            if let Some(pdu) = hw.reap().as_mut().and_then(|reaper| reaper.peek(id)) {
                set(pdu);
            }
        };

        match overdue.escalate(self.state(), link) {
            Step::Wait => {}
            Step::Abort => {
                let limit = self.facts().map_or(1, |facts| facts.info.abort_limit);
                if hardware.abort(queue, id, limit).is_err() {
                    // The aborts that are in the way will complete, or time out themselves.
                    return;
                }
                mark(|pdu| pdu.aborted = true);
                if self.may_log() {
                    dev_warn!(dev, "aborting: {}\n", Shown(overdue));
                }
            }
            Step::Reset => {
                mark(|pdu| pdu.timed_out = true);
                _ = self.start_reset(Event::Reset, Cause::Timeout(overdue));
            }
            Step::GiveUp => {
                mark(|pdu| pdu.timed_out = true);
                dev_err!(dev, "giving up the controller: {}\n", Shown(overdue));
                self.lose();
            }
        }
    }
}
