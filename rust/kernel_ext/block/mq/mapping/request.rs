// SPDX-License-Identifier: GPL-2.0

//! Choosing how to map the buffers of a request.

use super::{
    describe::describe_segment,
    generic::RecordedSegments,
    integrity,
    iova,
    BufferLayout,
    Describe,
    HostRanges,
    Mapper,
    MappingMut,
    PhysRange, //
};
use crate::{
    bindings,
    block::{
        mq::{
            raw::{
                Buffers,
                RequestRef, //
            },
            request::RequestData,
            DescriptorPool,
            DmaOperations,
            Operations,
            OwnedRequest, //
        },
        Status,
    },
    dma::Segment,
};
use core::mem::MaybeUninit;
use kernel::page::PAGE_SIZE;

/// Exclusive access to a request's mapping and PDU. It has two words, so calls pass it in
/// registers.
///
/// # Invariants
///
/// - An [`OwnedRequest`] for `request` is borrowed exclusively for
///   `'a`.
/// - `mapper` is that of the request's hardware queue.
pub(in crate::block::mq) struct RequestMapping<'a, T> {
    request: RequestRef<'a, T>,
    mapper: &'a Mapper,
}

impl<'a, T: Operations> RequestMapping<'a, T> {
    /// Returns `None` if the driver does no DMA.
    #[inline(always)]
    pub(in crate::block::mq) fn of(owned: &'a mut OwnedRequest<T>) -> Option<Self> {
        let request = owned.request();
        let mapper = request.hctx().hw_queue().mapper_if_any()?;
        // INVARIANT: `owned` stays borrowed, and the mapper was looked up above.
        Some(Self { request, mapper })
    }

    #[inline(always)]
    pub(in crate::block::mq) fn of_dma(owned: &'a mut OwnedRequest<T>) -> Self
    where
        T: DmaOperations,
    {
        let request = owned.request();
        let mapper = request.hctx().hw_queue().mapper();
        // INVARIANT: `owned` stays borrowed, and the mapper was looked up above.
        Self { request, mapper }
    }

    pub(in crate::block::mq) fn request(&self) -> RequestRef<'a, T> {
        self.request
    }

    #[inline(always)]
    pub(in crate::block::mq) fn split(self) -> (MappingMut<'a, T>, &'a mut T::Pdu) {
        // SAFETY: `init_request` has initialised the data. By the type invariants the request's
        // only owner is borrowed exclusively, so no other reference to it exists.
        let RequestData { pdu, mapping } = unsafe { &mut *self.request.data() };
        // SAFETY: The mapper and the direction are the request's. The device does not have an
        // `OwnedRequest`, and that is unmapped before it goes back to blk-mq.
        let mapping = unsafe { MappingMut::new(mapping, self.mapper, self.request.is_write()) };
        (mapping, pdu)
    }

    /// As [`Self::split`], and first undoes any earlier mapping.
    #[inline(always)]
    fn split_empty(self) -> (MappingMut<'a, T>, &'a mut T::Pdu) {
        let (mut mapping, pdu) = self.split();
        mapping.release();
        (mapping, pdu)
    }

    #[inline(always)]
    fn layout(&self) -> BufferLayout {
        BufferLayout {
            bytes: self.request.bytes(),
            segments: self.request.segments(),
            gap_mask: self.request.gap_mask(),
        }
    }

