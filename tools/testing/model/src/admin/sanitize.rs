// SPDX-License-Identifier: GPL-2.0

//! Sanitize. It erases at once, and is then in progress, even through resets, until a test ends it.

use crate::{
    ana,
    command::{admin, bits, fail, status, Command, CommandResult, Failure, Outcome, SUCCESS},
    controller::Controller,
    fields::{ctrl, Page},
    io::or_internal_error,
};

// The Sanitize Actions.
const EXIT_FAILURE_MODE: u32 = 1;
const BLOCK_ERASE: u32 = 2;
const OVERWRITE: u32 = 3;
const CRYPTO_ERASE: u32 = 4;

pub const STATUS_LOG: u8 = 0x81;
/// The logs that a sanitize leaves readable: errors, health, changed namespaces, ANA, its status.
const ALLOWED_LOGS: [u8; 5] = [0x01, 0x02, 0x04, ana::LOG, STATUS_LOG];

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
        // The bit of SANICAP that the action needs.
        let capability = match bits(command.dw[10], 0, 3) {
            EXIT_FAILURE_MODE => return SUCCESS,
            CRYPTO_ERASE => 0,
            BLOCK_ERASE => 1,
            OVERWRITE => 2,
            _ => return fail(status::INVALID_FIELD),
        };
        if !self.id_ctrl.has_bit(ctrl::SANICAP, capability) {
            return fail(status::INVALID_FIELD);
        }
        for namespace in self.namespaces.values_mut() {
            or_internal_error(namespace.erase())?;
        }
        self.sanitize = Sanitize::InProgress;
        SUCCESS
    }

    /// Fails a command that is not allowed while a sanitize is in progress.
    pub fn check_sanitize(&self, command: &Command) -> CommandResult {
        let allowed = match command.opcode() {
            _ if command.sqid > 0 => false,
            admin::GET_LOG_PAGE => ALLOWED_LOGS.contains(&(command.dw[10] as u8)),
            admin::DELETE_SQ..=admin::ASYNC_EVENT_REQUEST | admin::KEEP_ALIVE => true,
            _ => false,
        };
        if self.sanitize == Sanitize::InProgress && !allowed {
            return Err(Failure::Retryable(status::SANITIZE_IN_PROGRESS));
        }
        Ok(())
    }

    pub fn sanitize_log(&self) -> Page {
        let mut page = Page::default();
        if self.sanitize != Sanitize::InProgress {
            // Sanitize Progress (SPROG) is all ones when no sanitize is running.
            page.put(0, 2, 0xffff);
        }
        page.put(2, 2, self.sanitize as u64);
        page
    }
}
