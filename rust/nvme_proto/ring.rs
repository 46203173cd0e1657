// SPDX-License-Identifier: GPL-2.0

//! The host's positions in submission and completion rings.
//!
//! A ring's depth need not be a power of two, so positions wrap by comparison.

use crate::completion::Outcome;

/// The commands that the admin queue takes at a time, not counting Asynchronous Event Request.
pub const ADMIN_TAGS: u32 = Depth::ADMIN.capacity() - 1;

/// How many of those are kept for the driver's own commands.
pub const RESERVED_ADMIN_TAGS: u32 = 12;

/// The number of slots in a ring: from 2 to 65536.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Depth {
    last: u16,
}

impl Depth {
    /// The depth of both admin rings.
    pub const ADMIN: Self = Self { last: 31 };

    /// Returns `None` if no ring can have this many slots.
    pub fn new(slots: u32) -> Option<Self> {
        let last = u16::try_from(slots.checked_sub(1)?).ok()?;
        (last != 0).then_some(Self { last })
    }

    /// Returns the number of slots.
    #[inline]
    pub const fn slots(self) -> usize {
        (self.last as usize).saturating_add(1)
    }

    /// Returns how many commands the ring holds. One slot stays free, to tell full from empty.
    #[inline]
    pub const fn capacity(self) -> u32 {
        self.last as u32
    }

    /// Returns the last slot's index, which is also the depth in its 0's based form.
    #[inline]
    pub(crate) const fn last(self) -> u16 {
        self.last
    }

    /// Returns the slot after `slot`, or `None` at the end of the ring.
    #[inline]
    fn after(self, slot: u16) -> Option<u16> {
        (slot < self.last).then(|| slot.saturating_add(1))
    }
}

/// Where the next command goes in a submission ring.
///
/// It does not track the head: the caller keeps at most [`Depth::capacity`] commands in flight.
#[derive(Clone, Debug)]
pub struct Tail {
    slot: u16,
    depth: Depth,
}

impl Tail {
    /// Returns the tail of a ring that has just been created.
    pub const fn new(depth: Depth) -> Self {
        Self { slot: 0, depth }
    }

    /// Returns the slot to fill next, which is also the value for the doorbell.
    #[inline]
    pub fn slot(&self) -> u16 {
        self.slot
    }

    /// Moves past a slot that has been filled.
    #[inline]
    pub fn advance(&mut self) {
        self.slot = self.depth.after(self.slot).unwrap_or(0);
    }
}

/// Where the next entry appears in a completion ring, and with which phase tag.
#[derive(Clone, Debug)]
pub struct Head {
    slot: u16,
    depth: Depth,
    /// The phase tag of new entries, as it stands in dword 3.
    phase: u32,
}

impl Head {
    /// Returns the head of a ring that has just been zeroed and created.
    pub const fn new(depth: Depth) -> Self {
        Self {
            slot: 0,
            depth,
            phase: Outcome::PHASE,
        }
    }

    /// Returns the slot to look at next, which is also the value for the doorbell.
    #[inline]
    pub fn slot(&self) -> u16 {
        self.slot
    }

    /// Returns the phase tag that the next entry will have.
    pub fn phase(&self) -> bool {
        self.phase != 0
    }

    /// Returns whether `outcome`, read from [`Self::slot`], is new and not left from the last lap.
    #[inline]
    pub fn is_new(&self, outcome: Outcome) -> bool {
        outcome.phase() == self.phase
    }

    /// Moves past an entry that has been consumed.
    #[inline]
    pub fn advance(&mut self) {
        self.slot = self.depth.after(self.slot).unwrap_or_else(|| {
            self.phase ^= Outcome::PHASE;
            0
        });
    }
}
