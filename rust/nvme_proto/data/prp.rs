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
    Segments,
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

#[inline]
const fn to_next_page(address: u64) -> u64 {
    PAGE.wrapping_sub(page_offset(address))
}

/// Returns how many entries follow PRP1 for `len` bytes, at least one, at `address`.
#[inline]
fn further_entries(address: u64, len: u32) -> usize {
    let last = page_offset(address).saturating_add(len.wrapping_sub(1).into());
    (last >> PAGE_SHIFT) as usize
}

/// Describes one segment, if it is dword aligned and touches at most two pages.
#[inline]
pub fn single(segment: Segment) -> Option<DataPointer> {
    let Segment { address, len } = segment;
    let end = page_offset(address).saturating_add(len.into());
    if !segment.is_dword_aligned() {
        return None;
    }
    if end <= PAGE {
        return Some(DataPointer::prp(address, 0));
    }
    // A segment that goes on into the next page is not in the last one, so this does not wrap.
    let next_page = (address | (PAGE - 1)).wrapping_add(1);
    (end <= 2 * PAGE).then_some(DataPointer::prp(address, next_page))
}

/// Describes a buffer of `total_len` bytes, and allocates only if it touches more than two pages.
///
/// Two segments must either be contiguous or meet at page boundaries.
#[inline]
pub fn describe(
    total_len: u32,
    mut segments: impl Segments,
    pool: &mut impl ListPool,
) -> Result<DataPointer, DescribeError> {
    let first = first_of(&mut segments)?;
    let entries = further_entries(first.address, total_len);

    if entries <= 1 {
        let mut second = 0;
        let mut each = |page| {
            second = page;
            Ok(())
        };
        let mut progress = Progress::start(total_len, first, &mut each)?;
        for segment in segments {
            progress.add(segment, &mut each)?;
        }
        return progress.finish(DataPointer::prp(first.address, second));
    }

    let Some(list) = pool.alloc(ListSize::for_slots(entries)) else {
        return Err(DescribeError::NoMemory);
    };
    let data = DataPointer::prp(first.address, list.address());
    let mut chain = Chain::new(list, entries);
    let mut progress = Progress::start(total_len, first, |page| chain.push(pool, page))?;
    loop {
        if page_offset(progress.end) == 0 && chain.is_last() {
            let next = put_whole_pages(&mut chain.list, chain.slot, &mut segments)?;
            progress.add_pages(next.wrapping_sub(chain.slot))?;
            chain.slot = next;
        }
        let Some(segment) = segments.next() else {
            return progress.finish(data);
        };
        progress.add(segment, |page| chain.push(pool, page))?;
    }
}

/// Fills `list` from `slot` on, for as long as each segment is one page, and returns the next slot.
///
/// Most long buffers consist of nothing else. Out of line, this loop keeps its values in registers.
#[inline(never)]
fn put_whole_pages(
    list: &mut impl List,
    mut slot: usize,
    segments: &mut impl Segments,
) -> Result<usize, DescribeError> {
    while let Some(page) = segments.next_of_len(PAGE as u32) {
        if page_offset(page) != 0 {
            return Err(DescribeError::Gap);
        }
        // The list has room for all that the transfer takes.
        put(list, slot, page).map_err(|_| DescribeError::Long)?;
        slot = slot.wrapping_add(1);
    }
    Ok(slot)
}

/// Checks the segments of a buffer one by one, and finds the pages that they open.
struct Progress {
    left: u32,
    /// Where the last segment ended. Any page boundary is as good as another.
    end: u64,
}

impl Progress {
    /// Calls `each` with every page of the `first` segment but the one that it starts in.
    #[inline(always)]
    fn start(
        total_len: u32,
        first: Segment,
        each: impl FnMut(u64) -> Result<(), DescribeError>,
    ) -> Result<Self, DescribeError> {
        let mut this = Self {
            left: total_len,
            end: 0,
        };
        this.pass(first, to_next_page(first.address), each)?;
        Ok(this)
    }

    /// Calls `each` with every page that starts in `segment`.
    #[inline(always)]
    fn add(
        &mut self,
        segment: Segment,
        each: impl FnMut(u64) -> Result<(), DescribeError>,
    ) -> Result<(), DescribeError> {
        let at = if page_offset(self.end | segment.address) == 0 {
            0
        } else if segment.address == self.end {
            to_next_page(self.end)
        } else {
            return Err(DescribeError::Gap);
        };
        self.pass(segment, at, each)
    }

    /// Calls `each` with the pages of a segment, of which the first is `at` bytes into it.
    #[inline(always)]
    fn pass(
        &mut self,
        Segment { address, len }: Segment,
        mut at: u64,
        mut each: impl FnMut(u64) -> Result<(), DescribeError>,
    ) -> Result<(), DescribeError> {
        self.left = self.left.checked_sub(len).ok_or(DescribeError::Long)?;
        // Nothing wraps within a segment.
        while at < len.into() {
            each(address.wrapping_add(at))?;
            at = at.wrapping_add(PAGE);
        }
        // The top of the address space wraps to zero, which is a page boundary as well.
        self.end = address.wrapping_add(len.into());
        Ok(())
    }

    /// Takes note of up to one list of whole pages, which follow a page boundary.
    #[inline(always)]
    fn add_pages(&mut self, pages: usize) -> Result<(), DescribeError> {
        let len = (pages as u32) << PAGE_SHIFT;
        self.left = self.left.checked_sub(len).ok_or(DescribeError::Long)?;
        Ok(())
    }

    #[inline]
    fn finish(self, data: DataPointer) -> Result<DataPointer, DescribeError> {
        (self.left == 0).then_some(data).ok_or(DescribeError::Short)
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
    fn new(list: L, entries: usize) -> Self {
        Self {
            list,
            slot: 0,
            entries,
        }
    }

    #[inline]
    fn is_last(&self) -> bool {
        self.entries <= LINK + 1
    }

    #[inline(always)]
    fn push(&mut self, pool: &mut impl ListPool<List = L>, page: u64) -> Result<(), DescribeError> {
        // The controller takes the last slot for a link unless it holds the very last entry.
        if self.slot == LINK && !self.is_last() {
            let Some(list) = pool.alloc(ListSize::Page) else {
                return Err(DescribeError::NoMemory);
            };
            put(&mut self.list, LINK, list.address())?;
            *self = Self::new(list, self.entries.saturating_sub(LINK));
        }
        put(&mut self.list, self.slot, page)?;
        // The slot was within the list.
        self.slot = self.slot.wrapping_add(1);
        Ok(())
    }
}
