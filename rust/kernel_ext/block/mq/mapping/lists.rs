// SPDX-License-Identifier: GPL-2.0

//! Coherent blocks that belong to a request until it ends.

use super::Mapper;
use crate::dma::{
    Block,
    Pool,
    Word, //
};
use core::mem::MaybeUninit;

/// The most lists that a request can hold.
pub const MAX_LISTS: usize = 5;

/// The sizes in which lists come. Each is aligned to its size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListSize {
    /// 512 bytes.
    Small,
    /// 4096 bytes.
    Large,
}

impl ListSize {
    /// Returns the size in bytes.
    #[inline(always)]
    pub const fn bytes(self) -> usize {
        match self {
            Self::Small => 512,
            Self::Large => 4096,
        }
    }

    #[inline(always)]
    fn pool(self, mapper: &Mapper) -> &Pool {
        match self {
            Self::Small => &mapper.small,
            Self::Large => &mapper.large,
        }
    }
}

/// # Invariants
///
/// The first `count` of `blocks` are owned by this value, and are from the pools of one mapper
/// that `sizes` name.
#[repr(C)]
pub(super) struct HeldLists {
    count: u8,
    sizes: [ListSize; MAX_LISTS],
    blocks: [MaybeUninit<Block>; MAX_LISTS],
}

impl HeldLists {
    pub(super) fn new() -> Self {
        Self {
            count: 0,
            sizes: [ListSize::Small; MAX_LISTS],
            blocks: [MaybeUninit::uninit(); MAX_LISTS],
        }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// # Safety
    ///
    /// The lists must be from `mapper`.
    #[inline(never)]
    pub(super) unsafe fn release(&mut self, mapper: &Mapper) {
        // INVARIANT: None is held afterwards.
        let count = core::mem::take(&mut self.count);
        // SAFETY: By the type invariant and the caller's promise. No `List` exists, since each
        // borrows `self`.
        unsafe {
            match count {
                1 => self.sizes[0]
                    .pool(mapper)
                    .free(self.blocks[0].assume_init()),
                _ => self.free_several(mapper, count),
            }
        }
    }

    /// Out of line, so that freeing one list needs no stack frame.
    ///
    /// # Safety
    ///
    /// The first `count` blocks must be from `mapper`, and must not be used again.
    #[inline(never)]
    unsafe fn free_several(&self, mapper: &Mapper, count: u8) {
        for (size, block) in self.sizes.iter().zip(&self.blocks).take(count.into()) {
            // SAFETY: By the caller's promise.
            unsafe { size.pool(mapper).free(block.assume_init()) };
        }
    }
}

/// Allocates lists for one request.
///
/// # Invariants
///
/// `held` is used with no other mapper until it has been released.
pub struct Lists<'a> {
    held: &'a mut HeldLists,
    mapper: &'a Mapper,
}

impl<'a> Lists<'a> {
    /// # Safety
    ///
    /// The arguments must meet the type invariant.
    #[inline(always)]
    pub(super) unsafe fn new(held: &'a mut HeldLists, mapper: &'a Mapper) -> Self {
        Self { held, mapper }
    }

    /// Returns a list with stale contents, or `None` if memory is short or the request has
    /// [`MAX_LISTS`] already.
    #[inline(always)]
    pub fn alloc(&mut self, size: ListSize) -> Option<List<'a>> {
        let index = usize::from(self.held.count);
        let (held_size, held_block) = (
            self.held.sizes.get_mut(index)?,
            self.held.blocks.get_mut(index)?,
        );
        let block = size.pool(self.mapper).alloc()?;
        // INVARIANT: The block is from the pool that `size` names.
        (*held_size, *held_block) = (size, MaybeUninit::new(block));
        self.held.count = self.held.count.wrapping_add(1);

        // SAFETY: The block was allocated above.
        let (memory, address) = unsafe { block.addresses() };
        let (first, len) = (memory.as_ptr().cast(), size.bytes() / 8);
        Some(List {
            // SAFETY: The block has this size, is aligned to it, and holds initialised bytes. It
            // is freed only through `held`, which is borrowed for `'a`.
            words: unsafe { core::slice::from_raw_parts(first, len) },
            address,
        })
    }

    /// As [`Self::alloc`], but the list is zeroed.
    #[inline]
    pub fn alloc_zeroed(&mut self, size: ListSize) -> Option<List<'a>> {
        let list = self.alloc(size)?;
        // SAFETY: The words are in cells, and only `list`, which is not shared yet, leads to them.
        unsafe {
            list.words
                .as_ptr()
                .cast_mut()
                .write_bytes(0, list.words.len())
        };
        Some(list)
    }
}

/// Write access to a list. Its memory stays with the request when this is dropped.
pub struct List<'a> {
    words: &'a [Word<u64>],
    address: u64,
}

impl List<'_> {
    /// Returns the bus address.
    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Writes 64-bit word number `index`. Returns false if the list is too short for that.
    #[inline(always)]
    #[must_use]
    pub fn put(&mut self, index: usize, value: u64) -> bool {
        self.words.get(index).map(|word| word.set(value)).is_some()
    }
}
