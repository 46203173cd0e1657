// SPDX-License-Identifier: GPL-2.0

//! Submission queues.

use super::{
    doorbell::Doorbell,
    layout::QueueLayout, //
};
use kernel::prelude::*;
use kernel_ext::dma::SharedArray;
use nvme_proto::{
    arbitration::SqPriority,
    command::Command,
    ring::{
        QueueDepth,
        SqTail, //
    }, //
};

/// A submission queue. It cannot overflow, because it has more slots than blk-mq has tags for it.
pub(crate) struct Sq {
    entries: SharedArray<u64, 8>,
    /// See [`QueueLayout::stride`].
    stride: u8,
    id: u16,
    tail: SqTail,
    doorbell: Doorbell,
}

impl Sq {
    /// Returns a queue that has no identifier and no doorbell until [`Self::attach`].
    pub(super) fn new(entries: SharedArray<u64, 8>, layout: QueueLayout) -> Self {
        Self {
            entries,
            stride: layout.stride,
            id: 0,
            tail: SqTail::new(layout.depth),
            doorbell: Doorbell::DISABLED,
        }
    }

    /// Makes this the empty queue that the controller has just created as `id`.
    pub(super) fn attach(&mut self, id: u16, depth: QueueDepth, doorbell: Doorbell) {
        self.id = id;
        self.tail = SqTail::new(depth);
        self.doorbell = doorbell;
    }

    /// Drops the doorbell, and with it the reference to the shadow doorbells.
    pub(super) fn detach(&mut self) {
        self.doorbell = Doorbell::DISABLED;
    }

    pub(super) fn address(&self) -> u64 {
        self.entries.address()
    }

    /// Returns the Submission Queue Identifier.
    pub(crate) fn id(&self) -> u16 {
        self.id
    }

    pub(crate) fn tail(&self) -> u16 {
        self.tail.slot()
    }

    /// Copies `command` into the next slot, with `id` as its Command Identifier.
    #[inline(always)]
    pub(crate) fn push(&mut self, command: &Command, id: u16) {
        let index = usize::from(self.tail.slot()).wrapping_mul(self.stride.into());
        if let Some(entry) = self.entries.entries().get(index) {
            let [first, rest @ ..] = entry;
            let [word_with_id, ..]: [u64; 8] = zerocopy::transmute!(command.with_id(id));
            first.set(word_with_id);
            // The rest is copied word by word from the original. Copying it from a temporary would
            // load all words first and spill some. `zip` is avoided because it has an overflow
            // check, and so a call to the panic handler, wherever it is not inlined.
            let [_, words @ ..]: &[u64; 8] = zerocopy::transmute_ref!(command);
            let mut words = words.iter();
            for to in rest {
                to.set(words.next().copied().unwrap_or_default());
            }
            self.tail.advance();
        }
    }

    /// Rings the doorbell, if commands have been pushed since the last time.
    #[inline(always)]
    pub(crate) fn commit(&mut self) {
        self.doorbell.ring(self.tail.slot());
    }
}

/// The submission queues that post to one completion queue: one, or three with I/O priorities. They
/// share one set of tags and one lock.
#[repr(C)]
pub(crate) struct SqSet {
    /// Without priorities, this queue takes every command.
    medium: Sq,
    high_and_low: Option<KBox<[Sq; 2]>>,
    layout: QueueLayout,
}

impl SqSet {
    pub(super) fn new(
        medium: Sq,
        high_and_low: Option<KBox<[Sq; 2]>>,
        layout: QueueLayout,
    ) -> Self {
        Self {
            medium,
            high_and_low,
            layout,
        }
    }

    pub(super) fn layout(&self) -> QueueLayout {
        self.layout
    }

    /// Returns the priority classes that have a queue of their own.
    pub(crate) fn classes(&self) -> &'static [SqPriority] {
        self.layout.sqs_per_cq.priorities()
    }

    /// Returns the queue that takes the commands of `class`.
    #[inline(always)]
    pub(crate) fn for_class(&mut self, class: SqPriority) -> &mut Sq {
        match (class, self.high_and_low.as_deref_mut()) {
            (SqPriority::High, Some([high, _])) => high,
            (SqPriority::Low, Some([_, low])) => low,
            _ => &mut self.medium,
        }
    }

    /// Returns all queues, the one with the highest priority first.
    #[inline]
    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Sq> {
        let (high, low) = self
            .high_and_low
            .as_deref_mut()
            .map(|[high, low]| (high, low))
            .unzip();
        [high, Some(&mut self.medium), low].into_iter().flatten()
    }

    /// Writes no doorbell from now on. Commands can still be pushed, and wait to be cancelled.
    pub(crate) fn disable_doorbells(&mut self) {
        self.iter_mut().for_each(|sq| sq.doorbell.disable());
    }
}
