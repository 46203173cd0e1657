// SPDX-License-Identifier: GPL-2.0

//! The DMA mappings of a request, and the lists that describe them to the device.
//!
//! All that is needed to undo them is recorded on the host's side. Nothing is read back from memory
//! that the device can write.

mod direct;
mod generic;
mod linked;
mod lists;
mod metadata;
mod undo;
mod vectors;

use crate::{
    bindings,
    block::Status,
    dma::{
        Pool,
        Segment, //
    },
    mempool::MemPool,
    numa::Node,
    pci::Binding,
};
use direct::Walk;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use lists::HeldLists;
pub use lists::{
    List,
    ListSize,
    Lists,
    MAX_LISTS, //
};
use metadata::Stash;
pub use metadata::MAX_METADATA_SEGMENTS;
use undo::{
    Overflow,
    Record,
    Undo, //
};
use vectors::{
    Piece,
    Vectors, //
};

/// The most segments that a request can have.
pub const MAX_SEGMENTS: usize = 256;

/// How a buffer lies in memory.
#[derive(Clone, Copy)]
pub struct Scatter {
    /// Its length.
    pub bytes: u32,
    /// The most segments that are left once contiguous ones are merged.
    pub segments: u16,
    /// The address bits that are set where it breaks off or resumes.
    pub gap_mask: usize,
}

impl Scatter {
    /// # Safety
    ///
    /// The caller must own `request`.
    #[inline(always)]
    unsafe fn of(request: *mut bindings::request) -> Self {
        // SAFETY: By the caller's promise.
        unsafe {
            Self {
                bytes: (*request).__data_len,
                segments: (*request).nr_phys_segments,
                gap_mask: bindings::req_phys_gap_mask(request),
            }
        }
    }
}

/// The segments of a buffer, each of which is mapped when it is taken.
pub trait Segments: Iterator<Item = Segment> {
    /// Takes the next segment if it is `len` bytes long, and returns its address.
    ///
    /// This is a short cut, which may decline at any time.
    #[inline(always)]
    fn next_of_len(&mut self, _len: u32) -> Option<u64> {
        None
    }
}

impl Segments for core::iter::Once<Segment> {}

/// Puts a mapped buffer in a device's terms, in a PDU of type `P`.
///
/// If a mapping fails the segments end early or have a hole, and the description is not used.
pub trait Describe<P>: Copy {
    /// Describes a buffer that is contiguous on the bus, or returns false if that takes a list.
    fn one(self, pdu: &mut P, segment: Segment) -> bool;

    /// Describes any buffer.
    fn many(
        self,
        pdu: &mut P,
        scatter: Scatter,
        segments: impl Segments,
        lists: Lists<'_>,
    ) -> Result<(), Status>;
}

/// Describes a buffer that is contiguous on the bus.
#[inline(always)]
fn describe_whole<P>(
    describer: impl Describe<P>,
    pdu: &mut P,
    segment: Segment,
    lists: Lists<'_>,
) -> Result<(), Status> {
    if describer.one(pdu, segment) {
        return Ok(());
    }
    describe_with_list(describer, pdu, segment, lists)
}

#[inline(never)]
fn describe_with_list<P>(
    describer: impl Describe<P>,
    pdu: &mut P,
    segment: Segment,
    lists: Lists<'_>,
) -> Result<(), Status> {
    let scatter = Scatter {
        bytes: segment.len,
        segments: 1,
        gap_mask: 0,
    };
    describer.many(pdu, scatter, core::iter::once(segment), lists)
}

/// What one hardware queue maps with.
///
/// # Invariants
///
/// - `dev` is the device of `binding`.
/// - If `direct` is set, a mapping needs undoing only once `dma_dev_need_sync` is true.
pub struct Mapper {
    dev: *mut bindings::device,
    direct: bool,
    small: Pool,
    large: Pool,
    overflow: MemPool<Overflow>,
    stashes: MemPool<Stash>,
    binding: Arc<Binding>,
}

// SAFETY: The DMA API can be used from any thread, and the other fields are `Send`.
unsafe impl Send for Mapper {}
// SAFETY: As above, and the other fields are `Sync`.
unsafe impl Sync for Mapper {}

impl Mapper {
    pub(super) fn new(binding: &Arc<Binding>, node: Node, reserved_lists: usize) -> Result<Self> {
        let dev = binding.raw_device();
        let pool = |size: ListSize, count| Pool::new(binding, node, size.bytes(), count);
        // INVARIANT: This rules out a translating IOMMU, a device that is not coherent, known
        // bouncing and DMA debugging. Only an unforeseen bounce can change the answer, and that
        // turns `dma_dev_need_sync` true for good.
        // SAFETY: The device is bound.
        let direct = unsafe {
            !bindings::dma_need_unmap(dev) && bindings::dma_max_mapping_size(dev) == usize::MAX
        };
        Ok(Self {
            dev,
            direct,
            small: pool(ListSize::Small, reserved_lists.min(1))?,
            large: pool(ListSize::Large, reserved_lists.min(MAX_LISTS))?,
            overflow: MemPool::new(node)?,
            stashes: MemPool::new(node)?,
            binding: binding.clone(),
        })
    }

    pub(super) fn binding(&self) -> &Binding {
        &self.binding
    }

