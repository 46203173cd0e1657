// SPDX-License-Identifier: GPL-2.0

//! The number of default, read and poll queues, and the interrupt vector of each.
//!
//! The numbers are reduced in two steps. The host starts with [`WantedQueues`]. Limiting that to
//! what the controller grants and the BAR has doorbells for gives [`AvailableQueues`]. Limiting
//! that to the interrupt vectors that were allocated gives the final [`IoQueueLayout`].

use core::num::NonZeroU16;

use crate::quirks::Quirks;

/// The I/O queues that the host would like to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WantedQueues {
    /// The number of CPUs that should have a queue of their own. Any other CPUs share these queues.
    pub cpus: u32,
    /// The number of extra queues for writes, so that reads need not wait behind writes.
    pub write_queues: u32,
    /// The number of queues without an interrupt, for polled I/O.
    pub poll_queues: u32,
    /// The controller's quirks.
    pub quirks: Quirks,
}

impl WantedQueues {
    /// Returns how many queues to ask the controller for.
    pub fn queues(&self) -> NonZeroU16 {
        if self.quirks.contains(Quirks::SHARED_TAGS) {
            return NonZeroU16::MIN;
        }
        let sum = self
            .cpus
            .saturating_add(self.write_queues)
            .saturating_add(self.poll_queues);
        NonZeroU16::new(sum.try_into().unwrap_or(u16::MAX)).unwrap_or(NonZeroU16::MIN)
    }

    /// Limits the queues to `available`. Returns `None` if that is zero.
    ///
    /// On the first attempt, `available` is the lesser of [`SqsPerCq::granted`] and the number of
    /// queues that have doorbells.
    ///
    /// If the controller then fails to create some of the queues, delete the others, free the
    /// vectors, and call this again with the number that it did create. The vectors' CPU affinity
    /// is fixed when they are allocated, so just dropping the missing queues would leave some CPUs
    /// without a queue whose interrupt reaches them.
    ///
    /// [`SqsPerCq::granted`]: crate::arbitration::SqsPerCq::granted
    pub fn limit_to(&self, available: u16) -> Option<AvailableQueues> {
        let queues = available.min(self.queues().get());
        // At least one queue must have an interrupt, for I/O that is not polled.
        let spare = queues.checked_sub(1)?;
        let poll = spare.min(self.poll_queues.try_into().unwrap_or(u16::MAX));
        let is_single = self.quirks.contains(Quirks::SINGLE_VECTOR);
        Some(AvailableQueues {
            io_vectors: if is_single {
                0
            } else {
                queues.saturating_sub(poll)
            },
            write_queues: self.write_queues,
            poll,
        })
    }
}

/// The I/O queues that the controller can provide, before interrupt vectors are allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AvailableQueues {
    /// The number of vectors that I/O queues can use in addition to the admin queue's.
    io_vectors: u16,
    /// The number of write queues that the host wanted.
    write_queues: u32,
    /// The number of poll queues.
    poll: u16,
}

impl AvailableQueues {
    /// Returns how many vectors to request, including the admin queue's. Any smaller number down to
    /// one works too.
    pub fn max_vectors(&self) -> u32 {
        u32::from(self.io_vectors).saturating_add(1)
    }

    /// Returns the queues to create with the `vectors` that were allocated, including the admin
    /// queue's.
    pub fn with_vectors(&self, vectors: u32) -> IoQueueLayout {
        let io_vectors = vectors.min(self.max_vectors()).saturating_sub(1);
        let sets = IrqSets::split(io_vectors, self.write_queues);
        IoQueueLayout {
            // Neither set is larger than `max(io_vectors, 1)`, which fits in 16 bits.
            default: sets.default as u16,
            read: sets.read as u16,
            poll: self.poll,
            shares_admin_vector: io_vectors == 0,
        }
    }
}

/// The sizes of the two interrupt affinity sets. The kernel spreads each set over all CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IrqSets {
    /// The number of vectors for writes, and for reads too if `read` is zero. It is at least one.
    pub default: u32,
    /// The number of vectors for reads.
    pub read: u32,
}

impl IrqSets {
    /// Splits the `vectors` that remain after the admin queue's, for the `calc_sets` callback of
    /// `struct irq_affinity`.
    ///
    /// If none remains, there is still one default queue, which shares the admin queue's vector.
    pub fn split(vectors: u32, write_queues: u32) -> Self {
        let wanted = match write_queues {
            0 => vectors,
            // The write queues are the default queues. They leave at least one vector for reads.
            _ => write_queues.min(vectors.saturating_sub(1)),
        };
        let default = wanted.max(1);
        Self {
            default,
            read: vectors.saturating_sub(default),
        }
    }
}

/// The I/O queues to create. They are numbered from 1: first the default queues, then the read
/// queues, then the poll queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IoQueueLayout {
    /// The number of queues for all I/O that the other two types do not take. It is at least one.
    pub default: u16,
    /// The number of queues for reads.
    pub read: u16,
    /// The number of queues for polled I/O.
    pub poll: u16,
    /// Whether the one default queue shares vector 0 with the admin queue. That vector has no CPU
    /// affinity from which to map CPUs to queues.
    pub shares_admin_vector: bool,
}

impl IoQueueLayout {
    /// Returns the number of I/O queues, which is also the identifier of the last one.
    pub fn queues(&self) -> u16 {
        self.interrupt_queues().saturating_add(self.poll)
    }

    /// Returns the vector of queue `id`, or `None` if it is polled. The admin queue is number 0.
    pub fn vector(&self, id: u16) -> Option<u16> {
        if id > self.interrupt_queues() {
            return None;
        }
        Some(if self.shares_admin_vector { 0 } else { id })
    }

    fn interrupt_queues(&self) -> u16 {
        self.default.saturating_add(self.read)
    }
}
