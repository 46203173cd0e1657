// SPDX-License-Identifier: GPL-2.0

//! Creating and deleting I/O queues.

use crate::{
    arbitration::Priority,
    command::{admin, bits, Checked, Command, Outcome, DONE, PAGE},
    completion::{CompletionQueue, Delivery},
    controller::Controller,
    memory::Access,
    queues::{Shadow, SubmissionQueue},
    registers::DOORBELLS,
    timers::Task,
};

/// How long Delete CQ waits for the host to handle a late interrupt.
const HANDLER_MS: u32 = 200;

impl Controller {
    /// The Number of Queues feature, as it reads.
    pub fn granted_queues(&self) -> u32 {
        let zero_based = |count: u16| u32::from(count.saturating_sub(1));
        zero_based(self.spec.submission_queues) | (zero_based(self.spec.completion_queues) << 16)
    }

    pub fn set_queue_count(&mut self, wanted: u32) -> Outcome {
        let (sqs, cqs) = (wanted as u16, (wanted >> 16) as u16);
        require!(
            sqs != u16::MAX && cqs != u16::MAX,
            10,
            "65,536 queues were asked for"
        );
        require!(
            self.session.cqs.len() == 1,
            13,
            "Number of Queues follows a queue's creation"
        );
        let (sq_grant, cq_grant) = (self.spec.submission_queues, self.spec.completion_queues);
        self.session.queue_limits = Some((sq_grant.min(sqs + 1), cq_grant.min(cqs + 1)));
        Ok(Some(self.granted_queues()))
    }

    /// Checks what both Create commands have in common, and returns the id and the size.
    fn new_queue(&self, command: &Command) -> Checked<(u16, u32)> {
        let (qid, size) = (command.dw[10] as u16, (command.dw[10] >> 16) + 1);
        let limits = self.session.queue_limits;
        require!(
            limits.is_some(),
            13,
            "a queue is created before Number of Queues"
        );
        let completion = command.opcode() == admin::CREATE_CQ;
        let limit = limits.map_or(0, |(sqs, cqs)| if completion { cqs } else { sqs });
        require!(
            (1..=limit).contains(&qid),
            13,
            "queue {qid}, where {limit} were agreed"
        );
        let end = DOORBELLS + self.doorbell_offset(qid, completion) + 4;
        require!(
            end <= self.spec.pci.bar_size,
            3,
            "the doorbells of queue {qid} are past the BAR"
        );
        let mqes = self.spec.quirks.real_mqes.unwrap_or(self.spec.cap.mqes);
        require!(
            (2..=u32::from(mqes) + 1).contains(&size),
            11,
            "{size} slots with MQES {mqes}"
        );
        require!(
            command.dw[11] & 1 != 0,
            17,
            "a queue that is not contiguous"
        );
        require!(
            command.prp1() % PAGE == 0,
            26,
            "a queue that is not page aligned"
        );
        Ok((qid, size))
    }

    pub fn create_cq(&mut self, command: &Command) -> Outcome {
        let (qid, size) = self.new_queue(command)?;
        require!(
            !self.session.cqs.contains_key(&qid),
            17,
            "completion queue {qid} exists"
        );
        let (vector, (how, count)) = ((command.dw[11] >> 16) as u16, self.config.signalling());
        require!(
            vector < count,
            15,
            "vector {vector}, where {how:?} has {count}"
        );
        require!(
            vector == 0 || !self.spec.quirks.single_vector,
            60,
            "a vector other than 0"
        );
        self.memory
            .reaches(command.prp1(), 16 * u64::from(size), Access::Write)?;
        let vector = (command.dw[11] & 2 != 0).then_some(vector);
        self.session
            .cqs
            .insert(qid, CompletionQueue::new(command.prp1(), size, vector));
        DONE
    }

    pub fn create_sq(&mut self, command: &Command) -> Outcome {
        let (qid, size) = self.new_queue(command)?;
        let (cqid, quirks) = ((command.dw[11] >> 16) as u16, &self.spec.quirks);
        require!(
            !self.session.sqs.contains_key(&qid),
            17,
            "submission queue {qid} exists"
        );
        let has_cq = cqid > 0 && self.session.cqs.contains_key(&cqid);
        require!(
            has_cq,
            17,
            "submission queue {qid} comes before completion queue {cqid}"
        );
        let priority = Priority::from_bits(bits(command.dw[11], 1, 2));
        require!(
            priority == Priority::Medium || !quirks.medium_prio_sq,
            60,
            "a priority other than medium"
        );
        require!(qid == 1 || !quirks.shared_tags, 60, "a second I/O queue");

        let (base, len) = (command.prp1(), quirks.io_sqe_size * u64::from(size));
        self.memory.cmb_base = self.cmb_base();
        let in_cmb = self.memory.in_cmb(base, len as usize).is_some();
        self.journal
            .annotate(command.number, "in_cmb", || in_cmb.into());
        if !in_cmb {
            self.memory.reaches(base, len, Access::Read)?;
        }
        self.session
            .sqs
            .insert(qid, SubmissionQueue::new(base, size, cqid, priority));
        if let Some(cq) = self.queue_for(qid) {
            cq.had_submission_queue = true;
        }
        DONE
    }

    /// Commands that are still outstanding end with the queue, and get no completion.
    pub fn delete_sq(&mut self, command: &Command) -> Outcome {
        let qid = command.dw[10] as u16;
        require!(
            qid > 0 && self.session.sqs.contains_key(&qid),
            17,
            "there is no queue {qid}"
        );
        self.check_buffers_are_mapped(Some(qid));
        for due in self.session.due_at_deletion.clone() {
            if due.sqid == qid {
                self.execute(&due, Delivery::InterruptAtDeletion);
            }
        }
        self.post_completions();
        self.session.held.retain(|held| held.sqid != qid);
        self.session.sqs.remove(&qid);
        DONE
    }

    pub fn delete_cq(&mut self, command: &Command) -> Outcome {
        let qid = command.dw[10] as u16;
        let cq = self.session.cqs.get(&qid).filter(|_| qid > 0);
        require!(cq.is_some(), 17, "there is no completion queue {qid}");
        // A queue that never got its partner may go at any time.
        let paired = cq.is_some_and(|cq| cq.had_submission_queue);
        let left = self
            .session
            .sqs
            .iter()
            .any(|(&id, sq)| id > 0 && !sq.abandoned);
        require!(
            !paired || !left,
            17,
            "a completion queue goes before all submission queues"
        );
        let late = self.session.cqs.remove(&qid).filter(|cq| cq.owes_interrupt);
        let Some(vector) = late.and_then(|cq| cq.vector) else {
            return DONE;
        };
        self.interrupt(vector);
        self.timers.after(HANDLER_MS, Task::Complete(*command));
        Ok(None)
    }

    pub fn configure_shadow_doorbells(&mut self, command: &Command) -> Outcome {
        let (doorbells, event_indexes) = (command.prp1(), command.prp2());
        require!(
            (doorbells | event_indexes) % PAGE == 0,
            21,
            "a buffer is not page aligned"
        );
        for (&qid, sq) in self.session.sqs.range(1..) {
            let tail = self
                .memory
                .load(doorbells + self.doorbell_offset(qid, false))?;
            let head = self
                .memory
                .load(doorbells + self.doorbell_offset(sq.cqid, true))?;
            let stale = sq.tail == 0 && (tail, head) != (0, 0);
            require!(
                !stale,
                18,
                "the shadow doorbells of queue {qid} start at {tail} and {head}"
            );
        }
        self.session.shadow = Some(Shadow {
            doorbells,
            event_indexes,
        });
        DONE
    }
}
