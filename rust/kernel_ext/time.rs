// SPDX-License-Identifier: GPL-2.0

//! Timeouts and bounded waits.

use crate::bindings;
use kernel::{
    prelude::*,
    time::{
        msecs_to_jiffies,
        Delta,
        Msecs,
        NSEC_PER_MSEC, //
    },
    types::Opaque,
};

/// A moment on the monotonic clock by which a wait must end.
#[derive(Clone, Copy)]
pub struct Deadline(i64);

impl Deadline {
    /// The first sleep of [`Self::poll`]. It doubles up to [`Self::LONGEST_SLEEP_US`].
    const FIRST_SLEEP_US: usize = 50;
    const LONGEST_SLEEP_US: usize = 2000;

    /// Returns the moment `timeout` from now.
    pub fn after(timeout: Msecs) -> Self {
        Self(now().saturating_add(i64::from(timeout).saturating_mul(NSEC_PER_MSEC)))
    }

    /// Tells whether the moment has come.
    pub fn has_passed(self) -> bool {
        now() >= self.0
    }

    /// Calls `check`, with sleeps between, until it returns a value or the deadline passes.
    ///
    /// The last call is made after the deadline, so a task that was not scheduled for a while
    /// does not report a timeout for it.
    pub fn poll<R>(self, mut check: impl FnMut() -> Option<R>) -> Result<R> {
        let mut sleep = Self::FIRST_SLEEP_US;
        loop {
            let expired = self.has_passed();
            match check() {
                Some(value) => return Ok(value),
                None if expired => return Err(ETIMEDOUT),
                // SAFETY: Always safe to call.
                None => unsafe { bindings::fsleep(sleep) },
            }
            sleep = sleep.saturating_mul(2).min(Self::LONGEST_SLEEP_US);
        }
    }
}

/// A completion that can be waited for with a deadline, which the `kernel` crate's cannot.
#[pin_data]
pub struct Completion {
    #[pin]
    raw: Opaque<bindings::completion>,
}

// SAFETY: A completion has its own lock and is tied to no thread.
unsafe impl Send for Completion {}
// SAFETY: Each method goes through that lock.
unsafe impl Sync for Completion {}

impl Completion {
    /// Creates one that is not complete.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes.
            raw <- Opaque::ffi_init(|slot| unsafe { bindings::init_completion(slot) }),
        })
    }

    /// Ends all waits, now and to come.
    pub fn complete_all(&self) {
        // SAFETY: It is initialised.
        unsafe { bindings::complete_all(self.raw.get()) }
    }

    /// Waits until it is complete, `timeout` has passed or the task is killed.
    pub fn wait_killable(&self, timeout: Msecs) {
        // The jiffy that is under way does not count, so that the wait is never too short.
        let jiffies = (timeout_jiffies(timeout) as usize).saturating_add(1);
        // SAFETY: It is initialised.
        unsafe { bindings::wait_for_completion_killable_timeout(self.raw.get(), jiffies) };
    }
}

fn now() -> i64 {
    // SAFETY: Always safe to call outside of NMI context.
    unsafe { bindings::ktime_get() }
}

/// Converts to jiffies, saturating at what blk-mq can store and the jiffies clock can compare.
pub(crate) fn timeout_jiffies(timeout: Msecs) -> c_uint {
    const LONGEST: c_uint = c_uint::MAX / 4;

    c_uint::try_from(msecs_to_jiffies(timeout)).map_or(LONGEST, |jiffies| jiffies.min(LONGEST))
}

/// Returns `timeout` as it comes into force, in whole jiffies.
pub fn effective_timeout(timeout: Msecs) -> Msecs {
    let rounded = to_msecs(timeout_jiffies(timeout) as usize);
    // Rounding up can overflow.
    rounded.max(timeout)
}

/// Converts from jiffies.
pub(crate) fn to_msecs(jiffies: usize) -> Msecs {
    // SAFETY: Always safe to call.
    unsafe { bindings::jiffies_to_msecs(jiffies) }
}

/// Returns the milliseconds on the monotonic clock, which starts at boot.
pub fn uptime_ms() -> u64 {
    Delta::from_nanos(now()).as_millis().try_into().unwrap_or(0)
}

/// Sleeps for at least `time`.
pub fn sleep(time: Msecs) {
    // SAFETY: Always safe to call.
    unsafe { bindings::msleep(time) }
}

/// Returns the milliseconds since 1970.
pub fn wall_clock_ms() -> u64 {
    // SAFETY: Always safe to call outside of NMI context.
    let now = unsafe { bindings::ktime_get_real() };
    kernel::time::Delta::from_nanos(now)
        .as_millis()
        .try_into()
        .unwrap_or(0)
}
