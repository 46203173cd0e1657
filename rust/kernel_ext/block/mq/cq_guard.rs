// SPDX-License-Identifier: GPL-2.0

//! Access to the commands that a hardware queue has in flight, under its CQ lock.

use super::{
    direct::Entry,
    raw::RequestRef,
    running::Running,
    CommandId,
    CompletedDirect,
    CompletedRequest,
    CqEntry,
    CqReader,
    HwQueue,
    Operations,
    SucceededRequest, //
};
use crate::{
    atomic::InlineAccess,
    compat::SpinLockIrqBackend, //
};
use core::ops::{
    Deref,
    DerefMut, //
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
/// `cq` is the guard of `hw.cq`.
pub struct CqGuard<'q, T: Operations, B: Backend = SpinLockIrqBackend> {
    cq: Running<'q, (T::Cq, CqReader), B>,
    hw: &'q HwQueue<T>,
}

impl<'q, T: Operations, B: Backend> CqGuard<'q, T, B> {
    #[inline(always)]
    pub(super) fn new(
        hw: &'q HwQueue<T>,
        guard: Guard<'q, Option<(T::Cq, CqReader)>, B>,
    ) -> Option<Self> {
        // INVARIANT: The lock is private to `HwQueue`, which passes only its own guard.
        let cq = Running::new(guard)?;
        Some(Self { cq, hw })
    }

    /// Returns the reader of the completion ring.
    #[inline(always)]
    pub fn reader(&self) -> &CqReader {
        &self.cq.1
    }

    /// Takes the next entry from the completion ring, and the command that it names out of the
    /// in-flight table.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<(CqEntry, Completed<'_, 'q, T>)> {
        const { assert!(T::CQ_ENTRY.is_valid(), "the entry format is not valid") };
        let entry = self.cq.1.pop(T::CQ_ENTRY)?;
        if cfg!(CONFIG_FAIL_IO_TIMEOUT)
            && (self.request(entry.id())).is_some_and(|it| it.queue().should_fake_timeout())
        {
            return Some((entry, Completed::FakeTimeout));
        }
        // SAFETY: The device has posted this id in the queue's ring, and the entry is used once.
        if let Some(done) = unsafe { self.take(entry.id()) } {
            return match SucceededRequest::new(done, entry) {
                Ok(done) => Some((entry, Completed::Succeeded(done))),
                Err(done) => Some((entry, Completed::Failed(done))),
            };
        }
        // SAFETY: The entry has named no request, so it is still unused.
        match unsafe { self.take_direct(entry.id()) } {
            Some(done) => Some((entry, Completed::Direct(done))),
            None => Some((entry, Completed::UnknownId)),
        }
    }

    /// Takes a request out of the in-flight table.
    ///
    /// # Safety
    ///
    /// The device must have finished with what is in flight as `id`, or be unable to go on with it.
    #[inline(always)]
    pub(super) unsafe fn take(&mut self, id: CommandId) -> Option<CompletedRequest<'q, T>> {
        let found = self.hw.find_request(id)?;
        // A relaxed store is enough, because the tag cannot be reused before the request has ended.
        found.slot.write_once(found.generation);
        // SAFETY: We hold the CQ lock, so by the invariants of `HwQueue` the slot owned this
        // started request until the store above.
        Some(unsafe { CompletedRequest::from_raw(found.owned) })
    }

    /// As [`Self::take`], for a direct command.
    ///
    /// # Safety
    ///
    /// As for [`Self::take`].
    #[inline(always)]
    pub(super) unsafe fn take_direct(&mut self, id: CommandId) -> Option<CompletedDirect<'_, T>> {
        let found = self.hw.find_direct(id)?;
        found.slot.write_once(found.generation);
        // SAFETY: The store above has ended the slot's ownership, and the result borrows the guard.
        Some(unsafe { CompletedDirect::new(found.owned) })
    }

    #[inline(always)]
    fn request(&self, id: CommandId) -> Option<RequestRef<'_, T>> {
        let request = self.hw.find_request(id)?.owned;
        // SAFETY: The table owns the request. The result borrows `self`, so the CQ lock stays held
        // and nothing can take the request meanwhile.
        Some(unsafe { RequestRef::from_raw(request) })
    }

    pub(super) fn entry_mut(&mut self, id: CommandId) -> Option<&mut Entry<T>> {
        let entry = self.hw.find_direct(id)?.owned;
        // SAFETY: The table owns the entry. The result borrows `self` exclusively, so the CQ lock
        // stays held and nothing can take the entry meanwhile.
        Some(unsafe { &mut *entry })
    }

    /// Returns the driver's data for a request or a direct command that is in flight.
    pub fn pdu_mut(&mut self, id: CommandId) -> Option<&mut T::Pdu> {
        let Some(data) = self.request(id).map(RequestRef::data) else {
            return Some(&mut self.entry_mut(id)?.pdu);
        };
        // SAFETY: The table owns the request. The result borrows `self` exclusively, so the CQ lock
        // stays held and nothing can take the request or its PDU meanwhile.
        Some(unsafe { &mut (*data).pdu })
    }

    /// Returns whether `id` is in flight as a request that has been requeued before.
    pub fn was_requeued(&self, id: CommandId) -> bool {
        self.request(id).is_some_and(RequestRef::was_requeued)
    }

    /// Returns whether what is in flight as `id` is a passthrough request or a direct command.
    pub fn is_passthrough(&self, id: CommandId) -> Option<bool> {
        let direct = || self.hw.find_direct(id).map(|_| true);
        (self.request(id).map(RequestRef::is_passthrough)).or_else(direct)
    }

    /// Returns the timer of a request or a direct command that is in flight.
    pub fn timer(&mut self, id: CommandId) -> Option<Timer> {
        let timer = self.request(id).map(RequestRef::timer);
        timer.or_else(|| Some(self.entry_mut(id)?.timer()))
    }
}

impl<T: Operations, B: Backend> Deref for CqGuard<'_, T, B> {
    type Target = T::Cq;

    #[inline(always)]
    fn deref(&self) -> &T::Cq {
        &self.cq.0
    }
}

impl<T: Operations, B: Backend> DerefMut for CqGuard<'_, T, B> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T::Cq {
        &mut self.cq.0
    }
}
