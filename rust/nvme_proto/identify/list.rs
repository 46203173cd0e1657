// SPDX-License-Identifier: GPL-2.0

//! The Active Namespace ID list.

use core::iter;

use super::{
    Data,
    Identify,
    DATA_SIZE, //
};
use crate::block::Nsid;

/// The number of NSIDs in one page of the list.
const ENTRIES: usize = DATA_SIZE / size_of::<u32>();

/// The state of reading the list page by page. The reading ends whatever the controller returns.
///
/// Send the Identify command for [`Self::request`] and pass its data to [`Self::parse`], until
/// there is no further request.
#[derive(Clone, Debug)]
pub struct ActiveList {
    /// The highest NSID so far. The next page starts above it.
    last: Option<Nsid>,
    /// How many more pages may be read. It is zero once the end of the list has been seen.
    pages_left: u8,
}

impl ActiveList {
    /// The largest number of pages that are read, which is enough for 65536 namespaces.
    pub const MAX_PAGES: u8 = 64;

    /// Returns the next page to request, or `None` at the end of the list.
    pub fn request(&self) -> Option<Identify> {
        if self.pages_left == 0 {
            return None;
        }
        Some(Identify::ActiveList { after: self.last })
    }

    /// Parses one page and returns its NSIDs.
    ///
    /// The NSIDs are strictly ascending across all pages. A page that is out of order is sorted.
    /// Duplicates, the broadcast value and NSIDs that belong on an earlier page are dropped.
    pub fn parse<'a>(&mut self, data: &'a Data) -> impl Iterator<Item = Nsid> + 'a {
        let above = move |floor| {
            entries(data)
                .filter_map(Nsid::new)
                .filter(move |&nsid| Some(nsid) > floor)
        };
        let floor = self.last;
        let highest = above(floor).max();
        let is_full = entries(data).nth(ENTRIES - 1).is_some();

        self.last = highest.or(floor);
        self.pages_left = match highest {
            Some(_) if is_full => self.pages_left.saturating_sub(1),
            _ => 0,
        };

        // A selection sort needs no memory, and is fast enough for 1024 entries.
        iter::successors(above(floor).min(), move |&nsid| above(Some(nsid)).min())
    }
}

impl Default for ActiveList {
    /// Starts at the lowest NSID.
    fn default() -> Self {
        Self {
            last: None,
            pages_left: Self::MAX_PAGES,
        }
    }
}

/// Returns the entries of a page, up to the zero that ends the list.
fn entries(data: &Data) -> impl Iterator<Item = u32> + '_ {
    crate::records(data)
        .map(|entry| u32::from_le_bytes(*entry))
        .take_while(|&entry| entry != 0)
}
