// SPDX-License-Identifier: GPL-2.0

//! Doorbells and submission queues.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{
    arbitration::Priority,
    command::{admin, little_endian, Checked, Command},
    controller::Controller,
    fields::ctrl::{ACL, AERL},
    lifecycle::Shutdown,
};

pub struct SubmissionQueue {
    base: u64,
    size: u32,
    pub cqid: u16,
    pub priority: Priority,
    pub head: u32,
    pub tail: u32,
    /// Fetched and not yet completed, by command id.
    pub outstanding: BTreeMap<u16, Command>,
    /// The host has asked for its deletion, and was refused.
    pub abandoned: bool,
}

impl SubmissionQueue {
    pub fn new(base: u64, size: u32, cqid: u16, priority: Priority) -> Self {
        Self {
            base,
            size,
            cqid,
            priority,
            head: 0,
            tail: 0,
            outstanding: BTreeMap::new(),
            abandoned: false,
        }
    }

    /// The number of commands that were submitted and not yet fetched.
    pub fn waiting(&self) -> u32 {
        (self.tail + self.size - self.head) % self.size
    }
}

/// The two buffers of Doorbell Buffer Config. Like Linux, the model uses them for I/O queues only.
#[derive(Clone, Copy)]
pub struct Shadow {
    pub doorbells: u64,
    pub event_indexes: u64,
}

impl Controller {
    /// Returns where a queue's doorbell lies, counted from the first.
    pub fn doorbell_offset(&self, qid: u16, completion: bool) -> u64 {
        (2 * u64::from(qid) + u64::from(completion)) * self.spec.cap.stride()
    }

    pub fn ring(&mut self, offset: u64, value: u32) {
        let stride = self.spec.cap.stride();
        let (qid, completion) = ((offset / stride / 2) as u16, offset / stride % 2 == 1);
        let kind = if completion { "head" } else { "tail" };
        self.journal
            .record(kind, || json!({"queue": qid, "value": value}));
        if self.gone || self.registers.fatal || self.registers.surprised {
            return;
        }
        if offset % stride != 0 {
            return check!(
                self,
                false,
                2,
                "{offset:#x} lies between doorbells {stride} bytes apart"
            );
        }
        let r = &self.registers;
        let exists = match completion {
            true => self.session.cqs.contains_key(&qid),
            false => self.session.sqs.contains_key(&qid),
        };
        if exists {
            let open = completion || r.shutdown == Shutdown::None;
            check!(
                self,
                open,
                48,
                "a command was submitted after the shutdown notice"
            );
            let value = self.shadow_doorbell(qid, completion).unwrap_or(value);
            match completion {
                true => self.move_head(qid, value),
                false => self.move_tail(qid, value),
            }
        } else if completion && self.excuses_races {
            // The C driver reaps its queues once more after it has deleted or disabled them.
        } else if !r.enabled() {
            check!(
                self,
                false,
                44,
                "the {kind} doorbell of queue {qid} rang while disabled"
            );
        } else if !r.ready {
            check!(
                self,
                false,
                7,
                "the {kind} doorbell of queue {qid} rang before CSTS.RDY"
            );
        } else {
            check!(
                self,
                false,
                17,
                "the {kind} doorbell of queue {qid} rang, which does not exist"
            );
        }
    }

    /// Returns a shadow doorbell, having asked for a ring as soon as it moves on.
    pub fn shadow_doorbell(&mut self, qid: u16, completion: bool) -> Option<u32> {
        let shadow = self.session.shadow.filter(|_| qid > 0 && self.running())?;
        let offset = self.doorbell_offset(qid, completion);
        let follow = || -> Checked<u32> {
            loop {
                let value = self.memory.load(shadow.doorbells + offset)?;
                self.memory.store(shadow.event_indexes + offset, value)?;
                if self.memory.load(shadow.doorbells + offset)? == value {
                    return Ok(value);
                }
            }
        };
        self.or_fatal(follow())
    }

