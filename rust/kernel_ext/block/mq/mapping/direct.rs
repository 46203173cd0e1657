// SPDX-License-Identifier: GPL-2.0

//! Mapping by a plain walk over the bio vectors, for as long as nothing needs undoing.
//!
//! It neither merges neighbours nor keeps records, which is most of what the block layer's
//! iterator spends its time on.

use super::Mapper;
use crate::{
    bindings,
    dma::Segment, //
};

/// Returns the physical address that lies `offset` bytes into `vector`.
///
/// # Safety
///
/// `vector` must be valid, and `offset` must be within it.
#[inline(always)]
pub(super) unsafe fn phys_at(
    vector: *const bindings::bio_vec,
    offset: u32,
) -> bindings::phys_addr_t {
    // SAFETY: By the caller's promise. An address within the vector does not wrap.
    unsafe { bindings::bvec_phys(vector) }.wrapping_add(offset.into())
}

/// The segments of a request, mapped one by one.
///
/// # Invariants
///
/// - The request stays owned while this exists, and its data is in ordinary memory.
/// - If `left` is not zero, the current bio goes on for that many bytes, from `skip` bytes into
///   `vector`. `next_bio` is null or the bio after it.
pub(super) struct Walk<'a> {
    mapper: &'a Mapper,
    direction: bindings::dma_data_direction,
    vector: *const bindings::bio_vec,
    skip: u32,
    left: u32,
    next_bio: *const bindings::bio,
    gave_up: bool,
}

impl<'a> Walk<'a> {
    /// # Safety
    ///
    /// The caller must own `request` while the walk exists. It must have data, in ordinary memory.
    #[inline(always)]
    pub(super) unsafe fn new(mapper: &'a Mapper, request: *mut bindings::request) -> Self {
        // SAFETY: By the caller's promise.
        let (direction, next_bio) = unsafe { (bindings::rq_dma_dir(request), (*request).bio) };
        // INVARIANT: By the caller's promise, and there is no current bio.
        Self {
            mapper,
            direction,
            vector: core::ptr::null(),
            skip: 0,
            left: 0,
            next_bio,
            gave_up: false,
        }
    }

    /// Tells whether the walk ended early. It then leaves nothing mapped that needs undoing.
    #[inline(always)]
    pub(super) fn gave_up(&self) -> bool {
        self.gave_up
    }

    #[inline(always)]
    fn give_up(&mut self) -> Option<Segment> {
        (self.left, self.next_bio, self.gave_up) = (0, core::ptr::null(), true);
        None
    }
}

// On the reference, because the blanket implementation for one is not inlined.
impl Iterator for &mut Walk<'_> {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        while self.left == 0 {
            if self.next_bio.is_null() {
                return None;
            }
            // INVARIANT: A bio's iterator says where it starts and ends. Its vector count may not.
            // SAFETY: The bio is valid by the type invariants.
            unsafe {
                let bio = self.next_bio;
                let iter = (*bio).bi_iter;
                self.vector = (*bio).bi_io_vec.wrapping_add(iter.bi_idx as usize);
                (self.skip, self.left) = (iter.bi_offset, iter.bi_size);
                self.next_bio = (*bio).bi_next;
            }
        }

        // SAFETY: By the type invariants, the vector is valid and this part of it is the request's.
        let (len, mapped) = unsafe {
            let len = (*self.vector)
                .bv_len
                .saturating_sub(self.skip)
                .min(self.left);
            let phys = phys_at(self.vector, self.skip);
            (len, self.mapper.map_phys(phys, len, self.direction))
        };
        let Some(address) = mapped else {
            return self.give_up();
        };
        // SAFETY: The device is valid.
        if unsafe { bindings::dma_dev_need_sync(self.mapper.dev) } {
            // This mapping may have bounced. The earlier ones did not, or they would have got here.
            let (dev, skip_copy) = (self.mapper.dev, bindings::DMA_ATTR_SKIP_CPU_SYNC as usize);
            // SAFETY: It was mapped above with these values, and the device has not seen it.
            unsafe {
                bindings::dma_unmap_phys(dev, address, len as usize, self.direction, skip_copy)
            };
            return self.give_up();
        }

        // INVARIANT: The bio ends here, or goes on at the start of its next vector.
        self.left = self.left.saturating_sub(len);
        (self.vector, self.skip) = (self.vector.wrapping_add(1), 0);
        let address = crate::dma::widen(address);
        Some(Segment { address, len })
    }
}
