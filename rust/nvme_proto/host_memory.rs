// SPDX-License-Identifier: GPL-2.0

//! The Host Memory Buffer (HMB): host memory that a drive without DRAM uses for its own tables.
//!
//! The buffer consists of physically contiguous chunks, each with one descriptor. Every size in
//! this module is in pages of [`PAGE_SIZE`] bytes.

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

/// The number of pages in a mebibyte.
pub const PAGES_PER_MIB: u32 = (1 << 20) / PAGE_SIZE;

/// The largest number of chunks that the driver allocates for one buffer.
pub const MAX_CHUNKS: u16 = 1024;

/// The size and layout of the buffer that a controller asks for in Identify Controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HmbRequirements {
    /// Host Memory Buffer Minimum Size (HMMIN), raised to at least 1.
    pub min_pages: u32,
    /// Host Memory Buffer Preferred Size (HMPRE), raised to at least the minimum.
    preferred_pages: u32,
    /// Host Memory Buffer Minimum Descriptor Entry Size (HMMINDS), raised to at least 1.
    min_chunk_pages: u32,
    /// Host Memory Maximum Descriptors Entries (HMMAXD), from 1 to [`MAX_CHUNKS`].
    max_chunks: u16,
}

impl HmbRequirements {
    /// Parses Identify Controller. Returns `None` if the controller wants no buffer.
    pub(crate) fn parse(data: &Data) -> Option<Self> {
        let hmpre = le32::<272>(data);
        if hmpre == 0 {
            return None;
        }
        let min_pages = le32::<276>(data).max(1);
        Some(Self {
            min_pages,
            preferred_pages: hmpre.max(min_pages),
            min_chunk_pages: le32::<332>(data).max(1),
            max_chunks: match le16::<336>(data) {
                0 => MAX_CHUNKS,
                hmmaxd => hmmaxd.min(MAX_CHUNKS),
            },
        })
    }

    /// Returns the smallest `limit` with which [`Self::allocate_chunks`] can succeed.
    pub fn min_usable_pages(&self) -> u32 {
        self.min_pages.max(self.min_chunk_pages)
    }

    /// Allocates the preferred size, but at most `limit` pages, in as few chunks as possible.
    ///
    /// `allocate` tries to allocate one chunk of the given size, and returns whether it succeeded.
    /// The result is the total number of pages. It is `None` if that is below the controller's
    /// minimum, and the caller must then free the chunks.
    pub fn allocate_chunks(
        &self,
        limit: u32,
        mut allocate: impl FnMut(u32) -> bool,
    ) -> Option<u32> {
        let goal = self.preferred_pages.min(limit);
        let (mut total, mut chunks_left, mut chunk) = (0u32, self.max_chunks, goal);
        while goal >= self.min_pages && chunks_left != 0 && chunk >= self.min_chunk_pages {
            if allocate(chunk) {
                total = total.saturating_add(chunk);
                chunks_left = chunks_left.saturating_sub(1);
                // A remainder below the minimum chunk size is rounded up to it. If that would
                // exceed `limit`, the next chunk is too small and the loop ends.
                let rest = match goal.saturating_sub(total) {
                    0 => 0,
                    rest => rest.max(self.min_chunk_pages),
                };
                chunk = chunk.min(rest).min(limit.saturating_sub(total));
            } else {
                // Try the next smaller power of two, which is what the page allocator provides.
                let below = chunk.saturating_sub(1).checked_ilog2();
                chunk = below.map_or(0, |order| 1u32.wrapping_shl(order));
            }
        }
        (total >= self.min_pages).then_some(total)
    }
}

/// Returns the "Host Memory Buffer Descriptor Entry" for a page-aligned chunk.
pub fn descriptor(address: u64, pages: u32) -> [u64; 2] {
    [address.to_le(), u64::from(pages).to_le()]
}

/// The parameters with which a Host Memory Buffer is enabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HmbConfig {
    /// The total size of the chunks (HSIZE).
    pub pages: u32,
    /// The DMA address of the list of their [`descriptor`]s.
    pub descriptor_list: u64,
    /// The number of descriptors in that list (HMDLEC).
    pub chunks: u32,
    /// Memory Return (MR): the controller had this buffer before, and its contents are unchanged.
    pub memory_return: bool,
}

impl Command {
    /// Makes the Set Features command that enables the buffer. It must not be enabled already.
    pub fn enable_hmb(config: HmbConfig) -> Self {
        const ENABLE: u32 = 1;

        let dwords = [
            feature::HOST_MEMORY_BUFFER.into(),
            ENABLE | (u32::from(config.memory_return) << 1),
            config.pages,
            config.descriptor_list as u32,
            (config.descriptor_list >> 32) as u32,
            config.chunks,
        ];
        Self::from_dwords(opcode::SET_FEATURES, 0, [0; 2], dwords)
    }

    /// Makes the Set Features command that disables the buffer. Once that has succeeded, the
    /// controller no longer accesses the memory.
    pub fn disable_hmb() -> Self {
        Self::set_feature(feature::HOST_MEMORY_BUFFER, 0)
    }
}
