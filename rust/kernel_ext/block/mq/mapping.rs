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

mod bvecs;
mod descriptors;
mod direct;
#[cfg(CONFIG_IOMMU_DMA)]
pub(super) mod gather;
mod generic;
mod integrity;
mod iova;
mod mapper;
mod registered;
mod state;

use super::Operations;
use crate::{
    bindings,
    block::Status,
    compat,
    dma::{
        BlockList,
        Segment, //
    },
};
use bvecs::{
    BvecIter,
    PhysRange, //
};
pub use descriptors::{
    Descriptor,
    DescriptorPool,
    DescriptorSize, //
};
use direct::DirectSegments;
pub use mapper::DmaConfig;
pub(super) use mapper::Mapper;
pub(super) use registered::RegisteredMapping;
use state::{
    DmaState,
    DmaVec, //
};

/// The shape of a buffer, from which a driver chooses how to describe it.
#[derive(Clone, Copy)]
pub struct BufferLayout {
    /// The length in bytes.
    pub bytes: u32,
    /// An upper bound on the number of segments, once adjacent ones have been merged.
    pub segments: u16,
    /// The address bits that may be set where one segment ends or the next one starts. If none is
    /// below a device's page size, then the segments meet only at that device's page boundaries.
    pub gap_mask: usize,
}

impl BufferLayout {
    /// # Safety
    ///
    /// The caller must own `request`.
    #[inline(always)]
    unsafe fn of(request: *mut bindings::request) -> Self {
        // SAFETY: The caller owns the request, so it is valid and these fields do not change.
        unsafe {
            Self {
                bytes: (*request).__data_len,
                segments: (*request).nr_phys_segments,
                gap_mask: bindings::req_phys_gap_mask(request),
            }
        }
    }
}

/// An iterator over the segments of a buffer. It maps each segment as it returns it.
pub trait Segments: Iterator<Item = Segment> {
    /// Takes the next segment if it is `len` bytes long, and returns its DMA address.
    ///
    /// This is only a fast path. It may return `None` for any segment, which then is still there
    /// for [`Iterator::next`].
    #[inline(always)]
    fn next_of_len(&mut self, _len: u32) -> Option<u64> {
        None
    }
}

impl Segments for core::iter::Once<Segment> {}

/// Describes a mapped buffer in the device's format, and stores the result in the request's PDU.
///
/// If mapping a segment fails, the iterator ends early or skips that segment. The implementation
/// need not notice: [`Request::map`](super::Request::map) then fails whatever it returns.
pub trait Describe<T: Operations>: Copy {
    /// Describes a buffer that is a single segment. Returns false if that needs a descriptor, in
    /// which case [`Self::scattered`] is called.
    fn contiguous(self, pdu: &mut T::Pdu, segment: Segment) -> bool;

    /// Describes any buffer, and allocates what descriptors it needs from `pool`.
    fn scattered(
        self,
        pdu: &mut T::Pdu,
        layout: BufferLayout,
        segments: impl Segments,
        pool: DescriptorPool<'_, T>,
    ) -> Result<(), Status>;
}

/// Describes a buffer that is a single segment.
#[inline(always)]
fn describe_segment<T: Operations>(
    describer: impl Describe<T>,
    pdu: &mut T::Pdu,
    segment: Segment,
    pool: DescriptorPool<'_, T>,
) -> Result<(), Status> {
    if describer.contiguous(pdu, segment) {
        return Ok(());
    }
    describe_with_descriptor(describer, pdu, segment, pool)
}

#[inline(never)]
fn describe_with_descriptor<T: Operations>(
    describer: impl Describe<T>,
    pdu: &mut T::Pdu,
    segment: Segment,
    pool: DescriptorPool<'_, T>,
) -> Result<(), Status> {
    let layout = BufferLayout {
        bytes: segment.len,
        segments: 1,
        gap_mask: 0,
    };
    describer.scattered(pdu, layout, core::iter::once(segment), pool)
}

#[inline(always)]
fn direction(is_write: bool) -> bindings::dma_data_direction {
    if is_write {
        compat::DMA_TO_DEVICE
    } else {
        compat::DMA_FROM_DEVICE
    }
}

