// SPDX-License-Identifier: GPL-2.0

//! The DMA mappings of a request, and the descriptors that list them for the device.
//!
//! A request's data is mapped in the cheapest of four ways that fits:
//!
//! | The buffer | The device | How it is mapped |
//! |---|---|---|
//! | One `bio_vec` | Any | With one `dma_map_phys`, or as `iova` behind a strict IOMMU |
//! | Several | Needs no unmapping | `direct`: one `bio_vec` at a time, and nothing is recorded |
//! | Several | Behind an IOMMU | `iova`: as one contiguous range of DMA addresses |
//! | Any other, or peer-to-peer memory | Any | `generic`: with the block layer's DMA iterator |
//!
//! Where DMA addresses are physical addresses, the first two ways call nothing.
//!
//! The driver's [`Describe`] then turns the mapped segments into the device's own format.
//!
//! Everything that unmapping needs is recorded in ordinary memory. Nothing is read back from the
//! descriptors, because the device can write to them.

mod describe;
mod descriptors;
mod direct;
mod dma;
#[cfg(CONFIG_IOMMU_DMA)]
pub(super) mod gather;
mod generic;
mod integrity;
mod iova;
mod mapper;
mod ranges;
mod request;
mod state;

use super::{
    raw::{
        Buffers,
        Bvecs, //
    },
    Operations, //
};
use crate::{
    block::Status,
    dma::BlockList, //
};
use core::marker::PhantomData;
use describe::describe_segment;
pub use describe::{
    BufferLayout,
    Describe,
    Segments, //
};
pub use descriptors::{
    Descriptor,
    DescriptorPool,
    DescriptorSize, //
};
use direct::DirectSegments;
use dma::Dma;
pub use mapper::DmaConfig;
pub(super) use mapper::Mapper;
use ranges::{
    HostRanges,
    PhysRange, //
};
pub(super) use request::RequestMapping;
use state::{
    DmaState,
    Recorder, //
};

/// What one command has mapped and allocated. It is empty while the driver does not have the
/// command, and only a [`MappingMut`] changes it.
// With the fields in this order, `is_empty` reads a single cache line.
#[repr(C)]
pub(super) struct Mapping {
    state: DmaState,
    descriptors: BlockList,
}

impl Mapping {
    pub(super) const EMPTY: Self = Self {
        state: DmaState::EMPTY,
        descriptors: BlockList::EMPTY,
    };

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.state.is_empty() && self.descriptors.is_empty()
    }

    /// Returns whether the data is one range of IOMMU addresses for host memory, with no metadata.
    #[cfg(CONFIG_IOMMU_DMA)]
    #[inline(always)]
    pub(super) fn has_iova(&self) -> bool {
        self.state.iova().is_some()
    }
}

/// A command's [`Mapping`], together with the mapper and the direction that belong to it.
///
/// # Invariants
///
/// - `dma` has the command's direction, and the mapper of its `HwQueue<T>`.
/// - The device does not have the command.
/// - The mapping is released before the command lets go of its memory or of that queue.
pub(super) struct MappingMut<'a, T> {
    mapping: &'a mut Mapping,
    dma: Dma<'a>,
    _driver: PhantomData<fn(T) -> T>,
}

impl<'a, T: Operations> MappingMut<'a, T> {
    /// # Safety
    ///
    /// The arguments must meet the type invariants.
    #[inline(always)]
    pub(super) unsafe fn new(mapping: &'a mut Mapping, mapper: &'a Mapper, is_write: bool) -> Self {
        // INVARIANT: The caller passes the command's own mapper and direction.
        Self {
            mapping,
            dma: Dma { mapper, is_write },
            _driver: PhantomData,
        }
    }

    #[inline(always)]
    fn reborrow(&mut self) -> MappingMut<'_, T> {
        MappingMut {
            mapping: self.mapping,
            ..*self
        }
    }

    #[inline(always)]
    fn split(self) -> (Recorder<'a>, DescriptorPool<'a, T>) {
        let Mapping { state, descriptors } = self.mapping;
        (
            // SAFETY: By the type invariants `dma` is the same each time, the device does not have
            // the command, and the state is released in time. This module maps no other memory.
            unsafe { Recorder::new(state, self.dma) },
            // SAFETY: A `HwQueue<T>` creates its mapper for `T`. By the type invariants the
            // descriptors are freed before that queue.
            unsafe { DescriptorPool::new(descriptors, self.dma.mapper) },
        )
    }

    #[inline(always)]
    fn recorder(&mut self) -> Recorder<'_> {
        self.reborrow().split().0
    }

    /// Returns the allocator of the command's descriptors.
    #[inline(always)]
    pub(super) fn pool(self) -> DescriptorPool<'a, T> {
        self.split().1
    }

    /// Unmaps everything and frees the descriptors.
    #[inline(always)]
    pub(super) fn release(&mut self) {
        self.recorder().release();
        if !self.mapping.descriptors.is_empty() {
            // SAFETY: The descriptors are from the pools of the mapper, which is alive. No
            // `Descriptor` refers to them any more, because each borrows the mapping.
            unsafe { self.mapping.descriptors.free_all() };
        }
    }

    /// Maps a buffer that is one `bio_vec`. The mapping has to be empty, or what it has is leaked.
    #[inline(always)]
    fn map_single(
        mut self,
        range: PhysRange<'_>,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> Result<(), Status> {
        let segment = if self.dma.mapper.is_identity {
            range.as_segment()
        } else {
            self.recorder().map_single(range)?
        };
        describe_segment(describer, pdu, segment, self.pool())
    }

    /// Maps one `bio_vec` at a time, and records nothing.
    #[inline(always)]
    fn map_direct(
        self,
        ranges: (PhysRange<'_>, HostRanges<'_>),
        layout: BufferLayout,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> Result<(), Status> {
        let mut failed = false;
        let segments = DirectSegments::new(self.dma, ranges, &mut failed);
        let result = describer.scattered(pdu, layout, segments, self.pool());
        // If a mapping has bounced, the mapper is no longer direct, so the retry takes another
        // path.
        if failed {
            return Err(Status::Resource);
        }
        result
    }

    /// Maps the registered buffer of a direct command, which has at most `vectors`. Has `describer`
    /// describe it in `pdu`, and returns whether that has worked.
    ///
    /// It has not if the buffer is peer-to-peer memory, or has several segments that would need
    /// unmapping.
    ///
    /// # Safety
    ///
    /// `buffer` must be the command's, and be part of one registered buffer.
    #[inline(always)]
    pub(super) unsafe fn map_registered(
        self,
        (buffer, vectors): (Bvecs<'_>, u32),
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> bool {
        if buffer.starts_in_peer_memory() {
            return false;
        }
        let mapper = self.dma.mapper;
        // SAFETY: A registered buffer is all host memory if its first page is.
        let (first, rest) = unsafe { HostRanges::split(mapper.pages, buffer, Buffers::EMPTY) };
        if buffer.is_contiguous() {
            return self.map_single(first, describer, pdu).is_ok();
        }
        let layout = BufferLayout {
            bytes: buffer.len(),
            segments: vectors as u16,
            // A user's buffer has no gaps. If another has, a describer that minds them fails.
            gap_mask: 0,
        };
        mapper.needs_no_unmap() && self.map_vectors((first, rest), layout, describer, pdu)
    }

    #[inline(never)]
    fn map_vectors(
        self,
        ranges: (PhysRange<'_>, HostRanges<'_>),
        layout: BufferLayout,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> bool {
        self.map_direct(ranges, layout, describer, pdu).is_ok()
    }
}
