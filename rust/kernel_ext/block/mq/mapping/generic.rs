// SPDX-License-Identifier: GPL-2.0

//! Mapping through the block layer's iterator, which works on every system.

use super::{
    Describe,
    Lists,
    Mapper,
    MAX_SEGMENTS, //
};
use crate::{
    bindings,
    block::Status,
    dma::Segment, //
};
use core::{
    mem::MaybeUninit,
    ptr::NonNull, //
};

/// A mapping that has to be undone.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    address: bindings::dma_addr_t,
    len: u32,
}

/// So many records need no allocation.
const INLINE: usize = 2;

/// Room for the other records of the longest request.
pub(super) type Overflow = [MaybeUninit<Record>; MAX_SEGMENTS - INLINE];

/// What has to be undone for one request.
///
/// # Invariants
///
/// - The first `count` records, `inline` and then `overflow`, are live mappings made with `attrs`.
/// - `overflow` is `None` or an allocation from the mapper that this value owns.
/// - If `iova_len` is not zero, that many bytes are linked in `iova`, with `attrs`.
#[repr(C)]
pub(super) struct Undo {
    count: u16,
    iova_len: u32,
    attrs: usize,
    inline: [Record; INLINE],
    overflow: Option<NonNull<Overflow>>,
    iova: bindings::dma_iova_state,
}

impl Undo {
    pub(super) fn new() -> Self {
        // INVARIANT: Nothing is recorded.
        Self {
            count: 0,
            iova_len: 0,
            attrs: 0,
            inline: Default::default(),
            overflow: None,
            iova: Default::default(),
        }
    }

    /// # Safety
    ///
    /// Nothing may be recorded yet, and this must be a live mapping made with no attributes.
    #[inline(always)]
    pub(super) unsafe fn record_only(&mut self, address: bindings::dma_addr_t, len: u32) {
        // INVARIANT: By the caller's promise.
        (self.inline[0], self.count, self.attrs) = (Record { address, len }, 1, 0);
    }

    /// Returns the place for record `index`, which is allocated if need be.
    #[inline]
    fn place(&mut self, mapper: &Mapper, index: usize) -> Result<*mut Record, Status> {
        let Some(index) = index.checked_sub(INLINE) else {
            return self
                .inline
                .get_mut(index)
                .map(core::ptr::from_mut)
                .ok_or(Status::IoError);
        };
        if self.overflow.is_none() {
            // INVARIANT: It is from the mapper.
            self.overflow = mapper.overflow.alloc();
        }
        // SAFETY: It is ours by the type invariants, and any bytes are valid for it.
        let overflow = unsafe { self.overflow.ok_or(Status::Resource)?.as_mut() };
        overflow
            .get_mut(index)
            .map(MaybeUninit::as_mut_ptr)
            .ok_or(Status::IoError)
    }

    /// # Safety
    ///
    /// The caller must own `request`, for which `mapper` made what is recorded.
    #[inline]
    pub(super) unsafe fn release(&mut self, mapper: &Mapper, request: *mut bindings::request) {
        if self.count == 0 && self.iova_len == 0 {
            return;
        }
        let (dev, attrs) = (mapper.dev, self.attrs);
        // INVARIANT: Each thing is forgotten as it is undone.
        // SAFETY: By the type invariants and the caller's promise, all that is undone is live,
        // and was mapped with this device, direction and attributes.
        unsafe {
            let direction = bindings::rq_dma_dir(request);
            let iova_len = core::mem::take(&mut self.iova_len) as usize;
            if iova_len != 0 {
                bindings::dma_iova_destroy(dev, &mut self.iova, iova_len, direction, attrs);
            }
            for index in 0..usize::from(core::mem::take(&mut self.count)) {
                if let Ok(record) = self.place(mapper, index) {
                    let Record { address, len } = *record;
                    bindings::dma_unmap_phys(dev, address, len as usize, direction, attrs);
                }
            }
            if let Some(overflow) = self.overflow.take() {
                mapper.overflow.free(overflow);
            }
        }
    }
}

/// The segments of a request, mapped and recorded one by one.
///
/// # Invariants
///
/// `request` stays owned while this exists, and `iter` was started on it with `mapper`'s device.
struct Segments<'a> {
    undo: &'a mut Undo,
    mapper: &'a Mapper,
    request: *mut bindings::request,
    iter: &'a mut bindings::blk_dma_iter,
    /// The segment that starting the iterator mapped, until it is taken.
    first: Option<Segment>,
    /// `None` until the segments end.
    outcome: Option<Result<(), Status>>,
}

impl Segments<'_> {
    /// Records the mapping that the iterator has just made, or else undoes it.
    #[inline]
    fn record(&mut self) -> Result<Segment, Status> {
        let (address, len) = (self.iter.addr, self.iter.len);
        // A peer's memory that is reached by its bus address was never mapped.
        if self.iter.p2pdma.map != bindings::pci_p2pdma_map_type_PCI_P2PDMA_MAP_BUS_ADDR {
            match self.undo.place(self.mapper, self.undo.count.into()) {
                // SAFETY: The place is valid for writes.
                Ok(place) => unsafe { place.write(Record { address, len }) },
                Err(status) => {
                    let (dev, attrs) = (self.mapper.dev, self.undo.attrs);
                    // SAFETY: It was just mapped with these values, for a request that is owned.
                    unsafe {
                        let direction = bindings::rq_dma_dir(self.request);
                        bindings::dma_unmap_phys(dev, address, len as usize, direction, attrs);
                    }
                    return Err(status);
                }
            }
            // INVARIANT: The record was written above.
            self.undo.count = self.undo.count.saturating_add(1);
        }
        let address = crate::dma::widen(address);
        Ok(Segment { address, len })
    }
}

impl Iterator for Segments<'_> {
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
pub(super) unsafe fn map<D: Describe>(
    undo: &mut Undo,
    mapper: &Mapper,
    request: *mut bindings::request,
    describer: &D,
    lists: &mut Lists<'_>,
) -> Result<D::Output, Status> {
    // SAFETY: It consists of integers and pointers.
    let mut iter: bindings::blk_dma_iter = unsafe { core::mem::zeroed() };
    // SAFETY: The request is owned and the device is bound.
    if !unsafe {
        bindings::blk_rq_dma_map_iter_start(request, mapper.dev, &mut undo.iova, &mut iter)
    } {
        return check(iter.status).and(Err(Status::IoError));
    }
    undo.attrs = match iter.p2pdma.map {
        bindings::pci_p2pdma_map_type_PCI_P2PDMA_MAP_THRU_HOST_BRIDGE => {
            bindings::DMA_ATTR_MMIO as usize
        }
        _ => 0,
    };

    // SAFETY: Starting the iterator has set the state.
    if unsafe { bindings::blk_rq_dma_map_coalesce(&mut undo.iova) } {
        // INVARIANT: The IOMMU has linked the whole buffer into one range.
        undo.iova_len = iter.len;
        let (address, len) = (crate::dma::widen(iter.addr), iter.len);
        return describer.one(Segment { address, len }, lists);
    }

    // INVARIANT: Started above.
    let mut segments = Segments {
        undo,
        mapper,
        request,
        iter: &mut iter,
        first: None,
        outcome: None,
    };
    segments.first = Some(segments.record()?);
    // SAFETY: The request is valid.
    let count = unsafe { (*request).nr_phys_segments };
    let result = describer.many(count, &mut segments, lists);
    segments.outcome.unwrap_or(Ok(())).and(result)
}
