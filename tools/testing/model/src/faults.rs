// SPDX-License-Identifier: GPL-2.0

//! Scripted faults. `lab/model/faults.py` builds them, and documents each action.

use serde::Deserialize;

use crate::{
    command::{status, Command},
    completion::Delivery,
    controller::Controller,
    timers::Task,
};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pattern: Pattern,
    action: Action,
    /// The number of matching commands that still pass before the fault applies.
    skip: u32,
    /// How many more commands the fault applies to, or `None` for no limit.
    times: Option<u32>,
}

/// Which commands a fault applies to. A field that is `None` matches any command.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pattern {
    admin: bool,
    opcode: Option<u8>,
    nsid: Option<u32>,
    /// The low byte of dword 10: a CNS, a feature, a log page or a queue id.
    selector: Option<u8>,
    lba: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum Action {
    Fail { status: u16 },
    Hold,
    Drop,
    Delay { ms: u32 },
    Repeat,
    SpuriousCompletion { id: Option<u16> },
    Tear { ms: u32 },
    LoseInterrupt,
    FinishAtDeletion,
    SurpriseRemove,
}

impl Pattern {
    fn matches(&self, command: &Command) -> bool {
        self.admin == (command.sqid == 0)
            && self.opcode.is_none_or(|it| it == command.opcode())
            && self.nsid.is_none_or(|it| it == command.nsid())
            && self.selector.is_none_or(|it| it == command.dw[10] as u8)
            && self.lba.is_none_or(|it| it == command.qword(10))
    }
}

impl Fault {
    /// Returns the action if the fault applies to a command, and counts that command.
    fn trigger(&mut self, command: &Command) -> Option<Action> {
        if self.times == Some(0) || !self.pattern.matches(command) {
            return None;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return None;
        }
        if let Some(times) = &mut self.times {
            *times -= 1;
        }
        Some(self.action)
    }
}

impl Controller {
    /// Executes a command that was just fetched, or applies a scripted or a random fault to it.
    pub fn dispatch(&mut self, command: &Command) {
        self.check_cns(command);
        let mut faults = self.faults.iter_mut();
        let scripted = faults.find_map(|fault| fault.trigger(command));
        let Some(action) = scripted.or_else(|| self.random_action()) else {
            self.execute(command, Delivery::Normal);
            return;
        };
        match action {
            Action::Fail { status } => self.complete(command, status, 0, Delivery::Normal),
            Action::Hold | Action::FinishAtDeletion => {
                self.record_held_buffers(command);
                self.runtime.held.push(*command);
                if matches!(action, Action::FinishAtDeletion) {
                    self.runtime.due_at_deletion.push(*command);
                }
            }
            Action::Drop => self.execute(command, Delivery::Never),
            Action::Delay { ms } => self.timers.after(ms, Task::Execute(*command)),
            Action::Repeat => self.execute(command, Delivery::Twice),
            Action::SpuriousCompletion { id } => {
                if let Some(id) = id.or_else(|| self.stale_id(command)) {
                    // The error status makes a test fail if the host accepts this entry.
                    self.post_spurious(command.sqid, id, status::INTERNAL_ERROR | status::DNR);
                }
                self.execute(command, Delivery::Normal);
            }
            Action::Tear { ms } => self.execute(command, Delivery::Torn(ms)),
            Action::LoseInterrupt => self.execute(command, Delivery::NoInterrupt),
            Action::SurpriseRemove => self.removed = true,
        }
    }

    /// Returns the id of a recently completed command.
    ///
    /// It prefers an id with the same tag (the low 12 bits) as `command`, because only the
    /// generation in the high bits then tells the two apart.
    fn stale_id(&mut self, command: &Command) -> Option<u16> {
        let recent = self.cq_of(command.sqid)?.recent_ids.iter().copied();
        let others = recent.filter(|&id| id != command.id());
        others.min_by_key(|id| (id ^ command.id()) & 0xfff != 0)
    }

    /// Executes the held commands with these numbers, in this order.
    pub fn release(&mut self, numbers: &[u64]) {
        for number in numbers {
            let held = &mut self.runtime.held;
            if let Some(index) = held.iter().position(|command| command.number == *number) {
                let command = held.remove(index);
                self.execute(&command, Delivery::Normal);
            }
        }
    }
}
