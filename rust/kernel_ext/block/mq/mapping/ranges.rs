// SPDX-License-Identifier: GPL-2.0

//! The physical ranges of a buffer in host memory.
//!
//! The block layer's iterator spends most of its time on merging adjacent vectors and on applying
//! the queue's limits. This one does neither.

use crate::{
    bindings,
    block::mq::raw::{
        Buffers,
        Bvecs,
        BvecsTail, //
    },
    dma::Segment, //
};
use core::marker::PhantomData;
use kernel::page::PAGE_SHIFT;

/// Converts pages to physical addresses, with no call if the kernel has one array of all pages.
///
/// # Invariants
///
/// The value is the result of `page_array`.
#[derive(Clone, Copy)]
pub(super) struct PageArray(usize);

impl PageArray {
    pub(super) fn new() -> Self {
        // SAFETY: The shim only reads a variable that is constant after boot.
        Self(unsafe { bindings::page_array() })
    }

    /// Returns `len` bytes of `vector` from `offset` on.
    ///
    /// # Safety
    ///
    /// Those bytes must be host memory that is allocated while `vector` is borrowed.
    #[inline(always)]
    unsafe fn range(self, vector: &bindings::bio_vec, offset: u32, len: u32) -> PhysRange<'_> {
        let start = if cfg!(any(CONFIG_SPARSEMEM_VMEMMAP, CONFIG_FLATMEM)) {
            let frame = vector.bv_page.addr().wrapping_sub(self.0) / bindings::STRUCT_PAGE_SIZE;
            ((frame as bindings::phys_addr_t) << PAGE_SHIFT).wrapping_add(vector.bv_offset.into())
        } else {
            // SAFETY: The caller passes a vector whose page is valid.
            unsafe { bindings::bvec_phys(vector) }
        };
        // INVARIANT: The caller passes allocated host memory.
        PhysRange {
            phys: start.wrapping_add(offset.into()),
            len,
            _buffer: PhantomData,
        }
    }
}

/// A part of a buffer that is physically contiguous.
///
/// # Invariants
///
/// The range is host memory, as opposed to peer-to-peer memory, and is allocated throughout `'a`.
#[derive(Clone, Copy)]
pub(super) struct PhysRange<'a> {
    phys: bindings::phys_addr_t,
    len: u32,
    _buffer: PhantomData<&'a ()>,
}

impl PhysRange<'_> {
    #[inline(always)]
    pub(super) fn phys(self) -> bindings::phys_addr_t {
        self.phys
    }

    #[inline(always)]
    pub(super) fn len(self) -> u32 {
        self.len
    }

    /// Extends this range by `next` if that starts where this one ends, and returns whether it
    /// does.
    #[inline(always)]
    pub(super) fn merge(&mut self, next: Self) -> bool {
        let is_adjacent = next.phys == self.phys.wrapping_add(self.len.into());
        if is_adjacent {
            // Both are part of one request, whose length has 32 bits.
            self.len = self.len.wrapping_add(next.len);
        }
        is_adjacent
    }

    /// Returns the segment for a device whose DMA addresses are physical addresses.
    #[inline(always)]
    pub(super) fn as_segment(self) -> Segment {
        Segment {
            address: crate::dma::widen(self.phys as bindings::dma_addr_t),
            len: self.len,
        }
    }
}

/// An iterator that returns one range for each `bio_vec` of a buffer.
///
/// # Invariants
///
/// The buffer is in host memory.
pub(super) struct HostRanges<'a> {
    /// The rest of the current bio.
    tail: BvecsTail<'a>,
    bios: Buffers<'a>,
    pages: PageArray,
}

impl<'a> HostRanges<'a> {
    /// Returns the first range and the others, for a buffer that is `first` and then `bios`.
    ///
    /// # Safety
    ///
    /// The buffer must be in host memory.
    #[inline(always)]
    pub(super) unsafe fn split(
        pages: PageArray,
        first: Bvecs<'a>,
        bios: Buffers<'a>,
    ) -> (PhysRange<'a>, Self) {
        let tail = BvecsTail::EMPTY;
        // INVARIANT: The caller passes host memory.
        let mut rest = Self { tail, bios, pages };
        // SAFETY: The caller passes host memory.
        (unsafe { rest.enter(first) }, rest)
    }

    /// # Safety
    ///
    /// `buffer` must be in host memory.
    #[inline(always)]
    unsafe fn enter(&mut self, buffer: Bvecs<'a>) -> PhysRange<'a> {
        let ((vector, offset), (len, tail)) = (buffer.first(), buffer.split_first());
        self.tail = tail;
        // SAFETY: These are the first bytes of `buffer`, which keeps them allocated.
        unsafe { self.pages.range(vector, offset, len) }
    }

    /// Takes the next range, if it is a whole vector of `len` bytes in the current bio.
    #[inline(always)]
    pub(super) fn next_of_len(&mut self, len: u32) -> Option<PhysRange<'a>> {
        let vector = self.tail.pop_whole(len)?;
        // SAFETY: The whole vector is part of the buffer, which by the type invariant is host
        // memory.
        Some(unsafe { self.pages.range(vector, 0, len) })
    }
}

impl<'a> Iterator for HostRanges<'a> {
    type Item = PhysRange<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<PhysRange<'a>> {
        if let Some((vector, len)) = self.tail.pop() {
            // SAFETY: These bytes are part of the buffer, which by the type invariant is host
            // memory.
            return Some(unsafe { self.pages.range(vector, 0, len) });
        }
        let buffer = self.bios.next()?;
        // SAFETY: By the type invariant all bios are in host memory.
        Some(unsafe { self.enter(buffer) })
    }
}
