// SPDX-License-Identifier: GPL-2.0

//! The head of a completion ring, and the phase tag that a new entry has there.

/// The head of a ring with any number of slots from 2 to 65536.
#[derive(Clone, Copy)]
pub struct CqHead {
    slot: u16,
    /// The index of the last slot.
    last: u16,
    /// Each bit is the phase tag of new entries, so that any mask selects it.
    phase: u32,
}

impl CqHead {
    /// Returns the head of a ring that has just been zeroed, or `None` if no ring has that size.
    pub(super) fn new(slots: usize) -> Option<Self> {
        let last = u16::try_from(slots.checked_sub(1)?).ok()?;
        (last != 0).then_some(Self {
            slot: 0,
            last,
            phase: u32::MAX,
        })
    }

    /// Moves back to where [`Self::new`] starts.
    pub(super) fn rewind(&mut self) {
        (self.slot, self.phase) = (0, u32::MAX);
    }

    /// Returns the slot to look at next, which is also the value for the doorbell.
    #[inline(always)]
    pub fn slot(&self) -> u16 {
        self.slot
    }

    /// Returns the phase tag that the next entry will have.
    #[inline(always)]
    pub fn phase(&self) -> bool {
        self.phase != 0
    }

    /// Returns how many entries the ring can hold. One slot always stays empty.
    #[inline(always)]
    pub fn capacity(&self) -> u32 {
        self.last.into()
    }

    /// Returns whether the entry at [`Self::slot`] is new, given the `word` in which `mask` selects
    /// its phase tag. An entry from the previous pass has the opposite tag.
    #[inline(always)]
    pub(super) fn is_new(&self, word: u32, mask: u32) -> bool {
        (word ^ self.phase) & mask == 0
    }

    /// Moves past an entry, and inverts the phase tag when the head wraps.
    #[inline(always)]
    pub(super) fn advance(&mut self) {
        if self.slot < self.last {
            self.slot = self.slot.wrapping_add(1);
        } else {
            (self.slot, self.phase) = (0, !self.phase);
        }
    }

    /// Returns the slot and the phase tag in one word, which other CPUs can read at once.
    #[inline(always)]
    pub(super) fn pack(&self) -> u32 {
        (u32::from(self.slot) << 1) | (self.phase & 1)
    }

    /// Returns the slot and the phase tag in a word from [`Self::pack`].
    #[inline(always)]
    pub(super) fn unpack(packed: u32) -> (usize, bool) {
        ((packed >> 1) as usize, packed & 1 != 0)
    }
}
