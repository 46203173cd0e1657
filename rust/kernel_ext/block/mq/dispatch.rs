// SPDX-License-Identifier: GPL-2.0

//! Requests that blk-mq has dispatched and that the driver has not started yet.
//!
//! Each call from blk-mq gets a fresh, invariant lifetime `'r`, which its [`Dispatch`] and its
//! [`Request`]s share. The compiler thus proves that a request is started only on the hardware
//! queue that its tag belongs to, and only during that call.

use super::{
    mapping::Mapper,
    request::{next_in_list, RequestData},
    CommandId,
    Describe,
    DescriptorPool,
    DmaOperations,
    Extent,
    HwQueue,
    NoDevice,
    Operations,
    OwnedRequest, //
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

/// A marker that makes `'r` invariant, and its holder neither `Send` nor `Sync`.
type InvariantLifetime<'r> = PhantomData<*mut &'r ()>;

const EMPTY: bindings::rq_list = bindings::rq_list {
    head: ptr::null_mut(),
    tail: ptr::null_mut(),
};

/// A hardware queue, for the duration of one submission call from blk-mq.
///
/// # Invariants
///
/// Every request with the lifetime `'r` was dispatched to `hw`.
pub struct Dispatch<'r, T: Operations> {
    hw: &'r HwQueue<T>,
    _lifetime: InvariantLifetime<'r>,
}

impl<'r, T: Operations> Dispatch<'r, T> {
    /// # Safety
    ///
    /// `hctx` must belong to a `TagSet<T>`, and blk-mq must be dispatching on it throughout `'r`.
    /// No request of another hardware queue may have the lifetime `'r`.
    #[inline(always)]
    pub(super) unsafe fn new(hctx: *mut bindings::blk_mq_hw_ctx) -> Self {
        // INVARIANT: The caller gives the lifetime `'r` only to requests of `hctx`.
        Self {
            // SAFETY: No `TagSet` has `BLK_MQ_F_BLOCKING`, so blk-mq dispatches inside an RCU
            // read-side section. `TagSet::drop` waits for those with `blk_mq_wait_quiesce_done`, so
            // the queue outlives the call even if its last request ends.
            hw: unsafe { HwQueue::of(hctx) },
            _lifetime: PhantomData,
        }
    }

    /// Takes the SQ lock, or returns `None` if the queue is stopped.
    #[inline(always)]
    pub fn lock_sq(&self) -> Option<SqGuard<'_, 'r, T>> {
        let mut guard = self.hw.sq_guard();
        // INVARIANT: The pointer is to the guard's value, and the guard is not dereferenced again.
        Some(SqGuard {
            sq: NonNull::from(guard.as_mut().get_mut().as_mut()?),
            _guard: guard,
            dispatch: self,
        })
    }
}

/// The guard of a running queue's SQ lock. It dereferences to the driver's submission queue.
///
/// # Invariants
///
/// `sq` points to the value that `_guard` protects, which is accessed only through that pointer.
pub struct SqGuard<'a, 'r, T: Operations> {
    sq: NonNull<T::Sq>,
    _guard: SpinLockGuard<'a, Option<T::Sq>>,
    dispatch: &'a Dispatch<'r, T>,
}

impl<'r, T: Operations> SqGuard<'_, 'r, T> {
    /// Starts `request`, calls `write` to write its command, and moves it to the in-flight table.
    ///
    /// Ring the doorbell only after this returns. Until then, a completion would not find the id.
    #[inline(always)]
    pub fn start(
        &mut self,
        request: Request<'r, T>,
        write: impl FnOnce(&mut T::Sq, CommandId, &OwnedRequest<T>),
    ) {
        let hw = self.dispatch.hw;
        // SAFETY: A `Request<'r>` is not started, and belongs to the queue of the `Dispatch<'r>`.
        // `self` holds that queue's SQ lock.
        unsafe { hw.start(request.owned, |id, request| write(self, id, request)) }
    }
}

impl<T: Operations> Deref for SqGuard<'_, '_, T> {
    type Target = T::Sq;

    #[inline(always)]
    fn deref(&self) -> &T::Sq {
        // SAFETY: By the type invariant, `sq` points to the value that `_guard` keeps locked.
        unsafe { self.sq.as_ref() }
    }
}

