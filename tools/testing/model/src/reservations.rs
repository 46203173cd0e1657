// SPDX-License-Identifier: GPL-2.0

//! The reservation commands.

mod state;

pub use state::{Host, Reservations, THIS_HOST};

use crate::{
    command::{bits, little_endian, nvm, refuse, status, Checked, Command, Refusal},
    controller::Controller,
    fields::{ctrl, ns},
};

const IGNORE_KEY: u32 = 1 << 3;
const EXTENDED: u32 = 1;

/// Bits of RESCAP. Those in between are the types.
const CAN_PERSIST: u32 = 0;
const ONLY_REGISTER_IGNORES_KEYS: u32 = 7;

impl Controller {
    pub fn has_reservations(&self) -> bool {
        self.id.has(ctrl::ONCS, 5)
    }

    pub fn reservation_command(&mut self, command: &Command) -> Checked {
        if !self.has_reservations() || self.active(command.nsid())?.id.get(ns::RESCAP) == 0 {
            return refuse(status::INVALID_OPCODE);
        }
        let data = match command.opcode() {
            nvm::RESERVATION_REPORT => return self.report_reservation(command),
            nvm::RESERVATION_RELEASE => self.receive(command, 8)?,
            _ => self.receive(command, 16)?,
        };
        let keys = (little_endian(&data[..8]), little_endian(&data[8..]));
        self.change_reservation(
            THIS_HOST,
            command.nsid(),
            command.opcode(),
            command.dw[10],
            keys,
        )
    }

    /// Runs Register, Acquire or Release for a host. The keys are its own, and the new or the
    /// preempted one.
    pub fn change_reservation(
        &mut self,
        host: Host,
        nsid: u32,
        opcode: u8,
        dword10: u32,
        (own, other): (u64, u64),
    ) -> Checked {
        let namespace = self.active(nsid)?;
        let (id, state) = (&namespace.id, &mut namespace.reservations);
        let own = (dword10 & IGNORE_KEY == 0).then_some(own);
        let (action, persistence) = (bits(dword10, 0, 3), bits(dword10, 30, 2));
        let kind = || match bits(dword10, 8, 8) {
            kind @ 1..=6 if id.has(ns::RESCAP, kind) => Ok(kind as u8),
            _ => refuse(status::INVALID_FIELD),
        };
        require!(persistence != 1, 62, "CPTPL is 1");
        let valid = match opcode {
            nvm::RESERVATION_REGISTER => persistence != 3 || id.has(ns::RESCAP, CAN_PERSIST),
            _ => own.is_some() || !id.has(ns::RESCAP, ONLY_REGISTER_IGNORES_KEYS),
        };
        if !valid {
            return refuse(status::INVALID_FIELD);
        }
        match (opcode, action) {
            (nvm::RESERVATION_REGISTER, 0) => state.register(host, other),
            (nvm::RESERVATION_REGISTER, 1) => state.unregister(host, own),
            (nvm::RESERVATION_REGISTER, 2) => state.replace(host, own, other),
            (nvm::RESERVATION_ACQUIRE, 0) => state.acquire(host, own, kind()?),
            // The other hosts have no commands to abort.
            (nvm::RESERVATION_ACQUIRE, 1 | 2) => state.preempt(host, own, other, kind()?),
            (nvm::RESERVATION_RELEASE, 0) => state.release(host, own, kind()?),
            (nvm::RESERVATION_RELEASE, 1) => state.clear(host, own),
            _ => Err(Refusal::Broken(62, format!("the reserved action {action}"))),
        }?;
        if persistence != 0 {
            state.persists = persistence == 3;
        }
        Ok(())
    }

    fn report_reservation(&mut self, command: &Command) -> Checked {
        let extended = command.dw[11] & EXTENDED != 0;
        if extended != self.spec.extended_host_ids {
            // The C driver tries the other format only if Do Not Retry is clear.
            return Err(Refusal::WithoutDnr(status::HOST_ID_INCONSISTENT));
        }
        let own_controller = self.id.get(ctrl::CNTLID) as u16;
        let state = &self.active(command.nsid())?.reservations;
        let (size, key_at, host_at) = if extended { (64, 8, 16) } else { (24, 16, 8) };

        // The header is as long as an entry.
        let mut report = vec![0; size * (1 + state.keys.len())];
        report[..4].copy_from_slice(&state.generation.to_le_bytes());
        report[4] = state.held.map_or(0, |held| held.kind);
        report[5..7].copy_from_slice(&(state.keys.len() as u16).to_le_bytes());
        report[9] = state.persists.into();
        for (entry, (&host, key)) in report[size..].chunks_mut(size).zip(&state.keys) {
            entry[..2].copy_from_slice(&own_controller.wrapping_add(host).to_le_bytes());
            entry[2] = state.is_holder(host).into();
            entry[key_at..][..8].copy_from_slice(&key.to_le_bytes());
            entry[host_at..][..2].copy_from_slice(&host.to_le_bytes());
        }
        self.send(command, report, 4 * (u64::from(command.dw[10]) + 1))
    }
}
