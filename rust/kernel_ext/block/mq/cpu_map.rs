// SPDX-License-Identifier: GPL-2.0

//! Which hardware queue each CPU submits to.

use crate::{
    bindings,
    numa::Node,
    pci::Vectors, //
};
use kernel::{
    cpu::nr_cpu_ids,
    prelude::*, //
};

/// The kinds of queue, in the order of `enum hctx_type`.
const KINDS: usize = bindings::hctx_type_HCTX_MAX_TYPES as usize;

/// How many hardware queues there are of each kind. They are numbered in this order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QueueCounts {
    /// For whatever the others do not take. At least one.
    pub default: u16,
    /// For reads.
    pub read: u16,
    /// For polled I/O.
    pub poll: u16,
}

impl QueueCounts {
    /// One queue for everything.
    pub const ONE: Self = Self {
        default: 1,
        read: 0,
        poll: 0,
    };

    fn by_kind(self) -> [u32; KINDS] {
        [self.default, self.read, self.poll].map(u32::from)
    }

    /// Returns the number of the first queue of each kind.
    fn offsets(self) -> [u32; KINDS] {
        let [default, read, _] = self.by_kind();
        [0, default, default.saturating_add(read)]
    }

    /// Returns the number of queues that need an interrupt, which come first.
    pub fn with_interrupt(self) -> u32 {
        let [_, _, first_poll] = self.offsets();
        first_poll
    }

    /// Returns the number of queues.
    pub fn total(self) -> u32 {
        self.by_kind().into_iter().fold(0, u32::saturating_add)
    }
}

/// The hardware queue of each CPU, for each kind of queue.
///
/// It is a snapshot, so blk-mq can ask for it again when the interrupt vectors are gone.
///
/// # Invariants
///
/// `counts.default` is not zero. Each of `queues` has `nr_cpu_ids` entries, all below
/// `counts.total()`.
#[derive(PartialEq, Eq)]
pub struct CpuMap {
    counts: QueueCounts,
    queues: [KVec<u32>; KINDS],
}

impl CpuMap {
    /// Spreads the CPUs over the queues.
    ///
    /// With `vectors`, default and read queue `n` gets the CPUs of vector `n + 1`.
    pub fn new(counts: QueueCounts, vectors: Option<&Vectors>) -> Result<Self> {
        let with_interrupt = counts.with_interrupt();
        if counts.default == 0 || vectors.is_some_and(|vectors| vectors.count() <= with_interrupt) {
            return Err(EINVAL);
        }
        let mut queues = [KVec::new(), KVec::new(), KVec::new()];
        let kinds = counts.by_kind().into_iter().zip(counts.offsets());
        for (queues, (nr_queues, queue_offset)) in queues.iter_mut().zip(kinds) {
            *queues = KVec::zeroed(nr_cpu_ids() as usize, GFP_KERNEL)?;
            let mut map = bindings::blk_mq_queue_map {
                mq_map: queues.as_mut_ptr(),
                nr_queues,
                queue_offset,
            };
            match vectors.filter(|_| queue_offset < with_interrupt) {
                _ if nr_queues == 0 => {}
                // SAFETY: The map has room for every CPU, and the vectors that this reads exist.
                Some(vectors) => unsafe {
                    let (dev, first) = (
                        vectors.binding().raw_device(),
                        queue_offset.saturating_add(1),
                    );
                    bindings::blk_mq_map_hw_queues(&mut map, dev, first);
                },
                // SAFETY: The map has room for every CPU, and at least one queue.
                None => unsafe { bindings::blk_mq_map_queues(&mut map) },
            }
        }
        // INVARIANT: An entry is zero, or was set to a queue of its kind.
        Ok(Self { counts, queues })
    }

    /// Returns a copy.
    pub fn try_clone(&self) -> Result<Self> {
        let mut queues = [KVec::new(), KVec::new(), KVec::new()];
        for (copy, original) in queues.iter_mut().zip(&self.queues) {
            *copy = KVec::zeroed(original.len(), GFP_KERNEL)?;
            copy.iter_mut()
                .zip(original)
                .for_each(|(to, from)| *to = *from);
        }
        // INVARIANT: It is the same as `self`.
        Ok(Self {
            counts: self.counts,
            queues,
        })
    }

    /// Returns how many queues there are.
    pub fn counts(&self) -> QueueCounts {
        self.counts
    }

    /// Returns the node of the first CPU that submits to `queue`, if any does.
    pub fn node(&self, queue: u32) -> Option<Node> {
        self.cpus(queue).find_map(Node::of_cpu)
    }

    /// Returns the CPUs that submit to `queue`.
    pub fn cpus(&self, queue: u32) -> impl Iterator<Item = u32> + '_ {
        let [_, first_read, first_poll] = self.counts.offsets();
        let [default, read, poll] = &self.queues;
        let queues = match queue {
            _ if queue >= first_poll => poll,
            _ if queue >= first_read => read,
            _ => default,
        };
        (queues.iter().zip(0..u32::MAX))
            .filter_map(move |(&mapped, cpu)| (mapped == queue).then_some(cpu))
    }

    /// Fills in the maps of `set`, and returns whether they are the ones asked for.
    ///
    /// If blk-mq could not get as many queues as that, everything goes to the first.
    ///
    /// # Safety
    ///
    /// blk-mq must be asking for the maps of `set`, which must have all kinds of queue.
    pub(super) unsafe fn fill(&self, set: *mut bindings::blk_mq_tag_set) -> bool {
        // SAFETY: By the caller's promise, nothing else uses these now.
        let (maps, available) = unsafe { (&mut (*set).map, (*set).nr_hw_queues) };
        let fits = available == self.counts.total();
        let counts = if fits { self.counts } else { QueueCounts::ONE };
        let kinds = counts.by_kind().into_iter().zip(counts.offsets());
        for ((map, queues), kind) in maps.iter_mut().zip(&self.queues).zip(kinds) {
            (map.nr_queues, map.queue_offset) = kind;
            for (cpu, &queue) in queues.iter().enumerate() {
                // SAFETY: Both have `nr_cpu_ids` entries. The queue exists, by the type invariant.
                unsafe { map.mq_map.add(cpu).write(if fits { queue } else { 0 }) };
            }
        }
        fits
    }
}