    /// Tells whether every mapping made so far can be left alone when its request ends.
    #[inline(always)]
    fn is_direct(&self) -> bool {
        // SAFETY: The device is valid by the type invariant.
        self.direct && !unsafe { bindings::dma_dev_need_sync(self.dev) }
    }
}

/// # Safety
///
/// `dev` must be bound, and `piece` must be ordinary memory that belongs to an owned request.
#[inline(always)]
unsafe fn map_piece(
    dev: *mut bindings::device,
    piece: Piece,
    direction: bindings::dma_data_direction,
) -> Option<bindings::dma_addr_t> {
    // SAFETY: By the caller's promise.
    unsafe {
        let address = bindings::dma_map_phys(dev, piece.phys, piece.len as usize, direction, 0);
        (bindings::dma_mapping_error(dev, address) == 0).then_some(address)
    }
}

/// What a request holds of its queue's [`Mapper`]. It is empty between I/Os.
// In this order, one cache line tells whether it is empty.
#[repr(C)]
pub(super) struct Mapping {
    undo: Undo,
    lists: HeldLists,
}

impl Mapping {
    pub(super) fn new() -> Self {
        Self {
            undo: Undo::EMPTY,
            lists: HeldLists::new(),
        }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.undo.is_empty() && self.lists.is_empty()
    }

    /// # Safety
    ///
    /// `mapper` must be the one that this mapping is used with until it has been released.
    #[inline(always)]
    pub(super) unsafe fn lists<'a>(&'a mut self, mapper: &'a Mapper) -> Lists<'a> {
        // SAFETY: By the caller's promise.
        unsafe { Lists::new(&mut self.lists, mapper) }
    }

    /// # Safety
    ///
    /// The caller must own `request`. This must be its mapping, and `mapper` must be that of its
    /// queue.
    #[inline(always)]
    pub(super) unsafe fn map<P>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: impl Describe<P>,
        pdu: &mut P,
    ) -> Result<(), Status> {
        // SAFETY: Each call below needs no more than the caller promises and what has been checked
        // before it.
        unsafe {
            if !bindings::blk_rq_has_data(request) {
                return Err(Status::Invalid);
            }
            let (page, whole) = vectors::first(request);
            if bindings::is_pci_p2pdma_page(page) {
                return self.map_generic(mapper, request, describer, pdu);
            }
            let Some(piece @ Piece { len, .. }) = whole else {
                return if mapper.is_direct() {
                    self.map_direct(mapper, request, describer, pdu)
                } else {
                    self.map_linked(mapper, request, describer, pdu)
                };
            };

            let address = map_piece(mapper.dev, piece, bindings::rq_dma_dir(request))
                .ok_or(Status::Resource)?;
            if !mapper.is_direct() {
                self.release(mapper, request);
                self.undo.record_one(Record { address, len });
            }
            let address = crate::dma::widen(address);
            describe_whole(describer, pdu, Segment { address, len }, self.lists(mapper))
        }
    }

    /// # Safety
    ///
    /// As for [`Self::map_linked`], and the mapper must be direct.
    #[inline(never)]
    unsafe fn map_direct<P>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: impl Describe<P>,
        pdu: &mut P,
    ) -> Result<(), Status> {
        let mut gave_up = false;
        // SAFETY: Each call needs no more than the caller promises.
        let result = unsafe {
            let walk = Walk::new(mapper, request, &mut gave_up);
            describer.many(pdu, Scatter::of(request), walk, self.lists(mapper))
        };
        // If a mapping bounced, the mapper is no longer direct, and the next attempt goes elsewhere.
        if gave_up {
            return Err(Status::Resource);
        }
        result
    }

    /// # Safety
    ///
    /// As for [`Self::map_generic`], and the data must be in ordinary memory.
    #[inline(never)]
    unsafe fn map_linked<P>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: impl Describe<P>,
        pdu: &mut P,
    ) -> Result<(), Status> {
        // SAFETY: By the caller's promise. The mapping is empty after the release.
        unsafe {
            self.release(mapper, request);
            match linked::map(&mut self.undo, mapper, request) {
                Some(segment) => describe_whole(describer, pdu, segment, self.lists(mapper)),
                None => self.map_generic(mapper, request, describer, pdu),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::map`], and the request must have data.
    #[inline(never)]
    unsafe fn map_generic<P>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: impl Describe<P>,
        pdu: &mut P,
    ) -> Result<(), Status> {
        // SAFETY: By the caller's promise. The mapping is empty after the release.
        unsafe {
            self.release(mapper, request);
            let lists = Lists::new(&mut self.lists, mapper);
            generic::map(&mut self.undo, mapper, request, describer, pdu, lists)
        }
    }

    /// # Safety
    ///
    /// As for [`Self::map`].
    pub(super) unsafe fn map_metadata(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
    ) -> Result<metadata::Mapped, Status> {
        // SAFETY: By the caller's promise.
        unsafe { metadata::map(&mut self.undo, mapper, request) }
    }

    /// Undoes the mappings and frees the lists.
    ///
    /// # Safety
    ///
    /// The caller must own `request`. This must be its mapping, made with `mapper`.
    #[inline(always)]
    pub(super) unsafe fn release(&mut self, mapper: &Mapper, request: *mut bindings::request) {
        // SAFETY: By the caller's promise.
        unsafe {
            if !self.undo.is_empty() {
                self.undo.release(mapper, request);
            }
            if !self.lists.is_empty() {
                self.lists.release(mapper);
            }
        }
    }
}
