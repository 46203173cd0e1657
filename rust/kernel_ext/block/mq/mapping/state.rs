// SPDX-License-Identifier: GPL-2.0

//! The record of a request's DMA mappings, from which they are unmapped.

use super::{
    integrity::IntegrityRecord,
    Mapper, //
};
use crate::{
    bindings,
    block::Status,
    dma::Segment, //
};
use core::ptr::NonNull;

/// One DMA mapping. It is packed, because every request of every queue has room for two.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub(super) struct DmaVec {
    pub(super) address: bindings::dma_addr_t,
    pub(super) len: u32,
}

/// The number of mappings that a request can record without an allocation.
pub(super) const INLINE_VECS: usize = 2;

/// Returns the DMA attributes for peer-to-peer memory, or for host memory.
#[inline(always)]
pub(super) fn attributes(is_mmio: bool) -> usize {
    if is_mmio {
        bindings::DMA_ATTR_MMIO as usize
    } else {
        0
    }
}

/// A list of DMA mappings that all have the same attributes.
///
/// # Invariants
///
/// - The first `count` elements of `inline` followed by `overflow` are live mappings.
/// - `overflow` is `None`, or an element of the request's mapper's `overflow` pool that this value
///   owns.
#[derive(Default)]
pub(super) struct DmaVecs {
    count: u16,
    is_mmio: bool,
    inline: [DmaVec; INLINE_VECS],
    overflow: Option<NonNull<DmaVec>>,
}

impl DmaVecs {
    /// Returns a pointer to element `index`, and allocates the overflow array if that is needed.
    ///
    /// # Safety
    ///
    /// `mapper` must be that of the request's hardware queue.
    #[inline]
    unsafe fn element(&mut self, mapper: &Mapper, index: usize) -> Result<*mut DmaVec, Status> {
        if let Some(element) = self.inline.get_mut(index) {
            return Ok(element);
        }
        let index = index.wrapping_sub(INLINE_VECS);
        if index >= mapper.overflow_len.into() {
            return Err(Status::IoError);
        }
        if self.overflow.is_none() {
            // INVARIANT: The caller passes the request's mapper.
            self.overflow = mapper.overflow.alloc();
        }
        let overflow = self.overflow.ok_or(Status::Resource)?;
        // SAFETY: By the type invariants the array is from this mapper, so it has `overflow_len`
        // elements. `index` was checked against that above.
        Ok(unsafe { overflow.as_ptr().add(index) })
    }

    /// # Safety
    ///
    /// `record` must be a live mapping with the attributes of this list, and `mapper` must be that
    /// of the request's hardware queue.
    #[inline]
    pub(super) unsafe fn push(&mut self, mapper: &Mapper, record: DmaVec) -> Result<(), Status> {
        // SAFETY: The caller passes the request's mapper.
        let element = unsafe { self.element(mapper, self.count.into()) }?;
        // SAFETY: `element` points into `inline` or `overflow`, both of which `self` owns.
        unsafe { element.write(record) };
        // INVARIANT: The new element is the caller's live mapping.
        self.count = self.count.saturating_add(1);
        Ok(())
    }

    /// # Safety
    ///
    /// `mapper` must be that of the request's hardware queue, and `direction` must be the
    /// request's. `self` must not be used again.
    #[inline(always)]
    unsafe fn release(&mut self, mapper: &Mapper, direction: bindings::dma_data_direction) {
        let attrs = attributes(self.is_mmio);
        for index in 0..usize::from(self.count) {
            // SAFETY: The caller passes the request's mapper.
            if let Ok(element) = unsafe { self.element(mapper, index) } {
                // SAFETY: `push` has initialised every element below `count`.
                let DmaVec { address, len } = unsafe { *element };
                let len = len as usize;
                // SAFETY: By the type invariants the mapping is live and has these attributes. The
                // caller passes its device and direction, and does not use the list again.
                unsafe { bindings::dma_unmap_phys(mapper.dev, address, len, direction, attrs) };
            }
        }
        if let Some(overflow) = self.overflow {
            // SAFETY: By the type invariants we own this element of the mapper's pool, and the
            // caller does not use the list again.
            unsafe { mapper.overflow.free(overflow) };
        }
    }
}

/// The ways in which a request's data can be mapped.
enum Mapped {
    Nothing,
    /// One mapping of host memory.
    Single(DmaVec),
    /// One mapping for each segment.
    Each(DmaVecs),
    /// A range of IOMMU addresses, with `len` bytes linked.
    Iova {
        state: bindings::dma_iova_state,
        len: u32,
        is_mmio: bool,
    },
    /// An owned record of the metadata's mappings. It also holds the state for the data, which is
    /// one of the variants above.
    WithMetadata(NonNull<IntegrityRecord>),
}

/// The mappings of one request that need to be unmapped.
///
/// # Invariants
///
/// Every recorded mapping is live. It was made for that request and in its direction, with the
/// mapper of its hardware queue.
pub(super) struct DmaState(Mapped);

