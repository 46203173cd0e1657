// SPDX-License-Identifier: GPL-2.0

//! Completion queues: queueing completions, and posting them to the host's rings.

use std::collections::VecDeque;

use serde_json::json;

use crate::{
    command::{admin, status, Command},
    controller::Controller,
    timers::Task,
};

const ENTRY_SIZE: u64 = 16;
/// The phase tag in dword 3 of an entry.
const PHASE: u32 = 1 << 16;
/// How many ids of completed commands are kept for spurious completions. Linux repeats an id only
/// after 16 uses of its tag, so none of the last eight can belong to a new command.
const REMEMBERED_IDS: usize = 8;

/// How a completion reaches the host. All but `Normal` are faults.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Normal,
    Never,
    Twice,
    NoInterrupt,
    /// The entry is posted, and the interrupt follows when the host deletes the completion queue.
    InterruptAtDeletion,
    /// For this many milliseconds the slot holds the entry with dwords 0 and 3 inverted. That gives
    /// a wrong id and an error status under the old phase tag, which the host must ignore.
    Torn(u32),
}

#[derive(Clone, Copy)]
struct Entry {
    sqid: u16,
    id: u16,
    status: u16,
    /// Dword 0.
    result: u32,
    /// The number of the command that this completes. A spurious or repeated entry has none.
    number: Option<u64>,
    delivery: Delivery,
}

pub struct CompletionQueue {
    base: u64,
    size: u32,
    /// The interrupt vector, or `None` for a polled queue.
    pub vector: Option<u16>,
    head: u32,
    tail: u32,
    /// The phase tag of new entries: `PHASE` or 0.
    phase: u32,
    /// `check_first_use` has run.
    used: bool,
    /// The slot at the tail holds a torn entry, and nothing more is posted until it is finished.
    torn: bool,
    /// The completions that are not yet posted to the ring.
    backlog: VecDeque<Entry>,
    /// The ids of the commands that were completed last, newest first.
    pub recent_ids: VecDeque<u16>,
    /// A submission queue was created for this queue at some time.
    pub had_submission_queue: bool,
    /// An entry was posted with `Delivery::InterruptAtDeletion`.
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

    /// Whether the queue uses interrupts and has entries that the host has not consumed.
    pub fn needs_interrupt(&self) -> bool {
        self.vector.is_some() && self.head != self.tail
    }

    fn can_post(&self) -> bool {
        !self.backlog.is_empty() && !self.torn && (self.tail + 1) % self.size != self.head
    }
}

impl Controller {
    /// Returns the completion queue of a submission queue.
    pub fn cq_of(&mut self, sqid: u16) -> Option<&mut CompletionQueue> {
        let cqid = self.runtime.sqs.get(&sqid)?.cqid;
        self.runtime.cqs.get_mut(&cqid)
    }

    /// Queues a command's completion. `post_completions` writes it to the ring.
    pub fn complete(&mut self, command: &Command, mut code: u16, result: u32, delivery: Delivery) {
        // A controller reports retry delays only if the host has enabled them with ACRE.
        if !self.runtime.features.acre {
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
            number: Some(command.number),
            delivery,
        };
        let Some(cq) = self.cq_of(command.sqid) else {
            return;
        };
        match delivery {
            Delivery::Never => {}
            Delivery::Twice => cq.backlog.extend([
                entry,
                Entry {
                    number: None,
                    ..entry
                },
            ]),
            _ => cq.backlog.push_back(entry),
        }
    }

    /// Remembers the failures of admin commands that change what the host may do next.
    fn note_failure(&mut self, command: &Command) {
        if command.sqid > 0 {
            return;
        }
        let runtime = &mut self.runtime;
        match command.opcode() {
            admin::ASYNC_EVENT_REQUEST => runtime.events.request_failed = true,
            admin::IDENTIFY => self.refused_cns6 |= command.dw[10] & 0xff == 6,
            admin::DELETE_CQ => runtime.deletion_failed = true,
            admin::DELETE_SQ => {
                runtime.deletion_failed = true;
                if let Some(sq) = runtime.sqs.get_mut(&(command.dw[10] as u16)) {
                    sq.deletion_failed = true;
                }
            }
            _ => {}
        }
    }

    /// Queues a completion that belongs to no outstanding command.
    pub fn post_spurious(&mut self, sqid: u16, id: u16, status: u16) {
        if let Some(cq) = self.cq_of(sqid) {
            cq.backlog.push_back(Entry {
                sqid,
                id,
                status,
                result: 0,
                number: None,
                delivery: Delivery::Normal,
            });
        }
    }

