// SPDX-License-Identifier: GPL-2.0

//! Entries of a submission ring.
//!
//! A constructor of [`Command`] sets what is particular to one command and zeroes all the rest.
//! The caller adds the buffer with [`Command::with_data`] and the tag with [`Command::with_id`].

mod admin;
pub(crate) mod feature;
mod io;
mod log;
pub mod opcode;

pub use admin::HostBehavior;
pub use io::{
    DsmRange,
    Hints,
    Usage, //
};
pub use log::Log;

use zerocopy_derive::{
    FromBytes,
    Immutable,
    IntoBytes, //
};

use crate::data::{
    DataPointer,
    MetadataPointer, //
};

/// A command in the "Common Command Format".
///
/// It is held as little-endian words of two dwords each, so that it is built in registers and
/// reaches the ring in eight stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(8))]
pub struct Command([u64; 8]);

const _: () = assert!(size_of::<Command>() == 64);

impl Command {
    /// PRP or SGL for Data Transfer.
    const PSDT: u64 = 0b11 << 14;
    /// Command Identifier.
    const CID: u64 = 0xffff << 16;

    /// Makes a command from its dwords 10 to 13, which are all that most commands use.
    #[inline]
    pub(crate) const fn new(opcode: u8, nsid: u32, [cdw10, cdw11, cdw12, cdw13]: [u32; 4]) -> Self {
        Self::whole(opcode, nsid, [0; 2], [cdw10, cdw11, cdw12, cdw13, 0, 0])
    }

    /// Makes a command from its dwords 2 and 3 and its dwords 10 to 15.
    #[inline]
    pub(crate) const fn whole(opcode: u8, nsid: u32, early: [u32; 2], late: [u32; 6]) -> Self {
        const fn word(low: u32, high: u32) -> u64 {
            (((high as u64) << 32) | low as u64).to_le()
        }

        Self([
            word(opcode as u32, nsid),
            word(early[0], early[1]),
            0,
            0,
            0,
            word(late[0], late[1]),
            word(late[2], late[3]),
            word(late[4], late[5]),
        ])
    }

    /// Returns a length of `bytes` as a 0's based number of dwords (NUMD).
    pub(crate) fn numd(bytes: usize) -> u32 {
        u32::try_from(bytes / 4)
            .unwrap_or(u32::MAX)
            .saturating_sub(1)
    }

    /// Sets `bits` in dword `N`.
    #[inline]
    pub(crate) fn add_to_dword<const N: usize>(&mut self, bits: u32) {
        const { assert!(N < 16) };

        let bits = if N % 2 == 0 {
            bits.into()
        } else {
            u64::from(bits) << 32
        };
        if let Some(word) = self.0.get_mut(N / 2) {
            *word |= bits.to_le();
        }
    }

    /// Replaces the bits of dword 0 that `mask` selects.
    #[inline]
    const fn set_field(&mut self, mask: u64, value: u64) {
        self.0[0] = (self.0[0] & !mask.to_le()) | value.to_le();
    }

    /// Sets the identifier that the completion will carry.
    #[inline]
    #[must_use]
    pub const fn with_id(mut self, id: u16) -> Self {
        self.set_field(Self::CID, (id as u64) << 16);
        self
    }

    /// Sets the data pointer, and with it whether the command uses PRPs or an SGL.
    #[inline]
    pub const fn set_data(&mut self, data: DataPointer) {
        self.0[3] = data.words[0].to_le();
        self.0[4] = data.words[1].to_le();
        self.set_field(Self::PSDT, data.psdt);
    }

    /// As [`Self::set_data`], by value.
    #[inline]
    #[must_use]
    pub const fn with_data(mut self, data: DataPointer) -> Self {
        self.set_data(data);
        self
    }

    /// Sets the metadata pointer, after the data pointer. Returns false if the two do not go
    /// together: only a command with an SGL for its data can have one for its metadata.
    #[must_use]
    pub fn set_metadata(&mut self, metadata: MetadataPointer) -> bool {
        const BOTH_SGLS: u64 = 0b10 << 14;

        if metadata.is_sgl {
            if u64::from_le(self.0[0]) & Self::PSDT == 0 {
                return false;
            }
            self.set_field(Self::PSDT, BOTH_SGLS);
        }
        self.0[2] = metadata.address.to_le();
        true
    }

    /// Returns the [`opcode`], whose meaning depends on the kind of queue.
    #[inline]
    pub const fn opcode(&self) -> u8 {
        u64::from_le(self.0[0]) as u8
    }

    /// Returns the NSID field, which is zero if the command has no use for it.
    #[inline]
    pub const fn nsid(&self) -> u32 {
        (u64::from_le(self.0[0]) >> 32) as u32
    }

    /// Returns dwords 10 to 15.
    #[inline]
    pub fn dwords(&self) -> [u32; 6] {
        let halves = |word| (u64::from_le(word) as u32, (u64::from_le(word) >> 32) as u32);
        let [.., a, b, c] = self.0;
        let (a, b, c) = (halves(a), halves(b), halves(c));
        [a.0, a.1, b.0, b.1, c.0, c.1]
    }

    /// Returns whether its data, if it has any, goes to the controller.
    #[inline]
    pub const fn sends_data(&self) -> bool {
        self.opcode() & 1 != 0
    }
}
