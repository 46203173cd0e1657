// SPDX-License-Identifier: GPL-2.0

//! From mapped segments to the pointers of a command.

use super::{
    Nvme,
    Pdu, //
};
use crate::params::SGL_THRESHOLD;
use kernel_ext::{
    block::{
        mq::{
            self,
            Describe,
            Lists,
            Request,
            Scatter, //
        },
        Status,
    },
    dma,
};
use nvme_proto::data::{
    prp,
    sgl,
    DescribeError,
    List,
    ListPool,
    ListSize,
    MetadataPointer,
    Segment,
    Segments,
    SglPolicy, //
};

const _: () = {
    assert!(prp::MAX_LISTS <= mq::MAX_LISTS && sgl::MAX_SEGMENTS as usize <= mq::MAX_SEGMENTS);
    assert!(sgl::MAX_METADATA_SEGMENTS as usize <= mq::MAX_METADATA_SEGMENTS);
    assert!(ListSize::Small.bytes() <= mq::ListSize::Small.bytes());
    assert!(ListSize::Page.bytes() == mq::ListSize::Large.bytes());
};

/// Points a request's command at its buffer, through PRPs or an SGL.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub(super) has_sgls: bool,
    pub(super) wants_sgl: bool,
}

impl Describe<Pdu> for Pointer {
    #[inline(always)]
    fn one(self, pdu: &mut Pdu, segment: dma::Segment) -> bool {
        // The threshold has no say about a single segment.
        let data = SglPolicy::new(self.has_sgls, 0).single(convert(segment), self.wants_sgl);
        data.map(|data| pdu.command.set_data(data)).is_some()
    }

    #[inline(always)]
    fn many(
        self,
        pdu: &mut Pdu,
        scatter: Scatter,
        segments: impl mq::Segments,
        lists: Lists<'_>,
    ) -> Result<(), Status> {
        let has_gap = scatter.gap_mask & (nvme_proto::PAGE_SIZE - 1) as usize != 0;
        let policy = SglPolicy::new(self.has_sgls, SGL_THRESHOLD.get());
        let (segments, mut pool) = (Converted(segments), Pool(lists));
        let point = |data| pdu.command.set_data(data);
        if policy.wants_sgl(scatter.bytes, scatter.segments, has_gap || self.wants_sgl) {
            sgl::describe(scatter.bytes, scatter.segments, segments, &mut pool).map(point)
        } else {
            prp::describe(scatter.bytes, segments, &mut pool).map(point)
        }
        .map_err(status_of)
    }
}

/// Points a request's command at its metadata, which must have `least` bytes.
///
/// If the controller is to check the length, or there are several segments, the data must have an
/// SGL.
pub(super) fn map_metadata(
    request: &mut Request<'_, Nvme>,
    least: u32,
    wants_length: bool,
) -> Result<(), Status> {
    request.map_metadata(|pdu, mapped, lists| {
        let mut room = [Segment { address: 0, len: 0 }; mq::MAX_METADATA_SEGMENTS];
        let mut missing = least;
        for (to, &from) in room.iter_mut().zip(mapped) {
            *to = convert(from);
            missing = missing.saturating_sub(from.len);
        }
        let segments = room
            .get(..mapped.len())
            .filter(|_| missing == 0)
            .ok_or(Status::Invalid)?;
        let pointer = MetadataPointer::describe(segments, wants_length, &mut Pool(lists))
            .map_err(status_of)?;
        pdu.command
            .set_metadata(pointer)
            .then_some(())
            .ok_or(Status::IoError)
    })
}

#[inline(always)]
fn status_of(error: DescribeError) -> Status {
    match error {
        DescribeError::NoMemory => Status::Resource,
        _ => Status::IoError,
    }
}

#[inline(always)]
fn convert(dma::Segment { address, len }: dma::Segment) -> Segment {
    Segment { address, len }
}

/// Segments in the protocol's terms.
struct Converted<I>(I);

impl<I: mq::Segments> Iterator for Converted<I> {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        self.0.next().map(convert)
    }
}

impl<I: mq::Segments> Segments for Converted<I> {
    #[inline(always)]
    fn next_of_len(&mut self, len: u32) -> Option<u64> {
        self.0.next_of_len(len)
    }
}

struct Pool<'rq>(Lists<'rq>);

impl<'rq> ListPool for Pool<'rq> {
    type List = Block<'rq>;

    #[inline(always)]
    fn alloc(&mut self, size: ListSize) -> Option<Block<'rq>> {
        // A small list gets more room than it needs, as drives fetch 512 bytes at a time.
        match size {
            ListSize::Small => self.0.alloc(mq::ListSize::Small),
            ListSize::Page => self.0.alloc(mq::ListSize::Large),
        }
        .map(Block)
    }
}

struct Block<'rq>(mq::List<'rq>);

impl List for Block<'_> {
    #[inline(always)]
    fn address(&self) -> u64 {
        self.0.address()
    }

    #[inline(always)]
    fn put(&mut self, slot: usize, word: u64) -> bool {
        self.0.put(slot, word)
    }
}
