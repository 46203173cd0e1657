// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::doorbell::Doorbell;
use kernel_ext::{
    compat::barrier::{
        self,
        dma_mb, //
    },
    dma::SharedArray, //
};
use nvme_proto::{
    completion::CompletionDw3,
    ring::{
        CqHead,
        QueueDepth, //
    }, //
};

/// A completion queue.
pub(crate) struct Cq {
    entries: SharedArray<u32, 4>,
    head: CqHead,
    depth: QueueDepth,
    vector: Option<u16>,
    doorbell: Doorbell,
}

impl Cq {
    /// Returns an empty queue. `entries` must be all zero.
    pub(super) fn new(
        entries: SharedArray<u32, 4>,
        depth: QueueDepth,
        vector: Option<u16>,
        doorbell: Doorbell,
    ) -> Self {
        Self {
            entries,
            head: CqHead::new(depth),
            depth,
            vector,
            doorbell,
        }
    }

    pub(super) fn into_entries(self) -> SharedArray<u32, 4> {
        self.entries
    }

    /// Returns the interrupt vector, or `None` for a polled queue.
    pub(crate) fn vector(&self) -> Option<u16> {
        self.vector
    }

    pub(crate) fn head(&self) -> &CqHead {
        &self.head
    }

    /// Returns whether [`Self::pop`] would return an entry.
    pub(crate) fn has_new_entry(&self) -> bool {
        let entry = self.entries.entries().get(usize::from(self.head.slot()));
        entry.is_some_and(|[.., dw3]| self.head.is_new(CompletionDw3::from_le(dw3.get())))
    }

    /// Returns how many entries the controller can post before it needs a [`Self::commit`].
    #[inline(always)]
    pub(crate) fn capacity(&self) -> u32 {
        self.depth.capacity()
    }

    /// Takes the next entry. Returns its last dword, and the result from its first two.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<(CompletionDw3, u64)> {
        let [low, high, _, dw3] = self.entries.entries().get(usize::from(self.head.slot()))?;
        let dw3 = CompletionDw3::from_le(dw3.get());
        if !self.head.is_new(dw3) {
            return None;
        }
        // The rest of the entry, and the command's data, are valid only once the phase tag is new.
        dma_mb(barrier::Read);
        self.head.advance();
        let [low, high] = [low, high].map(|word| u64::from(u32::from_le(word.get())));
        Some((dw3, (high << 32) | low))
    }

    /// Rings the doorbell if entries have been popped since the last time, and returns whether so.
    #[inline(always)]
    pub(crate) fn commit(&mut self) -> bool {
        self.doorbell.ring(self.head.slot())
    }

    /// Writes no doorbell from now on. Entries can still be popped.
    pub(crate) fn disable_doorbell(&mut self) {
        self.doorbell.disable();
    }
}
