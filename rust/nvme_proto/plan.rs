// SPDX-License-Identifier: GPL-2.0

//! How many I/O queues there are of each kind, and which interrupt vector each one uses.
//!
//! The numbers come down in steps. The host has a [`Demand`]. What the controller grants and the
//! BAR has doorbells for makes that a [`Budget`]. The vectors obtained make that a [`Plan`].

use core::num::NonZeroU16;

use crate::quirks::Quirks;

/// The queues that the host would like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// The CPUs that are to have a queue of their own. Any others share these.
    pub cpus: u32,
    /// Queues set aside for writes, so that reads need not wait behind them.
    pub write_queues: u32,
    /// Queues without an interrupt, for polled I/O.
    pub poll_queues: u32,
    /// Those of the controller.
    pub quirks: Quirks,
}

impl Demand {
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

    /// Fits the demand into `available` queues, or returns `None` if there are none.
    ///
    /// At first that is the lesser of [`Fan::granted`] and what has doorbells.
    ///
    /// If the controller then creates fewer queues than were planned, delete them, free the
    /// vectors, and start again from here with the number that it did create. Just dropping the
    /// rest would leave CPUs with no queue whose managed vector follows them.
    ///
    /// [`Fan::granted`]: crate::priority::Fan::granted
    pub fn fit(&self, available: u16) -> Option<Budget> {
        let queues = available.min(self.queues().get());
        // One queue always has an interrupt, for I/O that nobody polls for.
        let spare = queues.checked_sub(1)?;
        let poll = spare.min(self.poll_queues.try_into().unwrap_or(u16::MAX));
        let is_single = self.quirks.contains(Quirks::SINGLE_VECTOR);
        Some(Budget {
            own_vectors: if is_single {
                0
            } else {
                queues.saturating_sub(poll)
            },
            write_queues: self.write_queues,
            poll,
        })
    }
}

/// The queues that the controller has room for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// The most vectors that I/O queues can have to themselves.
    own_vectors: u16,
    write_queues: u32,
    poll: u16,
}

impl Budget {
    /// Returns how many vectors to ask for, the admin queue's included. Any number will do.
    pub fn max_vectors(&self) -> u32 {
        u32::from(self.own_vectors).saturating_add(1)
    }

    /// Returns the queues to create, now that there are `vectors`, the admin queue's included.
    pub fn plan(&self, vectors: u32) -> Plan {
        let own = vectors.min(self.max_vectors()).saturating_sub(1);
        let sets = Sets::split(own, self.write_queues);
        Plan {
            // Both sets fit, as `own` does.
            default: sets.default as u16,
            read: sets.read as u16,
            poll: self.poll,
            shares_admin_vector: own == 0,
        }
    }
}

/// The sizes of the two sets of vectors, each of which is spread over all CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sets {
    /// Vectors for writes, and for reads too if `read` is zero. At least one.
    pub default: u32,
    /// Vectors for reads.
    pub read: u32,
}

impl Sets {
    /// Splits the `vectors` that are left after the admin queue's, as `calc_sets` has to.
    ///
    /// If none is left, there is still one default queue, on the admin queue's vector.
    pub fn split(vectors: u32, write_queues: u32) -> Self {
        let default = match write_queues {
            0 => vectors,
            _ => write_queues.min(vectors.saturating_sub(1)),
        }
        .max(1);
        Self {
            default,
            read: vectors.saturating_sub(default),
        }
    }
}

/// The I/O queues to create. They are numbered from 1: default, then read, then poll queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// Queues for whatever the others do not take. At least one.
    pub default: u16,
    /// Queues for reads.
    pub read: u16,
    /// Queues for polled I/O.
    pub poll: u16,
    /// Whether there is only vector 0, which has no affinity to map CPUs by.
    pub shares_admin_vector: bool,
}

impl Plan {
    /// Returns the number of I/O queues, which is also the last one's number.
    pub fn queues(&self) -> u16 {
        self.interrupt_queues().saturating_add(self.poll)
    }

    /// Returns the vector of queue `id`, or `None` if it is polled. The admin queue is number 0.
    pub fn vector(&self, id: u16) -> Option<u16> {
        let vector = if self.shares_admin_vector { 0 } else { id };
        (id <= self.interrupt_queues()).then_some(vector)
    }

    fn interrupt_queues(&self) -> u16 {
        self.default.saturating_add(self.read)
    }
}
