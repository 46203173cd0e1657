// SPDX-License-Identifier: GPL-2.0

//! The Active Namespace ID list.

use core::iter;

use super::{
    Data,
    Identify,
    DATA_SIZE, //
};
use crate::block::Nsid;

/// The entries in a page.
const ENTRIES: usize = DATA_SIZE / size_of::<u32>();

/// A walk over the pages of the list, which ends whatever the controller puts in them.
///
/// Send [`Self::request`] and give the answer to [`Self::parse`], until there is no request left.
#[derive(Clone, Debug)]
pub struct ActiveList {
    last: Option<Nsid>,
    pages_left: u8,
}

impl ActiveList {
    /// The most pages that are read: room for 65536 namespaces.
    pub const MAX_PAGES: u8 = 64;

    /// Returns what to ask for next, or `None` when the walk is over.
    pub fn request(&self) -> Option<Identify> {
        (self.pages_left != 0).then_some(Identify::ActiveList { after: self.last })
    }

    /// Takes in a page and returns its NSIDs.
    ///
    /// They are strictly ascending over the whole walk. A page that is out of order is sorted;
    /// repeats, the broadcast value and NSIDs that belong to an earlier page are left out.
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

        // Sorting by selection needs no memory, and a page is short enough for it.
        iter::successors(above(floor).min(), move |&nsid| above(Some(nsid)).min())
    }
}

impl Default for ActiveList {
    /// Starts a walk at the lowest NSID.
    fn default() -> Self {
        Self {
            last: None,
            pages_left: Self::MAX_PAGES,
        }
    }
}

/// Returns the entries of a page, up to the zero that ends the list.
fn entries(data: &Data) -> impl Iterator<Item = u32> + '_ {
    let mut rest = data.as_slice();
    iter::from_fn(move || {
        let (entry, tail) = rest.split_first_chunk()?;
        rest = tail;
        Some(u32::from_le_bytes(*entry))
    })
    .take_while(|&entry| entry != 0)
}
