// SPDX-License-Identifier: GPL-2.0

//! Mapping for a device whose mappings need no unmapping, so that nothing has to be recorded.

use super::{
    map_range,
    BvecIter, //
    Mapper,
    PhysRange,
    Segments,
};
use crate::{
    bindings,
    dma::Segment, //
};

/// An iterator that maps each `bio_vec` of a buffer as one segment.
///
/// # Invariants
///
/// `bvecs` returns host memory that allows `direction`. `dev` stays bound while this value exists,
/// and `is_identity` is its mapper's.
pub(super) struct DirectSegments<'a> {
    is_identity: bool,
    dev: *mut bindings::device,
    direction: bindings::dma_data_direction,
    bvecs: BvecIter,
    failed: &'a mut bool,
}

impl<'a> DirectSegments<'a> {
    /// Creates the iterator. If a segment cannot be mapped, or would need unmapping, the iterator
    /// sets `failed` and the caller must discard all segments. It leaves nothing to unmap.
    ///
    /// # Safety
    ///
    /// `bvecs` must return host memory that allows `direction`.
    #[inline(always)]
    pub(super) unsafe fn new(
        mapper: &'a Mapper,
        bvecs: BvecIter,
        direction: bindings::dma_data_direction,
        failed: &'a mut bool,
    ) -> Self {
        // INVARIANT: The caller guarantees host memory, and the mapper keeps the device bound.
        Self {
            is_identity: mapper.is_identity,
            dev: mapper.dev,
            direction,
            bvecs,
            failed,
        }
    }

    #[inline(always)]
    fn fail(&mut self) -> Option<Segment> {
        *self.failed = true;
        None
    }

    /// # Safety
    ///
    /// `range` must be from `self.bvecs`.
    #[inline(always)]
    unsafe fn map(&mut self, range: PhysRange) -> Option<Segment> {
        if self.is_identity {
            return Some(range.as_segment());
        }
        // SAFETY: By the type invariants the device is bound, and what `bvecs` returns is host
        // memory that stays allocated.
        let Some(address) = (unsafe { map_range(self.dev, range, self.direction) }) else {
            return self.fail();
        };
        // SAFETY: By the type invariants the device is bound, and so valid.
        if unsafe { bindings::dma_dev_need_sync(self.dev) } {
            // This mapping may have bounced, so undo it. The earlier ones passed this check.
            let (len, skip_copy) = (
                range.len as usize,
                bindings::DMA_ATTR_SKIP_CPU_SYNC as usize,
            );
            // SAFETY: The range was mapped above with these values, and the device has not seen it.
            unsafe { bindings::dma_unmap_phys(self.dev, address, len, self.direction, skip_copy) };
            return self.fail();
        }
        Some(Segment {
            address: crate::dma::widen(address),
            len: range.len,
        })
    }
}

impl Iterator for DirectSegments<'_> {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        let range = self.bvecs.next()?;
        // SAFETY: The range was just taken from `self.bvecs`.
        unsafe { self.map(range) }
    }
}

impl Segments for DirectSegments<'_> {
    #[inline(always)]
    fn next_of_len(&mut self, len: u32) -> Option<u64> {
        let range = self.bvecs.next_of_len(len.try_into().ok()?)?;
        // SAFETY: The range was just taken from `self.bvecs`.
        Some(unsafe { self.map(range) }?.address)
    }
}