    fn move_tail(&mut self, qid: u16, tail: u32) {
        let Some(sq) = self.session.sqs.get_mut(&qid) else {
            return;
        };
        if tail >= sq.size {
            return check!(
                self,
                false,
                11,
                "tail {tail} in queue {qid} of {} slots",
                sq.size
            );
        }
        let used = |tail| (tail + sq.size - sq.head) % sq.size;
        check!(
            self,
            used(tail) >= used(sq.tail),
            12,
            "the tail of queue {qid} passed its head"
        );
        sq.tail = tail;
        let cqid = sq.cqid;
        self.check_first_use(cqid);
    }

    /// Takes the next command from the queue whose turn it is.
    pub fn fetch(&mut self) -> Option<Command> {
        if !self.running() {
            return None;
        }
        let sqid = self.arbitrate()?;
        let sq = self.session.sqs.get_mut(&sqid)?;
        let priority = sq.priority as u8;
        let entry_size = if sqid == 0 {
            64
        } else {
            self.spec.quirks.io_sqe_size
        };
        let entry = self
            .memory
            .read(sq.base + u64::from(sq.head) * entry_size, 64);
        sq.head = (sq.head + 1) % sq.size;
        let entry = self.or_fatal(entry)?;

        self.counts.commands += 1;
        let command = Command {
            number: self.counts.commands,
            sqid,
            dw: std::array::from_fn(|n| little_endian(&entry[4 * n..][..4]) as u32),
        };
        self.journal.record("command", || {
            let Command { number, dw, .. } = command;
            json!({"number": number, "queue": sqid, "priority": priority, "dwords": dw})
        });
        self.check_id(&command);
        self.check_reserved(&command);
        self.check_exclusion(&command);
        self.session
            .sqs
            .get_mut(&sqid)?
            .outstanding
            .insert(command.id(), command);
        self.check_admin_limits(&command);
        Some(command)
    }

    fn check_id(&mut self, command: &Command) {
        let (id, quirks, queues) = (command.id(), &self.spec.quirks, &self.session.sqs);
        let sq = &queues[&command.sqid];
        let count = sq.outstanding.len() as u32 + 1;
        check!(
            self,
            !sq.outstanding.contains_key(&id),
            23,
            "the id is in use: {command}"
        );
        check!(
            self,
            count < sq.size,
            12,
            "{count} commands in a ring of {}: {command}",
            sq.size
        );
        if quirks.shared_tags {
            let taken = queues.values().any(|sq| sq.outstanding.contains_key(&id));
            // The drive keeps as many ids for the admin queue as that has slots.
            let reserved = command.sqid > 0 && u32::from(id & 0xfff) < queues[&0].size;
            check!(
                self,
                !taken && !reserved,
                60,
                "the id is another queue's: {command}"
            );
        }
        let plain = !quirks.skip_cid_gen || id >> 12 == 0;
        check!(self, plain, 60, "the id has generation bits: {command}");
        let alone = !quirks.qdepth_one || command.sqid == 0 || sq.size == 2;
        check!(
            self,
            alone,
            60,
            "the ring holds more than one command: {command}"
        );
    }

    pub fn is_outstanding(&self, command: &Command) -> bool {
        let sq = self.session.sqs.get(&command.sqid);
        let found = sq.and_then(|sq| sq.outstanding.get(&command.id()));
        found.is_some_and(|other| other.number == command.number)
    }

    pub fn outstanding(&self) -> impl Iterator<Item = &Command> {
        self.session
            .sqs
            .values()
            .flat_map(|sq| sq.outstanding.values())
    }

    fn check_admin_limits(&mut self, command: &Command) {
        let alike = || {
            self.outstanding()
                .filter(|c| c.is_admin(command.opcode()))
                .count() as u64
        };
        if command.is_admin(admin::ABORT) {
            let count = alike();
            check!(
                self,
                count <= self.id.get(ACL) + 1,
                43,
                "{count} aborts at once"
            );
        } else if command.is_admin(admin::ASYNC_EVENT_REQUEST) {
            let count = alike();
            check!(
                self,
                count <= self.id.get(AERL) + 1,
                25,
                "{count} event requests at once"
            );
            let failed = self.session.events.request_failed;
            check!(
                self,
                !failed,
                25,
                "an event request follows one that failed"
            );
        }
    }
}
