// SPDX-License-Identifier: GPL-2.0

//! Physical Region Page (PRP) entries and lists.
//!
//! PRP1 points at the first byte of the buffer, and each further entry points at the start of the
//! next page. If there is only one further entry, it goes in PRP2. If there are more, PRP2 points
//! at a PRP list that holds them.

use super::{
    first_segment,
    put,
    BuildError,
    DataPointer,
    List,
    ListPool,
    ListSize,
    Segment,
    Segments, //
};
use crate::{
    PAGE_SHIFT,
    SECTOR_SHIFT, //
};

const PAGE: u64 = 1 << PAGE_SHIFT;

/// The last slot of a full-page list. It points at the next list if more entries follow.
const LINK_SLOT: usize = ListSize::Page.slots() - 1;

/// Returns how many lists are enough for any buffer of up to `sectors` 512-byte sectors. The result
/// is at least one. If there are several, each is a [`ListSize::Page`].
pub const fn lists_for(sectors: u32) -> usize {
    // A buffer that starts inside a page has this many entries after PRP1.
    let entries = sectors.div_ceil(1 << (PAGE_SHIFT - SECTOR_SHIFT)) as usize;
    // Every list but the last holds `LINK_SLOT` entries. The last needs no link, and holds one
    // more.
    (entries.saturating_sub(2) / LINK_SLOT).saturating_add(1)
}

#[inline]
const fn page_offset(address: u64) -> u64 {
    address & (PAGE - 1)
}

/// Returns the number of bytes from `address` to the start of the next page.
#[inline]
const fn to_next_page(address: u64) -> u64 {
    PAGE.wrapping_sub(page_offset(address))
}

/// Returns how many entries follow PRP1 for `len` bytes at `address`. `len` must not be zero.
#[inline]
fn further_entries(address: u64, len: u32) -> usize {
    let last = page_offset(address).saturating_add(len.wrapping_sub(1).into());
    (last >> PAGE_SHIFT) as usize
}

/// Builds the pointer for one segment without a list. Returns `None` unless the segment is dword
/// aligned and touches at most two pages.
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
    // The segment continues into another page, so `address` is not in the last page of the address
    // space and the addition does not wrap.
    let next_page = (address | (PAGE - 1)).wrapping_add(1);
    (end <= 2 * PAGE).then_some(DataPointer::prp(address, next_page))
}

/// Builds the pointer for a buffer of `total_len` bytes. It allocates lists only if the buffer
/// touches more than two pages.
///
/// Consecutive segments must either be contiguous, or end and start on page boundaries.
#[inline]
pub fn build(
    total_len: u32,
    mut segments: impl Segments,
    pool: &mut impl ListPool,
) -> Result<DataPointer, BuildError> {
    let first = first_segment(&mut segments)?;
    let entries = further_entries(first.address, total_len);

    if entries <= 1 {
        let mut second = 0;
        let mut on_page = |page| {
            second = page;
            Ok(())
        };
        let mut walk = PageWalk::start(total_len, first, &mut on_page)?;
        for segment in segments {
            walk.add(segment, &mut on_page)?;
        }
        return walk.finish(DataPointer::prp(first.address, second));
    }

    let Some(list) = pool.alloc(ListSize::for_slots(entries)) else {
        return Err(BuildError::NoMemory);
    };
    let data = DataPointer::prp(first.address, list.address());
    let mut chain = ListChain::new(list, entries);
    let mut walk = PageWalk::start(total_len, first, |page| chain.push(pool, page))?;
    loop {
        // The fast path writes no links, so it may fill only the last list of the chain.
        if page_offset(walk.end) == 0 && chain.is_last() {
            let next = put_whole_pages(&mut chain.list, chain.slot, &mut segments)?;
            walk.add_pages(next.wrapping_sub(chain.slot))?;
            chain.slot = next;
        }
        let Some(segment) = segments.next() else {
            return walk.finish(data);
        };
        walk.add(segment, |page| chain.push(pool, page))?;
    }
}

/// Fills `list` from `slot` on for as long as each segment is exactly one page, and returns the
/// next free slot.
///
/// Most large buffers consist only of such segments. The function is not inlined so that the loop
/// keeps its variables in registers.
#[inline(never)]
fn put_whole_pages(
    list: &mut impl List,
    mut slot: usize,
    segments: &mut impl Segments,
) -> Result<usize, BuildError> {
    while let Some(page) = segments.next_of_len(PAGE as u32) {
        if page_offset(page) != 0 {
            return Err(BuildError::Gap);
        }
        // The list has room for the whole transfer, so a full list means too many segments.
        put(list, slot, page).map_err(|_| BuildError::TooLong)?;
        slot = slot.wrapping_add(1);
    }
    Ok(slot)
}

