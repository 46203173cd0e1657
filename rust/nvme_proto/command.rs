// SPDX-License-Identifier: GPL-2.0

//! Commands, which are the entries of a submission queue.
//!
//! Each constructor of [`Command`] sets the fields that are specific to one command and leaves the
//! others zero. The caller then adds the buffer with [`Command::with_data`] and the command
//! identifier with [`Command::with_id`]. The commands of an optional feature are built in that
//! feature's module, such as [`crate::zone`].

mod admin;
pub(crate) mod feature;
mod io;
mod log;
pub mod opcode;

pub use admin::HostBehavior;
pub use io::{
    AccessHint,
    DsmRange,
    RwOptions, //
};
pub use log::LogPage;

use zerocopy_derive::{
    FromBytes,
    Immutable,
    IntoBytes, //
};

use crate::data::{
    DataPointer,
    MetadataPointer, //
};

/// A submission queue entry in the "Common Command Format".
///
/// The 16 dwords are held as eight little-endian 64-bit words, so that a command is built in
/// registers and copied to the queue with eight stores. Word 0 has dword 0 and the NSID, word 2 is
/// the Metadata Pointer, words 3 and 4 are the Data Pointer, and words 5 to 7 are dwords 10 to 15.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(8))]
pub struct Command([u64; 8]);

const _: () = assert!(size_of::<Command>() == 64);

impl Command {
    /// The mask of PRP or SGL for Data Transfer (PSDT) in dword 0.
    const PSDT: u64 = 0b11 << 14;
    /// The mask of Command Identifier (CID) in dword 0.
    const CID: u64 = 0xffff << 16;

    /// Makes a command from its dwords 10 to 13, which are all that most commands use.
    #[inline]
    pub(crate) const fn new(opcode: u8, nsid: u32, [cdw10, cdw11, cdw12, cdw13]: [u32; 4]) -> Self {
        Self::from_dwords(opcode, nsid, [0; 2], [cdw10, cdw11, cdw12, cdw13, 0, 0])
    }

    /// Makes a command from its dwords 2 and 3 and its dwords 10 to 15.
    #[inline]
    pub(crate) const fn from_dwords(
        opcode: u8,
        nsid: u32,
        cdw2_3: [u32; 2],
        cdw10_15: [u32; 6],
    ) -> Self {
        const fn word(low: u32, high: u32) -> u64 {
            (((high as u64) << 32) | low as u64).to_le()
        }

        Self([
            word(opcode as u32, nsid),
            word(cdw2_3[0], cdw2_3[1]),
            0,
            0,
            0,
            word(cdw10_15[0], cdw10_15[1]),
            word(cdw10_15[2], cdw10_15[3]),
            word(cdw10_15[4], cdw10_15[5]),
        ])
    }

    /// Returns a length of `bytes` as a 0's based number of dwords (NUMD).
    pub(crate) fn numd(bytes: usize) -> u32 {
        u32::try_from(bytes / 4)
            .unwrap_or(u32::MAX)
            .saturating_sub(1)
    }

    /// ORs `bits` into dword `N`.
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

    /// Sets the Command Identifier (CID), which the controller copies into the completion.
    #[inline]
    #[must_use]
    pub const fn with_id(mut self, id: u16) -> Self {
        self.set_field(Self::CID, (id as u64) << 16);
        self
    }

    /// Sets the Data Pointer, and sets PSDT to say whether that holds PRPs or an SGL descriptor.
    #[inline]
    pub const fn set_data(&mut self, data: DataPointer) {
        self.0[3] = data.words[0].to_le();
        self.0[4] = data.words[1].to_le();
        self.set_field(Self::PSDT, data.psdt);
    }

    /// Returns the command with its Data Pointer set as by [`Self::set_data`].
    #[inline]
    #[must_use]
    pub const fn with_data(mut self, data: DataPointer) -> Self {
        self.set_data(data);
        self
    }

    /// Sets the Metadata Pointer. Call it after [`Self::set_data`], which overwrites PSDT.
    ///
    /// Returns false, and changes nothing, if `metadata` is an SGL and the data uses PRPs. PSDT has
    /// no value for that combination.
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

    /// Returns the [`opcode`]. Its meaning differs between the admin queue and the I/O queues.
    #[inline]
    pub const fn opcode(&self) -> u8 {
        u64::from_le(self.0[0]) as u8
    }

    /// Returns the NSID field, which is zero if the command does not use it.
    #[inline]
    pub const fn nsid(&self) -> u32 {
        (u64::from_le(self.0[0]) >> 32) as u32
    }

    /// Returns the command-specific dwords 10 to 15.
    #[inline]
    pub fn cdw10_to_15(&self) -> [u32; 6] {
        let halves = |word| (u64::from_le(word) as u32, (u64::from_le(word) >> 32) as u32);
        let [.., a, b, c] = self.0;
        let (a, b, c) = (halves(a), halves(b), halves(c));
        [a.0, a.1, b.0, b.1, c.0, c.1]
    }

    /// Returns whether the command transfers data from the host to the controller, which bit 0 of
    /// every opcode indicates.
    #[inline]
    pub const fn sends_data(&self) -> bool {
        self.opcode() & 1 != 0
    }
}
