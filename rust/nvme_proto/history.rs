// SPDX-License-Identifier: GPL-2.0

//! A record of a controller's most recent errors, for debugfs.

use core::fmt;

use crate::{
    command::opcode,
    status::Status,
    timeout::TimedOutCommand, //
};

/// A ring buffer that keeps the last `N` items that were pushed.
#[derive(Clone, Copy, Debug)]
pub struct RingBuffer<T, const N: usize> {
    slots: [Option<T>; N],
    /// The slot that the next item overwrites, which holds the oldest item once the buffer is full.
    oldest: usize,
}

impl<T: Copy, const N: usize> Default for RingBuffer<T, N> {
    fn default() -> Self {
        Self {
            slots: [None; N],
            oldest: 0,
        }
    }
}

impl<T: Copy, const N: usize> RingBuffer<T, N> {
    /// Adds `item`, and drops the oldest item if the buffer is full.
    pub fn push(&mut self, item: T) {
        if let Some(slot) = self.slots.get_mut(self.oldest) {
            *slot = Some(item);
        }
        self.oldest = self.oldest.saturating_add(1).checked_rem(N).unwrap_or(0);
    }

    /// Returns the items, the oldest first.
    pub fn iter(&self) -> impl Iterator<Item = T> + '_ {
        let (newer, older) = self.slots.split_at_checked(self.oldest).unwrap_or_default();
        older.iter().chain(newer).filter_map(|slot| *slot)
    }
}

/// An error or a timeout of one command. It displays as a line for the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorRecord {
    /// The controller completed the command with an error status.
    Failed {
        /// The command's queue. The admin queue is number 0.
        queue: u16,
        /// The command's opcode.
        opcode: u8,
        /// The command's NSID field.
        nsid: u32,
        /// The status of the completion.
        status: Status,
    },
    /// The command timed out on this queue, but polling then found its completion.
    LostInterrupt(u16),
    /// The command timed out, and an Abort has been sent for it.
    Aborted(TimedOutCommand),
    /// The command timed out, and the controller has been marked dead as a result.
    MarkedDead(TimedOutCommand),
}

impl fmt::Display for ErrorRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Failed {
                queue,
                opcode,
                nsid,
                status,
            } => {
                let name = opcode::name(queue, opcode);
                write!(
                    f,
                    "{name} (opcode {opcode:#x}, nsid {nsid:#x}) on queue {queue}: {status}"
                )
            }
            Self::LostInterrupt(queue) => write!(f, "lost an interrupt on queue {queue}"),
            Self::Aborted(command) => write!(f, "aborting: {command}"),
            Self::MarkedDead(command) => write!(f, "giving up the controller: {command}"),
        }
    }
}
