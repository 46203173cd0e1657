// SPDX-License-Identifier: GPL-2.0

//! A minimal iterator over the `bio_vec`s of a request.
//!
//! The block layer's iterator spends most of its time on merging adjacent vectors and on applying
//! the queue's limits. This one does neither.

use super::Mapper;
use crate::{
    bindings,
    compat::bi_offset,
    dma::Segment, //
};
use core::num::NonZeroU32;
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

    /// Returns the physical address of `vector` (`bvec_phys`).
    ///
    /// # Safety
    ///
    /// `vector` must be valid.
    #[inline(always)]
    unsafe fn phys(self, vector: *const bindings::bio_vec) -> bindings::phys_addr_t {
        if !cfg!(any(CONFIG_SPARSEMEM_VMEMMAP, CONFIG_FLATMEM)) {
            // SAFETY: The caller passes a valid vector.
            return unsafe { bindings::bvec_phys(vector) };
        }
        // SAFETY: The caller passes a valid vector.
        let (page, offset) = unsafe { ((*vector).bv_page, (*vector).bv_offset) };
        let frame = page.addr().wrapping_sub(self.0) / bindings::STRUCT_PAGE_SIZE;
        ((frame as bindings::phys_addr_t) << PAGE_SHIFT).wrapping_add(offset.into())
    }
}

/// Returns whether `page` is peer-to-peer memory.
///
/// # Safety
///
/// `page` must be valid.
#[inline(always)]
pub(super) unsafe fn is_peer_memory(page: *mut bindings::page) -> bool {
    // SAFETY: The caller passes a valid page.
    cfg!(CONFIG_PCI_P2PDMA) && unsafe { bindings::is_pci_p2pdma_page(page) }
}

/// A part of a request's buffer that is physically contiguous.
#[derive(Clone, Copy)]
pub(super) struct PhysRange {
    pub(super) phys: bindings::phys_addr_t,
    pub(super) len: u32,
}

impl PhysRange {
    /// Returns whether `next` starts where this range ends.
    #[inline(always)]
    pub(super) fn is_followed_by(self, next: Self) -> bool {
        next.phys == self.phys.wrapping_add(self.len.into())
    }

    /// Returns the segment for a device whose DMA addresses are physical addresses.
    #[inline(always)]
    pub(super) fn as_segment(self) -> Segment {
        Segment {
            address: crate::dma::widen(self.phys as bindings::dma_addr_t),
            len: self.len,
        }
    }

    /// Returns the part of `vector` that starts `skip` bytes in, limited to `max_len` bytes.
    ///
    /// # Safety
    ///
    /// `vector` must be valid, and `skip` must be within it.
    #[inline(always)]
    pub(super) unsafe fn of(
        pages: PageArray,
        vector: *const bindings::bio_vec,
        skip: u32,
        max_len: u32,
    ) -> Self {
        // SAFETY: The caller passes a valid vector. `skip` is within it, so nothing wraps.
        unsafe {
            Self {
                phys: pages.phys(vector).wrapping_add(skip.into()),
                len: (*vector).bv_len.wrapping_sub(skip).min(max_len),
            }
        }
    }
}

/// An iterator that returns one range for each `bio_vec` of a request.
///
/// # Invariants
///
/// - The bios and their vectors stay valid while this value exists.
/// - If `left` is not zero, the current bio has that many more bytes, which start with the vector
///   after `vector`.
/// - `next_bio` is null or the request's next bio.
pub(super) struct BvecIter {
    /// The vector that was returned last.
    vector: *const bindings::bio_vec,
    left: u32,
    next_bio: *const bindings::bio,
    pages: PageArray,
}

impl BvecIter {
    /// # Safety
    ///
    /// The caller must own `request` for as long as the result exists. The request must have data.
    #[inline(always)]
    pub(super) unsafe fn new(mapper: &Mapper, request: *mut bindings::request) -> Self {
        // INVARIANT: The caller keeps the request, and there is no current bio yet.
        Self {
            vector: core::ptr::null(),
            left: 0,
            // SAFETY: The caller owns the request, so it is valid.
            next_bio: unsafe { (*request).bio },
            pages: mapper.pages,
        }
    }

