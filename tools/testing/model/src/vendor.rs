// SPDX-License-Identifier: GPL-2.0

//! Two vendor-specific I/O commands that run a procedure in the drive and fetch its reply.
//!
//! They are the drive's side of the client in `samples/call`. Dword 10 is the buffer's length in
//! dwords, dword 12 the procedure, dword 13 the request's length in bytes, and dword 14 a tag that
//! pairs the two commands. Both complete with the reply's length in dword 0.

use std::collections::BTreeMap;

use crate::{
    command::{fail, status, Command, Outcome},
    controller::Controller,
};

// The procedures.
const ECHO: u32 = 0;
const CHECKSUM: u32 = 1;
const FAIL: u32 = 2;
const HANG: u32 = 3;

// Status codes of the vendor-specific type.
const PROCEDURE_FAILED: u16 = 0x7c0;
const NO_SUCH_PROCEDURE: u16 = 0x7c1;
const NO_SUCH_REPLY: u16 = 0x7c2;

/// The replies that have not been fetched, by tag.
pub type Replies = BTreeMap<u32, Vec<u8>>;

fn transfer_length(command: &Command) -> u64 {
    4 * u64::from(command.dw[10])
}

impl Controller {
    /// Executes an I/O command with a vendor-specific opcode.
    pub fn vendor_io(&mut self, command: &Command) -> Outcome {
        match self.drive.call_opcodes {
            Some((call, _)) if call == command.opcode() => self.run_procedure(command),
            Some((_, fetch)) if fetch == command.opcode() => self.fetch_reply(command),
            _ => fail(status::INVALID_OPCODE),
        }
    }

    fn run_procedure(&mut self, command: &Command) -> Outcome {
        let procedure = command.dw[12];
        let length = command.dw[13];
        let tag = command.dw[14];
        let transferred = match transfer_length(command) {
            0 => Vec::new(),
            len => self.copy_from_host(command, len)?,
        };
        let Some(request) = transferred.get(..length as usize) else {
            return fail(status::INVALID_FIELD);
        };
        let reply = match procedure {
            ECHO => request.to_vec(),
            CHECKSUM => adler2::adler32_slice(request).to_le_bytes().to_vec(),
            FAIL => return fail(PROCEDURE_FAILED),
            // The command never completes. It is not among the held commands, so Abort misses it.
            HANG => return Ok(None),
            _ => return fail(NO_SUCH_PROCEDURE),
        };
        let length = reply.len() as u32;
        if length > 0 {
            self.runtime.replies.insert(tag, reply);
        }
        Ok(Some(length))
    }

    fn fetch_reply(&mut self, command: &Command) -> Outcome {
        let Some(reply) = self.runtime.replies.remove(&command.dw[14]) else {
            return fail(NO_SUCH_REPLY);
        };
        let length = reply.len() as u32;
        self.copy_to_host(command, reply, transfer_length(command))?;
        Ok(Some(length))
    }
}
