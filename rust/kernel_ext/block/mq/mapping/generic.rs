// SPDX-License-Identifier: GPL-2.0

//! Mapping through the block layer's iterator, which works on every system.

use super::{
    undo::{
        attributes,
        Record,
        Records, //
    },
    Describe, Lists, Mapper, Scatter, Segments, Undo,
};
use crate::{
    bindings,
    block::Status,
    dma::Segment, //
};

/// The segments of a request, mapped and recorded one by one.
///
/// # Invariants
///
/// `request` stays owned while this exists, and `iter` was started on it with `mapper`'s device.
/// `records` are the request's, and are for the kind of memory that `iter` has found.
struct Recorded<'a> {
    records: &'a mut Records,
    mapper: &'a Mapper,
    request: *mut bindings::request,
    iter: &'a mut bindings::blk_dma_iter,
    /// The segment that starting the iterator mapped, until it is taken.
    first: Option<Segment>,
    /// `None` until the segments end.
    outcome: Option<Result<(), Status>>,
}

impl Recorded<'_> {
    /// Records the mapping that the iterator has just made, or else undoes it.
    #[inline]
    fn record(&mut self) -> Result<Segment, Status> {
        let (address, len) = (self.iter.addr, self.iter.len);
        // A peer's memory that is reached by its bus address was never mapped.
        if self.iter.p2pdma.map != bindings::pci_p2pdma_map_type_PCI_P2PDMA_MAP_BUS_ADDR {
            // SAFETY: It was just mapped with these values, for a request that is owned.
            unsafe {
                if let Err(status) = self.records.push(self.mapper, Record { address, len }) {
                    let (dev, attrs) = (self.mapper.dev, attributes(is_mmio(self.iter)));
                    let direction = bindings::rq_dma_dir(self.request);
                    bindings::dma_unmap_phys(dev, address, len as usize, direction, attrs);
                    return Err(status);
                }
            }
        }
        let address = crate::dma::widen(address);
        Ok(Segment { address, len })
    }
}

impl Iterator for Recorded<'_> {
    type Item = Segment;

    #[inline]
    fn next(&mut self) -> Option<Segment> {
        if self.first.is_some() || self.outcome.is_some() {
            return self.first.take();
        }
        // SAFETY: By the type invariant, and the iterator has not ended.
        if !unsafe { bindings::blk_rq_dma_map_iter_next(self.request, self.mapper.dev, self.iter) }
        {
            self.outcome = Some(check(self.iter.status));
            return None;
        }
        self.record()
            .inspect_err(|&status| self.outcome = Some(Err(status)))
            .ok()
    }
}

impl Segments for &mut Recorded<'_> {}

fn is_mmio(iter: &bindings::blk_dma_iter) -> bool {
    iter.p2pdma.map == bindings::pci_p2pdma_map_type_PCI_P2PDMA_MAP_THRU_HOST_BRIDGE
}

fn check(status: bindings::blk_status_t) -> Result<(), Status> {
    match status {
        bindings::BLK_STS_OK => Ok(()),
        bindings::BLK_STS_RESOURCE => Err(Status::Resource),
        bindings::BLK_STS_INVAL => Err(Status::Invalid),
        _ => Err(Status::IoError),
    }
}

/// # Safety
///
/// The caller must own `request`, which must have data. `undo` must be its own and empty, and
/// `mapper` must be the one that will release it.
#[inline]
pub(super) unsafe fn map<P>(
    undo: &mut Undo,
    mapper: &Mapper,
    request: *mut bindings::request,
    describer: impl Describe<P>,
    pdu: &mut P,
    lists: Lists<'_>,
) -> Result<(), Status> {
    // SAFETY: It consists of integers and pointers.
    let mut iter: bindings::blk_dma_iter = unsafe { core::mem::zeroed() };
    let mut state = bindings::dma_iova_state::default();
    // SAFETY: The request is owned and the device is bound.
    if !unsafe { bindings::blk_rq_dma_map_iter_start(request, mapper.dev, &mut state, &mut iter) } {
        return check(iter.status).and(Err(Status::IoError));
    }

    // SAFETY: Starting the iterator has set the state.
    if unsafe { bindings::blk_rq_dma_map_coalesce(&mut state) } {
        // SAFETY: The IOMMU has linked the whole buffer into one range.
        unsafe { undo.record_range(state, iter.len, is_mmio(&iter)) };
        let (address, len) = (crate::dma::widen(iter.addr), iter.len);
        return super::describe_whole(describer, pdu, Segment { address, len }, lists);
    }

    undo.record_several(is_mmio(&iter), |records| {
        // INVARIANT: Started above.
        let mut segments = Recorded {
            records,
            mapper,
            request,
            iter: &mut iter,
            first: None,
            outcome: None,
        };
        segments.first = Some(segments.record()?);
        // SAFETY: The request is valid.
        let scatter = unsafe { Scatter::of(request) };
        let result = describer.many(pdu, scatter, &mut segments, lists);
        segments.outcome.unwrap_or(Ok(())).and(result)
    })
}
