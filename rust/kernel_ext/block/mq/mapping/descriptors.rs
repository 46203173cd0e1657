// SPDX-License-Identifier: GPL-2.0

//! Descriptors: blocks of coherent memory in which a driver lists a request's segments or ranges.
//!
//! A descriptor belongs to its request, and is freed when that is unmapped.

use super::Mapper;
use crate::{
    block::mq::Operations,
    dma::{
        BlockList,
        Word, //
    },
};
use core::marker::PhantomData;

/// The two sizes of descriptor, which the driver sets in [`Operations::DMA`].
///
/// Each descriptor is aligned to its size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DescriptorSize {
    /// [`DmaConfig::small_descriptor_bytes`](super::DmaConfig::small_descriptor_bytes).
    Small,
    /// [`DmaConfig::large_descriptor_bytes`](super::DmaConfig::large_descriptor_bytes).
    Large,
}

/// Allocates descriptors for one request.
///
/// # Invariants
///
/// `mapper` was created for `T`, and stays alive until the blocks of `allocated` have been freed.
pub struct DescriptorPool<'a, T> {
    allocated: &'a mut BlockList,
    mapper: &'a Mapper,
    _driver: PhantomData<fn(T) -> T>,
}

impl<'a, T: Operations> DescriptorPool<'a, T> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    #[inline(always)]
    pub(super) unsafe fn new(allocated: &'a mut BlockList, mapper: &'a Mapper) -> Self {
        // INVARIANT: The caller passes a mapper for `T` that outlives the blocks.
        Self {
            allocated,
            mapper,
            _driver: PhantomData,
        }
    }

    /// Allocates a descriptor without sleeping, and does not clear it. Returns `None` if memory is
    /// short.
    #[inline(always)]
    pub fn alloc(&mut self, size: DescriptorSize) -> Option<Descriptor<'a>> {
        let (pool, bytes) = match size {
            DescriptorSize::Small => (&self.mapper.small, T::DMA.small_descriptor_bytes),
            DescriptorSize::Large => (&self.mapper.large, T::DMA.large_descriptor_bytes),
        };
        let (memory, address) = pool.alloc(self.allocated)?;
        let (first, len) = (memory.as_ptr().cast(), bytes / 8);
        Some(Descriptor {
            // SAFETY: The mapper was created for `T`, so by its invariants the block has `bytes`
            // bytes and is aligned for `u64`. Pool memory is always initialised. The block is only
            // freed through `allocated`, which is borrowed for `'a`.
            words: unsafe { core::slice::from_raw_parts(first, len) },
            address,
        })
    }

    /// Like [`Self::alloc`], but zeroes the descriptor.
    #[inline]
    pub fn alloc_zeroed(&mut self, size: DescriptorSize) -> Option<Descriptor<'a>> {
        let descriptor = self.alloc(size)?;
        let words = descriptor.words;
        // SAFETY: Each word is an `UnsafeCell`, so it may be written through this reference. The
        // descriptor was just allocated, so no other thread can be accessing it.
        unsafe { words.as_ptr().cast_mut().write_bytes(0, words.len()) };
        Some(descriptor)
    }
}

/// Write access to a descriptor. Dropping this does not free it: the request still owns it.
pub struct Descriptor<'a> {
    words: &'a [Word<u64>],
    address: u64,
}

impl Descriptor<'_> {
    /// Returns the DMA address.
    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Writes the 64-bit word at `index`. Returns false if that is beyond the descriptor's end.
    #[inline(always)]
    #[must_use]
    pub fn put(&mut self, index: usize, value: u64) -> bool {
        let Some(word) = self.words.get(index) else {
            return false;
        };
        word.set(value);
        true
    }
}
