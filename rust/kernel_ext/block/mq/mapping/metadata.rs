// SPDX-License-Identifier: GPL-2.0

//! Mapping the metadata of a request's blocks.
//!
//! Few disks have any, so a request has no room of its own for these records.

use super::{
    map_piece,
    Mapper,
    Piece,
    Undo, //
};
use crate::{
    bindings,
    block::Status,
    dma::Segment, //
};
use core::ops::Deref;

/// The most segments that the metadata of a request can have.
pub const MAX_METADATA_SEGMENTS: usize = 15;

/// The segments of some metadata.
///
/// # Invariants
///
/// Each of the first `count` was mapped with `map_piece`.
#[derive(Clone, Copy)]
pub(in crate::block::mq) struct Mapped {
    count: usize,
    segments: [Segment; MAX_METADATA_SEGMENTS],
}

impl Deref for Mapped {
    type Target = [Segment];

    fn deref(&self) -> &[Segment] {
        self.segments.get(..self.count).unwrap_or_default()
    }
}

impl Mapped {
    /// # Safety
    ///
    /// The caller must own `request`, and `run` must be ordinary memory from its metadata.
    unsafe fn push(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        run: Piece,
    ) -> Result<(), Status> {
        let place = self.segments.get_mut(self.count).ok_or(Status::Invalid)?;
        // SAFETY: By the caller's promise, and the device is bound.
        let address = unsafe { map_piece(mapper.dev, run, bindings::rq_dma_dir(request)) };
        let address = crate::dma::widen(address.ok_or(Status::Resource)?);
        // INVARIANT: Mapped above.
        *place = Segment {
            address,
            len: run.len,
        };
        self.count = self.count.wrapping_add(1);
        Ok(())
    }

    /// Maps each run of neighbours, until one cannot be had.
    ///
    /// # Safety
    ///
    /// The caller must own `request`.
    unsafe fn fill(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
    ) -> Result<(), Status> {
        let mut run: Option<Piece> = None;
        // SAFETY: The bios of an owned request are valid. The iterator of a bio's metadata says
        // where among its vectors that starts and ends. Each run is made of such pieces, and is
        // part of memory, so no sum wraps.
        unsafe {
            let mut bio = (*request).bio;
            while !bio.is_null() {
                let mut iter = bindings::bvec_iter::default();
                let vectors = bindings::bio_integrity_vectors(bio, &mut iter);
                let mut vector = vectors.wrapping_add(iter.bi_idx as usize);
                let (mut skip, mut left) = (iter.bi_offset, iter.bi_size);
                while left != 0 {
                    if bindings::is_pci_p2pdma_page((*vector).bv_page) {
                        return Err(Status::Invalid);
                    }
                    let next = Piece::of(vector, skip, left);
                    match &mut run {
                        Some(run) if run.is_followed_by(next) => {
                            run.len = run.len.wrapping_add(next.len)
                        }
                        _ => run
                            .replace(next)
                            .map_or(Ok(()), |it| self.push(mapper, request, it))?,
                    }
                    (vector, skip, left) = (vector.wrapping_add(1), 0, left.wrapping_sub(next.len));
                }
                bio = (*bio).bi_next;
            }
            self.push(mapper, request, run.ok_or(Status::Invalid)?)
        }
    }

    /// # Safety
    ///
    /// The mappings must be live, and made by `mapper` for `request`. They must not be used again.
    pub(super) unsafe fn unmap(&self, mapper: &Mapper, request: *mut bindings::request) {
        for segment in self.iter() {
            let (address, len) = (
                segment.address as bindings::dma_addr_t,
                segment.len as usize,
            );
            // SAFETY: By the type invariant and the caller's promise.
            unsafe {
                bindings::dma_unmap_phys(mapper.dev, address, len, bindings::rq_dma_dir(request), 0)
            };
        }
    }
}

/// What has to be undone for a request with metadata.
pub(super) struct Stash {
    pub(super) metadata: Mapped,
    pub(super) data: Undo,
}

/// Maps the metadata of `request`, and adds it to `undo`. After a failure none of it is mapped.
///
/// # Safety
///
/// The caller must own `request`. `undo` must be its own, and `mapper` must be the one that will
/// release it.
pub(super) unsafe fn map(
    undo: &mut Undo,
    mapper: &Mapper,
    request: *mut bindings::request,
) -> Result<Mapped, Status> {
    // INVARIANT: It is empty.
    let mut mapped = Mapped {
        count: 0,
        segments: [Segment { address: 0, len: 0 }; MAX_METADATA_SEGMENTS],
    };
    // SAFETY: By the caller's promise. What has been mapped is recorded, needs no undoing, or is
    // undone here.
    unsafe {
        let mut result = mapped.fill(mapper, request);
        if result.is_ok() && !mapper.is_direct() {
            result = undo.record_metadata(mapper, mapped);
        }
        result.inspect_err(|_| mapped.unmap(mapper, request))?;
    }
    Ok(mapped)
}
