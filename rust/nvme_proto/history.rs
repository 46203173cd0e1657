// SPDX-License-Identifier: GPL-2.0

//! The last few things that have happened to a controller.

use core::fmt;

use crate::{
    command::opcode,
    status::Status,
    timeout::Overdue, //
};

/// The last `N` of a series.
#[derive(Clone, Copy, Debug)]
pub struct Recent<T, const N: usize> {
    slots: [Option<T>; N],
    oldest: usize,
}

impl<T: Copy, const N: usize> Default for Recent<T, N> {
    fn default() -> Self {
        Self {
            slots: [None; N],
            oldest: 0,
        }
    }
}

impl<T: Copy, const N: usize> Recent<T, N> {
    /// Adds `item`, in place of the oldest if there is no room.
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

/// Something that has gone wrong with a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// The controller has answered with an error.
    Failed {
        /// The command's queue. The admin queue is number 0.
        queue: u16,
        /// Its opcode.
        opcode: u8,
        /// Its NSID field.
        nsid: u32,
        /// The answer.
        status: Status,
    },
    /// It had completed on this queue, but only its timeout made anyone look.
    LostInterrupt(u16),
    /// An Abort has been sent for it.
    Aborted(Overdue),
    /// The controller has been given up because of it.
    GaveUp(Overdue),
}

impl fmt::Display for Mishap {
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
            Self::Aborted(overdue) => write!(f, "aborting: {overdue}"),
            Self::GaveUp(overdue) => write!(f, "giving up the controller: {overdue}"),
        }
    }
}