/// Returns the direction of a request's data (`rq_dma_dir`).
///
/// # Safety
///
/// The caller must own `request`.
#[inline(always)]
unsafe fn direction_of(request: *mut bindings::request) -> bindings::dma_data_direction {
    // SAFETY: The caller owns the request, so it is valid. The lowest bit is the direction.
    direction(unsafe { (*request).cmd_flags } & bindings::req_op_REQ_OP_WRITE != 0)
}

/// Returns whether a request has data (`blk_rq_has_data`), with no call for a read or a write.
///
/// # Safety
///
/// The caller must own `request`.
#[inline(always)]
unsafe fn has_data(request: *mut bindings::request) -> bool {
    // SAFETY: The caller owns the request, so it is valid and these fields do not change.
    let (flags, bytes) = unsafe { ((*request).cmd_flags, (*request).__data_len) };
    match flags & bindings::REQ_OP_MASK {
        bindings::req_op_REQ_OP_READ | bindings::req_op_REQ_OP_WRITE => bytes != 0,
        // SAFETY: The caller owns the request, so it is valid.
        _ => unsafe { bindings::blk_rq_has_data(request) },
    }
}

/// Maps `range` for `dev`, or returns `None` if the DMA layer cannot.
///
/// # Safety
///
/// `dev` must be bound. `range` must stay allocated while it is mapped, and must be host memory as
/// opposed to peer-to-peer memory.
#[inline(always)]
unsafe fn map_range(
    dev: *mut bindings::device,
    range: PhysRange,
    direction: bindings::dma_data_direction,
) -> Option<bindings::dma_addr_t> {
    let (phys, len) = (range.phys, range.len as usize);
    // SAFETY: The caller keeps the device bound. The range is host memory, which needs no
    // attributes, and the caller keeps it allocated.
    let address = unsafe { bindings::dma_map_phys(dev, phys, len, direction, 0) };
    // SAFETY: The caller keeps the device bound, and the address was just returned for it.
    let failed = unsafe { bindings::dma_mapping_error(dev, address) } != 0;
    (!failed).then_some(address)
}

