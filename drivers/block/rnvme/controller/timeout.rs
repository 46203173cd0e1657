// SPDX-License-Identifier: GPL-2.0

//! Commands that do not complete in time.

use super::Controller;
use crate::{
    io::{
        self,
        Escalation,
        Nvme, //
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
    history::Mishap,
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
        let expire = |pdu: &mut io::Pdu| {
            pdu.attempt.expiries = pdu.attempt.expiries.saturating_add(1);
            *pdu
        };
        let Some(pdu) = hw.reap().and_then(|mut reaper| reaper.peek(id).map(expire)) else {
            if found {
                self.remember(Mishap::LostInterrupt(queue));
                if self.may_log() {
                    dev_warn!(
                        dev,
                        "lost an interrupt on queue {}: completion polled\n",
                        queue
                    );
                }
            }
            return;
        };
        let overdue = Overdue {
            queue,
            id: id.0,
            opcode: pdu.command.opcode(),
            aborted: pdu.attempt.escalation != Escalation::None,
            health,
        };

        let mark = |escalation| {
            if let Some(pdu) = hw.reap().as_mut().and_then(|reaper| reaper.peek(id)) {
                pdu.attempt.escalation = escalation;
            }
        };

        match overdue.escalate(self.state(), link) {
            Step::Wait => {}
            Step::Abort => {
                let limit = self.facts().map_or(1, |facts| facts.info.abort_limit);
                let sq = hw.with_sq(|sq| sq.ring(pdu.attempt.class).id());
                if sq.is_none_or(|sq| hardware.abort(sq, id, limit).is_err()) {
                    // The aborts that are in the way will complete, or time out themselves.
                    return;
                }
                mark(Escalation::Aborted);
                self.remember(Mishap::Aborted(overdue));
                if self.may_log() {
                    dev_warn!(dev, "{}\n", Shown(Mishap::Aborted(overdue)));
                }
            }
            Step::Reset => {
                mark(Escalation::Stopped);
                _ = self.start_reset(Event::Reset, Cause::Timeout(overdue));
            }
            Step::GiveUp => {
                mark(Escalation::Stopped);
                self.remember(Mishap::GaveUp(overdue));
                dev_err!(dev, "{}\n", Shown(Mishap::GaveUp(overdue)));
                self.lose();
            }
        }
    }
}
