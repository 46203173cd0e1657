// SPDX-License-Identifier: GPL-2.0

//! Doorbells and submission queues: fetching commands, and the checks that apply to all of them.

use std::collections::BTreeMap;

use serde_json::json;

use crate::{
    arbitration::Priority,
    command::{admin, little_endian, Command, CommandResult},
    controller::Controller,
    fields::ctrl::{ACL, AERL},
    lifecycle::Shutdown,
};

pub struct SubmissionQueue {
    base: u64,
    /// The number of slots.
    size: u32,
    pub cqid: u16,
    pub priority: Priority,
    pub head: u32,
    pub tail: u32,
    /// The commands that were fetched and whose completions are not yet posted, by command id.
    pub outstanding: BTreeMap<u16, Command>,
    /// A Delete SQ for this queue has failed, so the host may go on to delete completion queues.
    pub deletion_failed: bool,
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
            deletion_failed: false,
        }
    }

    /// Returns the number of commands that were submitted and not yet fetched.
    pub fn waiting(&self) -> u32 {
        (self.tail + self.size - self.head) % self.size
    }
}

/// The addresses of the two buffers of Doorbell Buffer Config.
///
/// The model uses them only for I/O queues, as Linux does.
#[derive(Clone, Copy)]
pub struct ShadowDoorbells {
    pub doorbells: u64,
    pub event_indexes: u64,
}

impl Controller {
    /// Returns the offset, from the first doorbell, of a submission or a completion queue's
    /// doorbell.
    pub fn doorbell_offset(&self, qid: u16, completion: bool) -> u64 {
        (2 * u64::from(qid) + u64::from(completion)) * self.drive.cap.stride()
    }

    /// Handles a doorbell write. `offset` counts from the first doorbell.
    pub fn write_doorbell(&mut self, offset: u64, value: u32) {
        let stride = self.drive.cap.stride();
        let qid = (offset / stride / 2) as u16;
        let completion = offset / stride % 2 == 1;
        let kind = if completion { "head" } else { "tail" };
        self.journal
            .record(kind, || json!({"queue": qid, "value": value}));
        if self.removed || self.registers.fatal || self.registers.reset_unannounced {
            return;
        }
        if offset % stride != 0 {
            report!(self, rule 2: "{offset:#x} lies between doorbells {stride} bytes apart");
            return;
        }
        let regs = &self.registers;
        let exists = if completion {
            self.runtime.cqs.contains_key(&qid)
        } else {
            self.runtime.sqs.contains_key(&qid)
        };
        if exists {
            let open = completion || regs.shutdown == Shutdown::None;
            check!(self, open, rule 48: "a command was submitted after the shutdown notice");
            let value = self.shadow_doorbell(qid, completion).unwrap_or(value);
            if completion {
                self.move_head(qid, value);
            } else {
                self.move_tail(qid, value);
            }
        } else if completion && self.tolerate_races {
            // The C driver processes its completion queues again after deleting or disabling them.
        } else if !regs.enabled() {
            report!(self, rule 44: "the {kind} doorbell of queue {qid} rang while disabled");
        } else if !regs.ready {
            report!(self, rule 7: "the {kind} doorbell of queue {qid} rang before CSTS.RDY");
        } else {
            report!(self, rule 17: "the {kind} doorbell of queue {qid} rang, which does not exist");
        }
    }