/// What one request has mapped and allocated. It is empty while the driver does not have the
/// request.
///
/// All unsafe methods require that their arguments *match*: the caller owns `request`, `self` is
/// the mapping of that request, and `mapper` is the mapper of its hardware queue.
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
        self.state.has_iova()
    }

    /// Returns the allocator of this request's descriptors.
    ///
    /// # Safety
    ///
    /// `mapper` must be that of the request's hardware queue, which must be a `HwQueue<T>`.
    #[inline(always)]
    pub(super) unsafe fn pool<'a, T: Operations>(
        &'a mut self,
        mapper: &'a Mapper,
    ) -> DescriptorPool<'a, T> {
        // SAFETY: A `HwQueue<T>` creates its mapper for `T`. The request keeps that queue alive
        // until it has been unmapped, which frees the descriptors.
        unsafe { DescriptorPool::new(&mut self.descriptors, mapper) }
    }

    /// Maps the request's data, and has `describer` describe it in `pdu`.
    ///
    /// # Safety
    ///
    /// The arguments must match, and the request must be from a `TagSet<T>`.
    #[inline(always)]
    pub(super) unsafe fn map<T: Operations>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> Result<(), Status> {
        // SAFETY: The caller owns the request, so it is valid.
        if !unsafe { has_data(request) } {
            return Err(Status::Invalid);
        }
        // SAFETY: The caller owns the request, and it has data as checked above.
        let (first_page, only_range) = unsafe { bvecs::first(mapper, request) };

        // A bio never mixes the memory of the host and of peers, and one with a peer's is marked
        // not to be merged. But md clears that mark, and one route would be wrong for part of the
        // data.
        #[cfg(CONFIG_PCI_P2PDMA)]
        // SAFETY: The caller owns the request, and it has data.
        if only_range.is_none() && unsafe { bindings::blk_rq_mixes_p2pdma(request) } {
            return Err(Status::IoError);
        }
        // The first page thus decides for all.
        // SAFETY: The request keeps its pages allocated.
        if unsafe { bvecs::is_peer_memory(first_page) } {
            // SAFETY: The caller passes matching arguments, and the request has data.
            return unsafe { self.map_generic(mapper, request, describer, pdu) };
        }

        match only_range {
            Some(range) if mapper.is_identity => {
                // SAFETY: The caller passes the mapper of the request's `HwQueue<T>`.
                let pool = unsafe { self.pool(mapper) };
                describe_segment(describer, pdu, range.as_segment(), pool)
            }
            // SAFETY: The caller passes matching arguments, and `range` is the request's whole
            // buffer, which is host memory as checked above.
            Some(range) if mapper.prefers_iova() => unsafe {
                self.link_single(mapper, request, range, describer, pdu)
            },
            // SAFETY: The caller passes matching arguments, and `range` is the request's whole
            // buffer, which is host memory as checked above.
            Some(range) => unsafe { self.map_single(mapper, request, range, describer, pdu) },
            // SAFETY: The caller passes matching arguments, and the request has data in host
            // memory. The guard has checked that the mapper is direct.
            None if mapper.needs_no_unmap() => unsafe {
                self.map_direct(mapper, request, describer, pdu)
            },
            // SAFETY: The caller passes matching arguments, and the request has data in host
            // memory.
            None => unsafe { self.map_iova(mapper, request, describer, pdu) },
        }
    }

    /// Maps a buffer that is one `bio_vec`.
    ///
    /// # Safety
    ///
    /// The same as for [`Self::map`]. `range` must be the request's buffer, and be host memory.
    #[inline]
    unsafe fn map_single<T: Operations>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        range: PhysRange,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> Result<(), Status> {
        // SAFETY: The caller owns the request, so it is valid.
        let direction = unsafe { direction_of(request) };
        // SAFETY: A mapper keeps its device bound, and the caller passes host memory of a request
        // that it owns.
        let address = unsafe { map_range(mapper.dev, range, direction) }.ok_or(Status::Resource)?;
        let len = range.len;

        // Ask only after mapping, because this very mapping may have been the first to bounce.
        if !mapper.needs_no_unmap() {
            // SAFETY: The caller passes matching arguments.
            unsafe { self.release(mapper, request) };
            // SAFETY: The request's host memory was mapped above, in the request's direction.
            unsafe { self.state.record_single(DmaVec { address, len }) };
        }

        let address = crate::dma::widen(address);
        // SAFETY: The caller passes the mapper of the request's `HwQueue<T>`.
        let pool = unsafe { self.pool(mapper) };
        describe_segment(describer, pdu, Segment { address, len }, pool)
    }

    /// Maps a buffer that is one `bio_vec` as a range of IOMMU addresses.
    ///
    /// # Safety
    ///
    /// The same as for [`Self::map_single`].
    #[inline(never)]
    unsafe fn link_single<T: Operations>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        range: PhysRange,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> Result<(), Status> {
        // SAFETY: The caller passes matching arguments.
        unsafe { self.release(mapper, request) };
        // SAFETY: The caller passes matching arguments, and the request's only range, which is host
        // memory. `release` has emptied the state.
        let segment = unsafe {
            iova::map_ranges(&mut self.state, mapper, request, range, core::iter::empty())
        };
        // SAFETY: The caller passes the mapper of the request's `HwQueue<T>`.
        let pool = unsafe { self.pool(mapper) };
        describe_segment(describer, pdu, segment.ok_or(Status::Resource)?, pool)
    }

    /// Maps one `bio_vec` at a time, and records nothing.
    ///
    /// # Safety
    ///
    /// The same as for [`Self::map`]. The request must have data, which must be in host memory, and
    /// [`Mapper::needs_no_unmap`] must have returned true.
    #[inline(never)]
    unsafe fn map_direct<T: Operations>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> Result<(), Status> {
        let mut failed = false;
        // SAFETY: The caller owns the request throughout this call, which consumes the iterator.
        // The request has data.
        let (bvecs, direction) = unsafe { (BvecIter::new(mapper, request), direction_of(request)) };
        // SAFETY: The caller guarantees that the data is in host memory.
        let segments = unsafe { DirectSegments::new(mapper, bvecs, direction, &mut failed) };
        // SAFETY: The caller owns the request.
        let layout = unsafe { BufferLayout::of(request) };
        // SAFETY: The caller passes the mapper of the request's `HwQueue<T>`.
        let pool = unsafe { self.pool(mapper) };
        let result = describer.scattered(pdu, layout, segments, pool);
        // If a mapping has bounced, the mapper is no longer direct, so the retry takes another
        // path.
        if failed {
            return Err(Status::Resource);
        }
        result
    }

    /// Maps the buffer as one range of IOMMU addresses, or else through [`Self::map_generic`].
    ///
    /// # Safety
    ///
    /// The same as for [`Self::map`]. The request must have data, which must be in host memory.
    #[inline(never)]
    unsafe fn map_iova<T: Operations>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> Result<(), Status> {
        // SAFETY: The caller passes matching arguments.
        unsafe { self.release(mapper, request) };
        // SAFETY: The caller passes matching arguments, for data in host memory. `release` has
        // emptied the state.
        let Some(segment) = (unsafe { iova::map(&mut self.state, mapper, request) }) else {
            // SAFETY: The caller passes matching arguments, and the request has data.
            return unsafe { self.map_generic(mapper, request, describer, pdu) };
        };
        // SAFETY: The caller passes the mapper of the request's `HwQueue<T>`.
        describe_segment(describer, pdu, segment, unsafe { self.pool(mapper) })
    }

    /// Maps the buffer with the block layer's DMA iterator.
    ///
    /// # Safety
    ///
    /// The same as for [`Self::map`]. The request must have data.
    #[inline(never)]
    unsafe fn map_generic<T: Operations>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: impl Describe<T>,
        pdu: &mut T::Pdu,
    ) -> Result<(), Status> {
        // SAFETY: The caller passes matching arguments.
        unsafe { self.release(mapper, request) };
        // SAFETY: The caller passes the mapper of the request's `HwQueue<T>`, which was created
        // for `T` and outlives the request's descriptors.
        let pool = unsafe { DescriptorPool::new(&mut self.descriptors, mapper) };
        // SAFETY: The caller passes matching arguments, and the request has data. `release` has
        // emptied the state.
        let result =
            unsafe { generic::map(&mut self.state, mapper, request, describer, pdu, pool) };
        // SAFETY: The caller owns the request.
        result.map_err(|status| unsafe { visible_to_md(request, status) })
    }

    /// Maps the request's metadata, and returns the part of `buffer` that holds its segments.
    ///
    /// # Safety
    ///
    /// The arguments must match.
    pub(super) unsafe fn map_metadata<'b>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        buffer: &'b mut [Segment],
    ) -> Result<&'b [Segment], Status> {
        // SAFETY: The caller passes matching arguments, so this is the request's own state.
        let result = unsafe { integrity::map(&mut self.state, mapper, request, buffer) };
        // SAFETY: The caller owns the request.
        result.map_err(|status| unsafe { visible_to_md(request, status) })
    }

    /// Unmaps everything and frees the descriptors.
    ///
    /// # Safety
    ///
    /// The arguments must match.
    #[inline(always)]
    pub(super) unsafe fn release(&mut self, mapper: &Mapper, request: *mut bindings::request) {
        if !self.state.is_empty() {
            // SAFETY: The caller passes matching arguments, as did those that filled the state.
            unsafe { self.state.release(mapper, request) };
        }
        if !self.descriptors.is_empty() {
            // SAFETY: The descriptors are from the pools of `mapper`, which is alive. No
            // `Descriptor` refers to them any more, because each borrows `self`.
            unsafe { self.descriptors.free_all() };
        }
    }
}

/// Replaces [`Status::Invalid`] for a write, which RAID 1 and RAID 10 would take for a success.
///
/// # Safety
///
/// `request` must be valid.
#[cold]
unsafe fn visible_to_md(request: *mut bindings::request, status: Status) -> Status {
    // SAFETY: The caller passes a valid request.
    let op = unsafe { (*request).cmd_flags } & bindings::REQ_OP_MASK;
    match (status, op) {
        (Status::Invalid, bindings::req_op_REQ_OP_WRITE) => Status::IoError,
        _ => status,
    }
}
