// SPDX-License-Identifier: GPL-2.0

//! References to a buffer that consists of consecutive `bio_vec`s.

use crate::bindings;
use core::marker::PhantomData;

/// A buffer that is not empty.
///
/// # Invariants
///
/// - `first` is a vector, and `offset` is within it. The vectors from there on have `len` bytes.
/// - They and their pages stay valid and unchanged throughout `'a`.
#[derive(Clone, Copy)]
pub(in crate::block::mq) struct Bvecs<'a> {
    first: *const bindings::bio_vec,
    offset: u32,
    len: u32,
    _vectors: PhantomData<&'a bindings::bio_vec>,
}

impl<'a> Bvecs<'a> {
    /// # Safety
    ///
    /// The arguments must meet the type invariants.
    #[inline(always)]
    pub(in crate::block::mq) unsafe fn new(
        first: *const bindings::bio_vec,
        offset: u32,
        len: u32,
    ) -> Self {
        // INVARIANT: The caller keeps the vectors for `'a`.
        Self {
            first,
            offset,
            len,
            _vectors: PhantomData,
        }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn len(self) -> u32 {
        self.len
    }

    /// Returns the first vector, and where in it the buffer starts.
    #[inline(always)]
    pub(in crate::block::mq) fn first(self) -> (&'a bindings::bio_vec, u32) {
        // SAFETY: By the type invariants the vector is valid and unchanged throughout `'a`.
        (unsafe { &*self.first }, self.offset)
    }

    /// Returns whether the buffer lies within its first vector.
    #[inline(always)]
    pub(in crate::block::mq) fn is_contiguous(self) -> bool {
        let (vector, offset) = self.first();
        vector.bv_len.wrapping_sub(offset) >= self.len
    }

    /// Returns how many bytes of the buffer are in the first vector, and the vectors with the rest.
    #[inline(always)]
    pub(in crate::block::mq) fn split_first(self) -> (u32, BvecsTail<'a>) {
        let (vector, offset) = self.first();
        let len = vector.bv_len.wrapping_sub(offset).min(self.len);
        // INVARIANT: `len` ends either the vector or the buffer.
        let tail = BvecsTail {
            last: self.first,
            left: self.len.wrapping_sub(len),
            _vectors: PhantomData,
        };
        (len, tail)
    }

    #[inline(always)]
    pub(in crate::block::mq) fn starts_in_peer_memory(self) -> bool {
        let page = self.first().0.bv_page;
        // SAFETY: By the type invariants the page is valid.
        cfg!(CONFIG_PCI_P2PDMA) && unsafe { bindings::is_pci_p2pdma_page(page) }
    }

    pub(in crate::block::mq) fn has_peer_memory(self) -> bool {
        let (mut found, (_, mut tail)) = (self.starts_in_peer_memory(), self.split_first());
        while let Some((vector, len)) = tail.pop() {
            // INVARIANT: The vector is one of this buffer's.
            let (first, offset) = (core::ptr::from_ref(vector), 0);
            found |= Self {
                first,
                offset,
                len,
                ..self
            }
            .starts_in_peer_memory();
        }
        found
    }
}

/// The vectors of a [`Bvecs`] after the first. Each is used from its start.
///
/// # Invariants
///
/// The vectors after `last` have `left` bytes, and meet the invariants of [`Bvecs`].
pub(in crate::block::mq) struct BvecsTail<'a> {
    last: *const bindings::bio_vec,
    left: u32,
    _vectors: PhantomData<&'a bindings::bio_vec>,
}

impl<'a> BvecsTail<'a> {
    pub(in crate::block::mq) const EMPTY: Self = Self {
        last: core::ptr::null(),
        left: 0,
        _vectors: PhantomData,
    };

    /// Returns the next vector, if at least `len` bytes are left and `len` is not zero.
    #[inline(always)]
    fn peek(&self, len: u32) -> Option<&'a bindings::bio_vec> {
        // SAFETY: Bytes are left, so by the type invariant the buffer continues in this vector.
        (len != 0 && self.left >= len).then(|| unsafe { &*self.last.wrapping_add(1) })
    }

    #[inline(always)]
    fn advance(&mut self, len: u32) {
        // INVARIANT: Both callers pass the length of the next vector, or all that is left.
        (self.last, self.left) = (self.last.wrapping_add(1), self.left.wrapping_sub(len));
    }

    /// Takes the next vector. Returns it, and how many of its bytes are part of the buffer.
    #[inline(always)]
    pub(in crate::block::mq) fn pop(&mut self) -> Option<(&'a bindings::bio_vec, u32)> {
        let vector = self.peek(1)?;
        let len = vector.bv_len.min(self.left);
        self.advance(len);
        Some((vector, len))
    }

    /// Takes the next vector if it has `len` bytes, all of which are part of the buffer.
    #[inline(always)]
    pub(in crate::block::mq) fn pop_whole(&mut self, len: u32) -> Option<&'a bindings::bio_vec> {
        let vector = self.peek(len).filter(|vector| vector.bv_len == len)?;
        self.advance(len);
        Some(vector)
    }
}
