// SPDX-License-Identifier: GPL-2.0

//! Mapping the registered buffer of a direct command, which has no request.

use super::{
    bvecs::{
        is_peer_memory,
        BvecIter,
        PhysRange, //
    },
    describe_segment,
    direct::DirectSegments,
    map_range,
    state::DmaVec,
    BufferLayout,
    Describe,
    DescriptorPool,
    Mapper,
    Segments, //
};
use crate::{
    bindings,
    block::mq::Operations,
    dma::{
        widen,
        BlockList,
        Segment, //
    },
};

/// What one direct command has mapped and allocated.
///
/// # Invariants
///
/// Unless its length is zero, `first` is a live mapping of host memory, in the command's direction.
pub(in crate::block::mq) struct RegisteredMapping {
    first: DmaVec,
    is_write: bool,
    descriptors: BlockList,
}

impl RegisteredMapping {
    #[inline(always)]
    pub(in crate::block::mq) fn empty(is_write: bool) -> Self {
        Self {
            first: DmaVec::default(),
            is_write,
            descriptors: BlockList::EMPTY,
        }
    }

    #[inline(always)]
    fn direction(&self) -> bindings::dma_data_direction {
        super::direction(self.is_write)
    }

    /// Returns false for a buffer that [`Self::map`] is sure to refuse, so that no work is wasted.
    #[inline(always)]
    pub(in crate::block::mq) fn is_possible(
        mapper: &Mapper,
        buffer: &bindings::kernel_ext_bvecs,
    ) -> bool {
        buffer.count <= 1 || mapper.needs_no_unmap()
    }

    /// Maps the buffer, has `describer` describe it in `pdu`, and returns whether that has worked.
    ///
    /// It has not if the buffer is peer-to-peer memory, or has several segments that would need
    /// unmapping.
    ///
    /// # Safety
    ///
    /// `self` must be empty. `mapper` must be that of a `HwQueue<T>`, and must outlive the mapping.
    /// `buffer` must be from `uring_cmd_import_direct` for `bytes` and the mapping's direction, and
    /// must outlive the mapping.
    #[inline(always)]
    pub(in crate::block::mq) unsafe fn map<T: Operations>(
        &mut self,
        mapper: &Mapper,
        buffer: bindings::kernel_ext_bvecs,
        bytes: u32,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> bool {
        // SAFETY: The buffer is not empty, so its first vector and that vector's page are valid.
        if unsafe { is_peer_memory((*buffer.first).bv_page) } {
            return false;
        }
        // SAFETY: The shim has checked that the offset is within the vector.
        let range = unsafe { PhysRange::of(mapper.pages, buffer.first, buffer.offset, bytes) };
        let (direction, mut first) = (self.direction(), range.as_segment());
        if !mapper.is_identity {
            // SAFETY: A mapper keeps its device bound, and the caller keeps this host memory.
            let Some(address) = (unsafe { map_range(mapper.dev, range, direction) }) else {
                return false;
            };
            first.address = widen(address);
            if !mapper.needs_no_unmap() {
                // INVARIANT: The range was mapped above.
                (self.first.address, self.first.len) = (address, range.len);
            }
        }
        // SAFETY: The caller passes the mapper of a `HwQueue<T>`, which outlives the descriptors.
        let pool = unsafe { DescriptorPool::new(&mut self.descriptors, mapper) };
        if first.len == bytes {
            return describe_segment(describer, pdu, first, pool).is_ok();
        }
        if !mapper.needs_no_unmap() {
            return false;
        }
        let layout = BufferLayout {
            bytes,
            segments: buffer.count as u16,
            // A user's buffer has no gaps. If another has, a describer that minds them fails.
            gap_mask: 0,
        };
        let left = bytes.wrapping_sub(first.len);
        // SAFETY: The rest of the buffer follows its first vector, and the caller keeps it.
        let bvecs = unsafe { BvecIter::after(mapper, buffer.first, left) };
        let mut failed = false;
        // SAFETY: A buffer is all host memory if its first page is, and allows the direction.
        let rest = unsafe { DirectSegments::new(mapper, bvecs, direction, &mut failed) };
        let first = Some(first);
        describe_all(describer, pdu, layout, AllSegments { first, rest }, pool) && !failed
    }

    /// Unmaps the buffer and frees the descriptors.
    ///
    /// # Safety
    ///
    /// `mapper` must be the one that [`Self::map`] got, and `self` must not be used again.
    #[inline(always)]
    pub(in crate::block::mq) unsafe fn release(&mut self, mapper: &Mapper) {
        let DmaVec { address, len } = self.first;
        if len != 0 {
            let (len, direction) = (len as usize, self.direction());
            // SAFETY: By the type invariant the mapping is live, and the caller passes its mapper.
            unsafe { bindings::dma_unmap_phys(mapper.dev, address, len, direction, 0) };
        }
        if !self.descriptors.is_empty() {
            // SAFETY: The descriptors are from the pools of `mapper`, which is alive. No
            // `Descriptor` refers to them any more, because each borrows `self`.
            unsafe { self.descriptors.free_all() };
        }
    }
}

#[inline(never)]
fn describe_all<T: Operations>(
    describer: impl Describe<T>,
    pdu: &mut T::Pdu,
    layout: BufferLayout,
    segments: AllSegments<'_>,
    pool: DescriptorPool<'_, T>,
) -> bool {
    describer.scattered(pdu, layout, segments, pool).is_ok()
}

struct AllSegments<'a> {
    /// `None` once it has been returned.
    first: Option<Segment>,
    rest: DirectSegments<'a>,
}

impl Iterator for AllSegments<'_> {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        self.first.take().or_else(|| self.rest.next())
    }
}

impl Segments for AllSegments<'_> {
    #[inline(always)]
    fn next_of_len(&mut self, len: u32) -> Option<u64> {
        match self.first {
            Some(_) => None,
            None => self.rest.next_of_len(len),
        }
    }
}