    /// Returns an iterator over the `bytes` that follow `vector` in a buffer that has no request.
    ///
    /// # Safety
    ///
    /// Vectors with that many bytes must follow, and must outlive the result.
    #[inline(always)]
    pub(super) unsafe fn after(
        mapper: &Mapper,
        vector: *const bindings::bio_vec,
        bytes: u32,
    ) -> Self {
        // INVARIANT: The caller keeps the vectors, which stand for the only bio.
        Self {
            vector,
            left: bytes,
            next_bio: core::ptr::null(),
            pages: mapper.pages,
        }
    }

    /// Takes the next range, if it is a whole vector of `len` bytes in the current bio.
    #[inline(always)]
    pub(super) fn next_of_len(&mut self, len: NonZeroU32) -> Option<PhysRange> {
        let len = len.get();
        let left = self.left.checked_sub(len)?;
        let vector = self.vector.wrapping_add(1);
        // SAFETY: `self.left` is at least `len` and so not zero. By the type invariants, the bio
        // then continues in this vector.
        let phys = unsafe { ((*vector).bv_len == len).then(|| self.pages.phys(vector)) }?;
        // INVARIANT: The range is the whole vector, so the rest of the bio starts with the next
        // one.
        (self.vector, self.left) = (vector, left);
        Some(PhysRange { phys, len })
    }

    /// Moves to the next bio that is not empty, and returns its first range.
    #[inline(always)]
    fn enter_bio(&mut self) -> Option<PhysRange> {
        while !self.next_bio.is_null() {
            // SAFETY: By the type invariants the bio belongs to a live request. Its iterator,
            // unlike `bi_vcnt`, is valid for a cloned bio too. If that is not empty, then `bi_idx`
            // is a vector of the bio and `bi_offset` is within that vector.
            unsafe {
                let bio = self.next_bio;
                let iter = (*bio).bi_iter;
                self.next_bio = (*bio).bi_next;
                if iter.bi_size != 0 {
                    self.vector = (*bio).bi_io_vec.add(iter.bi_idx as usize);
                    self.left = iter.bi_size;
                    return Some(PhysRange::of(
                        self.pages,
                        self.vector,
                        bi_offset(&iter),
                        self.left,
                    ));
                }
            }
        }
        None
    }
}

impl Iterator for BvecIter {
    type Item = PhysRange;

    #[inline(always)]
    fn next(&mut self) -> Option<PhysRange> {
        let range = if self.left == 0 {
            self.enter_bio()?
        } else {
            self.vector = self.vector.wrapping_add(1);
            // SAFETY: `left` is not zero, so by the type invariants the bio continues in this
            // vector.
            unsafe { PhysRange::of(self.pages, self.vector, 0, self.left) }
        };
        // INVARIANT: The range is at most `left` long, and it ends either the vector or the bio.
        self.left = self.left.wrapping_sub(range.len);
        Some(range)
    }
}

/// Returns the first page of the request's buffer, and the whole buffer if that is one `bio_vec`.
///
/// # Safety
///
/// The caller must own `request`, which must have data.
#[inline(always)]
pub(super) unsafe fn first(
    mapper: &Mapper,
    request: *mut bindings::request,
) -> (*mut bindings::page, Option<PhysRange>) {
    // SAFETY: The caller owns a request with data. That has a bio, whose iterator points into a
    // valid vector.
    unsafe {
        let (bio, len) = ((*request).bio, (*request).__data_len);
        let iter = (*bio).bi_iter;
        let vector = (*bio).bi_io_vec.add(iter.bi_idx as usize);
        // The segment count does not decide this, but is the quickest way to rule it out.
        let is_whole = (*request).nr_phys_segments <= 1
            && iter.bi_size == len
            && (*vector).bv_len.wrapping_sub(bi_offset(&iter)) >= len;
        let whole = is_whole.then(|| PhysRange::of(mapper.pages, vector, bi_offset(&iter), len));
        ((*vector).bv_page, whole)
    }
}
