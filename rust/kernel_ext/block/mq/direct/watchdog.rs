// SPDX-License-Identifier: GPL-2.0

//! The work that looks after a hardware queue's direct commands while any tag is borrowed.
//!
//! It times them out, and gives back the tags that are not in use. It also polls the queue if one
//! has waited for a whole period, because the queue's interrupt is shut down with its last CPU, and
//! blk-mq is sure to delay that only for requests.

use super::{
    Entry,
    HwQueue,
    Operations,
    Usage, //
};
use crate::{
    bindings,
    block::mq::Timer,
    time::to_msecs,
    workqueue::DelayedWork, //
};
use kernel::{
    prelude::*,
    sync::atomic::{
        AtomicFlag,
        Relaxed, //
    },
    time::Msecs, //
};

/// A freeze waits for the unused tags to go back. This is about as long as the RCU grace period
/// that it waits for anyway.
const PERIOD: Msecs = 10;

/// Returns the low bits of `jiffies`, which are enough for any timeout of a queue.
#[inline(always)]
pub(super) fn now() -> u32 {
    let jiffies = &raw const bindings::jiffies;
    // SAFETY: The variable is static, and C too reads it as volatile.
    unsafe { jiffies.read_volatile() as u32 }
}

/// # Invariants
///
/// The hardware queue outlives the last run of the work that holds this pointer.
struct Watched<T: Operations>(*const HwQueue<T>);

// SAFETY: This is only used as a `&HwQueue<T>`, which a `TagSet<T>` shares between threads too.
unsafe impl<T: Operations> Send for Watched<T> {}
// SAFETY: A shared reference gives only that `&HwQueue<T>`.
unsafe impl<T: Operations> Sync for Watched<T> {}

pub(in crate::block::mq) struct Watchdog<T: Operations> {
    work: DelayedWork<Watched<T>>,
    /// Whether the work has yet to look at the tags. The SQ lock guards this.
    is_armed: AtomicFlag,
}

impl<T: Operations> Watchdog<T> {
    /// # Safety
    ///
    /// `hw` must not move, and must stay intact until the result has been stopped or dropped.
    pub(super) unsafe fn new(hw: &HwQueue<T>) -> Result<Self> {
        Ok(Self {
            // INVARIANT: The caller keeps `hw` until the work has ended for good.
            work: DelayedWork::on_kblockd(Self::run, Watched(hw))?,
            is_armed: AtomicFlag::new(false),
        })
    }

    /// Makes sure that the work runs within a period. The caller must hold the SQ lock.
    pub(super) fn arm(&self) {
        // Scheduling it again would put it off.
        if !self.is_armed.load(Relaxed) {
            self.is_armed.store(true, Relaxed);
            self.work.schedule(PERIOD);
        }
    }

    /// Waits for a timeout handler that the work is running.
    pub(in crate::block::mq) fn flush(&self) {
        self.work.flush();
    }

    /// Waits for the work, which never runs again.
    pub(in crate::block::mq) fn stop(&self) {
        self.work.disable();
    }

    fn run(watched: &Watched<T>) {
        // SAFETY: By the invariant of `Watched` the queue outlives this call.
        let hw = unsafe { &*watched.0 };
        let timer = |id| hw.lock_cq()?.timer(id);
        if (hw.direct_in_flight().filter_map(timer)).any(|timer| timer.age >= PERIOD) {
            T::poll(hw, None);
        }
        for id in hw.direct_in_flight() {
            let expired = hw.lock_cq().and_then(|mut cq| cq.entry_mut(id)?.expire());
            // As in blk-mq, the disk and the tag set outlive the handler.
            if let Some(_usage) = expired {
                T::timeout(hw, id);
            }
        }
        let Some(table) = hw.direct_table() else {
            return;
        };
        hw.with_both_locks(|| {
            // SAFETY: We hold both locks of the table's queue.
            unsafe { table.tags.give_back_unused() };
            table.watchdog.is_armed.store(false, Relaxed);
            if table.tags.is_any_held() {
                table.watchdog.arm();
            }
        });
    }
}

impl<T: Operations> Entry<T> {
    pub(in crate::block::mq) fn timer(&self) -> Timer {
        // SAFETY: The entry's usage count keeps the queue alive.
        let period = unsafe { bindings::blk_queue_timeout(self.usage.queue().as_raw()) };
        Timer {
            age: to_msecs(now().wrapping_sub(self.timer_start) as usize),
            period: to_msecs(period as usize),
        }
    }

    /// Restarts the timer if it has expired.
    fn expire(&mut self) -> Option<Usage<T>> {
        let Timer { age, period } = self.timer();
        if age < period {
            return None;
        }
        self.timer_start = now();
        Some(self.usage.clone())
    }
}
