// SPDX-License-Identifier: GPL-2.0

//! Completion queues. `kernel_ext` has their rings, since an entry is what frees a buffer.

use super::doorbell::Doorbell;
use kernel_ext::block::mq::EntryFormat;
use nvme_proto::completion::CompletionDw3;

/// The driver's part of a completion queue.
pub(crate) struct Cq {
    /// The queue pair that it is for.
    pub(super) id: u16,
    pub(super) vector: Option<u16>,
    pub(super) doorbell: Doorbell,
}

impl Cq {
    pub(crate) const ENTRY: EntryFormat = EntryFormat {
        phase_mask: CompletionDw3::PHASE,
        error_mask: CompletionDw3::ERROR,
    };

    /// Returns the interrupt vector, or `None` for a polled queue.
    pub(crate) fn vector(&self) -> Option<u16> {
        self.vector
    }

    /// Rings the doorbell if `head` has moved since the last time, and returns whether it has.
    #[inline(always)]
    pub(crate) fn commit(&mut self, head: u16) -> bool {
        self.doorbell.ring(head)
    }

    /// Writes no doorbell from now on. Entries can still be popped.
    pub(crate) fn disable_doorbell(&mut self) {
        self.doorbell.disable();
    }
}
