// SPDX-License-Identifier: GPL-2.0

//! Access to the commands that a hardware queue has in flight, under its CQ lock.

use super::{
    direct::Entry,
    hw_queue::InFlight,
    request::RequestData,
    CommandId,
    CompletedDirect,
    CompletedRequest,
    CqEntry,
    CqReader,
    HwQueue,
    Operations,
    OwnedRequest,
    SucceededRequest, //
};
use crate::{
    atomic::InlineAccess,
    bindings,
    compat::SpinLockIrqBackend,
    time::to_msecs, //
};
use core::{
    ops::{
        Deref,
        DerefMut, //
    },
    ptr::NonNull,
};
use kernel::{
    sync::lock::{
        Backend,
        Guard, //
    },
    time::Msecs,
};

/// What an entry of the completion ring has taken out of the in-flight table.
pub enum Completed<'a, 'q, T: Operations> {
    /// A request that has succeeded.
    Succeeded(SucceededRequest<'q, T>),
    /// A request that has failed.
    Failed(CompletedRequest<'q, T>),
    /// A direct command, with any status.
    Direct(CompletedDirect<'a, T>),
    /// Nothing, because no command is in flight under the entry's id.
    UnknownId,
    /// Nothing, because fault injection (`fail_io_timeout`) wants the request to time out.
    FakeTimeout,
}

/// The state of a request's timer, which restarts after each call of [`Operations::timeout`].
#[derive(Clone, Copy)]
pub struct Timer {
    /// The time since the timer last started.
    pub age: Msecs,
    /// The request's timeout.
    pub period: Msecs,
}

/// The guard of a running queue's CQ lock. Its holder may take requests out of the in-flight table.
///
/// It dereferences to the driver's completion queue. Interrupts are disabled while it exists.
///
/// # Invariants
///
/// `_guard` is the guard of `hw.cq`. `cq` points to the value that it protects, which is accessed
/// only through that pointer.
pub struct CqGuard<'q, T: Operations, B: Backend = SpinLockIrqBackend> {
    cq: NonNull<(T::Cq, CqReader)>,
    _guard: Guard<'q, Option<(T::Cq, CqReader)>, B>,
    hw: &'q HwQueue<T>,
}

impl<'q, T: Operations, B: Backend> CqGuard<'q, T, B> {
    #[inline(always)]
    pub(super) fn new(
        hw: &'q HwQueue<T>,
        mut guard: Guard<'q, Option<(T::Cq, CqReader)>, B>,
    ) -> Option<Self> {
        // INVARIANT: Every caller passes the guard of `hw.cq`, which is not dereferenced again.
        Some(Self {
            cq: NonNull::from(guard.as_mut().get_mut().as_mut()?),
            _guard: guard,
            hw,
        })
    }

    #[inline(always)]
    fn locked(&self) -> &(T::Cq, CqReader) {
        // SAFETY: By the type invariant, `cq` points to the value that `_guard` keeps locked.
        unsafe { self.cq.as_ref() }
    }

    #[inline(always)]
    fn locked_mut(&mut self) -> &mut (T::Cq, CqReader) {
        // SAFETY: By the type invariant, `cq` is the only path to the value that `_guard` keeps
        // locked, and `self` is borrowed exclusively.
        unsafe { self.cq.as_mut() }
    }

    /// Returns the reader of the completion ring.
    #[inline(always)]
    pub fn reader(&self) -> &CqReader {
        &self.locked().1
    }

    /// Takes the next entry from the completion ring, and the command that it names out of the
    /// in-flight table.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<(CqEntry, Completed<'_, 'q, T>)> {
        const { assert!(T::CQ_ENTRY.is_valid(), "the entry format is not valid") };
        let entry = self.locked_mut().1.pop(T::CQ_ENTRY)?;
        let Some(found) = self.hw.find_request(entry.id()) else {
            let direct = self.take_direct(entry.id());
            return Some((
                entry,
                direct.map_or(Completed::UnknownId, Completed::Direct),
            ));
        };
        #[cfg(CONFIG_FAIL_IO_TIMEOUT)]
        // SAFETY: The table owns the request, and only we can take it out while we hold the CQ
        // lock. The request keeps its queue alive.
        if unsafe { bindings::blk_should_fake_timeout((*found.owned).q) } {
            return Some((entry, Completed::FakeTimeout));
        }
        // SAFETY: `find_request` returned this above, while `self` held the CQ lock.
        let done = unsafe { self.empty_slot(found) };
        if entry.status & T::CQ_ENTRY.error_mask != 0 {
            return Some((entry, Completed::Failed(done)));
        }
        // INVARIANT: The entry reports success.
        Some((entry, Completed::Succeeded(SucceededRequest::new(done))))
    }

    /// Takes a request out of the in-flight table without an entry.
    pub(super) fn take_for_cancel(&mut self, id: CommandId) -> Option<CompletedRequest<'q, T>> {
        let found = self.hw.find_request(id)?;
        // SAFETY: `find_request` returned this above, while `self` held the CQ lock.
        Some(unsafe { self.empty_slot(found) })
    }

