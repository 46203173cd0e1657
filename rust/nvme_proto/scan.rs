// SPDX-License-Identifier: GPL-2.0

//! The schedule for repeating a namespace scan that failed or found a namespace that is not ready.

/// How often a failed scan is retried. The number is small, because both the kernel and the drive
/// log each failure.
const MAX_RETRIES: u32 = 4;
/// The delay before the first retry. It doubles with each further one.
const FIRST_RETRY_MS: u32 = 4000;

/// The longest interval at which a namespace that is not ready is polled. Polling never stops, so
/// the interval grows until the drive can become idle in between.
const MAX_POLL_MS: u32 = 16_000;
/// The first such interval. It doubles with each poll.
const FIRST_POLL_MS: u32 = 1000;

/// Which namespaces a scan looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanScope {
    /// All namespaces of the controller.
    All,
    /// Only the namespaces that were not ready in the last scan.
    NotReady,
}

/// What a scan could not finish.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScanResult {
    /// Whether a step failed in a way that a retry may fix.
    pub has_failed: bool,
    /// Whether a namespace was not ready. A drive need not send an event when it becomes ready.
    pub has_unready_namespace: bool,
}

/// The state of the exponential backoff since a scan was last requested.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    /// The number of retries so far.
    retries: u32,
    /// The last polling interval, or zero before the first poll.
    poll_ms: u32,
}

impl Backoff {
    /// Returns the scope of the next scan and the delay before it in milliseconds, or `None` if no
    /// further scan is needed.
    pub fn next(&mut self, result: ScanResult) -> Option<(ScanScope, u32)> {
        if result.has_failed && self.retries < MAX_RETRIES {
            let delay_ms = FIRST_RETRY_MS.wrapping_shl(self.retries);
            self.retries = self.retries.saturating_add(1);
            Some((ScanScope::All, delay_ms))
        } else if result.has_unready_namespace {
            self.poll_ms = self
                .poll_ms
                .saturating_mul(2)
                .clamp(FIRST_POLL_MS, MAX_POLL_MS);
            Some((ScanScope::NotReady, self.poll_ms))
        } else {
            None
        }
    }
}
