// SPDX-License-Identifier: GPL-2.0

//! Setting the data and metadata pointers of a command from a request's DMA segments.
//!
//! `kernel_ext` maps the segments and allocates descriptor memory, and `nvme_proto` builds PRP
//! lists and SGLs. Neither knows the other's types, so the adapters at the end join them.

use super::{
    hw_queue::Nvme,
    pdu::Pdu, //
};
use crate::base::params::SGL_THRESHOLD;
use kernel_ext::{
    block::{
        mq::{
            self,
            BufferLayout, //
            Describe,
            DescriptorPool,
            DescriptorSize,
            DmaConfig,
            Request,
        },
        Status, //
    },
    dma, //
};
use nvme_proto::data::{
    prp,
    sgl,
    BuildError,
    List,
    ListPool,
    ListSize,
    MetadataPointer,
    Segment,
    Segments,
    SglPolicy, //
};

/// The largest requests and lists that `nvme_proto` builds pointers for.
pub(super) const DMA_CONFIG: DmaConfig = DmaConfig {
    max_segments: sgl::MAX_SEGMENTS,
    max_integrity_segments: sgl::MAX_METADATA_SEGMENTS,
    // A small list gets more room than it needs, because some drives fetch 512 bytes at a time.
    small_descriptor_bytes: 512,
    large_descriptor_bytes: ListSize::Page.bytes(),
};

const _: () = assert!(ListSize::Small.bytes() <= DMA_CONFIG.small_descriptor_bytes);

/// Sets the data pointer of a request's command, to PRPs or to an SGL.
#[derive(Clone, Copy)]
pub(super) struct SetDataPointer {
    /// Whether the controller supports SGLs on this queue.
    pub(super) has_sgls: bool,
    /// Whether to use an SGL, if they are supported, even where PRPs would do.
    pub(super) wants_sgl: bool,
}

impl Describe<Nvme> for SetDataPointer {
    #[inline(always)]
    fn contiguous(self, pdu: &mut Pdu, segment: dma::Segment) -> bool {
        // `sgl_threshold` does not apply to a single segment.
        let policy = SglPolicy::new(self.has_sgls, 0);
        let Some(pointer) = policy.single(to_proto(segment), self.wants_sgl) else {
            return false;
        };
        pdu.command.set_data(pointer);
        true
    }

    #[inline(always)]
    fn scattered(
        self,
        pdu: &mut Pdu,
        layout: BufferLayout,
        segments: impl mq::Segments,
        descriptors: DescriptorPool<'_, Nvme>,
    ) -> Result<(), Status> {
        // PRPs cannot describe segments that meet anywhere but at a page boundary.
        let has_gap = layout.gap_mask & (nvme_proto::PAGE_SIZE - 1) as usize != 0;
        let policy = SglPolicy::new(self.has_sgls, SGL_THRESHOLD.get());
        let (segments, mut pool) = (SegmentsAdapter(segments), PoolAdapter(descriptors));
        let set_data = |pointer| pdu.command.set_data(pointer);
        if policy.wants_sgl(layout.bytes, layout.segments, has_gap || self.wants_sgl) {
            sgl::build(layout.bytes, layout.segments, segments, &mut pool).map(set_data)
        } else {
            prp::build(layout.bytes, segments, &mut pool).map(set_data)
        }
        .map_err(block_status)
    }
}

/// Maps a request's metadata, which must have at least `min_bytes`, and sets the metadata pointer.
///
/// With `wants_sgl`, or if there are several segments, the metadata get an SGL, whose length the
/// controller checks. The command's data must then have an SGL too.
pub(super) fn map_metadata(
    request: &mut Request<'_, Nvme>,
    min_bytes: u32,
    wants_sgl: bool,
) -> Result<(), Status> {
    const MAX_SEGMENTS: usize = sgl::MAX_METADATA_SEGMENTS as usize;

    request.map_metadata::<MAX_SEGMENTS>(|pdu, mapped, descriptors| {
        let mut buffer = [Segment { address: 0, len: 0 }; MAX_SEGMENTS];
        let mut missing_bytes = min_bytes;
        for (to, &from) in buffer.iter_mut().zip(mapped) {
            *to = to_proto(from);
            missing_bytes = missing_bytes.saturating_sub(from.len);
        }
        if missing_bytes != 0 {
            return Err(Status::Invalid);
        }
        let segments = buffer.get(..mapped.len()).ok_or(Status::Invalid)?;
        let pointer = MetadataPointer::build(segments, wants_sgl, &mut PoolAdapter(descriptors))
            .map_err(block_status)?;
        if !pdu.command.set_metadata(pointer) {
            return Err(Status::IoError);
        }
        Ok(())
    })
}

#[inline(always)]
fn block_status(error: BuildError) -> Status {
    match error {
        BuildError::NoMemory => Status::Resource,
        _ => Status::IoError,
    }
}

#[inline(always)]
fn to_proto(dma::Segment { address, len }: dma::Segment) -> Segment {
    Segment { address, len }
}

struct SegmentsAdapter<I>(I);

impl<I: mq::Segments> Iterator for SegmentsAdapter<I> {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        self.0.next().map(to_proto)
    }
}

impl<I: mq::Segments> Segments for SegmentsAdapter<I> {
    #[inline(always)]
    fn next_of_len(&mut self, len: u32) -> Option<u64> {
        self.0.next_of_len(len)
    }
}

struct PoolAdapter<'rq>(DescriptorPool<'rq, Nvme>);

impl<'rq> ListPool for PoolAdapter<'rq> {
    type List = ListAdapter<'rq>;

    #[inline(always)]
    fn alloc(&mut self, size: ListSize) -> Option<ListAdapter<'rq>> {
        match size {
            ListSize::Small => self.0.alloc(DescriptorSize::Small),
            ListSize::Page => self.0.alloc(DescriptorSize::Large),
        }
        .map(ListAdapter)
    }
}

struct ListAdapter<'rq>(mq::Descriptor<'rq>);

impl List for ListAdapter<'_> {
    #[inline(always)]
    fn address(&self) -> u64 {
        self.0.address()
    }

    #[inline(always)]
    fn put(&mut self, slot: usize, word: u64) -> bool {
        self.0.put(slot, word)
    }
}
