// SPDX-License-Identifier: GPL-2.0

//! The record of a command's DMA mappings, from which they are unmapped.

use super::{
    dma::{
        attributes,
        Dma,
        DmaVec, //
    },
    mapper::Overflow,
    ranges::PhysRange, //
};
use crate::{
    bindings,
    block::Status,
    dma::Segment, //
};
use core::ptr::NonNull;

/// The number of mappings that a request can record without an allocation.
pub(super) const INLINE_VECS: usize = 2;

/// A list of DMA mappings that all have the same attributes.
struct DmaVecs {
    count: u16,
    is_mmio: bool,
    /// The first `count` elements of this, followed by `overflow`, are the mappings.
    inline: [DmaVec; INLINE_VECS],
    overflow: Option<NonNull<DmaVec>>,
}

impl DmaVecs {
    /// Returns a pointer to element `index`, and takes an array from `arrays` if that is needed.
    #[inline]
    fn element(&mut self, arrays: &Overflow, index: u16) -> Result<*mut DmaVec, Status> {
        if let Some(element) = self.inline.get_mut(usize::from(index)) {
            return Ok(element);
        }
        let index = index.wrapping_sub(INLINE_VECS as u16);
        if index >= arrays.len {
            return Err(Status::IoError);
        }
        if self.overflow.is_none() {
            self.overflow = arrays.pool.alloc();
        }
        let overflow = self.overflow.ok_or(Status::Resource)?;
        Ok(overflow.as_ptr().wrapping_add(index.into()))
    }
}

/// The ways in which a buffer can be mapped.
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
    WithMetadata(NonNull<BothStates>),
}

/// The mappings of one command that need to be unmapped. Only a [`Recorder`] changes them.
pub(super) struct DmaState(Mapped);

/// The mappings of a request's data and of its metadata, each of which is not `WithMetadata`.
///
/// Few disks have metadata, so requests have no room for this. It is allocated from the mapper.
pub(super) struct BothStates {
    data: Mapped,
    metadata: Mapped,
}

impl DmaState {
    pub(super) const EMPTY: Self = Self(Mapped::Nothing);

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        matches!(self.0, Mapped::Nothing)
    }

    /// Returns the range and its length, if the state is one range of IOMMU addresses for host
    /// memory.
    #[cfg(CONFIG_IOMMU_DMA)]
    #[inline(always)]
    pub(super) fn iova(&self) -> Option<(bindings::dma_iova_state, u32)> {
        match self.0 {
            Mapped::Iova {
                state,
                len,
                is_mmio: false,
            } => Some((state, len)),
            _ => None,
        }
    }
}

/// A command's [`DmaState`], together with what its mappings are made and undone with.
///
/// # Invariants
///
/// - Every mapping in `state` is live, was made with `dma`, and is of memory that is allocated. The
///   device does not have the command.
/// - `state` owns what it points to. That is initialised, and comes from the pools of `dma.mapper`:
///   an array from [`Self::arrays`].
pub(super) struct Recorder<'a> {
    state: &'a mut Mapped,
    dma: Dma<'a>,
    is_metadata: bool,
}

impl<'a> Recorder<'a> {
    /// # Safety
    ///
    /// Every recorder of `state` must get the same `dma`, and the device must not have the command.
    /// What is recorded must be the command's memory, and be released while that is allocated.
    #[inline(always)]
    pub(super) unsafe fn new(state: &'a mut DmaState, dma: Dma<'a>) -> Self {
        // INVARIANT: Only earlier recorders have filled the state, and they had the same `dma`.
        Self {
            state: &mut state.0,
            dma,
            is_metadata: false,
        }
    }

