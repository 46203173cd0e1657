// SPDX-License-Identifier: GPL-2.0

//! Mapping vector by vector and without records, for as long as nothing needs undoing.

use super::{
    map_piece,
    Mapper,
    Piece,
    Segments,
    Vectors, //
};
use crate::{
    bindings,
    dma::Segment, //
};

/// The segments of a request, mapped one by one.
///
/// # Invariants
///
/// `vectors` are in ordinary memory, and `dev` stays bound while this exists.
pub(super) struct Walk<'a> {
    dev: *mut bindings::device,
    direction: bindings::dma_data_direction,
    vectors: Vectors,
    gave_up: &'a mut bool,
}

impl<'a> Walk<'a> {
    /// If a segment cannot be had this way, the walk sets `gave_up`, and its segments are of no
    /// use. It never leaves anything mapped that needs undoing.
    ///
    /// # Safety
    ///
    /// The caller must own `request` while the walk exists. It must have data, in ordinary memory,
    /// and `mapper` must be that of its queue.
    #[inline(always)]
    pub(super) unsafe fn new(
        mapper: &Mapper,
        request: *mut bindings::request,
        gave_up: &'a mut bool,
    ) -> Self {
        // SAFETY: By the caller's promise.
        let (direction, vectors) =
            unsafe { (bindings::rq_dma_dir(request), Vectors::new(request)) };
        // INVARIANT: By the caller's promise. The request keeps its queue's mapper alive.
        Self {
            dev: mapper.dev,
            direction,
            vectors,
            gave_up,
        }
    }

    #[inline(always)]
    fn give_up(&mut self) -> Option<Segment> {
        *self.gave_up = true;
        None
    }

    /// # Safety
    ///
    /// `piece` must be from `self.vectors`.
    #[inline(always)]
    unsafe fn map(&mut self, piece: Piece) -> Option<Segment> {
        // SAFETY: By the type invariants and the caller's promise.
        let Some(address) = (unsafe { map_piece(self.dev, piece, self.direction) }) else {
            return self.give_up();
        };
        // SAFETY: The device is valid by the type invariants.
        if unsafe { bindings::dma_dev_need_sync(self.dev) } {
            // This mapping may have bounced. Those that were given out did not.
            let (len, skip_copy) = (
                piece.len as usize,
                bindings::DMA_ATTR_SKIP_CPU_SYNC as usize,
            );
            // SAFETY: It was mapped above with these values, and the device has not seen it.
            unsafe { bindings::dma_unmap_phys(self.dev, address, len, self.direction, skip_copy) };
            return self.give_up();
        }
        Some(Segment {
            address: crate::dma::widen(address),
            len: piece.len,
        })
    }
}

impl Iterator for Walk<'_> {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        let piece = self.vectors.next()?;
        // SAFETY: Taken above.
        unsafe { self.map(piece) }
    }
}

impl Segments for Walk<'_> {
    #[inline(always)]
    fn next_of_len(&mut self, len: u32) -> Option<u64> {
        let piece = self.vectors.next_of_len(len.try_into().ok()?)?;
        // SAFETY: Taken above.
        Some(unsafe { self.map(piece) }?.address)
    }
}
