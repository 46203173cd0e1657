// SPDX-License-Identifier: GPL-2.0

//! Mapping with the block layer's DMA iterator, which handles every kind of memory and device.

use super::{
    dma::DmaVec,
    state::Recorder,
    Segments, //
};
use crate::{
    bindings,
    block::{
        mq::{
            raw::RequestRef,
            Operations, //
        },
        Status, //
    },
    dma::Segment, //
};
use core::mem::MaybeUninit;

/// An iterator that maps the segments of a request, and records each for unmapping.
///
/// # Invariants
///
/// `recorder` is that of `request`. `iter` has been started on that request, with the recorder's
/// device. It is over the metadata if `IS_METADATA`, and otherwise over the data.
pub(super) struct RecordedSegments<'a, 'r, T, const IS_METADATA: bool> {
    recorder: &'a mut Recorder<'r>,
    request: RequestRef<'a, T>,
    iter: &'a mut bindings::blk_dma_iter,
    /// The segment that was mapped when `iter` was started, until it has been returned.
    first: Option<Segment>,
    /// `None` until the iteration has ended, and then whether all segments were mapped.
    outcome: Option<Result<(), Status>>,
}

impl<'a, 'r, T: Operations, const IS_METADATA: bool> RecordedSegments<'a, 'r, T, IS_METADATA> {
    /// Maps the first segment. `iter` is only storage, which is too large to be moved around.
    ///
    /// # Safety
    ///
    /// `recorder` must be that of `request`, which must have data. If `IS_METADATA`, it must have
    /// metadata that is [fit for the iterator](RequestRef::metadata_fits_dma_iter).
    #[inline]
    pub(super) unsafe fn start(
        recorder: &'a mut Recorder<'r>,
        request: RequestRef<'a, T>,
        iter: &'a mut MaybeUninit<bindings::blk_dma_iter>,
    ) -> Result<Self, Status> {
        *iter = MaybeUninit::zeroed();
        // SAFETY: The structure holds only integers, booleans and pointers, for which zero is
        // valid.
        let iter = unsafe { iter.assume_init_mut() };
        let (dev, mut iova) = (recorder.dma().mapper.dev, Default::default());
        let start = if IS_METADATA {
            bindings::blk_rq_integrity_dma_map_iter_start
        } else {
            bindings::blk_rq_dma_map_iter_start
        };
        // SAFETY: The caller passes a request that has such a buffer, and a mapper keeps its device
        // bound.
        let is_mapped = unsafe { start(request.as_raw(), dev, &mut iova, iter) };
        // INVARIANT: The iterator was started above, and the caller passes the request's recorder.
        let mut this = Self {
            recorder,
            request,
            iter,
            first: None,
            outcome: None,
        };
        if !is_mapped {
            // The request has a buffer, so finding no segment is an error too.
            return this.status().and(Err(Status::IoError));
        }
        this.first = Some(this.current().segment());
        // SAFETY: `iova` is a local, which starting the iterator has initialised.
        if unsafe { bindings::blk_rq_dma_map_coalesce(&mut iova) } {
            let (len, is_mmio) = (this.iter.len, this.is_mmio());
            // SAFETY: A coalesced mapping has the whole buffer, of `len` bytes, linked in `iova`.
            unsafe { this.recorder.set_iova(iova, len, is_mmio) };
            this.outcome = Some(Ok(()));
        } else {
            this.record()?;
        }
        Ok(this)
    }

    /// Returns the only segment, if the iterator has joined the buffer into one and is unused.
    pub(super) fn coalesced(&self) -> Option<Segment> {
        self.first.filter(|_| self.outcome.is_some())
    }

    /// Returns why the iteration has ended early, if it has.
    pub(super) fn outcome(&self) -> Result<(), Status> {
        self.outcome.unwrap_or(Ok(()))
    }

    fn current(&self) -> DmaVec {
        DmaVec {
            address: self.iter.addr,
            len: self.iter.len,
        }
    }

    /// Returns whether the buffer is peer-to-peer memory that is mapped through the host bridge.
    fn is_mmio(&self) -> bool {
        self.iter.p2pdma.map == bindings::pci_p2pdma_map_type_PCI_P2PDMA_MAP_THRU_HOST_BRIDGE
    }

    /// Records the mapping that `iter` has just made. If that fails, unmaps it.
    #[inline]
    fn record(&mut self) -> Result<Segment, Status> {
        let (vec, is_mmio) = (self.current(), self.is_mmio());
        // Peer-to-peer memory that is reached by its bus address has no mapping to undo.
        if self.iter.p2pdma.map != bindings::pci_p2pdma_map_type_PCI_P2PDMA_MAP_BUS_ADDR {
            // SAFETY: Both callers call this once for each mapping of `iter`. By the type
            // invariants that is of the request's memory, with the recorder's device and direction.
            unsafe { self.recorder.push(vec, is_mmio) }?;
        }
        Ok(vec.segment())
    }

    /// Converts the status of the block layer's iterator.
    #[inline(always)]
    fn status(&self) -> Result<(), Status> {
        // SAFETY: A mapper keeps its device bound, and so valid.
        let has_iommu = || unsafe { bindings::use_dma_iommu(self.recorder.dma().mapper.dev) };
        match self.iter.status {
            bindings::BLK_STS_OK => Ok(()),
            // Without an IOMMU, nothing has run out. The device can only use bounce buffers, which
            // peer-to-peer memory cannot have, so the request would be retried for ever.
            bindings::BLK_STS_RESOURCE
                if cfg!(CONFIG_PCI_P2PDMA) && self.is_mmio() && !has_iommu() =>
            {
                Err(Status::Invalid)
            }
            bindings::BLK_STS_RESOURCE => Err(Status::Resource),
            bindings::BLK_STS_INVAL => Err(Status::Invalid),
            _ => Err(Status::IoError),
        }
    }
}

impl<T: Operations, const IS_METADATA: bool> Iterator for RecordedSegments<'_, '_, T, IS_METADATA> {
    type Item = Segment;

    #[inline]
    fn next(&mut self) -> Option<Segment> {
        if self.first.is_some() || self.outcome.is_some() {
            return self.first.take();
        }
        let next = if IS_METADATA {
            bindings::blk_rq_integrity_dma_map_iter_next
        } else {
            bindings::blk_rq_dma_map_iter_next
        };
        let (request, dev) = (self.request.as_raw(), self.recorder.dma().mapper.dev);
        // SAFETY: By the type invariants `iter` was started on this buffer of the request, with
        // this device. It has not ended, since `outcome` is `None`.
        if !unsafe { next(request, dev, self.iter) } {
            self.outcome = Some(self.status());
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

impl<T: Operations> Segments for &mut RecordedSegments<'_, '_, T, false> {}
