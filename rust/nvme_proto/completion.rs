// SPDX-License-Identifier: GPL-2.0

//! Completion queue entries.

use zerocopy_derive::{
    FromBytes,
    Immutable,
    IntoBytes, //
};

use crate::status::Status;

/// A "Common Completion Queue Entry" as it is laid out in memory. Every field is little endian.
///
/// The controller may be writing an entry while the host reads it, so never copy a whole entry.
/// Read dword 3 first. If its phase tag is new, issue a DMA read barrier and then read the rest.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(8))]
pub struct Completion {
    /// Dwords 0 and 1, whose meaning depends on the command.
    pub result: u64,
    /// SQ Head Pointer (SQHD): how far the controller has read the submission queue.
    pub sq_head: u16,
    /// The submission queue that the command came from (SQID).
    pub sq_id: u16,
    /// Dword 3, which [`CompletionDw3`] decodes.
    pub dw3: u32,
}

const _: () = assert!(size_of::<Completion>() == 16);

/// Dword 3 of a [`Completion`], which holds the command identifier, the phase tag and the status.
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
