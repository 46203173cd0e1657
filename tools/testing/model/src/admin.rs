// SPDX-License-Identifier: GPL-2.0

//! The admin command set.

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
    command::{admin, refuse, status, Command, Outcome, DONE},
    completion::Delivery,
    controller::Controller,
    fields::ctrl,
};

impl Controller {
    /// Whether Identify Controller offers an optional command. The others are always there.
    fn offers(&self, opcode: u8) -> bool {
        let bit = match opcode {
            admin::SECURITY_SEND | admin::SECURITY_RECEIVE => 0,
            admin::FORMAT => 1,
            admin::FIRMWARE_COMMIT | admin::FIRMWARE_DOWNLOAD => 2,
            admin::NAMESPACE_MANAGEMENT | admin::NAMESPACE_ATTACHMENT => 3,
            admin::DOORBELL_BUFFER_CONFIG => 8,
            admin::KEEP_ALIVE => return self.has_keep_alive(),
            admin::SANITIZE => return self.id.get(ctrl::SANICAP) & 7 != 0,
            _ => return true,
        };
        self.id.has(ctrl::OACS, bit)
    }

    pub fn admin(&mut self, command: &Command) -> Outcome {
        match command.opcode() {
            opcode if !self.offers(opcode) => refuse(status::INVALID_OPCODE),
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
            // A vendor's command exists if the effects log lists it, and does nothing.
            opcode if self.effects(opcode) != 0 => DONE,
            _ => refuse(status::INVALID_OPCODE),
        }
    }

    fn abort(&mut self, command: &Command) -> Outcome {
        let victim = (command.dw[10] as u16, (command.dw[10] >> 16) as u16);
        let held = &mut self.session.held;
        let place = held.iter().position(|it| (it.sqid, it.id()) == victim);
        let Some(place) = place.filter(|_| self.spec.obeys_abort) else {
            return Ok(Some(1));
        };
        let victim = held.remove(place);
        self.complete(&victim, status::ABORT_REQUESTED, 0, Delivery::Prompt);
        DONE
    }

    /// No I/O may overlap an admin command whose effects restrict submission.
    pub fn check_exclusion(&mut self, command: &Command) {
        let exclusive = |it: &Command| it.sqid == 0 && (self.effects(it.opcode()) >> 16) & 7 != 0;
        let clash = match command.sqid {
            0 => exclusive(command) && self.outstanding().any(|it| it.sqid > 0),
            _ => self
                .outstanding()
                .take_while(|it| it.sqid == 0)
                .any(exclusive),
        };
        check!(
            self,
            !clash,
            58,
            "I/O overlaps a command that must run alone: {command}"
        );
    }
}
