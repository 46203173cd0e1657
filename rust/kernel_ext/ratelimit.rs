// SPDX-License-Identifier: GPL-2.0

//! Rate limits for log messages.
//!
//! C header: [`include/linux/ratelimit.h`](srctree/include/linux/ratelimit.h)

use crate::bindings;
use kernel::{
    prelude::*,
    types::Opaque, //
};

/// Allows the kernel's default burst of messages in each interval.
///
/// # Invariants
///
/// `raw` is initialised.
#[pin_data]
pub struct RateLimit {
    #[pin]
    raw: Opaque<bindings::ratelimit_state>,
    name: &'static CStr,
}

// SAFETY: The state has its own lock and is tied to no thread.
unsafe impl Send for RateLimit {}
// SAFETY: As above.
unsafe impl Sync for RateLimit {}

impl RateLimit {
    /// Creates a limit that reports what it suppressed under `name`.
    pub fn new(name: &'static CStr) -> impl PinInit<Self> {
        pin_init!(Self {
            // INVARIANT: Initialised here.
            // SAFETY: `slot` is valid for writes.
            raw <- Opaque::ffi_init(|slot| unsafe { bindings::ratelimit_default_init(slot) }),
            name,
        })
    }

    /// Tells whether one more message may be logged now. Callable from any context.
    pub fn allows(&self) -> bool {
        // SAFETY: The state is initialised by the type invariant, and `name` is a C string.
        unsafe { bindings::___ratelimit(self.raw.get(), self.name.as_char_ptr()) != 0 }
    }
}