impl<T: Operations> DerefMut for SqGuard<'_, '_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T::Sq {
        // SAFETY: By the type invariant, `sq` is the only path to the value that `_guard` keeps
        // locked, and `self` is borrowed exclusively.
        unsafe { self.sq.as_mut() }
    }
}

/// A request that has not been started.
///
/// # Invariants
///
/// The request is not started, has a driver tag, and was dispatched to the hardware queue of the
/// [`Dispatch`] with the same `'r`.
pub struct Request<'r, T: Operations> {
    owned: OwnedRequest<T>,
    _lifetime: InvariantLifetime<'r>,
}

impl<T: Operations> Request<'_, T> {
    /// # Safety
    ///
    /// `raw` must be a request of a `TagSet<T>` that meets the type invariants. The caller
    /// transfers its ownership to the result.
    #[inline(always)]
    pub(super) unsafe fn from_raw(raw: *mut bindings::request) -> Self {
        // INVARIANT: The caller passes a request that is not started, and chooses `'r` to match.
        Self {
            // SAFETY: The caller transfers its ownership of a dispatched request of a `TagSet<T>`.
            owned: unsafe { OwnedRequest::from_raw(raw) },
            _lifetime: PhantomData,
        }
    }

    /// Unmaps the request and gives up ownership, so that blk-mq can dispatch it again.
    #[inline]
    pub(super) fn unprepare(mut self) -> *mut bindings::request {
        self.owned.unmap();
        self.owned.into_raw()
    }

    /// Returns the driver's data for this request.
    #[inline(always)]
    pub fn pdu_mut(&mut self) -> &mut T::Pdu {
        &mut self.owned.data_mut().pdu
    }

    /// Ends the request with `status`, without starting it.
    #[cold]
    pub fn fail(self, status: Status) {
        self.owned.end(Err(status));
    }

    /// As [`CompletedRequest::fail_over`](super::CompletedRequest::fail_over), without starting the
    /// request.
    #[cold]
    pub fn fail_over(self) {
        self.owned.fail_over();
    }
}

impl<T: Operations<Device = NoDevice>> Request<'_, T> {
    /// Ends the request with success, after the driver has copied its data.
    pub fn end_ok(self) {
        // SAFETY: `self` owns the request, and by the type invariant it is not started.
        unsafe { bindings::blk_mq_start_request(self.owned.as_raw()) };
        self.owned.end(Ok(()));
    }
}

impl<T: DmaOperations> Request<'_, T> {
    /// Returns the request's own data, and the mapper of its hardware queue.
    #[inline(always)]
    fn data_and_mapper(&mut self) -> (&mut RequestData<T>, &Mapper) {
        // SAFETY: The request is from a `TagSet<T>`, which it keeps alive. It cannot end while the
        // result borrows `self`.
        let hw = unsafe { HwQueue::<T>::of((*self.owned.as_raw()).mq_hctx) };
        (self.owned.data_mut(), hw.mapper())
    }

    /// Maps the request's data for DMA, and has `describer` describe it in the PDU.
    ///
    /// This may undo earlier mappings of the request, and free its descriptors. After
    /// [`Status::Resource`], return the request to blk-mq so that it is retried later.
    #[inline(always)]
    pub fn map(&mut self, describer: impl Describe<T>) -> Result<(), Status> {
        let raw = self.owned.as_raw();
        let (RequestData { pdu, mapping }, mapper) = self.data_and_mapper();
        // SAFETY: `self` owns the request, which is from a `TagSet<T>`. The mapping and the mapper
        // are that request's.
        unsafe { mapping.map(mapper, raw, describer, pdu) }
    }

    /// Maps the request's metadata as at most `N` segments, and has `describe` describe them in the
    /// PDU. Call this after [`Self::map`].
    #[inline]
    pub fn map_metadata<const N: usize>(
        &mut self,
        describe: impl FnOnce(&mut T::Pdu, &[Segment], DescriptorPool<'_, T>) -> Result<(), Status>,
    ) -> Result<(), Status> {
        const { assert!(N <= T::DMA.max_integrity_segments as usize) };
        let raw = self.owned.as_raw();
        let (RequestData { pdu, mapping }, mapper) = self.data_and_mapper();
        let mut buffer = [Segment { address: 0, len: 0 }; N];
        // SAFETY: `self` owns the request, and the mapping and the mapper are that request's.
        let segments = unsafe { mapping.map_metadata(mapper, raw, &mut buffer) }?;
        // SAFETY: The mapper is that of the request's `HwQueue<T>`.
        describe(pdu, segments, unsafe { mapping.pool(mapper) })
    }

    /// Returns the extents of a discard, and a pool of descriptors in which to list them.
    #[inline]
    pub fn extents(&mut self) -> (impl Iterator<Item = Extent> + '_, DescriptorPool<'_, T>) {
        // SAFETY: The iterator is returned with a borrow of `self`, so the request cannot end
        // before it.
        let extents = unsafe { self.owned.extents() };
        let (data, mapper) = self.data_and_mapper();
        // SAFETY: The mapper is that of the request's `HwQueue<T>`.
        (extents, unsafe { data.mapping.pool(mapper) })
    }
}

