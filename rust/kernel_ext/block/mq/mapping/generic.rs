// SPDX-License-Identifier: GPL-2.0

//! Mapping with the block layer's DMA iterator, which handles every kind of memory and device.

use super::{
    state::{
        attributes,
        DmaVec,
        DmaVecs, //
    },
    BufferLayout, Describe, DescriptorPool, DmaState, Mapper, Segments,
};
use crate::{
    bindings,
    block::{
        mq::Operations,
        Status, //
    },
    dma::Segment, //
};

/// An iterator that maps the segments of a request, and records each for unmapping.
///
/// # Invariants
///
/// - `request` does not end while this value exists, and `mapper` is that of its hardware queue.
/// - `iter` was started on that request, with `mapper`'s device. It is over the metadata if
///   `IS_METADATA`, and otherwise over the data.
/// - `records` will become the request's, and is for the kind of memory that `iter` has found.
struct RecordedSegments<'a, const IS_METADATA: bool> {
    records: &'a mut DmaVecs,
    mapper: &'a Mapper,
    request: *mut bindings::request,
    iter: &'a mut bindings::blk_dma_iter,
    /// The segment that was mapped when `iter` was started, until it has been returned.
    first: Option<Segment>,
    /// `None` until the iteration has ended, and then whether all segments were mapped.
    outcome: Option<Result<(), Status>>,
}

impl<'a, const IS_METADATA: bool> RecordedSegments<'a, IS_METADATA> {
    /// Records the segment that starting `iter` has mapped.
    ///
    /// # Safety
    ///
    /// The arguments must meet the type invariants, and `iter` must be at its first segment.
    #[inline]
    unsafe fn new(
        records: &'a mut DmaVecs,
        mapper: &'a Mapper,
        request: *mut bindings::request,
        iter: &'a mut bindings::blk_dma_iter,
    ) -> Result<Self, Status> {
        let mut this = Self {
            records,
            mapper,
            request,
            iter,
            first: None,
            outcome: None,
        };
        this.first = Some(this.record()?);
        Ok(this)
    }

    /// Records the mapping that `iter` has just made. If that fails, unmaps it.
    #[inline]
    fn record(&mut self) -> Result<Segment, Status> {
        let (address, len) = (self.iter.addr, self.iter.len);
        // Peer-to-peer memory that is reached by its bus address has no mapping to undo.
        if self.iter.p2pdma.map != bindings::pci_p2pdma_map_type_PCI_P2PDMA_MAP_BUS_ADDR {
            // SAFETY: `iter` has just made this mapping. By the type invariants it is of the kind
            // that `records` is for, and `mapper` is the request's.
            let pushed = unsafe { self.records.push(self.mapper, DmaVec { address, len }) };
            if let Err(status) = pushed {
                let (dev, attrs) = (self.mapper.dev, attributes(is_mmio(self.iter)));
                // SAFETY: By the type invariants the request has not ended, so it is valid.
                let direction = unsafe { super::direction_of(self.request) };
                // SAFETY: `iter` has just made this mapping with these values. It is neither
                // recorded nor returned, so nothing else uses it.
                unsafe { bindings::dma_unmap_phys(dev, address, len as usize, direction, attrs) };
                return Err(status);
            }
        }
        let address = crate::dma::widen(address);
        Ok(Segment { address, len })
    }
}

impl<const IS_METADATA: bool> Iterator for RecordedSegments<'_, IS_METADATA> {
    type Item = Segment;

    #[inline]
    fn next(&mut self) -> Option<Segment> {
        if self.first.is_some() || self.outcome.is_some() {
            return self.first.take();
        }
        let (request, dev) = (self.request, self.mapper.dev);
        let is_mapped = if IS_METADATA {
            // SAFETY: By the type invariants `iter` was started on the metadata of this request,
            // with this device. It has not ended, since `outcome` is `None`.
            unsafe { bindings::blk_rq_integrity_dma_map_iter_next(request, dev, self.iter) }
        } else {
            // SAFETY: By the type invariants `iter` was started on the data of this request, with
            // this device. It has not ended, since `outcome` is `None`.
            unsafe { bindings::blk_rq_dma_map_iter_next(request, dev, self.iter) }
        };
        if !is_mapped {
            self.outcome = Some(check(self.iter, self.mapper));
            return None;
        }
        match self.record() {
            Ok(segment) => Some(segment),
            Err(status) => {
                self.outcome = Some(Err(status));
                None
            }
        }
    }
}

impl Segments for &mut RecordedSegments<'_, false> {}

/// Returns whether `iter` is over peer-to-peer memory that is mapped through the host bridge.
fn is_mmio(iter: &bindings::blk_dma_iter) -> bool {
    iter.p2pdma.map == bindings::pci_p2pdma_map_type_PCI_P2PDMA_MAP_THRU_HOST_BRIDGE
}

/// Converts the status of the block layer's iterator.
#[inline(always)]
fn check(iter: &bindings::blk_dma_iter, mapper: &Mapper) -> Result<(), Status> {
    // SAFETY: A mapper keeps its device bound, and so valid.
    let has_iommu = || unsafe { bindings::use_dma_iommu(mapper.dev) };
    match iter.status {
        bindings::BLK_STS_OK => Ok(()),
        // Without an IOMMU, nothing has run out. The device can only use bounce buffers, which
        // peer-to-peer memory cannot have, so the request would be retried for ever.
        bindings::BLK_STS_RESOURCE if cfg!(CONFIG_PCI_P2PDMA) && is_mmio(iter) && !has_iommu() => {
            Err(Status::Invalid)
        }
        bindings::BLK_STS_RESOURCE => Err(Status::Resource),
        bindings::BLK_STS_INVAL => Err(Status::Invalid),
        _ => Err(Status::IoError),
    }
}

