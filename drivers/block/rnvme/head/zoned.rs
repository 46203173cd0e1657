// SPDX-License-Identifier: GPL-2.0

//! The bios that change the zones of a head disk.
//!
//! Writes must reach a zone in order, and only the queue of each path keeps them so. They therefore
//! take one path at a time, whatever the I/O policy, and move to another only once none is in
//! flight.
//!
//! Each path also keeps its own copy of the write pointers, which goes out of date while another
//! path is in use. The path then fails a write without sending it, and only after that agrees to
//! read the pointer again. So a write that fails is tried again.

use super::paths::{
    Path,
    Paths,
    PathsGuard, //
};
use core::mem::{
    replace,
    take, //
};
use kernel::prelude::*;
use kernel_ext::{
    block::{
        multipath::{
            Bio,
            BioList, //
        },
        Status, //
    },
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    memalloc,
    numa::Node, //
};

/// The first retry may be the one that finds a new path's write pointer out of date.
const MAX_RETRIES: u8 = 2;

#[derive(Default)]
struct State {
    /// The [`Path::id`] of the path in use.
    path: Option<u32>,
    /// The number of bios that are on that path, or are being sent to it.
    in_flight: usize,
    /// Whether new bios have to wait for the requeue work, which has older ones to send.
    is_plugged: bool,
    /// The bios that have not been sent, the oldest first.
    waiting: BioList,
    /// The bios that have failed. Sorting them by sector restores the order within each zone.
    failed: BioList,
    /// How often those have been retried since a path last failed.
    retries: u8,
}

impl State {
    /// Returns the path in use, unless there is a reason to leave it.
    fn current<'a>(&self, paths: &'a PathsGuard<'_>) -> Option<&'a Path> {
        let best = paths.best(Node::ANY)?.condition();
        let path = paths.iter().find(|path| Some(path.id()) == self.path)?;
        (path.condition() <= best).then_some(path)
    }

    /// Takes the next step, of which there is none while bios have to end or a path to return.
    fn next<'a>(&mut self, paths: &'a PathsGuard<'_>) -> Option<Step<'a>> {
        let current = self.current(paths);
        let must_drain = current.is_none() || !self.failed.is_empty() || self.retries != 0;
        if !self.is_plugged || (must_drain && self.in_flight != 0) {
            return None;
        }
        if self.failed.is_empty() {
            self.retries = 0;
            if self.waiting.is_empty() {
                self.is_plugged = false;
                return None;
            }
        } else if self.retries == MAX_RETRIES {
            return Some(Step::GiveUp(take(&mut self.failed)));
        }
        let path = current.or_else(|| paths.choose());
        if path.is_none() && paths.is_worth_waiting() {
            return None;
        }
        let is_retry = !self.failed.is_empty();
        let bios = take(if is_retry {
            &mut self.failed
        } else {
            &mut self.waiting
        });
        let Some(path) = path else {
            return Some(Step::NoPath(bios));
        };
        self.path = Some(path.id());
        self.in_flight = self.in_flight.saturating_add(bios.len());
        self.retries = self.retries.saturating_add(is_retry.into());
        Some(Step::Send {
            bios,
            path,
            is_retry,
        })
    }
}

/// What the requeue work does with some bios, outside the lock.
enum Step<'a> {
    Send {
        bios: BioList,
        path: &'a Path,
        is_retry: bool,
    },
    GiveUp(BioList),
    NoPath(BioList),
}

/// Has `path` read the write pointer of each zone that the sorted `bios` write to.
fn update_write_pointers(path: &Path, bios: &BioList) {
    let zone_sectors = path.namespace.io.config().disk.limits.chunk_sectors;
    let mut last_zone = None;
    for sector in bios.sectors() {
        let zone = sector.checked_div(zone_sectors.into());
        if replace(&mut last_zone, zone) != zone && path.condition().is_usable() {
            // If this fails, so does the write.
            let _ = path.disk.update_write_pointer(sector);
        }
    }
}

#[pin_data]
pub(super) struct ZoneWrites {
    #[pin]
    state: SpinLockIrq<State>,
}

impl ZoneWrites {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { state <- new_spinlock_irq!(State::default()) })
    }

    /// Sends `bio` or keeps it, and returns whether [`Self::run`] has to be called.
    pub(super) fn submit(&self, paths: &PathsGuard<'_>, bio: Bio) -> bool {
        let mut state = self.state.lock();
        match state.current(paths) {
            Some(path) if !state.is_plugged && bio.may_block() => {
                state.in_flight = state.in_flight.saturating_add(1);
                drop(state);
                bio.submit_clone(&path.disk);
                false
            }
            _ => {
                state.is_plugged = true;
                state.waiting.push(bio);
                true
            }
        }
    }

    /// Counts the end of a clone, and keeps its bio if it has failed. Returns whether [`Self::run`]
    /// has to be called.
    pub(super) fn end(&self, failed: Option<(Bio, Status)>) -> bool {
        let mut state = self.state.lock();
        state.in_flight = state.in_flight.saturating_sub(1);
        if let Some((bio, status)) = failed {
            if status == Status::Transport {
                state.retries = 0;
            }
            state.is_plugged = true;
            state.failed.push(bio);
        }
        state.is_plugged && state.in_flight == 0
    }

    pub(super) fn needs_work(&self) -> bool {
        self.state.lock().is_plugged
    }

    /// Sends the bios that are being kept, as far as it can. `fail` gets those that have no path
    /// left.
    pub(super) fn run(&self, paths: &Paths, fail: impl Fn(Bio)) {
        loop {
            let paths = paths.read();
            let step = self.state.lock().next(&paths);
            match step {
                None => return,
                Some(Step::GiveUp(bios)) => drop(bios),
                Some(Step::NoPath(mut bios)) => core::iter::from_fn(|| bios.pop()).for_each(&fail),
                Some(Step::Send {
                    mut bios,
                    path,
                    is_retry,
                }) => {
                    if is_retry {
                        bios.sort();
                        // Memory reclaim could otherwise wait for one of these bios.
                        memalloc::noio(|| update_write_pointers(path, &bios));
                    }
                    while let Some(bio) = bios.pop() {
                        bio.submit_clone(&path.disk);
                    }
                }
            }
        }
    }
}
