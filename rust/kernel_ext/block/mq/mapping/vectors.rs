// SPDX-License-Identifier: GPL-2.0

//! A plain walk over the bio vectors of a request.
//!
//! It neither merges neighbours nor minds the queue's limits, which is most of what the block
//! layer's iterator spends its time on.

use crate::bindings;
use core::num::NonZeroU32;

/// Part of a request's buffer that is contiguous in physical memory.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub(super) phys: bindings::phys_addr_t,
    pub(super) len: u32,
}

impl Piece {
    /// Tells whether `next` starts where this ends.
    #[inline(always)]
    pub(super) fn is_followed_by(self, next: Self) -> bool {
        next.phys == self.phys.wrapping_add(self.len.into())
    }

    /// Returns what `vector` has after `skip` bytes, up to `most`.
    ///
    /// # Safety
    ///
    /// `vector` must be valid, and `skip` must be within it.
    #[inline(always)]
    pub(super) unsafe fn of(vector: *const bindings::bio_vec, skip: u32, most: u32) -> Self {
        // SAFETY: By the caller's promise, which also means that nothing wraps.
        unsafe {
            Self {
                phys: bindings::bvec_phys(vector).wrapping_add(skip.into()),
                len: (*vector).bv_len.wrapping_sub(skip).min(most),
            }
        }
    }
}

/// The pieces of a request's buffer, in order.
///
/// # Invariants
///
/// - The request stays owned while this exists.
/// - If `left` is not zero, the current bio goes on for that many bytes, from the start of the
///   vector after `vector`. `next_bio` is null or the bio after it.
pub(super) struct Vectors {
    vector: *const bindings::bio_vec,
    left: u32,
    next_bio: *const bindings::bio,
}

impl Vectors {
    /// # Safety
    ///
    /// The caller must own `request` while the result exists. It must have data.
    #[inline(always)]
    pub(super) unsafe fn new(request: *mut bindings::request) -> Self {
        // INVARIANT: By the caller's promise, and there is no current bio.
        Self {
            vector: core::ptr::null(),
            left: 0,
            // SAFETY: By the caller's promise.
            next_bio: unsafe { (*request).bio },
        }
    }

    /// Takes the next piece if it is in the current bio, and is a whole vector of `len` bytes.
    #[inline(always)]
    pub(super) fn next_of_len(&mut self, len: NonZeroU32) -> Option<Piece> {
        let len = len.get();
        let left = self.left.checked_sub(len)?;
        let vector = self.vector.wrapping_add(1);
        // SAFETY: `self.left` is not zero, so the bio goes on in this vector.
        let phys = unsafe { ((*vector).bv_len == len).then(|| bindings::bvec_phys(vector)) }?;
        // INVARIANT: The piece is the whole vector.
        (self.vector, self.left) = (vector, left);
        Some(Piece { phys, len })
    }

    /// Moves to the next bio that is not empty, and returns its first piece.
    #[inline(always)]
    fn enter_bio(&mut self) -> Option<Piece> {
        while !self.next_bio.is_null() {
            // SAFETY: The bio is valid by the type invariants. Its iterator says where it starts
            // and ends, which its vector count may not.
            unsafe {
                let bio = self.next_bio;
                let iter = (*bio).bi_iter;
                self.next_bio = (*bio).bi_next;
                if iter.bi_size != 0 {
                    self.vector = (*bio).bi_io_vec.add(iter.bi_idx as usize);
                    self.left = iter.bi_size;
                    return Some(Piece::of(self.vector, iter.bi_offset, self.left));
                }
            }
        }
        None
    }
}

impl Iterator for Vectors {
    type Item = Piece;

    #[inline(always)]
    fn next(&mut self) -> Option<Piece> {
        let piece = if self.left == 0 {
            self.enter_bio()?
        } else {
            self.vector = self.vector.wrapping_add(1);
            // SAFETY: The bio goes on in this vector, by the type invariants.
            unsafe { Piece::of(self.vector, 0, self.left) }
        };
        // INVARIANT: The piece is no longer than this, and ends the vector unless it ends the bio.
        self.left = self.left.wrapping_sub(piece.len);
        Some(piece)
    }
}

/// Returns the page that the buffer of `request` starts in, and the buffer if it is one vector.
///
/// # Safety
///
/// The caller must own `request`, which must have data.
#[inline(always)]
pub(super) unsafe fn first(
    request: *mut bindings::request,
) -> (*mut bindings::page, Option<Piece>) {
    // SAFETY: A request with data has a bio, whose iterator points into a valid vector.
    unsafe {
        let (bio, len) = ((*request).bio, (*request).__data_len);
        let iter = (*bio).bi_iter;
        let vector = (*bio).bi_io_vec.add(iter.bi_idx as usize);
        // The count of segments is only the quickest way to say no.
        let is_whole = (*request).nr_phys_segments <= 1
            && iter.bi_size == len
            && (*vector).bv_len.wrapping_sub(iter.bi_offset) >= len;
        let whole = is_whole.then(|| Piece::of(vector, iter.bi_offset, len));
        ((*vector).bv_page, whole)
    }
}
