// SPDX-License-Identifier: GPL-2.0

//! The guard of one of a hardware queue's locks, once the queue is known to be running.

use core::{
    ops::{
        Deref,
        DerefMut, //
    },
    ptr::NonNull,
};
use kernel::sync::lock::{
    Backend,
    Guard, //
};

/// The guard of a lock whose value is `Some`. It dereferences to that value with no further check.
///
/// # Invariants
///
/// `value` points into what `_guard` protects, which is accessed only through that pointer.
pub(super) struct Running<'a, V, B: Backend> {
    value: NonNull<V>,
    _guard: Guard<'a, Option<V>, B>,
}

impl<'a, V: Unpin, B: Backend> Running<'a, V, B> {
    #[inline(always)]
    pub(super) fn new(mut guard: Guard<'a, Option<V>, B>) -> Option<Self> {
        // INVARIANT: The guard is not dereferenced again.
        Some(Self {
            value: NonNull::from(guard.as_mut().get_mut().as_mut()?),
            _guard: guard,
        })
    }
}

impl<V, B: Backend> Deref for Running<'_, V, B> {
    type Target = V;

    #[inline(always)]
    fn deref(&self) -> &V {
        // SAFETY: By the type invariant, `value` points to what `_guard` keeps locked.
        unsafe { self.value.as_ref() }
    }
}

impl<V, B: Backend> DerefMut for Running<'_, V, B> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut V {
        // SAFETY: By the type invariant, `value` is the only path to what `_guard` keeps locked,
        // and `self` is borrowed exclusively.
        unsafe { self.value.as_mut() }
    }
}
