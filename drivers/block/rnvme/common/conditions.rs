// SPDX-License-Identifier: GPL-2.0

//! What speaks against one path, or against all paths of a controller.

use kernel::{
    sync::atomic::{
        Atomic,
        Full,
        Relaxed, //
    },
    time::Msecs, //
};
use kernel_ext::time;
use nvme_proto::multipath::Condition;

/// A [`Condition`] that any context can read and change without a lock.
///
/// Whoever makes a path usable or unavailable has to kick its head afterwards.
pub(crate) struct AtomicCondition {
    bits: Atomic<u32>,
    /// The uptime in milliseconds at which the first of the recent errors happened.
    errors_start: Atomic<u64>,
    /// The uptime at which they stop counting against the path.
    errors_end: Atomic<u64>,
}

impl AtomicCondition {
    pub(crate) fn new(condition: Condition) -> Self {
        Self {
            bits: Atomic::new(condition.0),
            errors_start: Atomic::new(0),
            errors_end: Atomic::new(0),
        }
    }

    /// Returns the condition. It may include errors that are no longer recent.
    #[inline(always)]
    pub(crate) fn load(&self) -> Condition {
        Condition(self.bits.load(Relaxed))
    }

    /// Returns the condition, after clearing errors that are no longer recent.
    pub(crate) fn current(&self) -> Condition {
        let errors = Condition::PATH_ERRORS | Condition::TIMEOUTS;
        if self.load().has_any(errors) && time::uptime_ms() >= self.errors_end.load(Relaxed) {
            self.clear(errors);
        }
        self.load()
    }

    /// Clears `old` and sets `new` in one step.
    pub(crate) fn replace(&self, old: Condition, new: Condition) {
        let mut bits = self.bits.load(Relaxed);
        while let Err(now) = self.bits.cmpxchg(bits, (bits & !old.0) | new.0, Full) {
            bits = now;
        }
    }

    pub(crate) fn set(&self, condition: Condition) {
        self.replace(Condition::GOOD, condition);
    }

    pub(crate) fn clear(&self, condition: Condition) {
        self.replace(condition, Condition::GOOD);
    }

    /// Sets `error`, which is `PATH_ERRORS` or `TIMEOUTS`, for the next `duration`.
    pub(crate) fn record_error(&self, error: Condition, duration: Msecs) {
        let now = time::uptime_ms();
        if !self.current().has_any(error) {
            self.errors_start.store(now, Relaxed);
        }
        self.errors_end
            .store(now.saturating_add(duration.into()), Relaxed);
        self.set(error);
    }

    /// Returns whether `error` has been set for `duration` without a break.
    pub(crate) fn has_lasted(&self, error: Condition, duration: Msecs) -> bool {
        let lasted = time::uptime_ms().saturating_sub(self.errors_start.load(Relaxed));
        self.current().has_any(error) && lasted >= duration.into()
    }
}
