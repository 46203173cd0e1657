// SPDX-License-Identifier: GPL-2.0

//! Log pages.

use crate::{
    admin::sanitize,
    command::{admin, bits, nvm, refuse, status, Command, Outcome, ALL_NAMESPACES, DONE},
    controller::Controller,
    fields::{ctrl, Page},
};

const ERRORS: u8 = 0x01;
const HEALTH: u8 = 0x02;
const FIRMWARE_SLOTS: u8 = 0x03;
const CHANGED_NAMESPACES: u8 = 0x04;
const EFFECTS: u8 = 0x05;

const RETAIN_EVENT: u32 = 1 << 15;

const SUPPORTED: u32 = 1;
const CHANGES_BLOCKS: u32 = 1 << 1;
const CHANGES_NAMESPACE: u32 = 1 << 2;
const CHANGES_INVENTORY: u32 = 1 << 3;
const RUNS_ALONE: u32 = 2 << 16;

/// Commands and units of 512 bytes.
#[derive(Default)]
pub struct Health {
    read: (u64, u64),
    written: (u64, u64),
}

impl Health {
    pub fn count_read(&mut self, bytes: u64) {
        self.read = (self.read.0 + 1, self.read.1 + bytes / 512);
    }

    pub fn count_write(&mut self, bytes: u64) {
        self.written = (self.written.0 + 1, self.written.1 + bytes / 512);
    }
}

impl Controller {
    /// Returns an admin command's entry in the effects log.
    pub fn effects(&self, opcode: u8) -> u32 {
        if let Some(&(_, chosen)) = self.spec.effects.iter().find(|(it, _)| *it == opcode) {
            return chosen;
        }
        match opcode {
            _ if !self.offers(opcode) => 0,
            admin::FORMAT => SUPPORTED | CHANGES_BLOCKS | CHANGES_NAMESPACE | RUNS_ALONE,
            admin::SANITIZE => SUPPORTED | CHANGES_BLOCKS | RUNS_ALONE,
            admin::NAMESPACE_MANAGEMENT | admin::NAMESPACE_ATTACHMENT => {
                SUPPORTED | CHANGES_INVENTORY
            }
            admin::DELETE_SQ..=admin::GET_LOG_PAGE
            | admin::DELETE_CQ..=admin::IDENTIFY
            | admin::ABORT..=admin::GET_FEATURES
            | admin::ASYNC_EVENT_REQUEST
            | admin::FIRMWARE_COMMIT
            | admin::FIRMWARE_DOWNLOAD
            | admin::KEEP_ALIVE
            | admin::SECURITY_SEND
            | admin::SECURITY_RECEIVE
            | admin::DOORBELL_BUFFER_CONFIG => SUPPORTED,
            _ => 0,
        }
    }

    pub fn get_log_page(&mut self, command: &Command) -> Outcome {
        let (log, offset) = (command.dw[10] as u8, command.qword(12));
        let dwords = u64::from((command.dw[10] >> 16) | (bits(command.dw[11], 0, 16) << 16)) + 1;
        let global = matches!(command.nsid(), 0 | ALL_NAMESPACES) || self.id.has(ctrl::LPA, 0);
        let mut page = match log {
            ERRORS => Page::default(),
            HEALTH if global => self.health_log(),
            HEALTH => return refuse(status::INVALID_FIELD),
            FIRMWARE_SLOTS => self.firmware.log(),
            CHANGED_NAMESPACES => self.changed_namespaces_log(),
            EFFECTS if self.id.has(ctrl::LPA, 1) => self.effects_log(),
            sanitize::STATUS_LOG if self.offers(admin::SANITIZE) => self.sanitize_log(),
            _ => return refuse(status::INVALID_LOG_PAGE),
        };
        self.garble_data(&mut page.0, &[]);
        let Some(data) = page.0.get(offset as usize..) else {
            return refuse(status::INVALID_FIELD);
        };
        self.send(command, data.to_vec(), 4 * dwords)?;
        if command.dw[10] & RETAIN_EVENT == 0 {
            if log == CHANGED_NAMESPACES {
                self.session.events.changed_namespaces.clear();
            }
            self.clear_events(log);
        }
        DONE
    }

    fn health_log(&self) -> Page {
        let (mut page, health) = (Page::default(), &self.health);
        page.put(0, 1, u64::from(self.temperature_alarm()) << 1);
        // All of the spare is available, and the threshold is a tenth.
        page.put(3, 2, 100 | (10 << 8));
        page.put(32, 16, health.read.1.div_ceil(1000));
        page.put(48, 16, health.written.1.div_ceil(1000));
        page.put(64, 16, health.read.0);
        page.put(80, 16, health.written.0);
        // The composite temperature, and then the sensors.
        let offsets = [1].into_iter().chain((200..216).step_by(2));
        for (offset, &kelvin) in offsets.zip(&self.spec.temperatures) {
            page.put(offset, 2, kelvin.into());
        }
        page
    }

    fn changed_namespaces_log(&self) -> Page {
        let (mut page, changed) = (Page::default(), &self.session.events.changed_namespaces);
        if changed.len() > 1024 {
            page.put(0, 4, ALL_NAMESPACES.into());
        } else {
            for (n, &nsid) in changed.iter().enumerate() {
                page.put(4 * n, 4, nsid.into());
            }
        }
        page
    }

    fn effects_log(&self) -> Page {
        let (mut page, calls) = (Page::default(), self.spec.call_opcodes);
        for opcode in 0..=u8::MAX {
            let io = match opcode {
                nvm::FLUSH | nvm::READ => SUPPORTED,
                nvm::WRITE | nvm::WRITE_ZEROES | nvm::DATASET_MANAGEMENT => {
                    SUPPORTED | CHANGES_BLOCKS
                }
                nvm::RESERVATION_REGISTER
                | nvm::RESERVATION_REPORT
                | nvm::RESERVATION_ACQUIRE
                | nvm::RESERVATION_RELEASE
                    if self.has_reservations() =>
                {
                    SUPPORTED
                }
                _ if calls.is_some_and(|(call, fetch)| [call, fetch].contains(&opcode)) => {
                    SUPPORTED
                }
                _ => 0,
            };
            page.put(4 * usize::from(opcode), 4, self.effects(opcode).into());
            page.put(1024 + 4 * usize::from(opcode), 4, io.into());
        }
        page
    }
}
