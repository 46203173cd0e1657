// SPDX-License-Identifier: GPL-2.0

//! The admin command set: dispatch by opcode, and Abort.

pub mod events;
pub mod features;
pub mod firmware;
pub mod hmb;
pub mod identify;
pub mod keep_alive;
pub mod logs;
mod namespaces;
mod power;
mod queues;
pub mod sanitize;
mod security;

use crate::{
    command::{admin, fail, status, Command, Outcome, SUCCESS},
    completion::Delivery,
    controller::Controller,
    fields::ctrl,
};

impl Controller {
    /// Returns false for an optional command that Identify Controller does not advertise.
    fn supports_admin_opcode(&self, opcode: u8) -> bool {
        // The command's bit in OACS.
        let bit = match opcode {
            admin::SECURITY_SEND | admin::SECURITY_RECEIVE => 0,
            admin::FORMAT => 1,
            admin::FIRMWARE_COMMIT | admin::FIRMWARE_DOWNLOAD => 2,
            admin::NAMESPACE_MANAGEMENT | admin::NAMESPACE_ATTACHMENT => 3,
            admin::DOORBELL_BUFFER_CONFIG => 8,
            admin::KEEP_ALIVE => return self.has_keep_alive(),
            admin::SANITIZE => return self.id_ctrl.get(ctrl::SANICAP) & 7 != 0,
            _ => return true,
        };
        self.id_ctrl.has_bit(ctrl::OACS, bit)
    }

    /// Executes an admin command.
    pub fn admin(&mut self, command: &Command) -> Outcome {
        match command.opcode() {
            opcode if !self.supports_admin_opcode(opcode) => fail(status::INVALID_OPCODE),
            admin::DELETE_SQ => self.delete_sq(command),
            admin::CREATE_SQ => self.create_sq(command),
            admin::GET_LOG_PAGE => self.get_log_page(command),
            admin::DELETE_CQ => self.delete_cq(command),
            admin::CREATE_CQ => self.create_cq(command),
            admin::IDENTIFY => self.identify(command),
            admin::ABORT => self.abort(command),
            admin::SET_FEATURES => self.set_features(command),
            admin::GET_FEATURES => self.get_features(command),
            admin::ASYNC_EVENT_REQUEST => self.request_event(command),
            admin::NAMESPACE_MANAGEMENT => self.manage_namespace(command),
            admin::FIRMWARE_COMMIT => self.commit_firmware(command),
            admin::FIRMWARE_DOWNLOAD => self.download_firmware(command),
            admin::NAMESPACE_ATTACHMENT => self.attach_namespace(command),
            admin::DOORBELL_BUFFER_CONFIG => self.configure_shadow_doorbells(command),
            admin::KEEP_ALIVE => self.keep_alive(),
            admin::FORMAT => self.format(command),
            admin::SANITIZE => self.start_sanitize(command),
            admin::SECURITY_SEND => self.security_send(command),
            admin::SECURITY_RECEIVE => self.security_receive(command),
            // Any other opcode that the effects log lists succeeds, and does nothing.
            opcode if self.effects(opcode) != 0 => SUCCESS,
            _ => fail(status::INVALID_OPCODE),
        }
    }

    /// Aborts a held command if the drive is configured to. Dword 0 is 1 if nothing was aborted.
    fn abort(&mut self, command: &Command) -> Outcome {
        const NOT_ABORTED: Outcome = Ok(Some(1));
        if !self.drive.obeys_abort {
            return NOT_ABORTED;
        }
        let sqid = command.dw[10] as u16;
        let id = (command.dw[10] >> 16) as u16;
        let held = &mut self.runtime.held;
        let Some(index) = held.iter().position(|it| it.sqid == sqid && it.id() == id) else {
            return NOT_ABORTED;
        };
        let aborted = held.remove(index);
        self.complete(&aborted, status::ABORT_REQUESTED, 0, Delivery::Normal);
        SUCCESS
    }

    /// Checks that no I/O overlaps an admin command whose effects restrict submission (CSE).
    pub fn check_exclusion(&mut self, command: &Command) {
        let exclusive = |it: &Command| it.sqid == 0 && (self.effects(it.opcode()) >> 16) & 7 != 0;
        let clash = if command.sqid == 0 {
            exclusive(command) && self.outstanding().any(|it| it.sqid > 0)
        } else {
            let mut admin_commands = self.outstanding().take_while(|it| it.sqid == 0);
            admin_commands.any(exclusive)
        };
        check!(self, !clash, rule 58: "I/O overlaps a command that must run alone: {command}");
    }
}
