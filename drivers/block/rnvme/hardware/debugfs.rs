// SPDX-License-Identifier: GPL-2.0

//! The state of the queues, as text for debugfs. Nothing here accesses the drive.

use super::Hardware;
use crate::{
    io::{
        Escalation,
        Nvme, //
    },
    queue::Cq,
};
use kernel::{
    seq_file::SeqFile,
    seq_print, //
};
use kernel_ext::block::mq::{
    CommandId, //
    HwQueue,
};
use nvme_proto::command::opcode;

/// Lists every queue pair and its commands in flight. I/O goes on meanwhile.
pub(crate) fn show_queues(hardware: &Hardware, out: &SeqFile) {
    let tag_sets = &hardware.tag_sets;
    for set in core::iter::once(tag_sets.admin()).chain(tag_sets.io()) {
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
            for id in hw.in_flight() {
                show_command(hw, id, out);
            }
        }
    }
}

fn show_rings(hw: &HwQueue<Nvme>, out: &SeqFile) {
    let Some(cq) = hw.lock_cq() else {
        return seq_print!(out, ", stopped\n");
    };
    let (vector, head) = (cq.vector(), *cq.reader().head());
    let has_new_entry = cq.reader().has_new_entry(Cq::ENTRY);
    drop(cq);

    match vector {
        Some(vector) => seq_print!(out, ", vector {}\n", vector),
        None => seq_print!(out, ", polled\n"),
    }
    let waiting = if has_new_entry {
        ", entries waiting"
    } else {
        ""
    };
    seq_print!(
        out,
        "  completion: head {}, phase {}{}\n",
        head.slot(),
        u8::from(head.phase()),
        waiting
    );
    hw.with_sq(|sqs| {
        for &class in sqs.classes() {
            let sq = sqs.for_class(class);
            seq_print!(
                out,
                "  submission {} ({}): tail {}\n",
                sq.id(),
                class.name(),
                sq.tail()
            );
        }
    });
}

fn show_command(hw: &HwQueue<Nvme>, id: CommandId, out: &SeqFile) {
    let snapshot = hw
        .lock_cq()
        .and_then(|mut cq| cq.timer(id).zip(cq.pdu_mut(id).copied()));
    let Some((timer, pdu)) = snapshot else {
        return;
    };
    let (command, attempt) = (pdu.command, pdu.attempt);
    // The timer starts again each time that it expires.
    let expired_ms = u64::from(timer.period).saturating_mul(attempt.expiries.into());
    seq_print!(
        out,
        "  command {:#x}: {} (opcode {:#x}, nsid {:#x}), {}, age {} ms{}\n",
        id.0,
        opcode::name(hw.data().id, command.opcode()),
        command.opcode(),
        command.nsid(),
        attempt.class.name(),
        expired_ms.saturating_add(timer.age.into()),
        match attempt.escalation {
            Escalation::None => "",
            Escalation::AbortSent => ", abort sent",
            Escalation::ResetOrDead => ", reset due",
        }
    );
}
