// SPDX-License-Identifier: GPL-2.0

//! A submission queue entry, and the ways in which a command can end.

use std::fmt;

pub const PAGE: u64 = 4096;
pub const ALL_NAMESPACES: u32 = u32::MAX;

pub mod admin {
    pub const DELETE_SQ: u8 = 0x00;
    pub const CREATE_SQ: u8 = 0x01;
    pub const GET_LOG_PAGE: u8 = 0x02;
    pub const DELETE_CQ: u8 = 0x04;
    pub const CREATE_CQ: u8 = 0x05;
    pub const IDENTIFY: u8 = 0x06;
    pub const ABORT: u8 = 0x08;
    pub const SET_FEATURES: u8 = 0x09;
    pub const GET_FEATURES: u8 = 0x0a;
    pub const ASYNC_EVENT_REQUEST: u8 = 0x0c;
    pub const NAMESPACE_MANAGEMENT: u8 = 0x0d;
    pub const FIRMWARE_COMMIT: u8 = 0x10;
    pub const FIRMWARE_DOWNLOAD: u8 = 0x11;
    pub const NAMESPACE_ATTACHMENT: u8 = 0x15;
    pub const KEEP_ALIVE: u8 = 0x18;
    pub const DOORBELL_BUFFER_CONFIG: u8 = 0x7c;
    pub const FORMAT: u8 = 0x80;
    pub const SECURITY_SEND: u8 = 0x81;
    pub const SECURITY_RECEIVE: u8 = 0x82;
    pub const SANITIZE: u8 = 0x84;
}

pub mod nvm {
    pub const FLUSH: u8 = 0x00;
    pub const WRITE: u8 = 0x01;
    pub const READ: u8 = 0x02;
    pub const WRITE_ZEROES: u8 = 0x08;
    pub const DATASET_MANAGEMENT: u8 = 0x09;
    pub const RESERVATION_REGISTER: u8 = 0x0d;
    pub const RESERVATION_REPORT: u8 = 0x0e;
    pub const RESERVATION_ACQUIRE: u8 = 0x11;
    pub const RESERVATION_RELEASE: u8 = 0x15;
    pub const REPORT_ZONES: u8 = 0x7a;
    pub const FIRST_VENDOR: u8 = 0x80;
}

/// The status field without the phase tag: code, type, retry delay, More and Do Not Retry.
pub mod status {
    pub const DNR: u16 = 1 << 14;
    pub const RETRY_DELAY: u16 = 3 << 11;

    pub const INVALID_OPCODE: u16 = 0x01;
    pub const INVALID_FIELD: u16 = 0x02;
    pub const INTERNAL_ERROR: u16 = 0x06;
    pub const ABORT_REQUESTED: u16 = 0x07;
    pub const INVALID_NAMESPACE: u16 = 0x0b;
    pub const HOST_ID_INCONSISTENT: u16 = 0x18;
    pub const SANITIZE_IN_PROGRESS: u16 = 0x1d;
    pub const WRITE_PROTECTED: u16 = 0x20;
    pub const NAMESPACE_NOT_READY: u16 = 0x82;
    pub const RESERVATION_CONFLICT: u16 = 0x83;
    pub const INVALID_SLOT: u16 = 0x106;
    pub const INVALID_IMAGE: u16 = 0x107;
    pub const INVALID_LOG_PAGE: u16 = 0x109;
    pub const INVALID_FORMAT: u16 = 0x10a;
    pub const NO_FREE_NSID: u16 = 0x116;
    pub const ALREADY_ATTACHED: u16 = 0x118;
    pub const NOT_ATTACHED: u16 = 0x11a;
    pub const INVALID_CONTROLLER_LIST: u16 = 0x11c;
    pub const INVALID_COMMAND_SET: u16 = 0x12c;
    pub const ACCESS_DENIED: u16 = 0x286;
}

pub enum Refusal {
    /// The host was entitled to ask.
    Status(u16),
    /// The same, with Do Not Retry left clear.
    WithoutDnr(u16),
    /// The host broke the rule with this number.
    Broken(u8, String),
}

pub type Checked<T = ()> = Result<T, Refusal>;

/// Dword 0 of the completion, or `None` if the command stays outstanding.
pub type Outcome = Checked<Option<u32>>;

pub const DONE: Outcome = Ok(Some(0));

pub fn refuse<T>(status: u16) -> Checked<T> {
    Err(Refusal::Status(status))
}

/// Returns `count` bits, from bit `first` on.
pub fn bits(value: u32, first: u32, count: u32) -> u32 {
    (value >> first) & ((1 << count) - 1)
}

/// Reads a little-endian number of up to eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    let most_significant_first = bytes.iter().rev();
    most_significant_first.fold(0, |sum, &byte| (sum << 8) | u64::from(byte))
}

#[derive(Clone, Copy)]
pub struct Command {
    /// Counts all commands, so that a reused id is not mistaken for its predecessor.
    pub number: u64,
    pub sqid: u16,
    pub dw: [u32; 16],
}

impl Command {
    pub fn opcode(&self) -> u8 {
        self.dw[0] as u8
    }

    pub fn id(&self) -> u16 {
        (self.dw[0] >> 16) as u16
    }

    pub fn nsid(&self) -> u32 {
        self.dw[1]
    }

    pub fn is_admin(&self, opcode: u8) -> bool {
        self.sqid == 0 && self.opcode() == opcode
    }

    /// Returns a dword and its successor as one number.
    pub fn qword(&self, first: usize) -> u64 {
        u64::from(self.dw[first]) | (u64::from(self.dw[first + 1]) << 32)
    }

    pub fn prp1(&self) -> u64 {
        self.qword(6)
    }

    pub fn prp2(&self) -> u64 {
        self.qword(8)
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (opcode, sqid) = (self.opcode(), self.sqid);
        write!(f, "opcode {opcode:#04x} on queue {sqid}, {:x?}", self.dw)
    }
}
