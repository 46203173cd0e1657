// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use std::collections::VecDeque;

use serde_json::json;

use crate::{
    command::{admin, status, Command},
    controller::Controller,
    timers::Task,
};

const ENTRY_SIZE: u64 = 16;
const PHASE: u32 = 1 << 16;
/// Few enough that an id with a generation of four bits has not come round again.
const REMEMBERED_IDS: usize = 8;

/// How a completion reaches the host.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Prompt,
    Never,
    Twice,
    NoInterrupt,
    LateInterrupt(u32),
    /// The interrupt comes when the host has asked for the queue's deletion.
    InterruptAtDeletion,
    /// For this many milliseconds the slot holds another id and an error, under the old phase.
    Torn(u32),
}

#[derive(Clone, Copy)]
struct Entry {
    sqid: u16,
    id: u16,
    status: u16,
    result: u32,
    /// The number of the command that this ends. A stray entry has none.
    ends: Option<u64>,
    delivery: Delivery,
}

pub struct CompletionQueue {
    base: u64,
    size: u32,
    pub vector: Option<u16>,
    head: u32,
    tail: u32,
    phase: u32,
    used: bool,
    torn: bool,
    backlog: VecDeque<Entry>,
    pub recent_ids: VecDeque<u16>,
    pub had_submission_queue: bool,
    pub owes_interrupt: bool,
}

impl CompletionQueue {
    pub fn new(base: u64, size: u32, vector: Option<u16>) -> Self {
        Self {
            base,
            size,
            vector,
            head: 0,
            tail: 0,
            phase: PHASE,
            used: false,
            torn: false,
            backlog: VecDeque::new(),
            recent_ids: VecDeque::new(),
            had_submission_queue: false,
            owes_interrupt: false,
        }
    }

    pub fn wants_attention(&self) -> bool {
        self.vector.is_some() && self.head != self.tail
    }

    fn can_post(&self) -> bool {
        !self.backlog.is_empty() && !self.torn && (self.tail + 1) % self.size != self.head
    }
}

impl Controller {
    pub fn queue_for(&mut self, sqid: u16) -> Option<&mut CompletionQueue> {
        let cqid = self.session.sqs.get(&sqid)?.cqid;
        self.session.cqs.get_mut(&cqid)
    }

    pub fn complete(&mut self, command: &Command, mut code: u16, result: u32, delivery: Delivery) {
        if !self.session.features.acre {
            code &= !status::RETRY_DELAY;
        }
        if code != 0 {
            self.note_failure(command);
        }
        let entry = Entry {
            sqid: command.sqid,
            id: command.id(),
            status: code,
            result,
            ends: Some(command.number),
            delivery,
        };
        let Some(cq) = self.queue_for(command.sqid) else {
            return;
        };
        match delivery {
            Delivery::Never => {}
            Delivery::Twice => cq.backlog.extend([
                entry,
                Entry {
                    ends: None,
                    ..entry
                },
            ]),
            _ => cq.backlog.push_back(entry),
        }
    }

    /// Remembers the refusals that change what the host may do next.
    fn note_failure(&mut self, command: &Command) {
        let session = &mut self.session;
        match command.opcode() {
            _ if command.sqid > 0 => {}
            admin::ASYNC_EVENT_REQUEST => session.events.request_failed = true,
            admin::IDENTIFY => self.refused_cns6 |= command.dw[10] & 0xff == 6,
            admin::DELETE_CQ => session.deletion_failed = true,
            admin::DELETE_SQ => {
                session.deletion_failed = true;
                if let Some(sq) = session.sqs.get_mut(&(command.dw[10] as u16)) {
                    sq.abandoned = true;
                }
            }
            _ => {}
        }
    }

    /// Posts an entry that answers no command.
    pub fn post_stray(&mut self, sqid: u16, id: u16, status: u16) {
        if let Some(cq) = self.queue_for(sqid) {
            cq.backlog.push_back(Entry {
                sqid,
                id,
                status,
                result: 0,
                ends: None,
                delivery: Delivery::Prompt,
            });
        }
    }

