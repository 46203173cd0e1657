// SPDX-License-Identifier: GPL-2.0

//! Completion queue entries.

use crate::status::Status;

/// The size of a "Common Completion Queue Entry" in bytes.
pub const ENTRY_BYTES: usize = 16;

/// Dword 3 of an entry, which holds the command identifier, the phase tag and the status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompletionDw3(u32);

impl CompletionDw3 {
    /// The mask of the Phase Tag (P).
    pub const PHASE: u32 = 1 << 16;

    /// The mask of the Status Code and its type, which are zero exactly for success.
    pub const ERROR: u32 = 0x7ff << 17;

    /// Wraps the dword, which is in the CPU's byte order.
    #[inline]
    pub const fn from_raw(dword: u32) -> Self {
        Self(dword)
    }

    /// Returns the Command Identifier (CID). Check it before use, because a faulty controller can
    /// report one that is not in flight.
    #[inline]
    pub const fn id(self) -> u16 {
        self.0 as u16
    }

    /// Returns the Status field.
    #[inline]
    pub const fn status(self) -> Status {
        Status::from_raw((self.0 >> 17) as u16)
    }
}
