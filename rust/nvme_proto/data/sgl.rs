// SPDX-License-Identifier: GPL-2.0

//! Scatter Gather Lists.
//!
//! A contiguous buffer is one Data Block descriptor in the command itself. Any other is a Last
//! Segment descriptor there, which points at one list of Data Block descriptors.

use super::{
    first_of,
    put,
    DataPointer,
    DescribeError,
    List,
    ListPool,
    ListSize,
    Segment, //
};

/// A descriptor takes two slots of a list.
const SLOTS: usize = 2;

/// The most segments in a buffer, once contiguous ones are merged: one page of descriptors.
pub const MAX_SEGMENTS: u16 = (ListSize::Page.slots() / SLOTS) as u16;

/// The most segments of metadata: a small list, less the descriptor that leads to them.
pub const MAX_METADATA_SEGMENTS: u16 = (ListSize::Small.slots() / SLOTS) as u16 - 1;

/// SGL Descriptor Types. The Sub Type is always zero, for "Address".
const DATA_BLOCK: u64 = 0x0 << 60;
const LAST_SEGMENT: u64 = 0x3 << 60;

#[inline]
fn data_block(segment: Segment) -> [u64; SLOTS] {
    [segment.address, DATA_BLOCK | u64::from(segment.len)]
}

/// Describes one segment of any length, if it is dword aligned.
#[inline]
pub fn single(segment: Segment) -> Option<DataPointer> {
    segment
        .is_dword_aligned()
        .then(|| DataPointer::sgl(data_block(segment)))
}

/// Describes a buffer of `total_len` bytes, and allocates only if it is not contiguous.
///
/// Contiguous neighbours are merged. `max_segments` is the most that can be left after that, and
/// decides the size of the list.
#[inline]
pub fn describe(
    total_len: u32,
    max_segments: u16,
    mut segments: impl Iterator<Item = Segment>,
    pool: &mut impl ListPool,
) -> Result<DataPointer, DescribeError> {
    let mut run = first_of(&mut segments)?;
    let mut left = total_len.checked_sub(run.len).ok_or(DescribeError::Long)?;
    let mut table = None;

    for next in segments {
        left = left.checked_sub(next.len).ok_or(DescribeError::Long)?;
        if run.address.checked_add(run.len.into()) == Some(next.address) {
            // Both are part of `total_len`, so the sum fits.
            run.len = run.len.saturating_add(next.len);
            continue;
        }
        if !next.is_dword_aligned() {
            return Err(DescribeError::Misaligned);
        }
        match &mut table {
            Some(table) => table,
            None => table.insert(Table::new(pool, max_segments)?),
        }
        .push(run)?;
        run = next;
    }

    if left != 0 {
        return Err(DescribeError::Short);
    }
    Ok(DataPointer::sgl(match table {
        Some(table) => table.finish(run)?,
        None => data_block(run),
    }))
}

/// Returns the address of the one descriptor that a metadata pointer can lead to.
pub(super) fn describe_metadata(
    segments: &[Segment],
    pool: &mut impl ListPool,
) -> Result<u64, DescribeError> {
    const DESCRIPTOR: u64 = size_of::<[u64; SLOTS]>() as u64;

    if segments.len() > MAX_METADATA_SEGMENTS.into() {
        return Err(DescribeError::ListFull);
    }
    let mut table = Table::new(pool, MAX_METADATA_SEGMENTS)?;
    let address = table.list.address();
    if segments.len() > 1 {
        let bytes = DESCRIPTOR.saturating_mul(segments.len() as u64);
        table.add([address.saturating_add(DESCRIPTOR), LAST_SEGMENT | bytes])?;
    }
    segments.iter().try_for_each(|&it| table.push(it))?;
    Ok(address)
}

/// A list of descriptors that is being filled.
struct Table<L> {
    list: L,
    len: u16,
}

impl<L: List> Table<L> {
    #[inline]
    fn new(pool: &mut impl ListPool<List = L>, max_segments: u16) -> Result<Self, DescribeError> {
        let size = ListSize::for_slots(usize::from(max_segments).saturating_mul(SLOTS));
        let list = pool.alloc(size).ok_or(DescribeError::NoMemory)?;
        Ok(Self { list, len: 0 })
    }

    #[inline]
    fn push(&mut self, segment: Segment) -> Result<(), DescribeError> {
        self.add(data_block(segment))
    }

    #[inline]
    fn add(&mut self, [address, length]: [u64; SLOTS]) -> Result<(), DescribeError> {
        let slot = usize::from(self.len).saturating_mul(SLOTS);
        put(&mut self.list, slot.saturating_add(1), length)?;
        put(&mut self.list, slot, address)?;
        self.len = self.len.saturating_add(1);
        Ok(())
    }

    /// Adds the `last` segment, and returns the descriptor that points at the list.
    #[inline]
    fn finish(mut self, last: Segment) -> Result<[u64; SLOTS], DescribeError> {
        self.push(last)?;
        let bytes = u64::from(self.len).saturating_mul(size_of::<[u64; SLOTS]>() as u64);
        Ok([self.list.address(), LAST_SEGMENT | bytes])
    }
}