impl DmaState {
    pub(super) const EMPTY: Self = Self(Mapped::Nothing);

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        matches!(self.0, Mapped::Nothing)
    }

    #[cfg(CONFIG_IOMMU_DMA)]
    #[inline(always)]
    pub(super) fn has_iova(&self) -> bool {
        matches!(self.0, Mapped::Iova { is_mmio: false, .. })
    }

    /// Returns the range of IOMMU addresses and its length, if [`Self::has_iova`].
    #[cfg(CONFIG_IOMMU_DMA)]
    #[inline(always)]
    pub(super) fn iova_mut(&mut self) -> Option<(&mut bindings::dma_iova_state, u32)> {
        match &mut self.0 {
            Mapped::Iova {
                state,
                len,
                is_mmio: false,
            } => Some((state, *len)),
            _ => None,
        }
    }

    /// Frees the range of [`Self::iova_mut`], if there is one.
    ///
    /// # Safety
    ///
    /// The range must have been unlinked and flushed, and `mapper` must have made it.
    #[cfg(CONFIG_IOMMU_DMA)]
    #[inline(always)]
    pub(super) unsafe fn free_unlinked(&mut self, mapper: &Mapper) {
        if let Some((iova, _)) = self.iova_mut() {
            // SAFETY: The range was allocated for this device, and nothing is linked in it.
            unsafe { bindings::dma_iova_free(mapper.dev, iova) };
            self.0 = Mapped::Nothing;
        }
    }

    /// # Safety
    ///
    /// `record` must be a live mapping of the request's host memory, made with its mapper.
    #[inline(always)]
    pub(super) unsafe fn record_single(&mut self, record: DmaVec) {
        // INVARIANT: The caller passes a live mapping of this request.
        self.0 = Mapped::Single(record);
    }

    /// # Safety
    ///
    /// `len` bytes of the request's memory must be linked in `state`, for its mapper's device.
    #[inline(always)]
    pub(super) unsafe fn record_iova(
        &mut self,
        state: bindings::dma_iova_state,
        len: u32,
        is_mmio: bool,
    ) {
        // INVARIANT: The caller passes a live range of this request.
        self.0 = Mapped::Iova {
            state,
            len,
            is_mmio,
        };
    }

    /// Calls `map` with an empty list for it to push the request's mappings to, and records those.
    #[inline(always)]
    pub(super) fn record_each<R>(
        &mut self,
        is_mmio: bool,
        map: impl FnOnce(&mut DmaVecs) -> R,
    ) -> R {
        // INVARIANT: The list is empty.
        let mut records = DmaVecs {
            is_mmio,
            ..DmaVecs::default()
        };
        let result = map(&mut records);
        // INVARIANT: `DmaVecs::push` accepts only live mappings of this request.
        self.0 = Mapped::Each(records);
        result
    }

    /// Records the mappings of the metadata, in addition to those of the data. Returns the new
    /// record, which `self` owns.
    ///
    /// # Safety
    ///
    /// `segments` must be live mappings that `map_range` made for the request, and `mapper` must be
    /// that of its hardware queue.
    pub(super) unsafe fn record_metadata(
        &mut self,
        mapper: &Mapper,
        segments: &[Segment],
    ) -> Result<NonNull<IntegrityRecord>, Status> {
        if matches!(self.0, Mapped::WithMetadata(_)) {
            return Err(Status::Invalid);
        }
        // SAFETY: The caller passes live mappings from `map_range`.
        let record = unsafe { IntegrityRecord::new(mapper, self, segments) }?;
        // INVARIANT: The record holds the caller's mappings and those that `self` had.
        self.0 = Mapped::WithMetadata(record);
        Ok(record)
    }

    /// Unmaps everything that is recorded.
    ///
    /// # Safety
    ///
    /// The caller must own `request`. `self` must be its state, and `mapper` must be that of its
    /// hardware queue.
    #[inline(never)]
    pub(super) unsafe fn release(&mut self, mapper: &Mapper, request: *mut bindings::request) {
        // SAFETY: The caller owns the request, so it is valid.
        let (dev, direction) = (mapper.dev, unsafe { super::direction_of(request) });
        match &mut self.0 {
            Mapped::Nothing => return,
            // SAFETY: By the type invariant the mapping is live, and was made with this device and
            // direction. It is of host memory, which has no attributes.
            Mapped::Single(vec) => unsafe {
                bindings::dma_unmap_phys(dev, vec.address, vec.len as usize, direction, 0);
            },
            // SAFETY: The caller passes the request's mapper, and the list is overwritten below.
            Mapped::Each(records) => unsafe { records.release(mapper, direction) },
            Mapped::Iova {
                state,
                len,
                is_mmio,
            } => {
                let attrs = attributes(*is_mmio);
                // SAFETY: By the type invariant the range is live, and `len` bytes were linked
                // with this device and direction, and with these attributes.
                unsafe { bindings::dma_iova_destroy(dev, state, *len as usize, direction, attrs) };
            }
            // SAFETY: We own the record, which by the type invariant this mapper made for this
            // request. The pointer is overwritten below.
            Mapped::WithMetadata(record) => unsafe {
                IntegrityRecord::release(*record, mapper, request);
            },
        }
        self.0 = Mapped::Nothing;
    }
}
