// SPDX-License-Identifier: GPL-2.0

//! Sanitize, which goes on through resets until a test ends it.

use crate::{
    command::{admin, bits, refuse, status, Checked, Command, Outcome, Refusal, DONE},
    controller::Controller,
    fields::{ctrl, Page},
    io::on_media,
};

const EXIT_FAILURE_MODE: u32 = 1;
const BLOCK_ERASE: u32 = 2;
const OVERWRITE: u32 = 3;
const CRYPTO_ERASE: u32 = 4;

pub const STATUS_LOG: u8 = 0x81;
/// Errors, health, changed namespaces and the sanitize's own status.
const OPEN_LOGS: [u8; 4] = [0x01, 0x02, 0x04, STATUS_LOG];

/// The status of the last sanitize, as SSTAT has it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Sanitize {
    #[default]
    Never = 0,
    Complete = 1,
    InProgress = 2,
}

impl Controller {
    pub fn start_sanitize(&mut self, command: &Command) -> Outcome {
        let capability = match bits(command.dw[10], 0, 3) {
            EXIT_FAILURE_MODE => return DONE,
            CRYPTO_ERASE => 0,
            BLOCK_ERASE => 1,
            OVERWRITE => 2,
            _ => return refuse(status::INVALID_FIELD),
        };
        if !self.id.has(ctrl::SANICAP, capability) {
            return refuse(status::INVALID_FIELD);
        }
        for namespace in self.namespaces.values_mut() {
            on_media(namespace.erase())?;
        }
        self.sanitize = Sanitize::InProgress;
        DONE
    }

    /// Refuses what may not run during a sanitize. The host may try again later.
    pub fn admit_during_sanitize(&self, command: &Command) -> Checked {
        let allowed = match command.opcode() {
            _ if command.sqid > 0 => false,
            admin::GET_LOG_PAGE => OPEN_LOGS.contains(&(command.dw[10] as u8)),
            admin::DELETE_SQ..=admin::ASYNC_EVENT_REQUEST | admin::KEEP_ALIVE => true,
            _ => false,
        };
        if self.sanitize == Sanitize::InProgress && !allowed {
            return Err(Refusal::WithoutDnr(status::SANITIZE_IN_PROGRESS));
        }
        Ok(())
    }

    pub fn sanitize_log(&self) -> Page {
        let mut page = Page::default();
        if self.sanitize != Sanitize::InProgress {
            // SPROG.
            page.put(0, 2, 0xffff);
        }
        page.put(2, 2, self.sanitize as u64);
        page
    }
}
