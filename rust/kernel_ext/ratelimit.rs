// SPDX-License-Identifier: GPL-2.0

//! Rate limits for log messages.
//!
//! C header: [`include/linux/ratelimit.h`](srctree/include/linux/ratelimit.h)

use crate::bindings;
use kernel::{
    prelude::*,
    types::Opaque, //
};

/// A rate limit with the kernel's default burst and interval.
///
/// # Examples
///
/// ```
/// use kernel_ext::ratelimit::RateLimit;
///
/// let limit = KBox::pin_init(RateLimit::new(c"example"), GFP_KERNEL)?;
/// assert_eq!((0..20).filter(|_| limit.allows()).count(), 10);
/// # Ok::<(), Error>(())
/// ```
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

// SAFETY: Any thread may use and free a `ratelimit_state`, and the name is static.
unsafe impl Send for RateLimit {}
// SAFETY: `___ratelimit` synchronises concurrent callers itself.
unsafe impl Sync for RateLimit {}

impl RateLimit {
    /// Creates a limit. The kernel logs the number of suppressed messages under `name`.
    pub fn new(name: &'static CStr) -> impl PinInit<Self> {
        pin_init!(Self {
            // INVARIANT: `ratelimit_default_init` initialises the state.
            // SAFETY: `ffi_init` passes a `slot` that is pinned and valid for writes.
            raw <- Opaque::ffi_init(|slot| unsafe { bindings::ratelimit_default_init(slot) }),
            name,
        })
    }

    /// Returns whether another message may be logged now. Any context may call this.
    pub fn allows(&self) -> bool {
        // SAFETY: The state is initialised by the type invariant, and `name` is a C string.
        unsafe { bindings::___ratelimit(self.raw.get(), self.name.as_char_ptr()) != 0 }
    }
}
