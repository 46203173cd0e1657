// SPDX-License-Identifier: GPL-2.0

//! Mapping a request's integrity buffer, which holds the metadata of its blocks.

use super::{
    map_range,
    DmaState,
    Mapper,
    PhysRange, //
};
use crate::{
    bindings,
    block::Status,
    compat::bi_offset,
    dma::Segment, //
};
use core::ptr::NonNull;

/// The mappings of a request that has both data and metadata.
///
/// Few disks have metadata, so requests have no room for this. It is allocated from the mapper.
///
/// # Invariants
///
/// The record is an element of a mapper's `integrity` pool. It is followed by `count` segments,
/// each of which is a live mapping from `map_range`.
#[repr(C)]
pub(super) struct IntegrityRecord {
    /// The mappings of the data.
    data: DmaState,
    /// The mappings of metadata in peer-to-peer memory, which has no `segments`.
    #[cfg(CONFIG_PCI_P2PDMA)]
    peer: DmaState,
    count: usize,
    segments: [Segment; 0],
}

impl IntegrityRecord {
    /// Allocates a record of `segments`, and moves the mappings of the data into it.
    ///
    /// # Safety
    ///
    /// `segments` must be live mappings from `map_range`.
    pub(super) unsafe fn new(
        mapper: &Mapper,
        data: &mut DmaState,
        segments: &[Segment],
    ) -> Result<NonNull<Self>, Status> {
        let count = segments.len();
        if count > mapper.integrity_len.into() {
            return Err(Status::Invalid);
        }
        let this = mapper.integrity.alloc().ok_or(Status::Resource)?;
        let record = Self {
            data: core::mem::replace(data, DmaState::EMPTY),
            #[cfg(CONFIG_PCI_P2PDMA)]
            peer: DmaState::EMPTY,
            count,
            segments: [],
        };
        // INVARIANT: The caller passes live mappings, which are copied behind the record.
        // SAFETY: The element was just allocated. By the invariants of `Mapper` it has room for a
        // record and `integrity_len` segments, and `count` is no more than that.
        unsafe {
            this.write(record);
            let first = (&raw mut (*this.as_ptr()).segments).cast::<Segment>();
            first.copy_from_nonoverlapping(segments.as_ptr(), count);
        }
        Ok(this)
    }

    /// Unmaps the metadata and the data, and frees the record.
    ///
    /// This is out of line, so that unmapping a request without metadata needs less stack.
    ///
    /// # Safety
    ///
    /// The caller must own `request` and `this`, and must not use `this` again. `mapper` must have
    /// allocated the record, and made its mappings for `request`.
    #[inline(never)]
    pub(super) unsafe fn release(
        this: NonNull<Self>,
        mapper: &Mapper,
        request: *mut bindings::request,
    ) {
        let raw = this.as_ptr();
        // SAFETY: The caller owns the record, which by the type invariant `count` segments follow.
        let segments = unsafe {
            core::slice::from_raw_parts((&raw const (*raw).segments).cast(), (*raw).count)
        };
        // SAFETY: By the type invariant the segments are live mappings. The caller guarantees that
        // `mapper` made them for `request`, and the record is freed below.
        unsafe { unmap(segments, mapper, request) };
        // SAFETY: The caller owns the record and the request, for which `mapper` mapped the data.
        unsafe { (*raw).data.release(mapper, request) };
        // SAFETY: The caller owns the record and the request, for which `mapper` mapped this too.
        #[cfg(CONFIG_PCI_P2PDMA)]
        unsafe {
            (*raw).peer.release(mapper, request)
        };
        // SAFETY: The record is from this pool, and the caller does not use it again.
        unsafe { mapper.integrity.free(this) };
    }
}

/// Collects the mapped segments of an integrity buffer.
///
/// # Invariants
///
/// - The creator of this value owns `request`, and `mapper` is that of its hardware queue.
/// - The first `count` of `segments` are live mappings from `map_range`, for that request.
struct Collector<'a> {
    mapper: &'a Mapper,
    request: *mut bindings::request,
    segments: &'a mut [Segment],
    count: usize,
}

