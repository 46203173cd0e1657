// SPDX-License-Identifier: GPL-2.0

//! The depth of a queue, and the host's tail of a submission queue.
//!
//! Each queue is a ring of slots. Its depth need not be a power of two, so an index wraps by
//! comparison and not by masking.

/// The number of tags of the admin queue. One more command identifier is kept for the Asynchronous
/// Event Request.
pub const ADMIN_TAGS: u32 = QueueDepth::ADMIN.capacity() - 1;

/// How many of the admin tags are reserved for the driver's own commands.
pub const RESERVED_ADMIN_TAGS: u32 = 12;

/// The number of slots in a queue, from 2 to 65536.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueDepth {
    /// The index of the last slot.
    last: u16,
}

impl QueueDepth {
    /// The depth of the admin submission queue and of the admin completion queue.
    pub const ADMIN: Self = Self { last: 31 };

    /// Returns `None` unless `slots` is from 2 to 65536.
    pub fn new(slots: u32) -> Option<Self> {
        let last = u16::try_from(slots.checked_sub(1)?).ok()?;
        (last != 0).then_some(Self { last })
    }

    /// Returns the number of slots.
    #[inline]
    pub const fn slots(self) -> usize {
        (self.last as usize).saturating_add(1)
    }

    /// Returns how many commands the queue can hold. One slot always stays empty, so that a full
    /// queue can be told from an empty one.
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

/// The tail of a submission queue, where the next command is written.
///
/// The head is not tracked. The queue cannot overflow, because the caller keeps at most
/// [`QueueDepth::capacity`] commands in flight.
#[derive(Clone, Debug)]
pub struct SqTail {
    slot: u16,
    depth: QueueDepth,
}

impl SqTail {
    /// Returns the tail of a queue that has just been created.
    pub const fn new(depth: QueueDepth) -> Self {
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
