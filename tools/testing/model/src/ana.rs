// SPDX-License-Identifier: GPL-2.0

//! Asymmetric Namespace Access (ANA): the states, their effect on commands, and the log page.

use std::collections::BTreeMap;

use crate::{
    admin::events,
    command::{admin, status, Command, CommandResult, Failure},
    controller::Controller,
    fields::{flag, ns, Page},
    namespace::Namespace,
};

pub const LOG: u8 = 0x0c;
/// Return Groups Only (RGO), in dword 10 of Get Log Page.
const GROUPS_ONLY: u32 = 1 << 8;

// The ANA states that the model tells apart. It serves commands in any other.
const OPTIMIZED: u8 = 0x1;
const INACCESSIBLE: u8 = 0x3;
const PERSISTENT_LOSS: u8 = 0x4;
const CHANGE: u8 = 0xf;

/// What a test has set for one controller. It outlasts resets and unplugging.
#[derive(Default)]
pub struct Ana {
    /// The state of each group, by ANAGRPID. A group that is not listed is optimized.
    states: BTreeMap<u32, u8>,
    /// Bytes that are returned in place of the log page.
    pub forced_log: Option<Vec<u8>>,
}

impl Ana {
    fn state(&self, group: u32) -> u8 {
        self.states.get(&group).copied().unwrap_or(OPTIMIZED)
    }
}

impl Controller {
    pub fn has_ana(&self) -> bool {
        self.id_ctrl.has(flag::ANA)
    }

    /// Returns the state of a namespace's group on this controller.
    fn ana_state(&self, namespace: &Namespace) -> u8 {
        if self.has_ana() {
            self.ana.state(namespace.ana_group())
        } else {
            OPTIMIZED
        }
    }

    /// Counts a change to a group's descriptor in the log page.
    pub fn count_ana_change(&mut self, group: u32) {
        *self.runtime.ana_changes.entry(group).or_default() += 1;
    }

    pub fn set_ana_state(&mut self, group: u32, state: u8, notice: bool) {
        if self.ana.state(group) != state {
            self.ana.states.insert(group, state);
            self.count_ana_change(group);
        }
        if notice {
            self.notify(events::ANA_CHANGE);
        }
    }

    /// Moves a namespace to another group, which changes the log of each controller that has it.
    pub fn set_ana_group(&mut self, nsid: u32, group: u32, notice: bool) -> CommandResult {
        let attached = self.attached_controllers(nsid);
        let namespace = self.active_namespace(nsid)?;
        let old = namespace.ana_group();
        namespace.id.set(ns::ANAGRPID, group.into());
        self.for_each_controller(|controller| {
            if attached.contains(&controller.cntlid()) {
                controller.count_ana_change(old);
                controller.count_ana_change(group);
                if notice {
                    controller.notify(events::ANA_CHANGE);
                }
            }
        });
        Ok(())
    }

    /// Fails a command for a namespace that cannot be reached through this controller.
    pub fn check_ana_state(&self, command: &Command) -> CommandResult {
        let affected = command.sqid > 0
            || [admin::FORMAT, admin::GET_FEATURES, admin::SET_FEATURES]
                .contains(&command.opcode());
        let Some(namespace) = self.namespaces.get(&command.nsid()) else {
            return Ok(());
        };
        if !affected || !namespace.is_attached(self.cntlid()) {
            return Ok(());
        }
        // Do Not Retry stays clear, because the command may succeed on another controller.
        match self.ana_state(namespace) {
            INACCESSIBLE => Err(Failure::Retryable(status::ANA_INACCESSIBLE)),
            PERSISTENT_LOSS => Err(Failure::Retryable(status::ANA_PERSISTENT_LOSS)),
            CHANGE => Err(Failure::Retryable(status::ANA_TRANSITION)),
            _ => Ok(()),
        }
    }

    /// Returns Identify Namespace as this controller reports it in the namespace's ANA state.
    pub fn identify_in_ana_state(&self, namespace: &Namespace) -> Page {
        let mut page = namespace.id.clone();
        if matches!(self.ana_state(namespace), INACCESSIBLE | PERSISTENT_LOSS) {
            page.set(ns::NUSE, 0);
            page.set(ns::NVMCAP, 0);
        }
        page
    }

    /// Returns the log page, padded with zeroes to a multiple of 4 KiB.
    pub fn ana_log(&self, command: &Command) -> Page {
        let mut log = match &self.ana.forced_log {
            Some(log) => log.clone(),
            None => self.describe_ana_groups(command.dw[10] & GROUPS_ONLY != 0),
        };
        log.resize(log.len().max(1).next_multiple_of(4096), 0);
        Page(log)
    }

    /// Returns the log's header, and a descriptor for each group that has an attached namespace.
    fn describe_ana_groups(&self, groups_only: bool) -> Vec<u8> {
        let mut groups: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        for (&nsid, namespace) in &self.namespaces {
            if namespace.is_attached(self.cntlid()) {
                let nsids = groups.entry(namespace.ana_group()).or_default();
                if !groups_only {
                    nsids.push(nsid);
                }
            }
        }
        let changes = &self.runtime.ana_changes;
        let mut log = Vec::new();
        log.extend(changes.values().sum::<u64>().to_le_bytes());
        log.extend((groups.len() as u16).to_le_bytes());
        log.extend([0; 6]);
        for (group, nsids) in groups {
            log.extend(group.to_le_bytes());
            log.extend((nsids.len() as u32).to_le_bytes());
            // A descriptor's count starts at 1, because 0 means that it is not reported.
            log.extend((1 + changes.get(&group).unwrap_or(&0)).to_le_bytes());
            log.push(self.ana.state(group));
            log.extend([0; 15]);
            log.extend(nsids.iter().flat_map(|nsid| nsid.to_le_bytes()));
        }
        log
    }
}
