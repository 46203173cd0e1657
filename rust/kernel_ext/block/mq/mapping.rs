// SPDX-License-Identifier: GPL-2.0

//! The DMA mappings of a request, and the lists that describe them to the device.
//!
//! All that is needed to undo them is recorded on the host's side. Nothing is read back from memory
//! that the device can write.

mod direct;
mod generic;
mod lists;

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
use generic::{
    Overflow,
    Undo, //
};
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

/// The most segments that a request can have.
pub const MAX_SEGMENTS: usize = 256;

/// Puts a mapped buffer in a device's terms.
///
/// If a mapping fails the segments end early, and the result is discarded along with its lists.
/// The buffer may then be described a second time.
pub trait Describe {
    /// What goes in the command.
    type Output;

    /// Describes a buffer that is contiguous on the bus.
    fn one(&self, segment: Segment, lists: &mut Lists<'_>) -> Result<Self::Output, Status>;

    /// Describes a buffer that has at most `count` segments once contiguous ones are merged.
    fn many(
        &self,
        count: u16,
        segments: impl Iterator<Item = Segment>,
        lists: &mut Lists<'_>,
    ) -> Result<Self::Output, Status>;
}

/// What one hardware queue maps with.
///
/// # Invariants
///
/// - `dev` is the device of `binding`.
/// - If `direct` is set, a mapping needs undoing only once `dma_dev_need_sync` is true.
pub(super) struct Mapper {
    dev: *mut bindings::device,
    direct: bool,
    small: Pool,
    large: Pool,
    overflow: MemPool<Overflow>,
    binding: Arc<Binding>,
}

// SAFETY: The DMA API can be used from any thread, and the other fields are `Send`.
unsafe impl Send for Mapper {}
// SAFETY: As above, and the other fields are `Sync`.
unsafe impl Sync for Mapper {}

impl Mapper {
    pub(super) fn new(binding: &Arc<Binding>, node: Node, reserved_lists: usize) -> Result<Self> {
        let dev = binding.raw_device();
        let pool =
            |name, size: ListSize, count| Pool::new(name, binding, node, size.bytes(), count);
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
            small: pool(c"small lists", ListSize::Small, reserved_lists.min(1))?,
            large: pool(
                c"large lists",
                ListSize::Large,
                reserved_lists.min(MAX_LISTS),
            )?,
            overflow: MemPool::new(node)?,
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

    /// # Safety
    ///
    /// `len` bytes at `phys` must be ordinary memory that belongs to an owned request.
    #[inline(always)]
    unsafe fn map_phys(
        &self,
        phys: bindings::phys_addr_t,
        len: u32,
        direction: bindings::dma_data_direction,
    ) -> Option<bindings::dma_addr_t> {
        // SAFETY: The device is bound by the type invariant, and the caller vouches for the memory.
        unsafe {
            let address = bindings::dma_map_phys(self.dev, phys, len as usize, direction, 0);
            (bindings::dma_mapping_error(self.dev, address) == 0).then_some(address)
        }
    }
}

/// What a request holds of its queue's [`Mapper`]. It is empty between I/Os.
#[repr(C)]
pub(super) struct Mapping {
    /// False only if there is nothing to release, so that most requests touch no more than this.
    in_use: bool,
    lists: HeldLists,
    undo: Undo,
}

impl Mapping {
    pub(super) fn new() -> Self {
        Self {
            in_use: false,
            lists: HeldLists::new(),
            undo: Undo::new(),
        }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        !self.in_use
    }

    /// # Safety
    ///
    /// `mapper` must be the one that this mapping is used with until it has been released.
    #[inline(always)]
    pub(super) unsafe fn lists<'a>(&'a mut self, mapper: &'a Mapper) -> Lists<'a> {
        // SAFETY: By the caller's promise.
        unsafe { Lists::new(&mut self.lists, &mut self.in_use, mapper) }
    }

    /// # Safety
    ///
    /// The caller must own `request`. This must be its mapping, and empty, and `mapper` must be
    /// the one that will release it.
    #[inline(always)]
    pub(super) unsafe fn map<D: Describe>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: &D,
    ) -> Result<D::Output, Status> {
        // SAFETY: Each call below needs no more than the caller promises. The first vector of a
        // request with data is valid, and is the whole buffer if it is long enough.
        unsafe {
            if !bindings::blk_rq_has_data(request) {
                return Err(Status::Invalid);
            }
            let bio = (*request).bio;
            let iter = (*bio).bi_iter;
            let first = (*bio).bi_io_vec.add(iter.bi_idx as usize);
            if bindings::is_pci_p2pdma_page((*first).bv_page) {
                return self.map_generic(mapper, request, describer);
            }
            let len = (*request).__data_len;
            if iter.bi_size != len || (*first).bv_len.saturating_sub(iter.bi_offset) < len {
                return self.map_several(mapper, request, describer);
            }

            let phys = direct::phys_at(first, iter.bi_offset);
            let address = mapper
                .map_phys(phys, len, bindings::rq_dma_dir(request))
                .ok_or(Status::Resource)?;
            if !mapper.is_direct() {
                self.in_use = true;
                self.undo.record_only(address, len);
            }
            let address = crate::dma::widen(address);
            describer.one(Segment { address, len }, &mut self.lists(mapper))
        }
    }

    /// # Safety
    ///
    /// As for [`Self::map`], and the request's data must be in ordinary memory.
    #[inline(never)]
    unsafe fn map_several<D: Describe>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: &D,
    ) -> Result<D::Output, Status> {
        // SAFETY: Each call needs no more than the caller promises. The mapping is empty again
        // after the release.
        unsafe {
            if mapper.is_direct() {
                let mut walk = Walk::new(mapper, request);
                let count = (*request).nr_phys_segments;
                let result = describer.many(count, &mut walk, &mut self.lists(mapper));
                if !walk.gave_up() {
                    return result;
                }
                self.release(mapper, request);
            }
            self.map_generic(mapper, request, describer)
        }
    }

    /// # Safety
    ///
    /// As for [`Self::map`], and the request must have data.
    #[inline(never)]
    unsafe fn map_generic<D: Describe>(
        &mut self,
        mapper: &Mapper,
        request: *mut bindings::request,
        describer: &D,
    ) -> Result<D::Output, Status> {
        self.in_use = true;
        // SAFETY: By the caller's promise.
        unsafe {
            let mut lists = Lists::new(&mut self.lists, &mut self.in_use, mapper);
            generic::map(&mut self.undo, mapper, request, describer, &mut lists)
        }
    }

    /// Undoes the mappings and frees the lists.
    ///
    /// # Safety
    ///
    /// The caller must own `request`. This must be its mapping, made with `mapper`.
    #[inline(never)]
    pub(super) unsafe fn release(&mut self, mapper: &Mapper, request: *mut bindings::request) {
        // SAFETY: By the caller's promise.
        unsafe {
            self.undo.release(mapper, request);
            self.lists.release(mapper);
        }
        self.in_use = false;
    }
}
