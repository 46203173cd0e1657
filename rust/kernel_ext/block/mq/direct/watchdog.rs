// SPDX-License-Identifier: GPL-2.0

//! The work that looks after a hardware queue's direct commands while any is in flight.
//!
//! It times them out. It also polls the queue if one has waited for a whole period, because the
//! queue's interrupt is shut down with its last CPU, and blk-mq delays that only for requests.

use super::{
    Entry,
    HwQueue,
    Operations, //
};
use crate::{
    atomic::InlineAccess,
    bindings,
    block::mq::Timer,
    time::to_msecs,
    workqueue::DelayedWork, //
};
use kernel::{
    prelude::*,
    sync::atomic::Atomic,
    time::Msecs, //
};

const PERIOD: Msecs = 100;

/// Returns the low bits of `jiffies`, which are enough for any timeout of a queue.
#[inline(always)]
pub(super) fn now() -> u32 {
    // SAFETY: The variable is static, and C too reads it as volatile.
    unsafe { (&raw const bindings::jiffies).read_volatile() as u32 }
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
    /// 1 while the work is going to look at the commands that are started. The SQ lock guards it.
    is_armed: Atomic<u32>,
}

impl<T: Operations> Watchdog<T> {
    /// # Safety
    ///
    /// `hw` must not move, and must stay intact until the result has been stopped or dropped.
    pub(super) unsafe fn new(hw: &HwQueue<T>) -> Result<Self> {
        Ok(Self {
            // INVARIANT: The caller keeps `hw` until the work has ended for good.
            work: DelayedWork::on_kblockd(Self::run, Watched(hw))?,
            is_armed: Atomic::new(0),
        })
    }

    /// Makes sure that the work runs within a period. The caller must hold the SQ lock.
    #[inline(always)]
    pub(super) fn arm(&self) {
        if self.is_armed.read_once() == 0 {
            self.is_armed.write_once(1);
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
            if let Some(_usage) = expired {
                T::timeout(hw, id);
            }
        }
        let _sq = hw.sq_guard();
        if let Some(table) = hw.direct_table() {
            table.watchdog.is_armed.write_once(0);
            if table.in_flight() != 0 {
                table.watchdog.arm();
            }
        }
    }
}

/// A usage count of a request queue. As in blk-mq, a timeout handler runs with one, so that the
/// disk and the tag set outlive it.
///
/// # Invariants
///
/// This value owns one count of the queue.
struct Usage(*mut bindings::request_queue);

impl Drop for Usage {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own a count.
        unsafe { bindings::blk_queue_put_usage(self.0) }
    }
}

// A reference to an entry exists only while the entry owns a usage count.
impl<T: Operations> Entry<T> {
    pub(in crate::block::mq) fn timer(&self) -> Timer {
        // SAFETY: The entry's usage count keeps the `hctx` and its queue alive.
        let period = unsafe { bindings::blk_queue_timeout((*self.hctx).queue) };
        Timer {
            age: to_msecs(now().wrapping_sub(self.timer_start) as usize),
            period: to_msecs(period as usize),
        }
    }

    /// Restarts the timer if it has expired.
    fn expire(&mut self) -> Option<Usage> {
        let Timer { age, period } = self.timer();
        if age < period {
            return None;
        }
        self.timer_start = now();
        // SAFETY: The entry's usage count keeps the `hctx` alive.
        let queue = unsafe { (*self.hctx).queue };
        // SAFETY: The entry owns a usage count of the queue.
        unsafe { bindings::blk_queue_get_usage(queue) };
        // INVARIANT: The count was taken above.
        Some(Usage(queue))
    }
}