    #[inline(always)]
    pub(super) fn dma(&self) -> Dma<'a> {
        self.dma
    }

    fn arrays(&self) -> &'a Overflow {
        if self.is_metadata {
            &self.dma.mapper.metadata_overflow
        } else {
            &self.dma.mapper.data_overflow
        }
    }

    /// Returns a recorder for one half of a [`BothStates`].
    fn part<'b>(&self, state: &'b mut Mapped, is_metadata: bool) -> Recorder<'b>
    where
        'a: 'b,
    {
        // INVARIANT: The callers pass an empty state, or the half that `is_metadata` names.
        Recorder {
            state,
            dma: self.dma,
            is_metadata,
        }
    }

    /// Maps `range` as the whole buffer. Mappings that were recorded before are leaked.
    #[inline(always)]
    pub(super) fn map_single(&mut self, range: PhysRange<'_>) -> Result<Segment, Status> {
        let vec = self.dma.map(range).ok_or(Status::Resource)?;
        // Ask only after mapping, because this very mapping may have been the first to bounce.
        if !self.dma.mapper.needs_no_unmap() {
            // INVARIANT: The mapping was made above.
            *self.state = Mapped::Single(vec);
        }
        Ok(vec.segment())
    }

    /// Maps `range` as the next segment of the buffer.
    pub(super) fn map_next(&mut self, range: PhysRange<'_>) -> Result<Segment, Status> {
        let vec = self.dma.map(range).ok_or(Status::Resource)?;
        if !self.dma.mapper.needs_no_unmap() {
            // SAFETY: The mapping was made above with `self.dma`, and is of host memory.
            unsafe { self.push(vec, false) }?;
        }
        Ok(vec.segment())
    }

    /// Records `vec` as the next segment of the buffer. If that fails, unmaps it.
    ///
    /// # Safety
    ///
    /// The caller must transfer `vec`, which must be a live mapping of the command's memory with
    /// [`Self::dma`], and have the attributes for `is_mmio`.
    #[inline]
    pub(super) unsafe fn push(&mut self, vec: DmaVec, is_mmio: bool) -> Result<(), Status> {
        if matches!(self.state, Mapped::Nothing) {
            *self.state = Mapped::Each(DmaVecs {
                count: 0,
                is_mmio,
                inline: [vec; INLINE_VECS],
                overflow: None,
            });
        }
        let arrays = self.arrays();
        let pushed = match self.state {
            Mapped::Each(list) if list.is_mmio == is_mmio => {
                list.element(arrays, list.count).map(|element| {
                    // SAFETY: The element is in the list itself, or is within an array that by the
                    // type invariants is from `arrays` and is the list's own.
                    unsafe { element.write(vec) };
                    // INVARIANT: The new element is the caller's live mapping.
                    list.count = list.count.saturating_add(1);
                })
            }
            _ => Err(Status::Invalid),
        };
        if pushed.is_err() {
            // SAFETY: The caller has transferred this live mapping, which has not been recorded.
            unsafe { self.dma.unmap(vec, attributes(is_mmio)) };
        }
        pushed
    }

    /// Records a range of IOMMU addresses. Mappings that were recorded before are leaked.
    ///
    /// # Safety
    ///
    /// The caller must transfer `state`, in which `len` bytes of the command's memory must be
    /// linked with [`Self::dma`] and the attributes for `is_mmio`.
    #[inline(always)]
    pub(super) unsafe fn set_iova(
        &mut self,
        state: bindings::dma_iova_state,
        len: u32,
        is_mmio: bool,
    ) {
        // INVARIANT: The caller passes a live range.
        *self.state = Mapped::Iova {
            state,
            len,
            is_mmio,
        };
    }

    /// Takes the range of [`DmaState::iova`] out of the record, without unmapping it.
    #[cfg(CONFIG_IOMMU_DMA)]
    #[inline(always)]
    pub(super) fn take_iova(&mut self) -> Option<bindings::dma_iova_state> {
        let Mapped::Iova {
            state,
            is_mmio: false,
            ..
        } = *self.state
        else {
            return None;
        };
        *self.state = Mapped::Nothing;
        Some(state)
    }

    /// Has `map` record the metadata's mappings, and adds those. After a failure, none is left.
    pub(super) fn add_metadata<R>(
        &mut self,
        map: impl FnOnce(&mut Recorder<'_>) -> Result<R, Status>,
    ) -> Result<R, Status> {
        if self.is_metadata || matches!(self.state, Mapped::WithMetadata(_)) {
            return Err(Status::Invalid);
        }
        let mut metadata = Mapped::Nothing;
        let result = map(&mut self.part(&mut metadata, true));
        if matches!(metadata, Mapped::Nothing) {
            return result;
        }
        let pool = &self.dma.mapper.both_states;
        let Some(both) = result.is_ok().then(|| pool.alloc()).flatten() else {
            self.part(&mut metadata, true).release();
            return result.and(Err(Status::Resource));
        };
        // INVARIANT: The element is initialised below, with the mappings of both.
        let data = core::mem::replace(self.state, Mapped::WithMetadata(both));
        // SAFETY: The element was just allocated, and has room for a `BothStates`.
        unsafe { both.write(BothStates { data, metadata }) };
        result
    }

    /// Unmaps everything that is recorded.
    #[inline(always)]
    pub(super) fn release(self) {
        if !matches!(self.state, Mapped::Nothing) {
            // A copy goes on the stack only in this branch, where `self` would always be there.
            Self { ..self }.release_slow();
        }
    }

    #[inline(never)]
    fn release_slow(self) {
        let (dma, arrays) = (self.dma, self.arrays());
        match &mut *self.state {
            Mapped::Nothing => {}
            // SAFETY: By the type invariants the mapping is live, was made with `dma`, and is
            // unused. It is of host memory, which has no attributes.
            Mapped::Single(vec) => unsafe { dma.unmap(*vec, 0) },
            Mapped::Each(list) => {
                for index in 0..list.count {
                    let Ok(element) = list.element(arrays, index) else {
                        break;
                    };
                    // SAFETY: `push` has initialised every element below `count`.
                    let vec = unsafe { element.read() };
                    // SAFETY: By the type invariants the mapping is live, was made with `dma`, and
                    // is unused. `push` has checked its attributes.
                    unsafe { dma.unmap(vec, attributes(list.is_mmio)) };
                }
                if let Some(overflow) = list.overflow {
                    // SAFETY: By the type invariants the list owns this element of the pool. It is
                    // overwritten below.
                    unsafe { arrays.pool.free(overflow) };
                }
            }
            Mapped::Iova {
                state,
                len,
                is_mmio,
            } => {
                let (dev, len, attrs) = (dma.mapper.dev, *len as usize, attributes(*is_mmio));
                // SAFETY: By the type invariants the range is live and unused, and `len` bytes were
                // linked with `dma` and these attributes.
                unsafe { bindings::dma_iova_destroy(dev, state, len, dma.direction(), attrs) };
            }
            &mut Mapped::WithMetadata(mut both) => {
                // SAFETY: By the type invariants the state owns this initialised element.
                let BothStates { data, metadata } = unsafe { both.as_mut() };
                self.part(metadata, true).release();
                self.part(data, false).release();
                // SAFETY: By the type invariants the element is from this pool. The only pointer to
                // it is overwritten below.
                unsafe { dma.mapper.both_states.free(both) };
            }
        }
        *self.state = Mapped::Nothing;
    }
}
