// SPDX-License-Identifier: GPL-2.0

//! The Host Memory Buffer, which a drive without DRAM borrows for its tables.
//!
//! Every size here is in pages of [`PAGE_SIZE`] bytes.

use crate::{
    command::{
        feature,
        opcode::admin as opcode,
        Command, //
    },
    identify::{
        field::{
            le16,
            le32, //
        },
        Data, //
    },
    PAGE_SIZE, //
};

/// The pages in a mebibyte.
pub const PAGES_PER_MIB: u32 = (1 << 20) / PAGE_SIZE;

/// The most pieces that a buffer is made of.
pub const MAX_PIECES: u16 = 1024;

/// What a controller asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Needs {
    /// The least that is of use to it (HMMIN), and never zero.
    pub least: u32,
    /// HMPRE.
    preferred: u32,
    /// HMMINDS, and never zero.
    least_piece: u32,
    /// HMMAXD, and never zero.
    most_pieces: u16,
}

impl Needs {
    /// Parses Identify Controller. Returns `None` if the controller wants no buffer.
    pub(crate) fn parse(data: &Data) -> Option<Self> {
        let (preferred, least) = (le32::<272>(data), le32::<276>(data).max(1));
        (preferred != 0).then(|| Self {
            least,
            preferred: preferred.max(least),
            least_piece: le32::<332>(data).max(1),
            most_pieces: match le16::<336>(data) {
                0 => MAX_PIECES,
                most => most.min(MAX_PIECES),
            },
        })
    }

    /// Returns the lowest limit under which [`Self::gather`] can succeed.
    pub fn least_limit(&self) -> u32 {
        self.least.max(self.least_piece)
    }

    /// Collects up to `limit` pages in as few pieces as it can, and returns how many it got.
    ///
    /// `allocate` tries for one piece of the given size. If the result is `None`, those that it
    /// has made are too little.
    pub fn gather(&self, limit: u32, mut allocate: impl FnMut(u32) -> bool) -> Option<u32> {
        let goal = self.preferred.min(limit);
        let (mut total, mut room, mut piece) = (0u32, self.most_pieces, goal);
        while goal >= self.least && room != 0 && piece >= self.least_piece {
            if allocate(piece) {
                total = total.saturating_add(piece);
                room = room.saturating_sub(1);
                // A remainder that is too small for a piece gets a whole one, if that is allowed.
                let rest = match goal.saturating_sub(total) {
                    0 => 0,
                    rest => rest.max(self.least_piece),
                };
                piece = piece.min(rest).min(limit.saturating_sub(total));
            } else {
                // Allocators deal in powers of two.
                let below = piece.saturating_sub(1).checked_ilog2();
                piece = below.map_or(0, |order| 1u32.wrapping_shl(order));
            }
        }
        (total >= self.least).then_some(total)
    }
}

/// Returns the "Host Memory Buffer Descriptor Entry" for a page-aligned piece.
pub fn descriptor(address: u64, pages: u32) -> [u64; 2] {
    [address.to_le(), u64::from(pages).to_le()]
}

/// A buffer as the controller is told of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    /// The size of all pieces together.
    pub pages: u32,
    /// The address of their [`descriptor`]s.
    pub list: u64,
    /// How many those are.
    pub pieces: u32,
    /// Whether this controller had it before, and it holds what the controller left there (MR).
    pub is_returned: bool,
}

impl Command {
    /// Makes the command that lends the controller a buffer. It must not have one.
    pub fn lend_host_memory(offer: Offer) -> Self {
        const ENABLE: u32 = 1;

        let dwords = [
            feature::HOST_MEMORY_BUFFER.into(),
            ENABLE | (u32::from(offer.is_returned) << 1),
            offer.pages,
            offer.list as u32,
            (offer.list >> 32) as u32,
            offer.pieces,
        ];
        Self::whole(opcode::SET_FEATURES, 0, [0; 2], dwords)
    }

    /// Makes the command after whose success the controller leaves its buffer alone.
    pub fn recall_host_memory() -> Self {
        Self::set_feature(feature::HOST_MEMORY_BUFFER, 0)
    }
}
