// SPDX-License-Identifier: GPL-2.0

//! The check that the reserved bits of a command are zero.

use crate::{
    command::{admin, nvm, Command},
    controller::Controller,
};

const ANY: u32 = !0;

/// Returns the fields that a command may use, or `None` for an opcode that is not checked.
///
/// The three parts are whether it has an NSID, how many dwords of the data pointer it uses, and the
/// masks of dwords 10 to 15. No namespace has metadata, so the fields for it count as reserved.
fn defined_fields(command: &Command) -> Option<(bool, usize, [u32; 6])> {
    Some(match (command.sqid, command.opcode()) {
        (0, admin::DELETE_SQ | admin::DELETE_CQ) => (false, 0, [0xffff, 0, 0, 0, 0, 0]),
        (0, admin::CREATE_SQ) => (false, 2, [ANY, 0xffff_0007, 0, 0, 0, 0]),
        (0, admin::CREATE_CQ) => (false, 2, [ANY, 0xffff_0003, 0, 0, 0, 0]),
        (0, admin::GET_LOG_PAGE) => (true, 4, [ANY, ANY, !3, ANY, 0xff80_007f, 0]),
        (0, admin::IDENTIFY) => {
            let has_nsid = !matches!(command.dw[10] & 0xff, 0x01 | 0x06 | 0x13);
            (has_nsid, 4, [0xffff_00ff, 0xff00_ffff, 0, 0, 0x7f, 0])
        }
        (0, admin::ABORT) => (false, 0, [ANY, 0, 0, 0, 0, 0]),
        (0, admin::SET_FEATURES) => (true, 4, [0x8000_00ff, ANY, ANY, ANY, ANY, ANY]),
        (0, admin::GET_FEATURES) => (true, 4, [0x7ff, ANY, 0, 0, 0x7f, 0]),
        (0, admin::ASYNC_EVENT_REQUEST | admin::KEEP_ALIVE) => (false, 0, [0; 6]),
        (0, admin::FIRMWARE_COMMIT) => (false, 0, [0x8000_003f, 0, 0, 0, 0, 0]),
        (0, admin::FIRMWARE_DOWNLOAD) => (false, 4, [ANY, ANY, 0, 0, 0, 0]),
        (0, admin::DOORBELL_BUFFER_CONFIG) => (false, 4, [0; 6]),
        (0, admin::FORMAT) => (true, 0, [0x3fff, 0, 0, 0, 0, 0]),
        (0, admin::SECURITY_SEND | admin::SECURITY_RECEIVE) => (true, 4, [ANY, ANY, 0, 0, 0, 0]),
        (0, admin::SANITIZE) => (false, 0, [0x7ff, ANY, 0, 0, 0, 0]),
        (0, _) => return None,
        (_, nvm::FLUSH) => (true, 0, [0; 6]),
        (_, nvm::READ | nvm::WRITE) => (true, 4, [ANY, ANY, 0xc000_ffff, 0xff, 0, 0]),
        (_, nvm::WRITE_ZEROES) => (true, 0, [ANY, ANY, 0xc200_ffff, 0, 0, 0]),
        (_, nvm::DATASET_MANAGEMENT) => (true, 4, [0xff, 7, 0, 0, 0, 0]),
        (_, nvm::RESERVATION_REGISTER) => (true, 4, [0xc000_000f, 0, 0, 0, 0, 0]),
        (_, nvm::RESERVATION_REPORT) => (true, 4, [ANY, 1, 0, 0, 0, 0]),
        (_, nvm::RESERVATION_ACQUIRE | nvm::RESERVATION_RELEASE) => {
            (true, 4, [0xff0f, 0, 0, 0, 0, 0])
        }
        _ => return None,
    })
}

impl Controller {
    pub fn check_reserved(&mut self, command: &Command) {
        let Some((has_nsid, pointer, specific)) = defined_fields(command) else {
            return;
        };
        let mut defined = [0; 16];
        // Dword 0 has the opcode, PSDT and the command id. FUSE is not supported.
        defined[0] = 0xffff_c0ff;
        defined[1] = if has_nsid { ANY } else { 0 };
        defined[6..][..pointer].fill(ANY);
        defined[10..].copy_from_slice(&specific);
        for (n, (dword, defined)) in command.dw.iter().zip(defined).enumerate() {
            let stray = dword & !defined;
            check!(self, stray == 0,
                rule 34: "dword {n} has the reserved bits {stray:#x}: {command}");
        }
        self.check_access_frequency(command);
    }

    /// Checks the Access Frequency hint of a Read or a Write, whose higher values are reserved.
    fn check_access_frequency(&mut self, command: &Command) {
        let highest = match command.opcode() {
            nvm::READ if command.sqid > 0 => 8,
            nvm::WRITE if command.sqid > 0 => 6,
            _ => return,
        };
        let frequency = command.dw[13] & 0xf;
        check!(self, frequency <= highest,
            rule 34: "the access frequency {frequency} is reserved: {command}");
    }
}
