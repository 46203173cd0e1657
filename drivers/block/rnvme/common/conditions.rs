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
use kernel_ext::{
    atomic::InlineAccess,
    time, //
};
use nvme_proto::multipath::Condition;

/// A [`Condition`] that any context can read and change without a lock.
///
/// Whoever makes a path usable or unavailable has to kick its head afterwards.
pub(crate) struct AtomicCondition {
    bits: Atomic<u32>,
    /// The uptime in milliseconds at which the recent errors stop counting against the path.
    errors_end: Atomic<u64>,
}

impl AtomicCondition {
    pub(crate) fn new(condition: Condition) -> Self {
        Self {
            bits: Atomic::new(condition.0),
            errors_end: Atomic::new(0),
        }
    }

    /// Returns the condition. It may include errors that are no longer recent.
    #[inline(always)]
    pub(crate) fn load(&self) -> Condition {
        Condition(self.bits.read_once())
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
        self.errors_end
            .store(now.saturating_add(duration.into()), Relaxed);
        self.set(error);
    }
}
