// SPDX-License-Identifier: GPL-2.0

//! Timeouts and bounded waits, on top of `kernel::time`.

use crate::bindings;
use core::ptr;
use kernel::{
    prelude::*,
    sync::Completion,
    time::{
        delay::fsleep,
        msecs_to_jiffies,
        ClockSource,
        Delta,
        Monotonic,
        Msecs,
        RealTime, //
    },
};

/// A time on the monotonic clock, in nanoseconds, by which a wait must end.
///
/// It is no `kernel::time::Instant`, whose arithmetic can panic on overflow.
///
/// # Examples
///
/// ```
/// use kernel_ext::time::Deadline;
///
/// let mut countdown = (0..3).rev();
/// let is_zero = || countdown.next().filter(|&left| left == 0);
/// assert_eq!(Deadline::after(60_000).poll(is_zero), Ok(0));
///
/// let deadline = Deadline::after(10);
/// assert_eq!(deadline.poll(|| None::<()>), Err(ETIMEDOUT));
/// assert!(deadline.has_passed());
/// ```
#[derive(Clone, Copy)]
pub struct Deadline(i64);

impl Deadline {
    /// The first sleep of [`Self::poll`]. It doubles up to [`Self::LONGEST_SLEEP_US`].
    const FIRST_SLEEP_US: i64 = 50;
    const LONGEST_SLEEP_US: i64 = 2000;

    /// Returns the deadline that is `timeout` from now.
    pub fn after(timeout: Msecs) -> Self {
        let timeout = Delta::from_millis(timeout.into());
        Self(Monotonic::ktime_get().saturating_add(timeout.as_nanos()))
    }

    /// Returns whether the deadline has passed.
    pub fn has_passed(self) -> bool {
        Monotonic::ktime_get() >= self.0
    }

    /// Calls `check`, with sleeps in between, until it returns a value or the deadline passes.
    ///
    /// Unlike `kernel::io::poll::read_poll_timeout`, this backs off, and calls `check` once more
    /// after the deadline. A task that was not scheduled for a while thus sees no false timeout.
    pub fn poll<R>(self, mut check: impl FnMut() -> Option<R>) -> Result<R> {
        let mut sleep = Self::FIRST_SLEEP_US;
        loop {
            let expired = self.has_passed();
            match check() {
                Some(value) => return Ok(value),
                None if expired => return Err(ETIMEDOUT),
                None => fsleep(Delta::from_micros(sleep)),
            }
            sleep = sleep.saturating_mul(2).min(Self::LONGEST_SLEEP_US);
        }
    }
}

/// Waits until `completion` is complete, `timeout` has passed, or the task is killed.
///
/// The completion's own wait has no timeout, and cannot be ended by a signal.
///
/// # Examples
///
/// ```
/// use kernel::sync::Completion;
/// use kernel_ext::time;
///
/// let done = KBox::pin_init(Completion::new(), GFP_KERNEL)?;
/// let start = time::uptime_ms();
/// time::wait_killable(&done, 50);
/// assert!(time::uptime_ms() - start >= 20);
///
/// done.complete_all();
/// time::wait_killable(&done, 60_000);
/// assert!(time::uptime_ms() - start < 60_000);
/// # Ok::<(), Error>(())
/// ```
pub fn wait_killable(completion: &Completion, timeout: Msecs) {
    const { assert!(size_of::<Completion>() == size_of::<bindings::completion>()) };
    let raw = ptr::from_ref(completion).cast_mut().cast();
    // Add one for the jiffy that has partly elapsed, so that the wait is never too short.
    let jiffies = (timeout_jiffies(timeout) as usize).saturating_add(1);
    // SAFETY: A `Completion` holds an initialised `struct completion` in an `Opaque`, and by the
    // assertion nothing else.
    unsafe { bindings::wait_for_completion_killable_timeout(raw, jiffies) };
}

/// Converts to jiffies, saturating at what blk-mq can store and the jiffies clock can compare.
pub(crate) fn timeout_jiffies(timeout: Msecs) -> c_uint {
    const LONGEST: c_uint = c_uint::MAX / 4;

    c_uint::try_from(msecs_to_jiffies(timeout)).map_or(LONGEST, |jiffies| jiffies.min(LONGEST))
}

/// Returns the timeout that blk-mq would apply for `timeout`, which it rounds up to whole jiffies.
pub fn effective_timeout(timeout: Msecs) -> Msecs {
    let rounded = to_msecs(timeout_jiffies(timeout) as usize);
    // The conversion back can overflow, which would give less than was asked for.
    rounded.max(timeout)
}

/// Converts from jiffies, which `kernel::time` cannot do.
pub(crate) fn to_msecs(jiffies: usize) -> Msecs {
    // SAFETY: The function only does arithmetic, and accepts any value.
    unsafe { bindings::jiffies_to_msecs(jiffies) }
}

/// Returns the milliseconds on the monotonic clock, which starts at boot.
pub fn uptime_ms() -> u64 {
    now_ms::<Monotonic>()
}

/// Sleeps for at least `time`.
pub fn sleep(time: Msecs) {
    fsleep(Delta::from_millis(time.into()));
}

/// Returns the milliseconds since 1970.
pub fn wall_clock_ms() -> u64 {
    now_ms::<RealTime>()
}

/// Reads the clock `C`. `kernel::time::Instant` keeps its value private.
fn now_ms<C: ClockSource>() -> u64 {
    let now = Delta::from_nanos(C::ktime_get());
    now.as_millis().try_into().unwrap_or(0)
}
