// SPDX-License-Identifier: GPL-2.0

//! The positions of the doorbells in BAR 0 and in the shadow doorbell buffers.
//!
//! Each queue identifier has a Submission Queue Tail doorbell followed by a Completion Queue Head
//! doorbell, and all doorbells are one stride (CAP.DSTRD) apart. The Shadow Doorbell buffer and the
//! EventIdx buffer of Doorbell Buffer Config have the same layout.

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
    /// The distance between two doorbells, in dwords.
    stride: usize,
    /// The highest queue identifier whose two doorbells are both within the BAR.
    max_io_queues: u16,
}

impl Doorbells {
    /// Works out the layout for a BAR of `bar_len` bytes. It fails if the BAR is too small even for
    /// the admin queue's doorbells.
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

    /// Returns the offset in BAR 0 at which the doorbells of `io_queues` queue pairs end.
    pub fn end(self, io_queues: u16) -> usize {
        Doorbell(self.shadow_dwords(io_queues)).offset()
    }

    /// Returns the offset of the first doorbell of queue pair `pair`, in dwords. It cannot saturate
    /// for a pair within the BAR, because the BAR's length is a `usize` too.
    fn dwords_before(self, pair: usize) -> usize {
        pair.saturating_mul(2).saturating_mul(self.stride)
    }
}

/// The doorbells of one queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DoorbellPair {
    /// The Submission Queue Tail doorbell.
    pub submission: Doorbell,
    /// The Completion Queue Head doorbell.
    pub completion: Doorbell,
}

/// The position of one doorbell, in dwords from the first one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doorbell(usize);

impl Doorbell {
    /// Returns the doorbell's byte offset in BAR 0. Call it when the queue is created, and not for
    /// each command.
    pub fn offset(self) -> usize {
        self.0.saturating_mul(DWORD).saturating_add(regs::DOORBELLS)
    }

    /// Returns the doorbell's index in each shadow buffer, which is an array of little-endian
    /// dwords.
    #[inline]
    pub fn shadow_index(self) -> usize {
        self.0
    }
}

/// Returns whether the doorbell register must be written after its shadow doorbell has changed from
/// `old` to `new`.
///
/// It must if the change has passed `event`, the controller's EventIdx value. The caller stores the
/// shadow doorbell, issues a full barrier, and only then reads EventIdx. Controllers expect the
/// distances to be taken modulo 2^16, whatever the depth of the queue.
#[inline]
pub fn need_event(event: u16, new: u16, old: u16) -> bool {
    event.wrapping_sub(old) < new.wrapping_sub(old)
}
