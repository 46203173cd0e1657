// SPDX-License-Identifier: GPL-2.0

//! Number of Queues, creating and deleting I/O queues, and Doorbell Buffer Config.

use crate::{
    arbitration::Priority,
    command::{admin, bits, Command, CommandResult, Outcome, PAGE, SUCCESS},
    completion::{CompletionQueue, Delivery},
    controller::Controller,
    memory::Access,
    pci::BAR0_SIZE,
    registers::DOORBELLS,
    submission::{ShadowDoorbells, SubmissionQueue},
    timers::Task,
};

/// How long Delete CQ stays outstanding after a late interrupt, so that the host's handler runs.
const HANDLER_MS: u32 = 200;

impl Controller {
    /// Returns the value of the Number of Queues feature: both counts, 0's based.
    pub fn granted_queues(&self) -> u32 {
        let zero_based = |count: u16| u32::from(count.saturating_sub(1));
        zero_based(self.drive.submission_queues) | (zero_based(self.drive.completion_queues) << 16)
    }

    pub fn set_queue_count(&mut self, wanted: u32) -> Outcome {
        let sqs = wanted as u16;
        let cqs = (wanted >> 16) as u16;
        require!(sqs != u16::MAX && cqs != u16::MAX, rule 10: "65,536 queues were asked for");
        require!(self.runtime.cqs.len() == 1,
            rule 13: "Number of Queues follows a queue's creation");
        let sq_grant = self.drive.submission_queues;
        let cq_grant = self.drive.completion_queues;
        self.runtime.queue_limits = Some((sq_grant.min(sqs + 1), cq_grant.min(cqs + 1)));
        Ok(Some(self.granted_queues()))
    }

    /// Checks what Create SQ and Create CQ have in common, and returns the queue's id and size.
    fn check_create_queue(&self, command: &Command) -> CommandResult<(u16, u32)> {
        let qid = command.dw[10] as u16;
        let size = (command.dw[10] >> 16) + 1;
        let limits = self.runtime.queue_limits;
        require!(limits.is_some(), rule 13: "a queue is created before Number of Queues");
        let completion = command.opcode() == admin::CREATE_CQ;
        let limit = limits.map_or(0, |(sqs, cqs)| if completion { cqs } else { sqs });
        require!((1..=limit).contains(&qid), rule 13: "queue {qid}, where {limit} were agreed");
        let end = DOORBELLS + self.doorbell_offset(qid, completion) + 4;
        require!(end <= BAR0_SIZE, rule 3: "the doorbells of queue {qid} are past the BAR");
        let mqes = self.drive.quirks.real_mqes.unwrap_or(self.drive.cap.mqes);
        require!((2..=u32::from(mqes) + 1).contains(&size),
            rule 11: "{size} slots with MQES {mqes}");
        require!(command.dw[11] & 1 != 0, rule 17: "a queue that is not contiguous");
        require!(command.prp1() % PAGE == 0, rule 26: "a queue that is not page aligned");
        Ok((qid, size))
    }

    pub fn create_cq(&mut self, command: &Command) -> Outcome {
        let (qid, size) = self.check_create_queue(command)?;
        require!(!self.runtime.cqs.contains_key(&qid), rule 17: "completion queue {qid} exists");
        let vector = (command.dw[11] >> 16) as u16;
        let (irq_type, count) = self.pci.irq_config();
        require!(vector < count, rule 15: "vector {vector}, where {irq_type:?} has {count}");
        require!(vector == 0 || !self.drive.quirks.single_vector, rule 60: "a vector other than 0");
        self.memory
            .check_mapped(command.prp1(), 16 * u64::from(size), Access::Write)?;
        let interrupts_enabled = command.dw[11] & 2 != 0;
        let vector = interrupts_enabled.then_some(vector);
        self.runtime
            .cqs
            .insert(qid, CompletionQueue::new(command.prp1(), size, vector));
        SUCCESS
    }

