// SPDX-License-Identifier: GPL-2.0

//! Power states, and Autonomous Power State Transitions (APST).

use crate::{
    command::{bits, fail, little_endian, status, Command, CommandResult},
    controller::Controller,
    fields::{ctrl, flag},
};

/// The longest exit latency that an APST target may have. It is Linux's default limit.
const MAX_EXIT_US: u64 = 100_000;

impl Controller {
    pub fn set_power_state(&mut self, value: u32) -> CommandResult {
        let state = bits(value, 0, 5);
        if u64::from(state) > self.id_ctrl.get(ctrl::NPSS) {
            return fail(status::INVALID_FIELD);
        }
        self.runtime.features.power_state = state;
        Ok(())
    }

    pub fn set_apst(&mut self, command: &Command) -> CommandResult {
        require!(self.id_ctrl.has(flag::APST), rule 52: "APST without APSTA");
        require!(command.dw[11] <= 1, rule 34: "APST has reserved bits");
        let table: Vec<_> = self
            .copy_from_host(command, 256)?
            .chunks(8)
            .map(little_endian)
            .collect();
        let on = command.dw[11] == 1;
        if on {
            require!(!self.drive.quirks.no_apst, rule 60: "this drive must not use APST");
            require!(self.id_ctrl.get(ctrl::NPSS) < 32, rule 52: "APST although NPSS is above 31");
            for (from, &entry) in (0..).zip(&table).filter(|(_, &entry)| entry != 0) {
                self.check_transition(from, entry)?;
            }
        }
        self.runtime.features.apst = on.then_some(table);
        Ok(())
    }

    /// Checks the APST entry of state `from`. Bits 7:3 are its target, and bits 31:8 the idle time.
    fn check_transition(&self, from: u64, entry: u64) -> CommandResult {
        let to = (entry >> 3) & 0x1f;
        let last = self.id_ctrl.get(ctrl::NPSS);
        let quirks = &self.drive.quirks;
        require!(entry & !0xffff_fff8 == 0, rule 34: "APST entry {from} is {entry:#x}");
        require!(from < to && to <= last, rule 52: "APST goes from state {from} to {to}");
        require!(entry >> 8 != 0, rule 52: "APST entry {from} has a target and no idle time");
        let descriptor = &self.id_ctrl.bytes(ctrl::PSD)[32 * to as usize..];
        require!(descriptor[3] & 2 != 0, rule 52: "APST targets the operational state {to}");
        let exit = little_endian(&descriptor[8..12]);
        require!(exit <= MAX_EXIT_US, rule 52: "state {to} takes {exit} us to leave");
        require!(to < last || !quirks.no_deepest_ps, rule 60: "APST targets the deepest state");
        Ok(())
    }
}
