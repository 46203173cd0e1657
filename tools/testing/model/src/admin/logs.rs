// SPDX-License-Identifier: GPL-2.0

//! Get Log Page, and the contents of the log pages.

use crate::{
    admin::sanitize,
    ana,
    command::{admin, bits, fail, nvm, status, Command, Outcome, ALL_NAMESPACES, SUCCESS},
    controller::Controller,
    fields::{flag, Page},
};

// Log page identifiers.
const ERRORS: u8 = 0x01;
const HEALTH: u8 = 0x02;
const FIRMWARE_SLOTS: u8 = 0x03;
const CHANGED_NAMESPACES: u8 = 0x04;
const EFFECTS: u8 = 0x05;

/// Retain Asynchronous Event (RAE), in dword 10.
const RETAIN_EVENT: u32 = 1 << 15;

// Fields of an entry in the Commands Supported and Effects log: CSUPP, LBCC, NCC, NIC and CSE.
const SUPPORTED: u32 = 1;
const CHANGES_BLOCKS: u32 = 1 << 1;
const CHANGES_NAMESPACE: u32 = 1 << 2;
const CHANGES_INVENTORY: u32 = 1 << 3;
const RUNS_ALONE: u32 = 2 << 16;

impl Controller {
    /// Returns an admin command's entry in the effects log.
    pub fn effects(&self, opcode: u8) -> u32 {
        if let Some(&(_, chosen)) = self.drive.effects.iter().find(|(it, _)| *it == opcode) {
            return chosen;
        }
        match opcode {
            _ if !self.supports_admin_opcode(opcode) => 0,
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
        let log = command.dw[10] as u8;
        let offset = command.qword(12);
        let dwords = u64::from((command.dw[10] >> 16) | (bits(command.dw[11], 0, 16) << 16)) + 1;
        let health_available = matches!(command.nsid(), 0 | ALL_NAMESPACES)
            || self.id_ctrl.has(flag::HEALTH_PER_NAMESPACE);
        let mut page = match log {
            ERRORS => Page::default(),
            HEALTH if health_available => self.health_log(),
            HEALTH => return fail(status::INVALID_FIELD),
            FIRMWARE_SLOTS => self.firmware.log(),
            CHANGED_NAMESPACES => self.changed_namespaces_log(),
            EFFECTS if self.id_ctrl.has(flag::EFFECTS_LOG) => self.effects_log(),
            ana::LOG if self.has_ana() => self.ana_log(command),
            sanitize::STATUS_LOG if self.supports_admin_opcode(admin::SANITIZE) => {
                self.sanitize_log()
            }
            _ => return fail(status::INVALID_LOG_PAGE),
        };
        self.corrupt_data(&mut page.0, &[]);
        let Some(data) = page.0.get(offset as usize..) else {
            return fail(status::INVALID_FIELD);
        };
        self.copy_to_host(command, data.to_vec(), 4 * dwords)?;
        if command.dw[10] & RETAIN_EVENT == 0 {
            if log == CHANGED_NAMESPACES {
                self.runtime.events.changed_namespaces.clear();
            }
            self.clear_events(log);
        }
        SUCCESS
    }

    fn health_log(&self) -> Page {
        let mut page = Page::default();
        // The temperature bit of Critical Warning.
        page.put(0, 1, u64::from(self.temperature_alarm()) << 1);
        // Available Spare is 100%, and its threshold 10%.
        page.put(3, 2, 100 | (10 << 8));
        // Composite Temperature is at byte 1, and the eight sensors start at byte 200.
        let offsets = [1].into_iter().chain((200..216).step_by(2));
        for (offset, &kelvin) in offsets.zip(&self.drive.temperatures) {
            page.put(offset, 2, kelvin.into());
        }
        page
    }

    /// Returns the Changed Namespace List. If that overflows, its only entry is the broadcast NSID.
    fn changed_namespaces_log(&self) -> Page {
        let mut page = Page::default();
        let changed = &self.runtime.events.changed_namespaces;
        if changed.len() > 1024 {
            page.put(0, 4, ALL_NAMESPACES.into());
        } else {
            for (n, &nsid) in changed.iter().enumerate() {
                page.put(4 * n, 4, nsid.into());
            }
        }
        page
    }

    /// Returns the effects log: 256 admin entries, and then 256 I/O entries.
    fn effects_log(&self) -> Page {
        let mut page = Page::default();
        let calls = self.drive.call_opcodes;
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
