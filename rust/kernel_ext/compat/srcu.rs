// SPDX-License-Identifier: GPL-2.0

//! Sleepable RCU, for Linux 7.2.

use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*,
    types::{
        NotThreadSafe,
        Opaque, //
    },
};

macro_rules! new_srcu {
    () => {
        $crate::compat::srcu::Srcu::new()
    };
}
pub(crate) use new_srcu;

/// An SRCU domain. All of them share one lock class.
///
/// # Invariants
///
/// `raw` is initialised.
#[pin_data(PinnedDrop)]
pub(crate) struct Srcu {
    #[pin]
    raw: Opaque<bindings::srcu_struct>,
}

// SAFETY: Any thread may clean up an `srcu_struct`.
unsafe impl Send for Srcu {}
// SAFETY: An `srcu_struct` is made for concurrent readers and writers.
unsafe impl Sync for Srcu {}

impl Srcu {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        // INVARIANT: There is a value only if the C function succeeds.
        try_pin_init!(Self {
            // SAFETY: `raw` is pinned memory for an `srcu_struct`.
            raw <- Opaque::try_ffi_init(|raw| to_result(unsafe { bindings::srcu_init(raw) })),
        })
    }

    #[inline(always)]
    pub(crate) fn read_lock(&self) -> Guard<'_> {
        // INVARIANT: The index is that of a new critical section of `self`.
        Guard {
            srcu: self,
            // SAFETY: By the type invariant `raw` is initialised.
            index: unsafe { bindings::srcu_read_lock(self.raw.get()) },
            _not_send: NotThreadSafe,
        }
    }

    pub(crate) fn synchronize_expedited(&self) {
        // SAFETY: By the type invariant `raw` is initialised.
        unsafe { bindings::srcu_synchronize_expedited(self.raw.get()) }
    }
}

#[pinned_drop]
impl PinnedDrop for Srcu {
    fn drop(self: Pin<&mut Self>) {
        // If a guard was leaked, the clean-up would give up with work still queued. Block instead.
        self.synchronize_expedited();
        // SAFETY: By the type invariant `raw` is initialised. It has no reader, and no further use.
        unsafe { bindings::cleanup_srcu_struct(self.raw.get()) }
    }
}

/// A read-side critical section.
///
/// # Invariants
///
/// `index` is what `srcu_read_lock` returned for `srcu` on this thread, and is not yet released.
pub(crate) struct Guard<'a> {
    srcu: &'a Srcu,
    index: c_int,
    _not_send: NotThreadSafe,
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: By the type invariant this ends a critical section of this thread.
        unsafe { bindings::srcu_read_unlock(self.srcu.raw.get(), self.index) }
    }
}
