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
/// - `iter` was started on that request, with `mapper`'s device.
/// - `records` will become the request's, and is for the kind of memory that `iter` has found.
struct RecordedSegments<'a> {
    records: &'a mut DmaVecs,
    mapper: &'a Mapper,
    request: *mut bindings::request,
    iter: &'a mut bindings::blk_dma_iter,
    /// The segment that was mapped when `iter` was started, until it has been returned.
    first: Option<Segment>,
    /// `None` until the iteration has ended, and then whether all segments were mapped.
    outcome: Option<Result<(), Status>>,
}

impl RecordedSegments<'_> {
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
                let direction = unsafe { bindings::rq_dma_dir(self.request) };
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

impl Iterator for RecordedSegments<'_> {
    type Item = Segment;

    #[inline]
    fn next(&mut self) -> Option<Segment> {
        if self.first.is_some() || self.outcome.is_some() {
            return self.first.take();
        }
        // SAFETY: By the type invariants `iter` was started on this request and device. It has not
        // ended, since `outcome` is `None`.
        if !unsafe { bindings::blk_rq_dma_map_iter_next(self.request, self.mapper.dev, self.iter) }
        {
            self.outcome = Some(check(self.iter.status));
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

impl Segments for &mut RecordedSegments<'_> {}

/// Returns whether `iter` is over peer-to-peer memory that is mapped through the host bridge.
fn is_mmio(iter: &bindings::blk_dma_iter) -> bool {
    iter.p2pdma.map == bindings::pci_p2pdma_map_type_PCI_P2PDMA_MAP_THRU_HOST_BRIDGE
}

/// Converts the status of the block layer's iterator.
fn check(status: bindings::blk_status_t) -> Result<(), Status> {
    match status {
        bindings::BLK_STS_OK => Ok(()),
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
        check(iter.status)?;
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
        // INVARIANT: The iterator was started above, and the records are for its kind of memory.
        let mut segments = RecordedSegments {
            records,
            mapper,
            request,
            iter: &mut iter,
            first: None,
            outcome: None,
        };
        segments.first = Some(segments.record()?);
        // SAFETY: The caller owns the request.
        let layout = unsafe { BufferLayout::of(request) };
        let result = describer.scattered(pdu, layout, &mut segments, pool);
        // A failure to map takes precedence, since it may be what made the description fail.
        segments.outcome.unwrap_or(Ok(())).and(result)
    })
}
