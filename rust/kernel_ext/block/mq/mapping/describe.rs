// SPDX-License-Identifier: GPL-2.0

//! How a driver turns the segments of a mapped buffer into its device's format.

use super::DescriptorPool;
use crate::{
    block::{
        mq::Operations,
        Status, //
    },
    dma::Segment, //
};

/// The shape of a buffer, from which a driver chooses how to describe it.
#[derive(Clone, Copy)]
pub struct BufferLayout {
    /// The length in bytes.
    pub bytes: u32,
    /// An upper bound on the number of segments, once adjacent ones have been merged.
    pub segments: u16,
    /// The address bits that may be set where one segment ends or the next one starts. If none is
    /// below a device's page size, then the segments meet only at that device's page boundaries.
    pub gap_mask: usize,
}

/// An iterator over the segments of a buffer. It maps each segment as it returns it.
pub trait Segments: Iterator<Item = Segment> {
    /// Takes the next segment if it is `len` bytes long, and returns its DMA address.
    ///
    /// This is only a fast path. It may return `None` for any segment, which then is still there
    /// for [`Iterator::next`].
    #[inline(always)]
    fn next_of_len(&mut self, _len: u32) -> Option<u64> {
        None
    }
}

impl Segments for core::iter::Once<Segment> {}

/// Describes a mapped buffer in the device's format, and stores the result in the request's PDU.
///
/// If mapping a segment fails, the iterator ends early or skips that segment. The implementation
/// need not notice: [`Request::map`](crate::block::mq::Request::map) then fails whatever it
/// returns.
pub trait Describe<T: Operations>: Copy {
    /// Describes a buffer that is a single segment. Returns false if that needs a descriptor, in
    /// which case [`Self::scattered`] is called.
    fn contiguous(self, pdu: &mut T::Pdu, segment: Segment) -> bool;

    /// Describes any buffer, and allocates what descriptors it needs from `pool`.
    fn scattered(
        self,
        pdu: &mut T::Pdu,
        layout: BufferLayout,
        segments: impl Segments,
        pool: DescriptorPool<'_, T>,
    ) -> Result<(), Status>;
}

/// Describes a buffer that is a single segment.
#[inline(always)]
pub(super) fn describe_segment<T: Operations>(
    describer: impl Describe<T>,
    pdu: &mut T::Pdu,
    segment: Segment,
    pool: DescriptorPool<'_, T>,
) -> Result<(), Status> {
    if describer.contiguous(pdu, segment) {
        return Ok(());
    }
    describe_with_descriptor(describer, pdu, segment, pool)
}

#[inline(never)]
fn describe_with_descriptor<T: Operations>(
    describer: impl Describe<T>,
    pdu: &mut T::Pdu,
    segment: Segment,
    pool: DescriptorPool<'_, T>,
) -> Result<(), Status> {
    let layout = BufferLayout {
        bytes: segment.len,
        segments: 1,
        gap_mask: 0,
    };
    describer.scattered(pdu, layout, core::iter::once(segment), pool)
}
