// SPDX-License-Identifier: GPL-2.0

//! Physical Region Page entries and lists.
//!
//! PRP1 points at the first byte, and each further entry at the start of the next page of the
//! buffer. One further entry goes in PRP2. With more, PRP2 points at a list of them.

use super::{
    first_of,
    put,
    DataPointer,
    DescribeError,
    List,
    ListPool,
    ListSize,
    Segment,
    MAX_TRANSFER, //
};
use crate::{
    PAGE_SHIFT,
    SECTOR_SHIFT, //
};

const PAGE: u64 = 1 << PAGE_SHIFT;

/// The slot of a list page that points at the next page, when not all entries fit.
const LINK: usize = ListSize::Page.slots() - 1;

/// The most lists that [`describe`] allocates for up to [`MAX_TRANSFER`] bytes.
///
/// If there are several, each is a [`ListSize::Page`].
pub const MAX_LISTS: usize = lists_for(MAX_TRANSFER >> SECTOR_SHIFT);

/// Returns how many lists are enough for any buffer of up to `sectors`. It is at least one.
pub const fn lists_for(sectors: u32) -> usize {
    // A buffer that starts inside a page has this many entries after PRP1.
    let entries = sectors.div_ceil(1 << (PAGE_SHIFT - SECTOR_SHIFT)) as usize;
    // The last list needs no link, so it holds one more than the others.
    (entries.saturating_sub(2) / LINK).saturating_add(1)
}

#[inline]
const fn page_offset(address: u64) -> u64 {
    address & (PAGE - 1)
}

/// Returns how many entries follow PRP1 for a buffer of `len` bytes that starts at `address`.
#[inline]
fn further_entries(address: u64, len: u32) -> usize {
    let end = page_offset(address).saturating_add(len.into());
    (end.saturating_sub(1) >> PAGE_SHIFT) as usize
}

/// Describes one segment, if it is dword aligned and touches at most two pages.
#[inline]
pub fn single(segment: Segment) -> Option<DataPointer> {
    let Segment { address, len } = segment;
    let end = page_offset(address).saturating_add(len.into());
    if !segment.is_dword_aligned() || end > 2 * PAGE {
        return None;
    }
    // A segment that goes on into the next page is not in the last one, so this does not wrap.
    let next_page = (address | (PAGE - 1)).wrapping_add(1);
    let second = if end > PAGE { next_page } else { 0 };
    Some(DataPointer::prp(address, second))
}

/// Describes a buffer of `total_len` bytes, and allocates only if it touches more than two pages.
///
/// Two segments must either be contiguous or meet at page boundaries.
#[inline]
pub fn describe(
    total_len: u32,
    mut segments: impl Iterator<Item = Segment>,
    pool: &mut impl ListPool,
) -> Result<DataPointer, DescribeError> {
    let first = first_of(&mut segments)?;
    let entries = further_entries(first.address, total_len);

    let mut second = 0;
    if entries <= 1 {
        for_each_page(total_len, first, segments, |page| {
            second = page;
            Ok(())
        })?;
    } else {
        let mut chain = Chain::new(pool, ListSize::for_slots(entries), entries)?;
        second = chain.list.address();
        for_each_page(total_len, first, segments, |page| chain.push(pool, page))?;
    }
    Ok(DataPointer::prp(first.address, second))
}

/// Checks the segments, and calls `each` with every page of the buffer but the first.
///
/// Even for bad segments that is no more than [`further_entries`] calls.
#[inline]
fn for_each_page(
    total_len: u32,
    first: Segment,
    mut rest: impl Iterator<Item = Segment>,
    mut each: impl FnMut(u64) -> Result<(), DescribeError>,
) -> Result<(), DescribeError> {
    let mut left = total_len;
    let mut segment = first;
    // Where the next page starts, counted from the start of `segment`.
    let mut at = PAGE.saturating_sub(page_offset(first.address));

    loop {
        let Segment { address, len } = segment;
        left = left.checked_sub(len).ok_or(DescribeError::Long)?;
        while at < len.into() {
            // An address within a segment does not wrap.
            each(address.wrapping_add(at))?;
            at = at.saturating_add(PAGE);
        }

        let Some(next) = rest.next() else { break };
        // The top of the address space wraps to zero, which is a page boundary as well.
        let end = address.wrapping_add(len.into());
        at = if page_offset(end | next.address) == 0 {
            0
        } else if next.address == end {
            PAGE.saturating_sub(page_offset(end))
        } else {
            return Err(DescribeError::Gap);
        };
        segment = next;
    }

    if left == 0 {
        Ok(())
    } else {
        Err(DescribeError::Short)
    }
}

/// The list that is being filled, of a chain whose length is known in advance.
struct Chain<L> {
    list: L,
    slot: usize,
    /// The entries that go in this list and in those after it.
    entries: usize,
}

impl<L: List> Chain<L> {
    #[inline]
    fn new(
        pool: &mut impl ListPool<List = L>,
        size: ListSize,
        entries: usize,
    ) -> Result<Self, DescribeError> {
        Ok(Self {
            list: pool.alloc(size).ok_or(DescribeError::NoMemory)?,
            slot: 0,
            entries,
        })
    }

    #[inline]
    fn push(&mut self, pool: &mut impl ListPool<List = L>, page: u64) -> Result<(), DescribeError> {
        // The controller takes the last slot for a link unless it holds the very last entry.
        if self.slot == LINK && self.entries > LINK + 1 {
            let next = Self::new(pool, ListSize::Page, self.entries.saturating_sub(LINK))?;
            put(&mut self.list, LINK, next.list.address())?;
            *self = next;
        }
        put(&mut self.list, self.slot, page)?;
        self.slot = self.slot.saturating_add(1);
        Ok(())
    }
}
