// SPDX-License-Identifier: GPL-2.0

//! Requests on their way from blk-mq to the device.

use super::{
    Describe,
    DmaOperations,
    Extent,
    HwQueue,
    Id,
    Lists,
    NoDevice,
    Operations,
    Owned, //
};
use crate::{
    bindings,
    block::Status,
    dma::Segment, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    ops::{
        Deref,
        DerefMut, //
    },
    ptr::{
        self,
        NonNull, //
    },
};
use kernel::sync::SpinLockGuard;

/// Makes `'r` invariant, and its holder neither `Send` nor `Sync`.
type Brand<'r> = PhantomData<*mut &'r ()>;

const EMPTY: bindings::rq_list = bindings::rq_list {
    head: ptr::null_mut(),
    tail: ptr::null_mut(),
};

/// A hardware queue during one call from blk-mq.
///
/// # Invariants
///
/// Every request with the lifetime `'r` was dispatched to `hw`.
pub struct Dispatch<'r, T: Operations> {
    hw: &'r HwQueue<T>,
    _brand: Brand<'r>,
}

impl<'r, T: Operations> Dispatch<'r, T> {
    /// # Safety
    ///
    /// blk-mq must be dispatching on `hctx`, of a `TagSet<T>`, throughout `'r`. Safe code must
    /// not be able to match `'r` with requests of another hardware queue.
    #[inline(always)]
    pub(super) unsafe fn new(hctx: *mut bindings::blk_mq_hw_ctx) -> Self {
        // INVARIANT: By the caller's promise.
        Self {
            // SAFETY: The last request may end during the call, but blk-mq dispatches under RCU
            // and a tag set waits for a grace period before it frees its queues.
            hw: unsafe { HwQueue::of(hctx) },
            _brand: PhantomData,
        }
    }

    /// Takes the submit lock, or returns `None` if the queue is stopped.
    #[inline(always)]
    pub fn lock(&self) -> Option<Submitter<'_, 'r, T>> {
        let mut guard = self.hw.lock_sq();
        // INVARIANT: The pointer is into the guard's data.
        Some(Submitter {
            sq: NonNull::from(guard.as_mut().get_mut().as_mut()?),
            _guard: guard,
            dispatch: self,
        })
    }
}

/// The submit lock of a running queue. It dereferences to the driver's submitting half.
///
/// # Invariants
///
/// `sq` points to the value that `_guard` protects, which is reached in no other way.
pub struct Submitter<'a, 'r, T: Operations> {
    sq: NonNull<T::Sq>,
    _guard: SpinLockGuard<'a, Option<T::Sq>>,
    dispatch: &'a Dispatch<'r, T>,
}

impl<'r, T: Operations> Submitter<'_, 'r, T> {
    /// Starts `request`, lets `write` make its command, and puts it in the queue's table.
    ///
    /// Tell the device only after this returns: until then the id finds nothing.
    #[inline(always)]
    pub fn start(
        &mut self,
        request: Request<'r, T>,
        write: impl FnOnce(&mut T::Sq, Id, &Owned<T>),
    ) {
        let hw = self.dispatch.hw;
        // SAFETY: The request is idle and of this queue, by its invariant and the dispatch's. We
        // hold the submit lock of the queue, which is running.
        unsafe { hw.start(request.owned, |id, request| write(self, id, request)) }
    }
}

impl<T: Operations> Deref for Submitter<'_, '_, T> {
    type Target = T::Sq;

    #[inline(always)]
    fn deref(&self) -> &T::Sq {
        // SAFETY: By the type invariant.
        unsafe { self.sq.as_ref() }
    }
}

impl<T: Operations> DerefMut for Submitter<'_, '_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T::Sq {
        // SAFETY: By the type invariant.
        unsafe { self.sq.as_mut() }
    }
}

/// A request that has not been started.
///
/// # Invariants
///
/// It is idle, has a driver tag, and was dispatched to the queue of the [`Dispatch`] with the same
/// `'r`.
pub struct Request<'r, T: Operations> {
    owned: Owned<T>,
    _brand: Brand<'r>,
}

impl<T: Operations> Request<'_, T> {
    /// # Safety
    ///
    /// The caller must own `raw` and gives it up. It must meet the type invariants.
    #[inline(always)]
    pub(super) unsafe fn from_raw(raw: *mut bindings::request) -> Self {
        // INVARIANT: By the caller's promise.
        Self {
            // SAFETY: By the caller's promise.
            owned: unsafe { Owned::from_raw(raw) },
            _brand: PhantomData,
        }
    }

    /// Unmaps the request and gives up ownership.
    #[inline]
    pub(super) fn give_back(mut self) -> *mut bindings::request {
        self.owned.unmap();
        self.owned.into_raw()
    }

    /// Returns the driver's data.
    #[inline(always)]
    pub fn pdu_mut(&mut self) -> &mut T::Pdu {
        &mut self.owned.private_mut().pdu
    }

    /// Ends the request without starting it.
    #[cold]
    pub fn fail(self, status: Status) {
        self.owned.end(status);
    }
}

impl<T: Operations<Device = NoDevice>> Request<'_, T> {
    /// Ends a request that the driver has served by itself.
    pub fn finish(self) {
        // SAFETY: The request is idle, by the type invariant.
        unsafe { bindings::blk_mq_start_request(self.owned.as_raw()) };
        self.owned.end(Status::Ok);
    }
}

