// SPDX-License-Identifier: GPL-2.0

//! Scatter Gather Lists (SGLs).
//!
//! For a contiguous buffer, the command itself holds one Data Block descriptor. For any other
//! buffer, the command holds a Last Segment descriptor, which points at one list of Data Block
//! descriptors.

use super::{
    first_segment,
    put,
    BuildError,
    DataPointer,
    List,
    ListPool,
    ListSize,
    Segment, //
};

/// The number of 64-bit slots that one descriptor takes in a list.
const SLOTS: usize = 2;

/// The largest number of segments in a buffer after contiguous ones have been merged. Their
/// descriptors fill one page.
pub const MAX_SEGMENTS: u16 = (ListSize::Page.slots() / SLOTS) as u16;

/// The largest number of metadata segments. Their descriptors share a small list with the Last
/// Segment descriptor that points at them.
pub const MAX_METADATA_SEGMENTS: u16 = (ListSize::Small.slots() / SLOTS) as u16 - 1;

/// The SGL Descriptor Types, in their position in the second half of a descriptor. The Sub Type is
/// always zero, which means "Address".
const DATA_BLOCK: u64 = 0x0 << 60;
const LAST_SEGMENT: u64 = 0x3 << 60;

#[inline]
fn data_block(segment: Segment) -> [u64; SLOTS] {
    [segment.address, DATA_BLOCK | u64::from(segment.len)]
}

/// Builds the pointer for one segment of any length. Returns `None` unless it is dword aligned.
#[inline]
pub fn single(segment: Segment) -> Option<DataPointer> {
    segment
        .is_dword_aligned()
        .then(|| DataPointer::sgl(data_block(segment)))
}

/// Builds the pointer for a buffer of `total_len` bytes. It allocates a list only if the buffer is
/// not contiguous.
///
/// Contiguous segments are merged into one descriptor. `max_segments` is an upper bound on the
/// number of descriptors after merging, and decides the size of the list.
#[inline]
pub fn build(
    total_len: u32,
    max_segments: u16,
    mut segments: impl Iterator<Item = Segment>,
    pool: &mut impl ListPool,
) -> Result<DataPointer, BuildError> {
    // `run` is the merged segment whose descriptor has not been written yet.
    let mut run = first_segment(&mut segments)?;
    let mut left = total_len.checked_sub(run.len).ok_or(BuildError::TooLong)?;
    let mut descriptors = None;

    for next in segments {
        left = left.checked_sub(next.len).ok_or(BuildError::TooLong)?;
        if run.address.checked_add(run.len.into()) == Some(next.address) {
            // Both are part of `total_len`, so the sum fits.
            run.len = run.len.saturating_add(next.len);
            continue;
        }
        if !next.is_dword_aligned() {
            return Err(BuildError::Misaligned);
        }
        match &mut descriptors {
            Some(descriptors) => descriptors,
            None => descriptors.insert(DescriptorList::new(pool, max_segments)?),
        }
        .push(run)?;
        run = next;
    }

    if left != 0 {
        return Err(BuildError::TooShort);
    }
    Ok(DataPointer::sgl(match descriptors {
        Some(descriptors) => descriptors.finish(run)?,
        None => data_block(run),
    }))
}

/// Writes the SGL for `segments` of metadata, and returns the address that goes in MPTR.
///
/// MPTR can point at only one descriptor. For one segment that is a Data Block descriptor. For
/// several it is a Last Segment descriptor, and their Data Block descriptors follow it in the list.
pub(super) fn build_metadata(
    segments: &[Segment],
    pool: &mut impl ListPool,
) -> Result<u64, BuildError> {
    const DESCRIPTOR: u64 = size_of::<[u64; SLOTS]>() as u64;

    if segments.len() > MAX_METADATA_SEGMENTS.into() {
        return Err(BuildError::ListFull);
    }
    let mut descriptors = DescriptorList::new(pool, MAX_METADATA_SEGMENTS)?;
    let address = descriptors.list.address();
    if segments.len() > 1 {
        let bytes = DESCRIPTOR.saturating_mul(segments.len() as u64);
        descriptors.add([address.saturating_add(DESCRIPTOR), LAST_SEGMENT | bytes])?;
    }
    segments
        .iter()
        .try_for_each(|&segment| descriptors.push(segment))?;
    Ok(address)
}

/// The writer of one list of SGL descriptors.
struct DescriptorList<L> {
    list: L,
    /// The number of descriptors that have been written.
    len: u16,
}

impl<L: List> DescriptorList<L> {
    #[inline]
    fn new(pool: &mut impl ListPool<List = L>, max_segments: u16) -> Result<Self, BuildError> {
        let size = ListSize::for_slots(usize::from(max_segments).saturating_mul(SLOTS));
        let list = pool.alloc(size).ok_or(BuildError::NoMemory)?;
        Ok(Self { list, len: 0 })
    }

    /// Appends a Data Block descriptor for `segment`.
    #[inline]
    fn push(&mut self, segment: Segment) -> Result<(), BuildError> {
        self.add(data_block(segment))
    }

    /// Appends a descriptor of any type.
    #[inline]
    fn add(&mut self, [address, length]: [u64; SLOTS]) -> Result<(), BuildError> {
        let slot = usize::from(self.len).saturating_mul(SLOTS);
        put(&mut self.list, slot.saturating_add(1), length)?;
        put(&mut self.list, slot, address)?;
        self.len = self.len.saturating_add(1);
        Ok(())
    }

    /// Appends the `last` segment, and returns the Last Segment descriptor that points at the list.
    #[inline]
    fn finish(mut self, last: Segment) -> Result<[u64; SLOTS], BuildError> {
        self.push(last)?;
        let bytes = u64::from(self.len).saturating_mul(size_of::<[u64; SLOTS]>() as u64);
        Ok([self.list.address(), LAST_SEGMENT | bytes])
    }
}