    /// Returns the request's buffer, if that is one `bio_vec` in host memory.
    #[inline(always)]
    fn only_range(&self) -> Option<PhysRange<'a>> {
        let (first, _) = self.request.buffers()?;
        // The segment count does not decide this, but is the quickest way to rule it out.
        if self.request.segments() > 1
            || first.len() != self.request.bytes()
            || !first.is_contiguous()
            || first.starts_in_peer_memory()
        {
            return None;
        }
        // SAFETY: The buffer is one vector, which starts in host memory.
        Some(unsafe { HostRanges::split(self.mapper.pages, first, Buffers::EMPTY) }.0)
    }

    /// Maps the request's data, and has `describer` describe it in the PDU.
    #[inline(always)]
    pub(in crate::block::mq) fn map(self, describer: impl Describe<T>) -> Result<(), Status> {
        let mapper = self.mapper;
        match self.only_range() {
            Some(range) if mapper.is_identity => {
                let (mapping, pdu) = self.split();
                describe_segment(describer, pdu, range.as_segment(), mapping.pool())
            }
            // SAFETY: The range is the first of the request, and has all of its bytes.
            Some(range) if mapper.prefers_iova() => unsafe { self.link_single(range, describer) },
            Some(range) => self.map_single(range, describer),
            None if mapper.needs_no_unmap() => self.map_direct(describer),
            None => self.map_iova(describer),
        }
    }

    #[inline(never)]
    fn map_single(self, range: PhysRange<'a>, describer: impl Describe<T>) -> Result<(), Status> {
        let (mapping, pdu) = self.split_empty();
        mapping.map_single(range, describer, pdu)
    }

    /// Maps a buffer that is one `bio_vec` as a range of IOMMU addresses.
    ///
    /// # Safety
    ///
    /// `range` must be the request's buffer.
    #[inline(never)]
    unsafe fn link_single(
        self,
        range: PhysRange<'a>,
        describer: impl Describe<T>,
    ) -> Result<(), Status> {
        let (mapping, pdu) = self.split_empty();
        let (recorder, pool) = mapping.split();
        // SAFETY: The caller passes the request's buffer, and one range has no gap.
        let segment = unsafe { iova::map(recorder, range.len(), range, core::iter::empty()) };
        describe_segment(describer, pdu, segment.ok_or(Status::Resource)?, pool)
    }

    /// Returns the ranges of the request's data, if it has data and all of that is in host memory.
    #[inline(always)]
    fn host_ranges(&self) -> Option<(PhysRange<'a>, HostRanges<'a>)> {
        let (first, bios) = self.request.buffers()?;
        if self.request.mixes_peer_memory() || first.starts_in_peer_memory() {
            return None;
        }
        // SAFETY: A bio never mixes the memory of the host and of peers, so its first page decides.
        // All bios have the same kind, as checked above.
        Some(unsafe { HostRanges::split(self.mapper.pages, first, bios) })
    }

    /// Maps one `bio_vec` at a time, or else through [`Self::map_generic`].
    #[inline(never)]
    fn map_direct(self, describer: impl Describe<T>) -> Result<(), Status> {
        let layout = self.layout();
        let Some(ranges) = self.host_ranges() else {
            return self.map_generic(describer);
        };
        let (mapping, pdu) = self.split();
        mapping.map_direct(ranges, layout, describer, pdu)
    }

    /// Maps the buffer as one range of IOMMU addresses, or else through [`Self::map_generic`].
    #[inline(never)]
    fn map_iova(self, describer: impl Describe<T>) -> Result<(), Status> {
        if self.request.gap_mask() & self.mapper.merge_boundary == 0 {
            // INVARIANT: `self` is not split before the last use of this copy.
            let (mapping, pdu) = Self { ..self }.split_empty();
            let (recorder, pool) = mapping.split();
            let Some((first, mut rest)) = self.host_ranges() else {
                return self.map_generic(describer);
            };
            // Most vectors of a scattered buffer are a page long, and such ones are quicker to
            // take.
            let rest = core::iter::from_fn(
                #[inline(always)]
                || rest.next_of_len(PAGE_SIZE as u32).or_else(|| rest.next()),
            );
            // SAFETY: These are the request's ranges, and its mask shows no gap.
            if let Some(segment) = unsafe { iova::map(recorder, self.request.bytes(), first, rest) }
            {
                return describe_segment(describer, pdu, segment, pool);
            }
        }
        self.map_generic(describer)
    }

    /// Maps the buffer with the block layer's DMA iterator.
    #[inline(never)]
    fn map_generic(self, describer: impl Describe<T>) -> Result<(), Status> {
        let (request, layout) = (self.request, self.layout());
        request.buffers().ok_or(Status::Invalid)?;
        // A bio with a peer's memory is marked not to be merged. But md clears that mark, and one
        // route would be wrong for part of the data.
        if request.mixes_peer_memory() {
            return Err(Status::IoError);
        }
        let (mapping, pdu) = self.split_empty();
        let ((mut recorder, pool), mut iter) = (mapping.split(), MaybeUninit::uninit());
        // SAFETY: The recorder is that of the request, which has data as checked above.
        let started =
            unsafe { RecordedSegments::<T, false>::start(&mut recorder, request, &mut iter) };
        let result = started.and_then(|mut segments| {
            if let Some(segment) = segments.coalesced() {
                return describe_segment(describer, pdu, segment, pool);
            }
            let result = describer.scattered(pdu, layout, &mut segments, pool);
            // A failure to map takes precedence, since it may be what made the description fail.
            segments.outcome().and(result)
        });
        result.map_err(|status| visible_to_md(request.op(), status))
    }

    /// Maps the request's metadata as at most `N` segments, and has `describe` describe them.
    pub(in crate::block::mq) fn map_metadata<const N: usize>(
        self,
        describe: impl FnOnce(&mut T::Pdu, &[Segment], DescriptorPool<'_, T>) -> Result<(), Status>,
    ) -> Result<(), Status> {
        let request = self.request;
        let (mapping, pdu) = self.split();
        let (mut recorder, pool) = mapping.split();
        let (mut buffer, mut count) = ([Segment { address: 0, len: 0 }; N], 0usize);
        let add = |segment| {
            *buffer.get_mut(count).ok_or(Status::Invalid)? = segment;
            count = count.wrapping_add(1);
            Ok(())
        };
        // SAFETY: `add_metadata` passes the recorder for the metadata of this request.
        let result = recorder.add_metadata(|it| unsafe { integrity::map(it, request, add) });
        result.map_err(|status| visible_to_md(request.op(), status))?;
        describe(pdu, buffer.get(..count).unwrap_or_default(), pool)
    }
}

/// Replaces [`Status::Invalid`] for a write, which RAID 1 and RAID 10 would take for a success.
#[cold]
fn visible_to_md(op: bindings::req_op, status: Status) -> Status {
    match (status, op) {
        (Status::Invalid, bindings::req_op_REQ_OP_WRITE) => Status::IoError,
        _ => status,
    }
}