/// Maps the data of `request`, records it in `state`, and has `describer` describe it in `pdu`.
///
/// # Safety
///
/// The caller must own `request`, which must have data. `state` must be that request's and empty,
/// and `mapper` must be that of its hardware queue.
#[inline]
pub(super) unsafe fn map<T: Operations>(
    state: &mut DmaState,
    mapper: &Mapper,
    request: *mut bindings::request,
    describer: impl Describe<T>,
    pdu: &mut T::Pdu,
    pool: DescriptorPool<'_, T>,
) -> Result<(), Status> {
    // SAFETY: The structure holds only integers, booleans and pointers, for which zero is valid.
    let mut iter: bindings::blk_dma_iter = unsafe { core::mem::zeroed() };
    let mut iova = bindings::dma_iova_state::default();
    // SAFETY: The caller owns the request, which has data, and a mapper keeps its device bound.
    if !unsafe { bindings::blk_rq_dma_map_iter_start(request, mapper.dev, &mut iova, &mut iter) } {
        check(&iter, mapper)?;
        // The iterator has found no segment, although the request has data.
        return Err(Status::IoError);
    }

    // SAFETY: `iova` is a local, which starting the iterator has initialised.
    if unsafe { bindings::blk_rq_dma_map_coalesce(&mut iova) } {
        // SAFETY: A coalesced mapping has the whole buffer, of `iter.len` bytes, linked in `iova`.
        unsafe { state.record_iova(iova, iter.len, is_mmio(&iter)) };
        let (address, len) = (crate::dma::widen(iter.addr), iter.len);
        return super::describe_segment(describer, pdu, Segment { address, len }, pool);
    }

    state.record_each(is_mmio(&iter), |records| {
        // SAFETY: The caller owns the request and passes its mapper. The iterator was started
        // above, and the records are for its kind of memory.
        let new = unsafe { RecordedSegments::<false>::new(records, mapper, request, &mut iter) };
        let mut segments = new?;
        // SAFETY: The caller owns the request.
        let layout = unsafe { BufferLayout::of(request) };
        let result = describer.scattered(pdu, layout, &mut segments, pool);
        // A failure to map takes precedence, since it may be what made the description fail.
        segments.outcome.unwrap_or(Ok(())).and(result)
    })
}

/// Maps the metadata of `request`, records it in `state`, and returns the part of `buffer` that
/// holds its segments. The caller has to release `state` after a failure too.
///
/// # Safety
///
/// The caller must own `request`. `state` must be empty and be for that request, and `mapper` must
/// be that of its hardware queue.
#[cfg(CONFIG_PCI_P2PDMA)]
pub(super) unsafe fn map_metadata<'b>(
    state: &mut DmaState,
    mapper: &Mapper,
    request: *mut bindings::request,
    buffer: &'b mut [Segment],
) -> Result<&'b [Segment], Status> {
    // SAFETY: The caller owns the request, so it and its bios are valid.
    if !unsafe { bindings::blk_rq_integrity_fits_dma_iter(request) } {
        return Err(Status::Invalid);
    }
    // SAFETY: The structure holds only integers, booleans and pointers, for which zero is valid.
    let mut iter: bindings::blk_dma_iter = unsafe { core::mem::zeroed() };
    let (dev, mut iova) = (mapper.dev, bindings::dma_iova_state::default());
    // SAFETY: The caller owns the request, whose metadata was checked above. A mapper keeps its
    // device bound.
    if !unsafe { bindings::blk_rq_integrity_dma_map_iter_start(request, dev, &mut iova, &mut iter) }
    {
        check(&iter, mapper)?;
        return Err(Status::IoError);
    }

    // SAFETY: `iova` is a local, which starting the iterator has initialised.
    if unsafe { bindings::blk_rq_dma_map_coalesce(&mut iova) } {
        // SAFETY: A coalesced mapping has the whole buffer, of `iter.len` bytes, linked in `iova`.
        unsafe { state.record_iova(iova, iter.len, is_mmio(&iter)) };
        let only = buffer.first_mut().ok_or(Status::Invalid)?;
        (only.address, only.len) = (crate::dma::widen(iter.addr), iter.len);
        return Ok(core::slice::from_ref(only));
    }

    let count = state.record_each(is_mmio(&iter), |records| {
        // SAFETY: The caller owns the request and passes its mapper. The iterator was started
        // above, and the records are for its kind of memory.
        let new = unsafe { RecordedSegments::<true>::new(records, mapper, request, &mut iter) };
        let mut segments = new?;
        let mut count: usize = 0;
        for segment in &mut segments {
            *buffer.get_mut(count).ok_or(Status::Invalid)? = segment;
            count = count.wrapping_add(1);
        }
        segments.outcome.unwrap_or(Ok(())).map(|()| count)
    })?;
    buffer.get(..count).ok_or(Status::Invalid)
}