    pub fn create_sq(&mut self, command: &Command) -> Outcome {
        let (qid, size) = self.check_create_queue(command)?;
        let cqid = (command.dw[11] >> 16) as u16;
        let quirks = &self.drive.quirks;
        require!(!self.runtime.sqs.contains_key(&qid), rule 17: "submission queue {qid} exists");
        let has_cq = cqid > 0 && self.runtime.cqs.contains_key(&cqid);
        require!(has_cq, rule 17: "submission queue {qid} comes before completion queue {cqid}");
        let priority = Priority::from_bits(bits(command.dw[11], 1, 2));
        require!(priority == Priority::Medium || !quirks.medium_prio_sq,
            rule 60: "a priority other than medium");
        require!(qid == 1 || !quirks.shared_tags, rule 60: "a second I/O queue");

        let base = command.prp1();
        let len = quirks.io_sqe_size * u64::from(size);
        self.memory.cmb_base = self.cmb_base();
        let in_cmb = self.memory.in_cmb(base, len as usize).is_some();
        self.journal
            .annotate(command.number, "in_cmb", || in_cmb.into());
        if !in_cmb {
            self.memory.check_mapped(base, len, Access::Read)?;
        }
        self.runtime
            .sqs
            .insert(qid, SubmissionQueue::new(base, size, cqid, priority));
        if let Some(cq) = self.cq_of(qid) {
            cq.had_submission_queue = true;
        }
        SUCCESS
    }

    /// Deletes a submission queue. Its outstanding commands get no completion, unless a
    /// `FinishAtDeletion` fault holds them.
    pub fn delete_sq(&mut self, command: &Command) -> Outcome {
        let qid = command.dw[10] as u16;
        require!(qid > 0 && self.runtime.sqs.contains_key(&qid),
            rule 17: "there is no queue {qid}");
        self.check_buffers_are_mapped(Some(qid));
        for due in self.runtime.due_at_deletion.clone() {
            if due.sqid == qid {
                self.execute(&due, Delivery::InterruptAtDeletion);
            }
        }
        self.post_completions();
        self.runtime.held.retain(|held| held.sqid != qid);
        self.runtime.sqs.remove(&qid);
        SUCCESS
    }

    pub fn delete_cq(&mut self, command: &Command) -> Outcome {
        let qid = command.dw[10] as u16;
        let cq = self.runtime.cqs.get(&qid).filter(|_| qid > 0);
        require!(cq.is_some(), rule 17: "there is no completion queue {qid}");
        // The host must delete all submission queues first. The exception is a completion queue
        // that never had one, which the host deletes when Create SQ has failed.
        let paired = cq.is_some_and(|cq| cq.had_submission_queue);
        let sqs_left = self
            .runtime
            .sqs
            .iter()
            .any(|(&id, sq)| id > 0 && !sq.deletion_failed);
        require!(!paired || !sqs_left,
            rule 17: "a completion queue goes before all submission queues");
        let deleted = self.runtime.cqs.remove(&qid);
        if let Some(CompletionQueue {
            owes_interrupt: true,
            vector: Some(vector),
            ..
        }) = deleted
        {
            self.interrupt(vector);
            self.timers.after(HANDLER_MS, Task::Complete(*command));
            return Ok(None);
        }
        SUCCESS
    }

    pub fn configure_shadow_doorbells(&mut self, command: &Command) -> Outcome {
        let doorbells = command.prp1();
        let event_indexes = command.prp2();
        require!((doorbells | event_indexes) % PAGE == 0, rule 21: "a buffer is not page aligned");
        // The shadow doorbells of an unused queue must be zero, and not left over from before a
        // reset.
        for (&qid, sq) in self.runtime.sqs.range(1..) {
            let tail = self
                .memory
                .load(doorbells + self.doorbell_offset(qid, false))?;
            let head = self
                .memory
                .load(doorbells + self.doorbell_offset(sq.cqid, true))?;
            let stale = sq.tail == 0 && (tail, head) != (0, 0);
            require!(!stale,
                rule 18: "the shadow doorbells of queue {qid} start at {tail} and {head}");
        }
        self.runtime.shadow = Some(ShadowDoorbells {
            doorbells,
            event_indexes,
        });
        SUCCESS
    }
}