    /// Returns the value of a queue's shadow doorbell, or `None` if it has none.
    ///
    /// This also sets the EventIdx to that value, so that the host writes the real doorbell at its
    /// next update. The loop covers an update that the host made before it saw the new EventIdx.
    pub fn shadow_doorbell(&mut self, qid: u16, completion: bool) -> Option<u32> {
        if qid == 0 || !self.running() {
            return None;
        }
        let shadow = self.runtime.shadow?;
        let offset = self.doorbell_offset(qid, completion);
        let follow = || -> CommandResult<u32> {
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
        let Some(sq) = self.runtime.sqs.get_mut(&qid) else {
            return;
        };
        if tail >= sq.size {
            report!(self, rule 11: "tail {tail} in queue {qid} of {} slots", sq.size);
            return;
        }
        let used = |tail| (tail + sq.size - sq.head) % sq.size;
        check!(self, used(tail) >= used(sq.tail),
            rule 12: "the tail of queue {qid} passed its head");
        sq.tail = tail;
        let cqid = sq.cqid;
        self.check_first_use(cqid);
    }

    /// Reads the dwords of the entry that is this many slots after a queue's head.
    fn read_entry(&self, sqid: u16, ahead: u32) -> CommandResult<[u32; 16]> {
        let sq = &self.runtime.sqs[&sqid];
        let entry_size = if sqid == 0 {
            64
        } else {
            self.drive.quirks.io_sqe_size
        };
        let slot = u64::from((sq.head + ahead) % sq.size);
        let entry = self.memory.read(sq.base + slot * entry_size, 64)?;
        Ok(std::array::from_fn(|n| {
            little_endian(&entry[4 * n..][..4]) as u32
        }))
    }

    /// Returns the commands that were submitted and not yet fetched. They have no number yet.
    pub fn unfetched(&self) -> Vec<Command> {
        let mut commands = Vec::new();
        for (&sqid, sq) in &self.runtime.sqs {
            let entries = (0..sq.waiting()).flat_map(|ahead| self.read_entry(sqid, ahead));
            commands.extend(entries.map(|dw| Command {
                number: 0,
                sqid,
                dw,
            }));
        }
        commands
    }

    /// Fetches and checks the next command from the queue that arbitration selects.
    pub fn fetch(&mut self) -> Option<Command> {
        if !self.running() {
            return None;
        }
        let sqid = self.arbitrate()?;
        let entry = self.read_entry(sqid, 0);
        let sq = self.runtime.sqs.get_mut(&sqid)?;
        let priority = sq.priority as u8;
        sq.head = (sq.head + 1) % sq.size;
        let dw = self.or_fatal(entry)?;

        self.counts.commands += 1;
        let command = Command {
            number: self.counts.commands,
            sqid,
            dw,
        };
        self.journal.record("command", || {
            let Command { number, dw, .. } = command;
            json!({"number": number, "queue": sqid, "priority": priority, "dwords": dw})
        });
        self.check_id(&command);
        self.check_reserved(&command);
        self.check_exclusion(&command);
        self.check_failover(&command);
        self.runtime
            .sqs
            .get_mut(&sqid)?
            .outstanding
            .insert(command.id(), command);
        self.check_admin_limits(&command);
        Some(command)
    }

    /// Checks the command id, and the number of commands in flight, before a command joins them.
    fn check_id(&mut self, command: &Command) {
        let id = command.id();
        let quirks = &self.drive.quirks;
        let queues = &self.runtime.sqs;
        let sq = &queues[&command.sqid];
        let count = sq.outstanding.len() as u32 + 1;
        check!(self, !sq.outstanding.contains_key(&id), rule 23: "the id is in use: {command}");
        check!(self, count < sq.size,
            rule 12: "{count} commands in a ring of {}: {command}", sq.size);
        if quirks.shared_tags {
            let taken = queues.values().any(|sq| sq.outstanding.contains_key(&id));
            // Such a drive reserves the lowest tags, one for each slot of the admin queue. Linux
            // puts the tag in the low 12 bits of the id.
            let reserved = command.sqid > 0 && u32::from(id & 0xfff) < queues[&0].size;
            check!(self, !taken && !reserved, rule 60: "the id is another queue's: {command}");
        }
        let plain = !quirks.skip_cid_gen || id >> 12 == 0;
        check!(self, plain, rule 60: "the id has generation bits: {command}");
        let alone = !quirks.qdepth_one || command.sqid == 0 || sq.size == 2;
        check!(self, alone, rule 60: "the ring holds more than one command: {command}");
    }

    pub fn is_outstanding(&self, command: &Command) -> bool {
        let sq = self.runtime.sqs.get(&command.sqid);
        let found = sq.and_then(|sq| sq.outstanding.get(&command.id()));
        found.is_some_and(|other| other.number == command.number)
    }

    /// Returns all outstanding commands, those of the admin queue first.
    pub fn outstanding(&self) -> impl Iterator<Item = &Command> {
        self.runtime
            .sqs
            .values()
            .flat_map(|sq| sq.outstanding.values())
    }

    /// Checks the limits on outstanding Aborts and Asynchronous Event Requests, which are 0's
    /// based.
    fn check_admin_limits(&mut self, command: &Command) {
        let same_opcode_count = || {
            self.outstanding()
                .filter(|c| c.is_admin(command.opcode()))
                .count() as u64
        };
        if command.is_admin(admin::ABORT) {
            let count = same_opcode_count();
            check!(self, count <= self.id_ctrl.get(ACL) + 1, rule 43: "{count} aborts at once");
        } else if command.is_admin(admin::ASYNC_EVENT_REQUEST) {
            let count = same_opcode_count();
            check!(self, count <= self.id_ctrl.get(AERL) + 1,
                rule 25: "{count} event requests at once");
            let failed = self.runtime.events.request_failed;
            check!(self, !failed, rule 25: "an event request follows one that failed");
        }
    }
}
