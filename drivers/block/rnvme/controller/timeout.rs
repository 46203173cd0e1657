// SPDX-License-Identifier: GPL-2.0

//! Handling a command that has not completed in time.
//!
//! The handler first polls the queue, in case an interrupt was lost. If the command is still in
//! flight, `nvme_proto` chooses between waiting, an Abort, a reset and giving up on the controller.

use super::Controller;
use crate::{
    base::AsDisplay,
    common::ControllerCore,
    io::{
        self,
        Escalation,
        Nvme,
        Pdu, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::block::mq::{
    CommandId, //
    HwQueue,
};
use nvme_proto::{
    history::ErrorRecord,
    lifecycle::{
        Event,
        ResetCause, //
    },
    timeout::{
        TimedOutCommand,
        TimeoutAction, //
    }, //
};

/// Takes the next step for command `id` of `hw`. Its timer starts again if it is still in flight.
pub(super) fn handle(controller: &Arc<Controller>, hw: &HwQueue<Nvme>, id: CommandId) {
    let Some(hardware) = controller.hardware.get() else {
        return;
    };
    let (core, queue) = (&controller.core, hw.data().id);
    // The registers are read first, since some platforms notice a link that is down only on a read.
    let health = hardware.health();
    let link = hardware.link();

    let has_found_entries = io::process_cq(hw);
    let count_expiry =
        |pdu: &mut Pdu| pdu.attempt.expiries = pdu.attempt.expiries.saturating_add(1);
    let Some(pdu) = update_pdu(hw, id, count_expiry) else {
        if has_found_entries {
            report_lost_interrupt(core, queue);
        }
        return;
    };
    let was_stuck = pdu.was_stuck && hw.lock_cq().is_some_and(|cq| cq.was_requeued(id));
    let command = TimedOutCommand {
        queue,
        id: id.0,
        opcode: pdu.command.opcode(),
        abort_sent: was_stuck || pdu.attempt.escalation != Escalation::None,
        health,
    };
    if let Some(timer) = hw
        .lock_cq()
        .and_then(|mut cq| cq.timer(id))
        .filter(|_| queue != 0)
    {
        io::record_timeout(core, timer.period);
    }
    let record = |to| update_pdu(hw, id, |pdu| pdu.attempt.escalation = to);

    match command.next_action(core.state(), link) {
        TimeoutAction::Wait => {}
        TimeoutAction::Abort => {
            let limit = core
                .identity()
                .map_or(1, |identity| identity.info.abort_limit);
            let Some(sq) = hw.with_sq(|sqs| sqs.for_class(pdu.attempt.class).id()) else {
                return;
            };
            if hardware.tag_sets.submit_abort(sq, id, limit).is_err() {
                // The next expiry tries again. The Aborts in flight will complete or time out.
                return;
            }
            record(Escalation::AbortSent);
            core.history.record_error(ErrorRecord::Aborted(command));
            if core.may_log() {
                dev_warn!(
                    core.device(),
                    "{}\n",
                    AsDisplay(ErrorRecord::Aborted(command))
                );
            }
        }
        TimeoutAction::Reset => {
            record(Escalation::ResetOrDead);
            controller.start_reset(Event::Reset, ResetCause::Timeout(command));
        }
        TimeoutAction::MarkDead => {
            record(Escalation::ResetOrDead);
            core.history.record_error(ErrorRecord::MarkedDead(command));
            dev_err!(
                core.device(),
                "{}\n",
                AsDisplay(ErrorRecord::MarkedDead(command))
            );
            controller.mark_dead();
        }
    }
}

/// Changes the PDU of command `id` and returns a copy, or returns `None` if it is not in flight.
fn update_pdu(hw: &HwQueue<Nvme>, id: CommandId, change: impl FnOnce(&mut Pdu)) -> Option<Pdu> {
    let mut cq = hw.lock_cq()?;
    let pdu = cq.pdu_mut(id)?;
    change(pdu);
    Some(*pdu)
}

fn report_lost_interrupt(core: &ControllerCore, queue: u16) {
    core.history.record_error(ErrorRecord::LostInterrupt(queue));
    if core.may_log() {
        dev_warn!(
            core.device(),
            "lost an interrupt on queue {}: completion polled\n",
            queue
        );
    }
}