impl<T: DmaOperations> Request<'_, T> {
    /// Maps the request's buffer, and has `describer` put the segments in the device's terms.
    ///
    /// An earlier mapping and earlier lists must not be used afterwards. [`Status::Resource`] means
    /// that it is worth handing the request back, to try again later.
    #[inline(always)]
    pub fn map(&mut self, describer: impl Describe<T::Pdu>) -> Result<(), Status> {
        let raw = self.owned.as_raw();
        // SAFETY: The request is ours throughout, and the mapper is that of its own queue.
        unsafe {
            let mapper = HwQueue::<T>::of((*raw).mq_hctx).mapper();
            let private = self.owned.private_mut();
            private
                .mapping
                .map(mapper, raw, describer, &mut private.pdu)
        }
    }

    /// Maps the request's metadata, after its data, and has `describe` put it in the device's terms.
    #[inline]
    pub fn map_metadata(
        &mut self,
        describe: impl FnOnce(&mut T::Pdu, &[Segment], Lists<'_>) -> Result<(), Status>,
    ) -> Result<(), Status> {
        let raw = self.owned.as_raw();
        // SAFETY: The request is ours throughout, and the mapper is that of its own queue.
        unsafe {
            let mapper = HwQueue::<T>::of((*raw).mq_hctx).mapper();
            let private = self.owned.private_mut();
            let segments = private.mapping.map_metadata(mapper, raw)?;
            describe(&mut private.pdu, &segments, private.mapping.lists(mapper))
        }
    }

    /// Returns the extents of a discard, and a source of lists in which to pass them on.
    #[inline]
    pub fn extents(&mut self) -> (impl Iterator<Item = Extent> + '_, Lists<'_>) {
        // SAFETY: Both results borrow `self`, which keeps the request owned and its queue alive.
        // The mapper is that of its own queue.
        unsafe {
            let extents = self.owned.extents();
            let mapper = HwQueue::<T>::of((*self.owned.as_raw()).mq_hctx).mapper();
            (extents, self.owned.private_mut().mapping.lists(mapper))
        }
    }
}

impl<T: Operations> Deref for Request<'_, T> {
    type Target = Owned<T>;

    #[inline(always)]
    fn deref(&self) -> &Owned<T> {
        &self.owned
    }
}

/// The requests that blk-mq offers in a row for one hardware queue.
///
/// # Invariants
///
/// `offered` owns idle requests of a `TagSet<T>`. Those of `hctx` may have the lifetime `'r`.
pub struct Run<'r, T: Operations> {
    offered: bindings::rq_list,
    hctx: *mut bindings::blk_mq_hw_ctx,
    _requests: PhantomData<Request<'r, T>>,
}

impl<'r, T: Operations> Run<'r, T> {
    /// Calls `each` for every run in `offered`, and returns the requests that were not taken.
    ///
    /// # Safety
    ///
    /// blk-mq must be dispatching `offered`, a list of idle requests of a `TagSet<T>`.
    #[inline(always)]
    pub(super) unsafe fn for_each(
        mut offered: bindings::rq_list,
        each: impl for<'a> Fn(&Dispatch<'a, T>, &mut Run<'a, T>),
    ) -> bindings::rq_list {
        let mut declined = EMPTY;
        while !offered.head.is_null() {
            // SAFETY: The request is ours, by the caller's promise.
            let hctx = unsafe { (*offered.head).mq_hctx };
            // INVARIANT: `each` takes any lifetime, so it cannot match this one with another.
            let mut run = Run {
                offered,
                hctx,
                _requests: PhantomData,
            };
            // SAFETY: blk-mq is dispatching, and the run gives out only requests of `hctx`.
            each(&unsafe { Dispatch::new(hctx) }, &mut run);
            while let Some(request) = run.pop() {
                // SAFETY: The request is owned, so its link is free.
                unsafe { bindings::rq_list_add_tail(&mut declined, request.give_back()) };
            }
            offered = run.offered;
        }
        declined
    }

    /// Lends the requests to `accept` until it refuses one, and returns how many it has accepted.
    ///
    /// They stay in the run, which is cheaper than moving them to another list.
    #[inline(always)]
    pub fn count_while(
        &mut self,
        mut accept: impl for<'a> FnMut(&mut Request<'a, T>) -> bool,
    ) -> usize {
        let (mut count, mut next) = (0usize, self.offered.head);
        // SAFETY: By the type invariant, the list is valid and owns its requests. It goes on owning
        // them, since `accept` has no other request with the same lifetime to swap one for.
        unsafe {
            while !next.is_null()
                && (*next).mq_hctx == self.hctx
                && accept(&mut ManuallyDrop::new(Request::from_raw(next)))
            {
                (count, next) = (count.wrapping_add(1), bindings::rq_list_next(next));
            }
        }
        count
    }

    /// Takes the next request.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Request<'r, T>> {
        let next = self.offered.head;
        // SAFETY: By the type invariant, the list is valid and owns what it unlinks.
        unsafe {
            (!next.is_null() && (*next).mq_hctx == self.hctx)
                .then(|| Request::from_raw(bindings::rq_list_pop(&mut self.offered)))
        }
    }
}