/// Checks the segments of a buffer one by one, and reports each page that needs a PRP entry after
/// PRP1.
struct PageWalk {
    /// The bytes of the transfer that no segment has covered yet.
    left: u32,
    /// The address at which the previous segment ended. While it is on a page boundary, only that
    /// fact matters, so the fast path need not update it.
    end: u64,
}

impl PageWalk {
    /// Starts with the `first` segment, and calls `on_page` with every page of it except the one
    /// that PRP1 covers.
    #[inline(always)]
    fn start(
        total_len: u32,
        first: Segment,
        on_page: impl FnMut(u64) -> Result<(), BuildError>,
    ) -> Result<Self, BuildError> {
        let mut this = Self {
            left: total_len,
            end: 0,
        };
        this.visit_pages(first, to_next_page(first.address), on_page)?;
        Ok(this)
    }

    /// Checks that `segment` follows the previous one without a gap inside a page, and calls
    /// `on_page` with every page that starts in it.
    #[inline(always)]
    fn add(
        &mut self,
        segment: Segment,
        on_page: impl FnMut(u64) -> Result<(), BuildError>,
    ) -> Result<(), BuildError> {
        let at = if page_offset(self.end | segment.address) == 0 {
            0
        } else if segment.address == self.end {
            to_next_page(self.end)
        } else {
            return Err(BuildError::Gap);
        };
        self.visit_pages(segment, at, on_page)
    }

    /// Calls `on_page` with every page that starts in a segment. The first starts at byte `at`.
    #[inline(always)]
    fn visit_pages(
        &mut self,
        Segment { address, len }: Segment,
        mut at: u64,
        mut on_page: impl FnMut(u64) -> Result<(), BuildError>,
    ) -> Result<(), BuildError> {
        self.left = self.left.checked_sub(len).ok_or(BuildError::TooLong)?;
        // A segment never wraps around the address space, so neither addition overflows.
        while at < len.into() {
            on_page(address.wrapping_add(at))?;
            at = at.wrapping_add(PAGE);
        }
        // The top of the address space wraps to zero, which is a page boundary as well.
        self.end = address.wrapping_add(len.into());
        Ok(())
    }

    /// Accounts for the whole pages that [`put_whole_pages`] has written. They fit in one list, so
    /// their length does not overflow.
    #[inline(always)]
    fn add_pages(&mut self, pages: usize) -> Result<(), BuildError> {
        let len = (pages as u32) << PAGE_SHIFT;
        self.left = self.left.checked_sub(len).ok_or(BuildError::TooLong)?;
        Ok(())
    }

    /// Returns `data` if the segments have covered the whole transfer.
    #[inline]
    fn finish(self, data: DataPointer) -> Result<DataPointer, BuildError> {
        (self.left == 0).then_some(data).ok_or(BuildError::TooShort)
    }
}

/// The writer of a chain of PRP lists whose total number of entries is known in advance.
struct ListChain<L> {
    /// The list that is being filled.
    list: L,
    /// The next free slot of `list`.
    slot: usize,
    /// The number of entries that go in `list` and in the lists after it.
    entries: usize,
}

impl<L: List> ListChain<L> {
    #[inline]
    fn new(list: L, entries: usize) -> Self {
        Self {
            list,
            slot: 0,
            entries,
        }
    }

    /// Returns whether all remaining entries fit in the current list.
    #[inline]
    fn is_last(&self) -> bool {
        self.entries <= LINK_SLOT + 1
    }

    /// Appends the entry for `page`, and first links a new list if the current one is full.
    #[inline(always)]
    fn push(&mut self, pool: &mut impl ListPool<List = L>, page: u64) -> Result<(), BuildError> {
        // The controller reads the last slot as a link unless it holds the transfer's last entry.
        if self.slot == LINK_SLOT && !self.is_last() {
            let Some(list) = pool.alloc(ListSize::Page) else {
                return Err(BuildError::NoMemory);
            };
            put(&mut self.list, LINK_SLOT, list.address())?;
            *self = Self::new(list, self.entries.saturating_sub(LINK_SLOT));
        }
        put(&mut self.list, self.slot, page)?;
        // `put` has succeeded, so the slot is within the list and the addition does not wrap.
        self.slot = self.slot.wrapping_add(1);
        Ok(())
    }
}