    /// Checks that a new ring has no phase tag set.
    ///
    /// The C driver zeroes a ring only after it has created the queue, so the check is made at the
    /// first submission.
    pub fn check_first_use(&mut self, cqid: u16) {
        let running = self.running();
        let Some(cq) = self.runtime.cqs.get_mut(&cqid) else {
            return;
        };
        let first_use = !cq.used;
        cq.used = true;
        if !first_use || !running {
            return;
        }
        let ring = self
            .memory
            .read(cq.base, cq.size as usize * ENTRY_SIZE as usize);
        let ring = self.or_fatal(ring).unwrap_or_default();
        // The phase tag is bit 0 of an entry's byte 14.
        let clean = ring
            .chunks(ENTRY_SIZE as usize)
            .all(|entry| entry[14] & 1 == 0);
        check!(self, clean, rule 18: "completion queue {cqid} starts with a phase tag set");
    }

    /// Handles a new value of a completion queue's head doorbell.
    pub fn move_head(&mut self, cqid: u16, head: u32) {
        let Some(cq) = self.runtime.cqs.get_mut(&cqid) else {
            return;
        };
        let ahead = |slot| (slot + cq.size - cq.head) % cq.size;
        if head >= cq.size {
            report!(self, rule 11: "head {head} in queue {cqid} of {} slots", cq.size);
        } else if ahead(head) > ahead(cq.tail) {
            report!(self, rule 22: "head {head} of queue {cqid} is past tail {}", cq.tail);
        } else {
            cq.head = head;
        }
    }

    pub fn finish_torn_entry(&mut self, cqid: u16) {
        if let Some(cq) = self.runtime.cqs.get_mut(&cqid) {
            cq.torn = false;
        }
    }

    /// Posts queued completions for as long as their rings have room.
    pub fn post_completions(&mut self) {
        while self.running() {
            let mut queues = self.runtime.cqs.iter();
            let Some((&cqid, _)) = queues.find(|(_, cq)| cq.can_post()) else {
                return;
            };
            self.post(cqid);
        }
    }

    /// Writes the oldest queued completion to its ring, and raises the interrupt.
    fn post(&mut self, cqid: u16) {
        let Some(cq) = self.runtime.cqs.get_mut(&cqid) else {
            return;
        };
        let Some(entry) = cq.backlog.pop_front() else {
            return;
        };
        let slot = cq.base + u64::from(cq.tail) * ENTRY_SIZE;
        let vector = cq.vector;
        let sq = self.runtime.sqs.get_mut(&entry.sqid);
        let dword2 = sq.as_ref().map_or(0, |sq| sq.head) | (u32::from(entry.sqid) << 16);
        let mut dword3 = u32::from(entry.id) | cq.phase | (u32::from(entry.status) << 17);
        let mut result = entry.result;

        if let Delivery::Torn(milliseconds) = entry.delivery {
            dword3 = !dword3;
            result = !result;
            cq.torn = true;
            cq.backlog.push_front(Entry {
                delivery: Delivery::Normal,
                ..entry
            });
            self.timers.after(milliseconds, Task::FinishTornEntry(cqid));
        } else {
            cq.tail = (cq.tail + 1) % cq.size;
            if cq.tail == 0 {
                cq.phase ^= PHASE;
            }
            cq.owes_interrupt |= entry.delivery == Delivery::InterruptAtDeletion;
            if let (Some(sq), Some(_)) = (sq, entry.number) {
                sq.outstanding.remove(&entry.id);
                cq.recent_ids.truncate(REMEMBERED_IDS - 1);
                cq.recent_ids.push_front(entry.id);
            }
            self.journal.record("completion", || {
                json!({
                    "queue": entry.sqid,
                    "id": entry.id,
                    "status": entry.status,
                    "value": entry.result,
                    "number": entry.number,
                })
            });
        }
        // Dword 3 is written last, because its phase tag makes the entry valid.
        let mut dwords = (slot..).step_by(4).zip([result, 0, dword2, dword3]);
        let written = dwords.try_for_each(|(address, dword)| self.memory.store(address, dword));
        if self.or_fatal(written).is_none() {
            return;
        }

        if matches!(
            entry.delivery,
            Delivery::NoInterrupt | Delivery::InterruptAtDeletion
        ) {
            return;
        }
        if let Some(vector) = vector {
            self.interrupt(vector);
        }
    }
}