    /// Empties the slot of `found`, and returns the request that it owned.
    ///
    /// # Safety
    ///
    /// `find_request` must have returned `found` for this queue while `self` existed, and the slot
    /// must not have been emptied since.
    #[inline(always)]
    unsafe fn empty_slot(
        &mut self,
        found: InFlight<'_, bindings::request>,
    ) -> CompletedRequest<'q, T> {
        // A relaxed store is enough, because the tag cannot be reused before the request has ended.
        found.slot.write_once(found.generation);
        // SAFETY: By the invariants of `HwQueue` the slot owned this started request. The store
        // above ended that ownership.
        unsafe { CompletedRequest::new(OwnedRequest::from_raw(found.owned)) }
    }

    /// Takes a direct command out of the in-flight table.
    #[inline(always)]
    pub(super) fn take_direct(&mut self, id: CommandId) -> Option<CompletedDirect<'_, T>> {
        let found = self.hw.find_direct(id)?;
        found.slot.write_once(found.generation);
        // SAFETY: The store above has ended the slot's ownership, and the result borrows the guard.
        Some(unsafe { CompletedDirect::new(found.owned) })
    }

    pub(super) fn entry_mut(&mut self, id: CommandId) -> Option<&mut Entry<T>> {
        let entry = self.hw.find_direct(id)?.owned;
        // SAFETY: The table owns the entry. The result borrows `self` exclusively, so the CQ lock
        // stays held and nothing can take the entry meanwhile.
        Some(unsafe { &mut *entry })
    }

    /// Returns the driver's data for a request or a direct command that is in flight.
    pub fn pdu_mut(&mut self, id: CommandId) -> Option<&mut T::Pdu> {
        let Some(InFlight { owned: raw, .. }) = self.hw.find_request(id) else {
            return Some(&mut self.entry_mut(id)?.pdu);
        };
        // SAFETY: The table owns the request. The result borrows `self` exclusively, so the CQ lock
        // stays held and nothing can take the request or its PDU meanwhile.
        Some(unsafe { &mut (*RequestData::<T>::of(raw)).pdu })
    }

    /// Returns whether `id` is in flight as a request that has been requeued before.
    pub fn was_requeued(&self, id: CommandId) -> bool {
        let Some(found) = self.hw.find_request(id) else {
            return false;
        };
        // SAFETY: The table owns the request, and only we can take it out while we hold the CQ
        // lock.
        unsafe { bindings::blk_rq_was_requeued(found.owned) }
    }

    /// Returns whether what is in flight as `id` is a passthrough request or a direct command.
    pub fn is_passthrough(&self, id: CommandId) -> Option<bool> {
        let Some(InFlight { owned: raw, .. }) = self.hw.find_request(id) else {
            return self.hw.find_direct(id).map(|_| true);
        };
        // SAFETY: The table owns the request, and only we can take it out while we hold the CQ
        // lock.
        Some(unsafe { bindings::blk_rq_is_passthrough(raw) })
    }

    /// Returns the timer of a request or a direct command that is in flight.
    pub fn timer(&mut self, id: CommandId) -> Option<Timer> {
        let Some(InFlight { owned: raw, .. }) = self.hw.find_request(id) else {
            return Some(self.entry_mut(id)?.timer());
        };
        // SAFETY: The table owns the request, so it is started and has a deadline. Only we can take
        // it out while we hold the CQ lock.
        let (age, period) = unsafe { (bindings::blk_rq_timer_age(raw), (*raw).timeout) };
        Some(Timer {
            age: to_msecs(age),
            period: to_msecs(period as usize),
        })
    }
}

impl<T: Operations, B: Backend> Deref for CqGuard<'_, T, B> {
    type Target = T::Cq;

    #[inline(always)]
    fn deref(&self) -> &T::Cq {
        &self.locked().0
    }
}

impl<T: Operations, B: Backend> DerefMut for CqGuard<'_, T, B> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T::Cq {
        &mut self.locked_mut().0
    }
}
