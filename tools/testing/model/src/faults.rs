// SPDX-License-Identifier: GPL-2.0

//! Scripted faults: which commands they pick, and what becomes of those.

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
    skip: u32,
    /// `None` for ever.
    times: Option<u32>,
}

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
    DelayInterrupt { ms: u32 },
    FinishAtDeletion,
    Fatal,
    SurpriseRemove,
}

impl Fault {
    fn picks(&mut self, command: &Command) -> bool {
        let pattern = &self.pattern;
        let matches = self.times != Some(0)
            && pattern.admin == (command.sqid == 0)
            && pattern.opcode.is_none_or(|it| it == command.opcode())
            && pattern.nsid.is_none_or(|it| it == command.nsid())
            && pattern.selector.is_none_or(|it| it == command.dw[10] as u8)
            && pattern.lba.is_none_or(|it| it == command.qword(10));
        if matches && self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.times = self.times.map(|left| left - u32::from(matches));
        matches
    }
}

impl Controller {
    /// Decides the fate of a command that was just fetched.
    pub fn start(&mut self, command: &Command) {
        self.check_cns(command);
        let mut faults = self.faults.iter_mut();
        let scripted = faults.find_map(|fault| fault.picks(command).then_some(fault.action));
        let Some(action) = scripted.or_else(|| self.random_action()) else {
            return self.execute(command, Delivery::Prompt);
        };
        match action {
            Action::Fail { status } => self.complete(command, status, 0, Delivery::Prompt),
            Action::Hold | Action::FinishAtDeletion => {
                self.note_buffers(command);
                self.session.held.push(*command);
                if matches!(action, Action::FinishAtDeletion) {
                    self.session.due_at_deletion.push(*command);
                }
            }
            Action::Drop => self.execute(command, Delivery::Never),
            Action::Delay { ms } => self.timers.after(ms, Task::Execute(*command)),
            Action::Repeat => self.execute(command, Delivery::Twice),
            Action::SpuriousCompletion { id } => {
                if let Some(id) = id.or_else(|| self.stale_id(command)) {
                    // With an error, so that it shows if the host takes it for the real one.
                    self.post_stray(command.sqid, id, status::INTERNAL_ERROR | status::DNR);
                }
                self.execute(command, Delivery::Prompt);
            }
            Action::Tear { ms } => self.execute(command, Delivery::Torn(ms)),
            Action::LoseInterrupt => self.execute(command, Delivery::NoInterrupt),
            Action::DelayInterrupt { ms } => self.execute(command, Delivery::LateInterrupt(ms)),
            Action::Fatal => self.registers.fatal = true,
            Action::SurpriseRemove => self.gone = true,
        }
    }

    /// Returns the id of a completed command: if it can, one that differs only in its generation.
    fn stale_id(&mut self, command: &Command) -> Option<u16> {
        let recent = self.queue_for(command.sqid)?.recent_ids.iter().copied();
        let others = recent.filter(|&id| id != command.id());
        others.min_by_key(|id| (id ^ command.id()) & 0xfff != 0)
    }

    /// Runs the held commands with these numbers, in this order.
    pub fn release(&mut self, numbers: &[u64]) {
        for number in numbers {
            let held = &mut self.session.held;
            if let Some(place) = held.iter().position(|command| command.number == *number) {
                let command = held.remove(place);
                self.execute(&command, Delivery::Prompt);
            }
        }
    }
}
