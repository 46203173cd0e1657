// SPDX-License-Identifier: GPL-2.0

//! The record of a request's mappings.

use super::{
    metadata::{
        self,
        Stash, //
    },
    Mapper, MAX_SEGMENTS,
};
use crate::{
    bindings,
    block::Status, //
};
use core::{
    mem::MaybeUninit,
    ptr::NonNull, //
};

/// One mapping. It is packed, because every tag of every queue has room for two.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub(super) struct Record {
    pub(super) address: bindings::dma_addr_t,
    pub(super) len: u32,
}

/// So many records need no allocation.
const INLINE: usize = 2;

/// Room for the other records of the longest request.
pub(super) type Overflow = [MaybeUninit<Record>; MAX_SEGMENTS - INLINE];

/// Returns the attributes with which a peer's memory, or ordinary memory, is mapped.
#[inline(always)]
pub(super) fn attributes(is_mmio: bool) -> usize {
    if is_mmio {
        bindings::DMA_ATTR_MMIO as usize
    } else {
        0
    }
}

/// # Invariants
///
/// - The first `count` records, `inline` and then `overflow`, are live mappings.
/// - `overflow` is `None` or an allocation from the mapper that this value owns.
#[derive(Default)]
pub(super) struct Records {
    count: u16,
    is_mmio: bool,
    inline: [Record; INLINE],
    overflow: Option<NonNull<Overflow>>,
}

impl Records {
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
    /// `record` must be a live mapping of the kind that these records are for, and `mapper` must
    /// be the one that will release them.
    #[inline]
    pub(super) unsafe fn push(&mut self, mapper: &Mapper, record: Record) -> Result<(), Status> {
        let place = self.place(mapper, self.count.into())?;
        // SAFETY: The place is valid for writes.
        unsafe { place.write(record) };
        // INVARIANT: The record was written above.
        self.count = self.count.saturating_add(1);
        Ok(())
    }

    /// # Safety
    ///
    /// `mapper` must have made the mappings, in `direction`. `self` must not be used again.
    #[inline(always)]
    unsafe fn release(&mut self, mapper: &Mapper, direction: bindings::dma_data_direction) {
        let attrs = attributes(self.is_mmio);
        // SAFETY: By the type invariants and the caller's promise.
        unsafe {
            for index in 0..usize::from(self.count) {
                if let Ok(record) = self.place(mapper, index) {
                    let Record { address, len } = *record;
                    bindings::dma_unmap_phys(mapper.dev, address, len as usize, direction, attrs);
                }
            }
            if let Some(overflow) = self.overflow {
                mapper.overflow.free(overflow);
            }
        }
    }
}

enum Mapped {
    Nothing,
    One(Record),
    Several(Records),
    Range {
        state: bindings::dma_iova_state,
        len: u32,
        is_mmio: bool,
    },
    /// An allocation from the mapper that this value owns, whose `data` is of another kind.
    WithMetadata(NonNull<Stash>),
}

/// What has to be undone for one request.
///
/// # Invariants
///
/// What it names is live, and was mapped for that request, in its direction.
pub(super) struct Undo(Mapped);

impl Undo {
    pub(super) const EMPTY: Self = Self(Mapped::Nothing);

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        matches!(self.0, Mapped::Nothing)
    }

    /// # Safety
    ///
    /// `record` must be a live mapping of the request's ordinary memory.
    #[inline(always)]
    pub(super) unsafe fn record_one(&mut self, record: Record) {
        // INVARIANT: By the caller's promise.
        self.0 = Mapped::One(record);
    }

    /// # Safety
    ///
    /// `len` bytes of the request's memory must be linked in `state`.
    #[inline(always)]
    pub(super) unsafe fn record_range(
        &mut self,
        state: bindings::dma_iova_state,
        len: u32,
        is_mmio: bool,
    ) {
        // INVARIANT: By the caller's promise.
        self.0 = Mapped::Range {
            state,
            len,
            is_mmio,
        };
    }

    /// Lets `map` add mappings of the request one by one.
    #[inline(always)]
    pub(super) fn record_several<R>(
        &mut self,
        is_mmio: bool,
        map: impl FnOnce(&mut Records) -> R,
    ) -> R {
        // INVARIANT: Nothing is recorded yet.
        let mut records = Records {
            is_mmio,
            ..Records::default()
        };
        let result = map(&mut records);
        // INVARIANT: By the promises made to `Records::push`.
        self.0 = Mapped::Several(records);
        result
    }

    /// Adds `metadata` to what is recorded for the data.
    ///
    /// # Safety
    ///
    /// `metadata` must be live mappings of the request, and `mapper` must be the one that will
    /// release them.
    pub(super) unsafe fn record_metadata(
        &mut self,
        mapper: &Mapper,
        metadata: metadata::Mapped,
    ) -> Result<(), Status> {
        if matches!(self.0, Mapped::WithMetadata(_)) {
            return Err(Status::Invalid);
        }
        let stash = mapper.stashes.alloc().ok_or(Status::Resource)?;
        // INVARIANT: By the caller's promise. The stash is written below.
        let data = Self(core::mem::replace(&mut self.0, Mapped::WithMetadata(stash)));
        // SAFETY: It has just been allocated for a `Stash`.
        unsafe { stash.write(Stash { metadata, data }) };
        Ok(())
    }

    /// Out of line, so that requests without metadata need no room for it on the stack.
    ///
    /// # Safety
    ///
    /// As for [`Self::release`], of the value that owns `stash` and does not use it again.
    #[inline(never)]
    unsafe fn release_stash(
        mut stash: NonNull<Stash>,
        mapper: &Mapper,
        request: *mut bindings::request,
    ) {
        // SAFETY: By the caller's promise.
        unsafe {
            let Stash { metadata, data } = stash.as_mut();
            metadata.unmap(mapper, request);
            data.release(mapper, request);
            mapper.stashes.free(stash);
        }
    }

    /// # Safety
    ///
    /// The caller must own `request`, for which `mapper` made what is recorded.
    #[inline(never)]
    pub(super) unsafe fn release(&mut self, mapper: &Mapper, request: *mut bindings::request) {
        // SAFETY: By the type invariant and the caller's promise, all that is undone is live, and
        // was mapped with this device, direction and attributes. It is forgotten below.
        unsafe {
            let (dev, direction) = (mapper.dev, bindings::rq_dma_dir(request));
            match &mut self.0 {
                Mapped::Nothing => return,
                Mapped::One(one) => {
                    bindings::dma_unmap_phys(dev, one.address, one.len as usize, direction, 0);
                }
                Mapped::Several(records) => records.release(mapper, direction),
                Mapped::Range {
                    state,
                    len,
                    is_mmio,
                } => {
                    let attrs = attributes(*is_mmio);
                    bindings::dma_iova_destroy(dev, state, *len as usize, direction, attrs);
                }
                Mapped::WithMetadata(stash) => Self::release_stash(*stash, mapper, request),
            }
        }
        self.0 = Mapped::Nothing;
    }
}