impl<T: Operations> Deref for Request<'_, T> {
    type Target = OwnedRequest<T>;

    #[inline(always)]
    fn deref(&self) -> &OwnedRequest<T> {
        &self.owned
    }
}

/// Consecutive requests of a plug list that are for the same hardware queue.
///
/// # Invariants
///
/// `requests` owns requests of a `TagSet<T>` that are not started. The [`Dispatch`] with the same
/// `'r` is that of `hctx`.
pub struct RequestList<'r, T: Operations> {
    /// The rest of the plug list. This value ends at the first request that is not for `hctx`.
    /// Nothing is added to it, so its tail is not kept up to date.
    requests: bindings::rq_list,
    hctx: *mut bindings::blk_mq_hw_ctx,
    _item: PhantomData<Request<'r, T>>,
}

impl<'r, T: Operations> RequestList<'r, T> {
    /// Splits `requests` by hardware queue, and calls `each` for every part. Returns the requests
    /// that `each` has left.
    ///
    /// # Safety
    ///
    /// blk-mq must be dispatching `requests`, which must be requests of a `TagSet<T>` that are not
    /// started. The caller transfers its ownership of them.
    #[inline(always)]
    pub(super) unsafe fn for_each(
        mut requests: bindings::rq_list,
        each: impl for<'a> Fn(&Dispatch<'a, T>, &mut RequestList<'a, T>),
    ) -> bindings::rq_list {
        let mut left = EMPTY;
        while !requests.head.is_null() {
            // SAFETY: The head is not null, and the caller has transferred the list's requests to
            // us.
            let hctx = unsafe { (*requests.head).mq_hctx };
            // INVARIANT: `each` is generic over the lifetime, so it cannot mix up two hardware
            // queues.
            let mut list = RequestList {
                requests,
                hctx,
                _item: PhantomData,
            };
            // SAFETY: blk-mq is dispatching during this call, and the list only gives out requests
            // of `hctx` under this lifetime.
            each(&unsafe { Dispatch::new(hctx) }, &mut list);
            while let Some(request) = list.pop() {
                // SAFETY: We own the request and it is on no list, so its link is unused.
                unsafe { bindings::rq_list_add_tail(&mut left, request.unprepare()) };
            }
            requests = list.requests;
        }
        left
    }

    /// Passes each request to `accept` until that returns false, and returns how many it accepted.
    ///
    /// The requests stay in the list, which is cheaper than moving them to another one.
    #[inline(always)]
    pub fn accept_while(
        &mut self,
        mut accept: impl for<'a> FnMut(&mut Request<'a, T>) -> bool,
    ) -> usize {
        let (mut count, mut next) = (0usize, self.requests.head);
        // SAFETY: By the type invariant the list is valid and owns its requests. It keeps them: the
        // `Request` is never dropped, and `accept` has no other of that lifetime to swap it with.
        unsafe {
            while !next.is_null()
                && (*next).mq_hctx == self.hctx
                && accept(&mut ManuallyDrop::new(Request::from_raw(next)))
            {
                (count, next) = (count.wrapping_add(1), next_in_list(next));
            }
        }
        count
    }

    /// Removes the next request.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Request<'r, T>> {
        let next = self.requests.head;
        // SAFETY: By the type invariant the list owns its requests, so they are valid.
        if next.is_null() || unsafe { (*next).mq_hctx } != self.hctx {
            return None;
        }
        // SAFETY: By the type invariant the list is ours, and `next` is on it.
        self.requests.head = unsafe { next_in_list(next) };
        // SAFETY: By the type invariant the request is not started. Unlinking it has transferred it
        // to us, and the check proves that it is for `hctx`.
        Some(unsafe { Request::from_raw(next) })
    }
}
