// SPDX-License-Identifier: GPL-2.0

//! Submission queue entries, opcodes, status codes, and the result of executing a command.

use std::fmt;

/// The memory page size. The model accepts only CC.MPS = 0.
pub const PAGE: u64 = 4096;
/// The broadcast NSID.
pub const ALL_NAMESPACES: u32 = u32::MAX;

/// Admin opcodes.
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

/// I/O opcodes.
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
    pub const ZONE_MANAGEMENT_RECEIVE: u8 = 0x7a;
    pub const FIRST_VENDOR: u8 = 0x80;
}

/// Values of a completion's Status field, without the phase tag. Bits 10:8 are the code's type.
pub mod status {
    pub const DNR: u16 = 1 << 14;
    /// The mask of Command Retry Delay (CRD).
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
    pub const NAMESPACE_IS_PRIVATE: u16 = 0x119;
    pub const NOT_ATTACHED: u16 = 0x11a;
    pub const INVALID_CONTROLLER_LIST: u16 = 0x11c;
    pub const INVALID_COMMAND_SET: u16 = 0x12c;
    pub const ACCESS_DENIED: u16 = 0x286;
    pub const ANA_PERSISTENT_LOSS: u16 = 0x301;
    pub const ANA_INACCESSIBLE: u16 = 0x302;
    pub const ANA_TRANSITION: u16 = 0x303;
}

/// Why a command fails.
pub enum Failure {
    /// A legal command fails with this status, and with Do Not Retry set.
    Status(u16),
    /// A legal command fails with this status, and with Do Not Retry clear.
    Retryable(u16),
    /// The host broke the rule with this number, in the way that the text describes.
    Violation(u8, String),
}

pub type CommandResult<T = ()> = Result<T, Failure>;

/// On success, dword 0 of the completion, or `None` if the command does not complete yet.
pub type Outcome = CommandResult<Option<u32>>;

pub const SUCCESS: Outcome = Ok(Some(0));

/// Fails a legal command with a status, and with Do Not Retry.
pub fn fail<T>(status: u16) -> CommandResult<T> {
    Err(Failure::Status(status))
}

/// Extracts the field of `count` bits whose lowest bit is `first`.
pub fn bits(value: u32, first: u32, count: u32) -> u32 {
    (value >> first) & ((1 << count) - 1)
}

/// Reads a little-endian number of up to eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    let most_significant_first = bytes.iter().rev();
    most_significant_first.fold(0, |sum, &byte| (sum << 8) | u64::from(byte))
}

/// A fetched submission queue entry.
#[derive(Clone, Copy)]
pub struct Command {
    /// The command's position in the order of fetching. Unlike the command id, it is not reused.
    pub number: u64,
    /// The submission queue that it came from. Queue 0 is the admin queue.
    pub sqid: u16,
    /// Command dwords 0 to 15.
    pub dw: [u32; 16],
}

impl Command {
    pub fn opcode(&self) -> u8 {
        self.dw[0] as u8
    }

    /// Returns the Command Identifier (CID).
    pub fn id(&self) -> u16 {
        (self.dw[0] >> 16) as u16
    }

    pub fn nsid(&self) -> u32 {
        self.dw[1]
    }

    pub fn is_admin(&self, opcode: u8) -> bool {
        self.sqid == 0 && self.opcode() == opcode
    }

    /// Returns the 64-bit field whose low half is dword `first`.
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
