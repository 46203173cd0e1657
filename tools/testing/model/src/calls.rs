// SPDX-License-Identifier: GPL-2.0

//! Procedure calls, as a pair of vendor commands. `Documentation/model.rst` has the protocol.

use std::collections::BTreeMap;

use crate::{
    command::{refuse, status, Command, Outcome},
    controller::Controller,
};

const ECHO: u32 = 0;
const CHECKSUM: u32 = 1;
const FAIL: u32 = 2;
const HANG: u32 = 3;

/// Statuses of the vendor-specific type.
const PROCEDURE_FAILED: u16 = 0x7c0;
const NO_SUCH_PROCEDURE: u16 = 0x7c1;
const NO_SUCH_REPLY: u16 = 0x7c2;

/// Those that have not been fetched, by the tag of their call.
pub type Replies = BTreeMap<u32, Vec<u8>>;

fn adler32(data: &[u8]) -> u32 {
    const MODULUS: u32 = 65521;
    let (low, high) = data.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    (high << 16) | low
}

fn transfer_length(command: &Command) -> u64 {
    4 * u64::from(command.dw[10])
}

impl Controller {
    /// Runs a vendor's I/O command.
    pub fn vendor_io(&mut self, command: &Command) -> Outcome {
        match self.spec.call_opcodes {
            Some((call, _)) if call == command.opcode() => self.call(command),
            Some((_, fetch)) if fetch == command.opcode() => self.fetch_reply(command),
            _ => refuse(status::INVALID_OPCODE),
        }
    }

    fn call(&mut self, command: &Command) -> Outcome {
        let (procedure, length, tag) = (command.dw[12], command.dw[13], command.dw[14]);
        let transferred = match transfer_length(command) {
            0 => Vec::new(),
            len => self.receive(command, len)?,
        };
        let Some(request) = transferred.get(..length as usize) else {
            return refuse(status::INVALID_FIELD);
        };
        let reply = match procedure {
            ECHO => request.to_vec(),
            CHECKSUM => adler32(request).to_le_bytes().to_vec(),
            FAIL => return refuse(PROCEDURE_FAILED),
            // It is not among the held commands, so no Abort finds it.
            HANG => return Ok(None),
            _ => return refuse(NO_SUCH_PROCEDURE),
        };
        let length = reply.len() as u32;
        if length > 0 {
            self.session.replies.insert(tag, reply);
        }
        Ok(Some(length))
    }

    fn fetch_reply(&mut self, command: &Command) -> Outcome {
        let Some(reply) = self.session.replies.remove(&command.dw[14]) else {
            return refuse(NO_SUCH_REPLY);
        };
        let length = reply.len() as u32;
        self.send(command, reply, transfer_length(command))?;
        Ok(Some(length))
    }
}