impl Collector<'_> {
    /// Maps `range` as the next segment.
    ///
    /// # Safety
    ///
    /// `range` must be host memory from the request's integrity buffer.
    unsafe fn push(&mut self, range: PhysRange) -> Result<(), Status> {
        let segment = self.segments.get_mut(self.count).ok_or(Status::Invalid)?;
        // SAFETY: By the type invariants the request is owned, so it is valid.
        let direction = unsafe { super::direction_of(self.request) };
        // SAFETY: A mapper keeps its device bound, and the caller passes the request's host memory.
        let address = unsafe { map_range(self.mapper.dev, range, direction) };
        // INVARIANT: The segment is counted only if it has been mapped.
        *segment = Segment {
            address: crate::dma::widen(address.ok_or(Status::Resource)?),
            len: range.len,
        };
        self.count = self.count.wrapping_add(1);
        Ok(())
    }

    /// Maps the metadata of every bio, and merges adjacent vectors. Stops at the first failure.
    fn map_all(&mut self) -> Result<(), Status> {
        // The range that is still growing, and has not been mapped yet.
        let mut pending: Option<PhysRange> = None;
        // SAFETY: By the type invariants the request is owned, so it is valid.
        let mut bio = unsafe { (*self.request).bio };
        while !bio.is_null() {
            // This stays empty if the bio has no metadata.
            let mut iter = bindings::bvec_iter::default();
            // SAFETY: The bios of an owned request are valid.
            let vectors = unsafe { bindings::bio_integrity_vectors(bio, &mut iter) };
            let mut vector = vectors.wrapping_add(iter.bi_idx as usize);
            let (mut skip, mut left) = (bi_offset(&iter), iter.bi_size);
            while left != 0 {
                // SAFETY: The bio's iterator has bytes left, so `vector` is one of its vectors.
                if unsafe { super::bvecs::is_peer_memory((*vector).bv_page) } {
                    return Err(Status::Invalid);
                }
                // SAFETY: `vector` is valid, and `skip` is zero or the iterator's offset into it.
                let next = unsafe { PhysRange::of(self.mapper.pages, vector, skip, left) };
                match &mut pending {
                    // Both are part of one request, whose length has 32 bits, so this cannot wrap.
                    Some(range) if range.is_followed_by(next) => {
                        range.len = range.len.wrapping_add(next.len);
                    }
                    // SAFETY: The range consists of vectors that were checked to be host memory.
                    Some(range) => unsafe { self.push(core::mem::replace(range, next)) }?,
                    None => pending = Some(next),
                }
                (vector, skip, left) = (vector.wrapping_add(1), 0, left.wrapping_sub(next.len));
            }
            // SAFETY: The bio is not null, and the bios of an owned request are valid.
            bio = unsafe { (*bio).bi_next };
        }
        let last = pending.ok_or(Status::Invalid)?;
        // SAFETY: The range consists of vectors that were checked to be host memory.
        unsafe { self.push(last) }
    }
}

/// # Safety
///
/// The caller must own `request`. `segments` must be live mappings that `map_range` made for it
/// with `mapper`'s device, and must not be used again.
unsafe fn unmap(segments: &[Segment], mapper: &Mapper, request: *mut bindings::request) {
    // SAFETY: The caller owns the request, so it is valid.
    let direction = unsafe { super::direction_of(request) };
    for segment in segments {
        let address = segment.address as bindings::dma_addr_t;
        // SAFETY: The caller gives up this live mapping, which `map_range` made with this device,
        // length and direction, and without attributes.
        unsafe {
            bindings::dma_unmap_phys(mapper.dev, address, segment.len as usize, direction, 0)
        };
    }
}

/// Maps the metadata of `request`, adds it to `state`, and returns the part of `buffer` that holds
/// its segments. After a failure, none of the metadata is mapped.
///
/// # Safety
///
/// The caller must own `request`. `state` must be that request's, and `mapper` must be that of its
/// hardware queue.
pub(super) unsafe fn map<'b>(
    state: &mut DmaState,
    mapper: &Mapper,
    request: *mut bindings::request,
    buffer: &'b mut [Segment],
) -> Result<&'b [Segment], Status> {
    #[cfg(CONFIG_PCI_P2PDMA)]
    // SAFETY: The caller owns the request, so it and its bios are valid.
    if unsafe { bindings::blk_rq_integrity_is_p2pdma(request) } {
        // SAFETY: The caller makes the same guarantees.
        return unsafe { map_peer(state, mapper, request, buffer) };
    }

    // INVARIANT: The caller owns the request and passes its mapper. Nothing is mapped yet.
    let mut collector = Collector {
        mapper,
        request,
        segments: buffer,
        count: 0,
    };
    let mut result = collector.map_all();
    let count = collector.count;
    let segments = buffer.get(..count).unwrap_or_default();

    if result.is_ok() && !mapper.needs_no_unmap() {
        // SAFETY: By the invariants of `Collector` these are live mappings of the request, and the
        // caller passes that request's state and mapper.
        result = unsafe { state.record_metadata(mapper, segments) }.map(drop);
    }
    if let Err(status) = result {
        // SAFETY: By the invariants of `Collector` these are live mappings of the request. They
        // have not been recorded, so nothing else will unmap them.
        unsafe { unmap(segments, mapper, request) };
        return Err(status);
    }
    Ok(segments)
}

/// Like [`map`], for metadata in peer-to-peer memory. Only the block layer's iterator can find the
/// route to that.
///
/// # Safety
///
/// The same as for [`map`].
#[cfg(CONFIG_PCI_P2PDMA)]
#[inline(never)]
unsafe fn map_peer<'b>(
    state: &mut DmaState,
    mapper: &Mapper,
    request: *mut bindings::request,
    buffer: &'b mut [Segment],
) -> Result<&'b [Segment], Status> {
    // SAFETY: There are no segments, and the caller passes the request's mapper.
    let record = unsafe { state.record_metadata(mapper, &[]) }?;
    // SAFETY: `state` owns the new record, and is borrowed exclusively.
    let peer = unsafe { &mut (*record.as_ptr()).peer };
    // SAFETY: The caller owns the request and passes its mapper. A new record's `peer` is empty.
    let result = unsafe { super::generic::map_metadata(peer, mapper, request, buffer) };
    if result.is_err() {
        // SAFETY: The caller owns the request, for which `mapper` has just filled `peer`.
        unsafe { peer.release(mapper, request) };
    }
    result
}
