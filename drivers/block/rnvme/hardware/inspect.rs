// SPDX-License-Identifier: GPL-2.0

//! The state of the queues, as text for debugfs. Nothing here touches the drive.

use super::Hardware;
use crate::io::{
    Escalation,
    Nvme, //
};
use kernel::{
    seq_file::SeqFile,
    seq_print, //
};
use kernel_ext::block::mq::{
    HwQueue,
    Id, //
};
use nvme_proto::command::opcode;

impl Hardware {
    /// Lists every queue pair and its commands. I/O goes on meanwhile.
    pub(crate) fn show_queues(&self, out: &SeqFile) {
        for set in core::iter::once(self.admin.tag_set()).chain(self.io_tag_set()) {
            let map = set.map();
            for hw in set.hw_queues() {
                let id = hw.data().id;
                seq_print!(out, "queue {}: cpus", id);
                for cpu in map
                    .iter()
                    .flat_map(|map| map.cpus(id.saturating_sub(1).into()))
                {
                    seq_print!(out, " {}", cpu);
                }
                show_rings(hw, out);
                hw.in_flight().for_each(|id| show_command(hw, id, out));
            }
        }
    }
}

fn show_rings(hw: &HwQueue<Nvme>, out: &SeqFile) {
    let Some((vector, head, has_news)) = hw
        .reap()
        .map(|cq| (cq.vector(), cq.head().clone(), cq.has_news()))
    else {
        return seq_print!(out, ", stopped\n");
    };
    match vector {
        Some(vector) => seq_print!(out, ", vector {}\n", vector),
        None => seq_print!(out, ", polled\n"),
    }
    let news = if has_news { ", entries waiting" } else { "" };
    seq_print!(
        out,
        "  completion: head {}, phase {}{}\n",
        head.slot(),
        u8::from(head.phase()),
        news
    );
    hw.with_sq(|sq| {
        for &class in sq.fan().classes() {
            let ring = sq.ring(class);
            seq_print!(
                out,
                "  submission {} ({}): tail {}\n",
                ring.id(),
                class.name(),
                ring.tail()
            );
        }
    });
}

fn show_command(hw: &HwQueue<Nvme>, id: Id, out: &SeqFile) {
    let Some((timer, pdu)) = hw
        .reap()
        .and_then(|mut cq| cq.timer(id).zip(cq.peek(id).copied()))
    else {
        return;
    };
    let (command, attempt) = (pdu.command, pdu.attempt);
    let before = u64::from(timer.period).saturating_mul(attempt.expiries.into());
    seq_print!(
        out,
        "  command {:#x}: {} (opcode {:#x}, nsid {:#x}), {}, age {} ms{}\n",
        id.0,
        opcode::name(hw.data().id, command.opcode()),
        command.opcode(),
        command.nsid(),
        attempt.class.name(),
        before.saturating_add(timer.age.into()),
        match attempt.escalation {
            Escalation::None => "",
            Escalation::Aborted => ", abort sent",
            Escalation::Stopped => ", reset due",
        }
    );
}
