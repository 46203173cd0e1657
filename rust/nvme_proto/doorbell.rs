// SPDX-License-Identifier: GPL-2.0

//! Where the doorbells are, in BAR 0 and in the shadow buffers.
//!
//! Each queue pair has a submission doorbell and then a completion doorbell, all one stride apart.
//! The two buffers of Doorbell Buffer Config, shadow values and event indices, repeat that layout.

use crate::regs::{
    self,
    Cap,
    CapError, //
};

/// The size of a doorbell in bytes.
const DWORD: usize = size_of::<u32>();

/// The doorbells that lie within a controller's BAR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doorbells {
    /// In dwords.
    stride: usize,
    max_io_queues: u16,
}

impl Doorbells {
    /// Lays the doorbells out in a BAR of `bar_len` bytes.
    pub fn new(cap: Cap, bar_len: usize) -> Result<Self, CapError> {
        // DSTRD has four bits, so neither shift can wrap.
        let shift = cap.doorbell_stride();
        let count = (bar_len.saturating_sub(regs::DOORBELLS) / DWORD).wrapping_shr(shift);
        let io_queues = (count / 2).checked_sub(1).ok_or(CapError::BarSize)?;
        Ok(Self {
            stride: 1usize.wrapping_shl(shift),
            max_io_queues: io_queues.try_into().unwrap_or(u16::MAX),
        })
    }

    /// Returns how many I/O queue pairs have doorbells. It may be zero.
    pub fn max_io_queues(self) -> u16 {
        self.max_io_queues
    }

    /// Returns the doorbells of queue pair `id`, or `None` if they lie beyond the BAR.
    ///
    /// The admin queue, number 0, always has them.
    pub fn pair(self, id: u16) -> Option<DoorbellPair> {
        (id <= self.max_io_queues).then(|| {
            let first = self.dwords_before(id.into());
            DoorbellPair {
                submission: Doorbell(first),
                completion: Doorbell(first.saturating_add(self.stride)),
            }
        })
    }

    /// Returns the length, in dwords, that each shadow buffer needs for `io_queues` queue pairs.
    pub fn shadow_dwords(self, io_queues: u16) -> usize {
        let last = io_queues.min(self.max_io_queues);
        self.dwords_before(usize::from(last).saturating_add(1))
    }

    /// Never saturates for pairs within the BAR, whose length is a `usize` too.
    fn dwords_before(self, pair: usize) -> usize {
        pair.saturating_mul(2).saturating_mul(self.stride)
    }
}

/// The doorbells of one queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DoorbellPair {
    /// Takes the tail of the submission ring.
    pub submission: Doorbell,
    /// Takes the head of the completion ring.
    pub completion: Doorbell,
}

/// The place of one doorbell. Work out its offset when the queue is made, not for each command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doorbell(usize);

impl Doorbell {
    /// Returns its byte offset in BAR 0.
    pub fn offset(self) -> usize {
        self.0.saturating_mul(DWORD).saturating_add(regs::DOORBELLS)
    }

    /// Returns its index in each shadow buffer, taken as an array of little-endian dwords.
    #[inline]
    pub fn shadow_index(self) -> usize {
        self.0
    }
}

/// Returns whether the register must be written too, after a shadow went from `old` to `new`.
///
/// That is so when the move has passed `event`, the controller's event index. The caller stores
/// the shadow, issues a full barrier, and only then reads the event index. Controllers expect the
/// distances to be taken modulo 2^16, whatever the depth of the ring.
#[inline]
pub fn need_event(event: u16, new: u16, old: u16) -> bool {
    event.wrapping_sub(old) < new.wrapping_sub(old)
}
