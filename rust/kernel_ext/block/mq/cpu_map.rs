// SPDX-License-Identifier: GPL-2.0

//! The map from CPUs to hardware queues.

use crate::{
    bindings,
    numa::Node,
    pci::IrqVectors, //
};
use kernel::{
    cpu::nr_cpu_ids,
    prelude::*, //
};

/// The number of queue types: default, read and poll, in the order of `enum hctx_type`.
const TYPES: usize = bindings::hctx_type_HCTX_MAX_TYPES as usize;

/// The number of hardware queues of each type. The queues are numbered in the order of the fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QueueCounts {
    /// Queues for all I/O that the other types do not take. There must be at least one.
    pub default: u16,
    /// Queues for reads.
    pub read: u16,
    /// Queues for polled I/O.
    pub poll: u16,
}

impl QueueCounts {
    /// One queue for everything.
    pub const ONE: Self = Self {
        default: 1,
        read: 0,
        poll: 0,
    };

    fn by_type(self) -> [u32; TYPES] {
        [self.default, self.read, self.poll].map(u32::from)
    }

    /// Returns the index of the first queue of each type.
    fn offsets(self) -> [u32; TYPES] {
        let [default, read, _] = self.by_type();
        [0, default, default.saturating_add(read)]
    }

    /// Returns the number of default and read queues, which are those that need an interrupt.
    pub fn with_interrupt(self) -> u32 {
        let [_, _, first_poll] = self.offsets();
        first_poll
    }

    /// Returns the number of queues.
    pub fn total(self) -> u32 {
        self.by_type().into_iter().fold(0, u32::saturating_add)
    }
}

/// The hardware queue that each CPU submits to, for each queue type.
///
/// The map is computed once and stored, because blk-mq may ask for it again after the interrupt
/// vectors have been freed.
///
/// # Examples
///
/// ```
/// use kernel_ext::block::mq::{CpuMap, QueueCounts};
///
/// let map = CpuMap::new(QueueCounts { default: 1, read: 0, poll: 1 }, None)?;
/// assert_eq!(map.counts().with_interrupt(), 1);
/// // Each type has one queue, to which every CPU submits.
/// let cpus = kernel::cpu::nr_cpu_ids() as usize;
/// assert_eq!((map.cpus(0).count(), map.cpus(1).count()), (cpus, cpus));
/// assert!(CpuMap::new(QueueCounts { default: 0, read: 1, poll: 0 }, None).is_err());
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// `counts.default` is not zero. Each of `queues` has `nr_cpu_ids` entries, all below
/// `counts.total()`.
#[derive(PartialEq, Eq)]
pub struct CpuMap {
    counts: QueueCounts,
    /// For each queue type, the index of the hardware queue by CPU number.
    queues: [KVec<u32>; TYPES],
}

impl CpuMap {
    /// Spreads the CPUs over the queues.
    ///
    /// With `vectors`, the default and read queues follow the affinity of the vectors: queue `n`
    /// gets the CPUs of the `n`th vector that [`IrqVectors::spread`] has spread.
    pub fn new(counts: QueueCounts, vectors: Option<&IrqVectors>) -> Result<Self> {
        let with_interrupt = counts.with_interrupt();
        if counts.default == 0
            || vectors.is_some_and(|vectors| vectors.spread_count() < with_interrupt)
        {
            return Err(EINVAL);
        }
        let mut queues = [KVec::new(), KVec::new(), KVec::new()];
        let types = counts.by_type().into_iter().zip(counts.offsets());
        for (queues, (nr_queues, queue_offset)) in queues.iter_mut().zip(types) {
            *queues = KVec::from_elem(0, nr_cpu_ids() as usize, GFP_KERNEL)?;
            let mut map = bindings::blk_mq_queue_map {
                mq_map: queues.as_mut_ptr(),
                nr_queues,
                queue_offset,
            };
            match vectors.filter(|_| queue_offset < with_interrupt) {
                _ if nr_queues == 0 => {}
                Some(vectors) => {
                    let dev = vectors.binding().raw_device();
                    let first = queue_offset.saturating_add(vectors.pre_vectors());
                    // SAFETY: The map has an entry for every CPU. `vectors` keeps the device bound,
                    // and has a vector for each of these queues, as checked above.
                    unsafe { bindings::blk_mq_map_hw_queues(&mut map, dev, first) };
                }
                // SAFETY: The map has an entry for every CPU, and the first arm has ruled out zero
                // queues.
                None => unsafe { bindings::blk_mq_map_queues(&mut map) },
            }
        }
        // INVARIANT: Each entry is still zero, or blk-mq has set it to a queue of its type.
        Ok(Self { counts, queues })
    }

    /// Returns a copy.
    pub fn try_clone(&self) -> Result<Self> {
        let mut queues = [KVec::new(), KVec::new(), KVec::new()];
        for (copy, original) in queues.iter_mut().zip(&self.queues) {
            *copy = KVec::from_elem(0, original.len(), GFP_KERNEL)?;
            for (to, from) in copy.iter_mut().zip(original) {
                *to = *from;
            }
        }
        // INVARIANT: The copy equals `self`.
        Ok(Self {
            counts: self.counts,
            queues,
        })
    }

    /// Returns how many queues there are.
    pub fn counts(&self) -> QueueCounts {
        self.counts
    }

    /// Returns the NUMA node of the first CPU that submits to `queue`, if any does.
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

    /// Writes this map into `set`, and returns true.
    ///
    /// If blk-mq has allocated a different number of hardware queues, this maps every CPU to the
    /// first queue instead, and returns false.
    ///
    /// # Safety
    ///
    /// The caller must be the `map_queues` callback of `set`, which must have a map for every type.
    pub(super) unsafe fn fill(&self, set: *mut bindings::blk_mq_tag_set) -> bool {
        // SAFETY: blk-mq lets its `map_queues` callback write the maps, and does not use them
        // meanwhile.
        let maps = unsafe { &mut (*set).map };
        // SAFETY: The set is valid, and blk-mq does not change this count during the callback.
        let available = unsafe { (*set).nr_hw_queues };
        let fits = available == self.counts.total();
        let counts = if fits { self.counts } else { QueueCounts::ONE };
        let types = counts.by_type().into_iter().zip(counts.offsets());
        for ((map, queues), kind) in maps.iter_mut().zip(&self.queues).zip(types) {
            (map.nr_queues, map.queue_offset) = kind;
            for (cpu, &queue) in queues.iter().enumerate() {
                // SAFETY: blk-mq allocates `nr_cpu_ids` entries for each map, and by the type
                // invariant `queues` has as many. The value written is below `nr_hw_queues`.
                unsafe {
                    map.mq_map
                        .wrapping_add(cpu)
                        .write(if fits { queue } else { 0 })
                };
            }
        }
        fits
    }
}
