// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::doorbell::Doorbell;
use kernel::{
    prelude::*,
    sync::{
        atomic::Atomic,
        Arc, //
    }, //
};
use kernel_ext::{
    atomic::InlineAccess,
    dma::{
        self,
        SharedArray, //
    }, //
};
use nvme_proto::{
    completion::CompletionDw3,
    ring::{
        CqHead,
        QueueDepth, //
    }, //
};

/// The memory of a completion queue. A poller can look at it without the queue's lock.
pub(crate) struct CqRing {
    entries: SharedArray<u32, 4>,
    /// The head as of the last doorbell write, from [`CqHead::pack`], or [`Self::STOPPED`].
    head: Atomic<u32>,
    /// The queue pair that the ring is for.
    pub(super) id: u16,
}

impl CqRing {
    /// A head whose slot no ring has.
    const STOPPED: u32 = u32::MAX;

    pub(super) fn new(id: u16, entries: SharedArray<u32, 4>) -> Result<Arc<Self>> {
        let head = Atomic::new(Self::STOPPED);
        Ok(Arc::new(Self { entries, head, id }, GFP_KERNEL)?)
    }

    pub(super) fn address(&self) -> u64 {
        self.entries.address()
    }

    /// Returns whether the ring belongs to a running queue that has no new entry.
    ///
    /// This can miss an entry only while another CPU is processing the queue.
    #[inline(always)]
    pub(crate) fn is_idle(&self) -> bool {
        let head = self.head.read_once();
        let entry = self.entries.entries().get(CqHead::packed_slot(head));
        entry.is_some_and(|[.., dw3]| !CqHead::is_new_at(head, CompletionDw3::from_le(dw3.get())))
    }
}

/// A completion queue.
pub(crate) struct Cq {
    ring: Arc<CqRing>,
    head: CqHead,
    depth: QueueDepth,
    vector: Option<u16>,
    doorbell: Doorbell,
}

impl Cq {
    /// Returns an empty queue. `ring` must be all zero.
    pub(super) fn new(
        ring: Arc<CqRing>,
        depth: QueueDepth,
        vector: Option<u16>,
        doorbell: Doorbell,
    ) -> Self {
        let head = CqHead::new(depth);
        ring.head.write_once(head.pack());
        Self {
            ring,
            head,
            depth,
            vector,
            doorbell,
        }
    }

    /// Returns the ring of a queue that has been stopped, all zero.
    pub(super) fn into_ring(self) -> Arc<CqRing> {
        self.ring.head.write_once(CqRing::STOPPED);
        // An old phase tag would otherwise look like a new completion.
        for word in self.ring.entries.entries().iter().flatten() {
            word.set(0);
        }
        self.ring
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
        let entry = self
            .ring
            .entries
            .entries()
            .get(usize::from(self.head.slot()));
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
        let [low, high, _, dw3] = self
            .ring
            .entries
            .entries()
            .get(usize::from(self.head.slot()))?;
        let dw3 = CompletionDw3::from_le(dw3.get());
        if !self.head.is_new(dw3) {
            return None;
        }
        // The rest of the entry, and the command's data, are valid only once the phase tag is new.
        dma::read_barrier();
        self.head.advance();
        let [low, high] = [low, high].map(|word| u64::from(u32::from_le(word.get())));
        Some((dw3, (high << 32) | low))
    }

    /// Rings the doorbell if entries have been popped since the last time, and returns whether so.
    #[inline(always)]
    pub(crate) fn commit(&mut self) -> bool {
        self.ring.head.write_once(self.head.pack());
        self.doorbell.ring(self.head.slot())
    }

    /// Writes no doorbell from now on. Entries can still be popped.
    pub(crate) fn disable_doorbell(&mut self) {
        self.doorbell.disable();
    }
}
