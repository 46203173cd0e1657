// SPDX-License-Identifier: GPL-2.0

//! Power states, and the table of autonomous transitions between them.

use crate::{
    command::{bits, little_endian, refuse, status, Checked, Command},
    controller::Controller,
    fields::ctrl,
};

impl Controller {
    pub fn set_power_state(&mut self, value: u32) -> Checked {
        let state = bits(value, 0, 5);
        if u64::from(state) > self.id.get(ctrl::NPSS) {
            return refuse(status::INVALID_FIELD);
        }
        self.session.features.power_state = state;
        Ok(())
    }

    pub fn set_apst(&mut self, command: &Command) -> Checked {
        require!(self.id.has(ctrl::APSTA, 0), 52, "APST without APSTA");
        require!(command.dw[11] <= 1, 34, "APST has reserved bits");
        let table: Vec<_> = self
            .receive(command, 256)?
            .chunks(8)
            .map(little_endian)
            .collect();
        let on = command.dw[11] == 1;
        if on {
            require!(
                !self.spec.quirks.no_apst,
                60,
                "this drive must not use APST"
            );
            require!(
                self.id.get(ctrl::NPSS) < 32,
                52,
                "APST although NPSS is above 31"
            );
            for (from, &entry) in (0..).zip(&table).filter(|(_, &entry)| entry != 0) {
                self.check_transition(from, entry)?;
            }
        }
        self.session.features.apst = on.then_some(table);
        Ok(())
    }

    fn check_transition(&self, from: u64, entry: u64) -> Checked {
        let (to, last, quirks) = (
            (entry >> 3) & 0x1f,
            self.id.get(ctrl::NPSS),
            &self.spec.quirks,
        );
        require!(
            entry & !0xffff_fff8 == 0,
            34,
            "APST entry {from} is {entry:#x}"
        );
        require!(
            from < to && to <= last,
            52,
            "APST goes from state {from} to {to}"
        );
        require!(
            entry >> 8 != 0,
            52,
            "APST entry {from} has a target and no idle time"
        );
        let descriptor = &self.id.bytes(ctrl::PSD)[32 * to as usize..];
        require!(
            descriptor[3] & 2 != 0,
            52,
            "APST targets the operational state {to}"
        );
        let exit = little_endian(&descriptor[8..12]);
        require!(
            exit <= quirks.max_exit_us.into(),
            52,
            "state {to} takes {exit} us to leave"
        );
        require!(
            to < last || !quirks.no_deepest_ps,
            60,
            "APST targets the deepest state"
        );
        Ok(())
    }
}
