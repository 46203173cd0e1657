// SPDX-License-Identifier: GPL-2.0

//! The reservation commands. `state` has the rules by which they change a reservation.

mod state;

pub use state::{Host, Reservations, THIS_HOST};

use crate::{
    command::{bits, fail, little_endian, nvm, status, Command, CommandResult, Failure},
    controller::Controller,
    fields::{flag, ns},
};

/// Ignore Existing Key (IEKEY), in dword 10.
const IGNORE_KEY: u32 = 1 << 3;
/// Extended Data Structure (EDS), in dword 11 of Reservation Report.
const EXTENDED: u32 = 1;

// Bit numbers in RESCAP. Bits 1 to 6 say which reservation types are supported.
const CAN_PERSIST: u32 = 0;
const ONLY_REGISTER_IGNORES_KEYS: u32 = 7;

impl Controller {
    pub fn has_reservations(&self) -> bool {
        self.id_ctrl.has(flag::RESERVATIONS)
    }

    pub fn reservation_command(&mut self, command: &Command) -> CommandResult {
        if !self.has_reservations()
            || self.active_namespace(command.nsid())?.id.get(ns::RESCAP) == 0
        {
            return fail(status::INVALID_OPCODE);
        }
        let data = match command.opcode() {
            nvm::RESERVATION_REPORT => return self.report_reservation(command),
            nvm::RESERVATION_RELEASE => self.copy_from_host(command, 8)?,
            _ => self.copy_from_host(command, 16)?,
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

    /// Executes Reservation Register, Acquire or Release on behalf of a host.
    ///
    /// `own` is the host's current key (CRKEY). `other` is the new key (NRKEY) for Register, and
    /// the key to preempt (PRKEY) for Acquire.
    pub fn change_reservation(
        &mut self,
        host: Host,
        nsid: u32,
        opcode: u8,
        dword10: u32,
        (own, other): (u64, u64),
    ) -> CommandResult {
        let namespace = self.active_namespace(nsid)?;
        let id = &namespace.id;
        let state = &mut namespace.reservations;
        let own = (dword10 & IGNORE_KEY == 0).then_some(own);
        // CPTPL leaves persistence through power loss as it is (0), or turns it off (2) or on (3).
        let action = bits(dword10, 0, 3);
        let persistence = bits(dword10, 30, 2);
        let kind = || match bits(dword10, 8, 8) {
            kind @ 1..=6 if id.has_bit(ns::RESCAP, kind) => Ok(kind as u8),
            _ => fail(status::INVALID_FIELD),
        };
        require!(persistence != 1, rule 62: "CPTPL is 1");
        let valid = match opcode {
            nvm::RESERVATION_REGISTER => persistence != 3 || id.has_bit(ns::RESCAP, CAN_PERSIST),
            _ => own.is_some() || !id.has_bit(ns::RESCAP, ONLY_REGISTER_IGNORES_KEYS),
        };
        if !valid {
            return fail(status::INVALID_FIELD);
        }
        match (opcode, action) {
            (nvm::RESERVATION_REGISTER, 0) => state.register(host, other),
            (nvm::RESERVATION_REGISTER, 1) => state.unregister(host, own),
            (nvm::RESERVATION_REGISTER, 2) => state.replace(host, own, other),
            (nvm::RESERVATION_ACQUIRE, 0) => state.acquire(host, own, kind()?),
            // Preempt and Abort is the same as Preempt, since no other host has commands in flight.
            (nvm::RESERVATION_ACQUIRE, 1 | 2) => state.preempt(host, own, other, kind()?),
            (nvm::RESERVATION_RELEASE, 0) => state.release(host, own, kind()?),
            (nvm::RESERVATION_RELEASE, 1) => state.clear(host, own),
            _ => Err(Failure::Violation(
                62,
                format!("the reserved action {action}"),
            )),
        }?;
        if persistence != 0 {
            state.persists = persistence == 3;
        }
        Ok(())
    }

    fn report_reservation(&mut self, command: &Command) -> CommandResult {
        let extended = command.dw[11] & EXTENDED != 0;
        if extended != self.drive.extended_host_ids {
            // The C driver tries the other format only if Do Not Retry is clear.
            return Err(Failure::Retryable(status::HOST_ID_INCONSISTENT));
        }
        let own_controller = self.cntlid();
        let state = &self.active_namespace(command.nsid())?.reservations;
        // The size of a registrant's entry, and the offsets in it of the key and the host
        // identifier.
        let (size, key_at, host_at) = if extended { (64, 8, 16) } else { (24, 16, 8) };

        // The header has the same size as an entry.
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
        self.copy_to_host(command, report, 4 * (u64::from(command.dw[10]) + 1))
    }
}
