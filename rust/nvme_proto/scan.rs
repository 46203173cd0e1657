// SPDX-License-Identifier: GPL-2.0

//! When a scan for namespaces is repeated without anyone's asking.

/// How often a scan is repeated after failures. Each failure is logged, here and in the drive.
const MAX_RETRIES: u32 = 4;
const FIRST_RETRY_MS: u32 = 4000;

/// Asking for a namespace that is not ready never ends, so it gets rare enough for a drive to idle.
const MAX_POLL_MS: u32 = 16_000;
const FIRST_POLL_MS: u32 = 1000;

/// Which namespaces a scan looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// All that there are.
    All,
    /// Those that the last scan found not ready.
    NotReady,
}

/// What a scan had to leave undone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// Something failed that may work later.
    pub has_failed: bool,
    /// Some namespace is not ready. A drive need not announce when that changes.
    pub is_waiting: bool,
}

/// The repetitions since a scan was last asked for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    retries: u32,
    poll_ms: u32,
}

impl Backoff {
    /// Returns the scan that follows one with `outcome`, and the milliseconds until then.
    pub fn next(&mut self, outcome: Outcome) -> Option<(Scope, u32)> {
        if outcome.has_failed && self.retries < MAX_RETRIES {
            let delay_ms = FIRST_RETRY_MS.wrapping_shl(self.retries);
            self.retries = self.retries.saturating_add(1);
            Some((Scope::All, delay_ms))
        } else if outcome.is_waiting {
            self.poll_ms = self
                .poll_ms
                .saturating_mul(2)
                .clamp(FIRST_POLL_MS, MAX_POLL_MS);
            Some((Scope::NotReady, self.poll_ms))
        } else {
            None
        }
    }
}
