// SPDX-License-Identifier: GPL-2.0

//! From mapped segments to a data pointer.

use super::Nvme;
use crate::params::SGL_THRESHOLD;
use core::iter;
use kernel_ext::{
    block::{
        mq::{
            self,
            Describe,
            Lists,
            Owned, //
        },
        Status,
    },
    dma,
};
use nvme_proto::data::{
    prp,
    sgl,
    DataPointer,
    DescribeError,
    List,
    ListPool,
    ListSize,
    Segment,
    SglPolicy, //
};

const _: () = {
    assert!(prp::MAX_LISTS <= mq::MAX_LISTS && sgl::MAX_SEGMENTS as usize <= mq::MAX_SEGMENTS);
    assert!(ListSize::Small.bytes() <= mq::ListSize::Small.bytes());
    assert!(ListSize::Page.bytes() == mq::ListSize::Large.bytes());
};

/// What decides between PRPs and an SGL for one request.
pub(super) struct Layout {
    bytes: u32,
    gap_mask: usize,
    has_sgls: bool,
    wants_sgl: bool,
}

impl Layout {
    #[inline(always)]
    pub(super) fn new(request: &Owned<Nvme>, has_sgls: bool, wants_sgl: bool) -> Self {
        Self {
            bytes: request.extent().bytes,
            gap_mask: request.gap_mask(),
            has_sgls,
            wants_sgl,
        }
    }

    #[inline(always)]
    fn policy(&self) -> SglPolicy {
        SglPolicy::new(self.has_sgls, SGL_THRESHOLD.get())
    }

    #[inline(never)]
    fn one_with_list(
        &self,
        segment: dma::Segment,
        lists: &mut Lists<'_>,
    ) -> Result<DataPointer, Status> {
        self.many(1, iter::once(segment), lists)
    }
}

impl Describe for Layout {
    type Output = DataPointer;

    #[inline(always)]
    fn one(&self, segment: dma::Segment, lists: &mut Lists<'_>) -> Result<DataPointer, Status> {
        // The threshold has no say about a single segment.
        match SglPolicy::new(self.has_sgls, 0).single(convert(segment), self.wants_sgl) {
            Some(data) => Ok(data),
            None => self.one_with_list(segment, lists),
        }
    }

    #[inline(always)]
    fn many(
        &self,
        count: u16,
        segments: impl Iterator<Item = dma::Segment>,
        lists: &mut Lists<'_>,
    ) -> Result<DataPointer, Status> {
        let has_gap = self.gap_mask & (nvme_proto::PAGE_SIZE - 1) as usize != 0;
        let (segments, mut pool) = (Converted(segments), Pool(lists));
        if self
            .policy()
            .wants_sgl(self.bytes, count, has_gap || self.wants_sgl)
        {
            sgl::describe(self.bytes, count, segments, &mut pool)
        } else {
            prp::describe(self.bytes, segments, &mut pool)
        }
        .map_err(|error| match error {
            DescribeError::NoMemory => Status::Resource,
            _ => Status::IoError,
        })
    }
}

#[inline(always)]
fn convert(dma::Segment { address, len }: dma::Segment) -> Segment {
    Segment { address, len }
}

/// `Iterator::map` would do, but it is not inlined into the loops over pages.
struct Converted<I>(I);

impl<I: Iterator<Item = dma::Segment>> Iterator for Converted<I> {
    type Item = Segment;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment> {
        self.0.next().map(convert)
    }
}

struct Pool<'a, 'rq>(&'a mut Lists<'rq>);

impl<'rq> ListPool for Pool<'_, 'rq> {
    type List = Block<'rq>;

    #[inline(always)]
    fn alloc(&mut self, size: ListSize) -> Option<Block<'rq>> {
        // A small list gets more room than it needs, as drives fetch 512 bytes at a time.
        let size = match size {
            ListSize::Small => mq::ListSize::Small,
            ListSize::Page => mq::ListSize::Large,
        };
        self.0.alloc(size).map(Block)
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
