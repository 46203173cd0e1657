// SPDX-License-Identifier: GPL-2.0

//! Entries of a completion ring.

use zerocopy_derive::{
    FromBytes,
    Immutable,
    IntoBytes, //
};

use crate::status::Status;

/// A "Common Completion Queue Entry" as it lies in memory. Every field is little endian.
///
/// The controller may be writing an entry while the host looks, so never copy one whole. Read
/// `outcome` alone and ask [`Head::is_new`]; read the rest only then, after a DMA read barrier.
///
/// [`Head::is_new`]: crate::ring::Head::is_new
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(8))]
pub struct Completion {
    /// Dwords 0 and 1, whose meaning depends on the command.
    pub result: u64,
    /// How far the controller has read the submission ring (SQHD).
    pub sq_head: u16,
    /// The submission queue that the command came from (SQID).
    pub sq_id: u16,
    /// Dword 3, for [`Outcome::from_le`].
    pub outcome: u32,
}

const _: () = assert!(size_of::<Completion>() == 16);

/// The last dword of a [`Completion`]: command identifier, phase tag and status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome(u32);

impl Outcome {
    pub(crate) const PHASE: u32 = 1 << 16;

    /// Decodes the dword as it was read from the ring.
    #[inline]
    pub const fn from_le(dword: u32) -> Self {
        Self(u32::from_le(dword))
    }

    /// Returns the command identifier (CID). It may be stale, repeated or made up.
    #[inline]
    pub const fn id(self) -> u16 {
        self.0 as u16
    }

    /// Returns how the command ended.
    #[inline]
    pub const fn status(self) -> Status {
        Status::from_raw((self.0 >> 17) as u16)
    }

    #[inline]
    pub(crate) const fn phase(self) -> u32 {
        self.0 & Self::PHASE
    }
}