    /// The C driver zeroes a queue after creating it, so this waits for the first submission.
    pub fn check_first_use(&mut self, cqid: u16) {
        let running = self.running();
        let Some(cq) = self.session.cqs.get_mut(&cqid) else {
            return;
        };
        if std::mem::replace(&mut cq.used, true) || !running {
            return;
        }
        let ring = self
            .memory
            .read(cq.base, cq.size as usize * ENTRY_SIZE as usize);
        let ring = self.or_fatal(ring).unwrap_or_default();
        let clean = ring
            .chunks(ENTRY_SIZE as usize)
            .all(|entry| entry[14] & 1 == 0);
        check!(
            self,
            clean,
            18,
            "completion queue {cqid} starts with a phase tag set"
        );
    }

    pub fn move_head(&mut self, cqid: u16, head: u32) {
        let Some(cq) = self.session.cqs.get_mut(&cqid) else {
            return;
        };
        let ahead = |slot| (slot + cq.size - cq.head) % cq.size;
        if head >= cq.size {
            check!(
                self,
                false,
                11,
                "head {head} in queue {cqid} of {} slots",
                cq.size
            );
        } else if ahead(head) > ahead(cq.tail) {
            check!(
                self,
                false,
                22,
                "head {head} of queue {cqid} is past tail {}",
                cq.tail
            );
        } else {
            cq.head = head;
        }
    }

    pub fn mend(&mut self, cqid: u16) {
        if let Some(cq) = self.session.cqs.get_mut(&cqid) {
            cq.torn = false;
        }
    }

    pub fn post_completions(&mut self) {
        while self.running() {
            let mut queues = self.session.cqs.iter();
            let Some((&cqid, _)) = queues.find(|(_, cq)| cq.can_post()) else {
                return;
            };
            self.post(cqid);
        }
    }

    fn post(&mut self, cqid: u16) -> Option<()> {
        let cq = self.session.cqs.get_mut(&cqid)?;
        let entry = cq.backlog.pop_front()?;
        let (slot, vector) = (cq.base + u64::from(cq.tail) * ENTRY_SIZE, cq.vector);
        let sq = self.session.sqs.get_mut(&entry.sqid);
        let position = sq.as_ref().map_or(0, |sq| sq.head) | (u32::from(entry.sqid) << 16);
        let mut last = u32::from(entry.id) | cq.phase | (u32::from(entry.status) << 17);
        let mut result = entry.result;

        if let Delivery::Torn(milliseconds) = entry.delivery {
            (last, result) = (!last, !result);
            cq.torn = true;
            cq.backlog.push_front(Entry {
                delivery: Delivery::Prompt,
                ..entry
            });
            self.timers.after(milliseconds, Task::Mend(cqid));
        } else {
            cq.tail = (cq.tail + 1) % cq.size;
            if cq.tail == 0 {
                cq.phase ^= PHASE;
            }
            cq.owes_interrupt |= entry.delivery == Delivery::InterruptAtDeletion;
            if let (Some(sq), Some(_)) = (sq, entry.ends) {
                sq.outstanding.remove(&entry.id);
                cq.recent_ids.truncate(REMEMBERED_IDS - 1);
                cq.recent_ids.push_front(entry.id);
            }
            self.journal.record("completion", || {
                let Entry {
                    sqid,
                    id,
                    status,
                    ends,
                    ..
                } = entry;
                json!({"queue": sqid, "id": id, "status": status, "value": result, "number": ends})
            });
        }
        // The dword with the phase tag goes last.
        let mut dwords = (slot..).step_by(4).zip([result, 0, position, last]);
        let written = dwords.try_for_each(|(address, dword)| self.memory.store(address, dword));
        self.or_fatal(written)?;

        match entry.delivery {
            Delivery::NoInterrupt | Delivery::InterruptAtDeletion => {}
            Delivery::LateInterrupt(delay) => self.timers.after(delay, Task::Interrupt(vector?)),
            _ => self.interrupt(vector?),
        }
        Some(())
    }
}
