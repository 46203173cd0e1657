// SPDX-License-Identifier: GPL-2.0

//! Requests that blk-mq has dispatched and that the driver has not started yet.
//!
//! Each call from blk-mq gets a fresh, invariant lifetime `'r`, which its [`Dispatch`] and its
//! [`Request`]s share. The compiler thus proves that a request is started only on the hardware
//! queue that its tag belongs to, and only during that call.

use super::{
    mapping::RequestMapping,
    raw::Hctx,
    request::OwnedList,
    running::Running,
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
    ops::{
        Deref,
        DerefMut, //
    },
    ptr,
};
use kernel::sync::lock::spinlock::SpinLockBackend;

/// A marker that makes `'r` invariant, and its holder neither `Send` nor `Sync`.
type InvariantLifetime<'r> = PhantomData<*mut &'r ()>;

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
            hw: unsafe { Hctx::from_raw(hctx) }.hw_queue(),
            _lifetime: PhantomData,
        }
    }

    /// Takes the SQ lock, or returns `None` if the queue is stopped.
    #[inline(always)]
    pub fn lock_sq(&self) -> Option<SqGuard<'_, 'r, T>> {
        Some(SqGuard {
            sq: Running::new(self.hw.sq_guard())?,
            dispatch: self,
        })
    }
}

/// The guard of a running queue's SQ lock. It dereferences to the driver's submission queue.
pub struct SqGuard<'a, 'r, T: Operations> {
    sq: Running<'a, T::Sq, SpinLockBackend>,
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
        &self.sq
    }
}

impl<T: Operations> DerefMut for SqGuard<'_, '_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T::Sq {
        &mut self.sq
    }
}

/// A request that has not been started.
///
/// # Invariants
///
/// The request is not started, has a driver tag, and was dispatched to the hardware queue of the
/// [`Dispatch`] with the same `'r`.
#[repr(transparent)]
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
        self.owned.pdu_mut()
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
    /// Ends the request with success. A read has the data of [`OwnedRequest::fill_from`], or else
    /// leaves its buffer as it was.
    pub fn end_ok(self) {
        // SAFETY: `self` owns the request, and by the type invariant it is not started.
        unsafe { bindings::blk_mq_start_request(self.owned.as_raw()) };
        self.owned.end(Ok(()));
    }
}

impl<T: DmaOperations> Request<'_, T> {
    #[inline(always)]
    fn mapping(&mut self) -> RequestMapping<'_, T> {
        RequestMapping::of_dma(&mut self.owned)
    }

    /// Maps the request's data for DMA, and has `describer` describe it in the PDU.
    ///
    /// This may undo earlier mappings of the request, and free its descriptors. After
    /// [`Status::Resource`], return the request to blk-mq so that it is retried later.
    #[inline(always)]
    pub fn map(&mut self, describer: impl Describe<T>) -> Result<(), Status> {
        self.mapping().map(describer)
    }

    /// Maps the request's metadata as at most `N` segments, and has `describe` describe them in the
    /// PDU. Call this after [`Self::map`].
    #[inline]
    pub fn map_metadata<const N: usize>(
        &mut self,
        describe: impl FnOnce(&mut T::Pdu, &[Segment], DescriptorPool<'_, T>) -> Result<(), Status>,
    ) -> Result<(), Status> {
        const { assert!(N <= T::DMA.max_integrity_segments as usize) };
        self.mapping().map_metadata::<N>(describe)
    }

    /// Returns the extents of a discard, and a pool of descriptors in which to list them.
    #[inline]
    pub fn extents(&mut self) -> (impl Iterator<Item = Extent> + '_, DescriptorPool<'_, T>) {
        let mapping = self.mapping();
        (mapping.request().extents(), mapping.split().0.pool())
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
/// The requests are not started. The [`Dispatch`] with the same `'r` is that of `hctx`.
pub struct RequestList<'r, T: Operations> {
    /// The rest of the plug list. This value ends at the first request that is not for `hctx`.
    requests: OwnedList<T>,
    hctx: *mut bindings::blk_mq_hw_ctx,
    _item: PhantomData<Request<'r, T>>,
}

impl<'r, T: Operations> RequestList<'r, T> {
    /// Splits `list` by hardware queue, and calls `each` for every part. Afterwards it has the
    /// requests that `each` has left.
    ///
    /// # Safety
    ///
    /// blk-mq must be dispatching `list`, which must have requests of a `TagSet<T>` that are not
    /// started. The caller transfers its ownership of them.
    #[inline(always)]
    pub(super) unsafe fn for_each(
        list: &mut bindings::rq_list,
        each: impl for<'a> Fn(&Dispatch<'a, T>, &mut RequestList<'a, T>),
    ) {
        let first = core::mem::replace(list, pin_init::zeroed()).head;
        // SAFETY: The caller transfers the requests, which are from a `TagSet<T>`.
        let mut requests = unsafe { OwnedList::<T>::from_raw(first) };
        while let Some(hctx) = requests.first().map(|first| first.hctx().as_raw()) {
            // INVARIANT: `each` is generic over the lifetime, so it cannot mix up two hardware
            // queues.
            let mut part = RequestList {
                requests,
                hctx,
                _item: PhantomData,
            };
            // SAFETY: blk-mq is dispatching during this call, and the list only gives out requests
            // of `hctx` under this lifetime.
            each(&unsafe { Dispatch::new(hctx) }, &mut part);
            while let Some(request) = part.pop() {
                // SAFETY: We own the request and it is on no list, so its link is unused.
                unsafe { bindings::rq_list_add_tail(list, request.unprepare()) };
            }
            requests = part.requests;
        }
    }

    /// Passes each request to `accept` until that returns false, and returns how many it accepted.
    ///
    /// The requests stay in the list, which is cheaper than moving them to another one.
    #[inline(always)]
    pub fn accept_while(
        &mut self,
        mut accept: impl for<'a> FnMut(&mut Request<'a, T>) -> bool,
    ) -> usize {
        let mut count = 0usize;
        let visit = |owned: &mut OwnedRequest<T>| {
            if owned.request().hctx().as_raw() != self.hctx {
                return false;
            }
            // SAFETY: `Request` is a transparent wrapper, and the list's requests are not started.
            // `accept` has no `Dispatch` with the lifetime that it gets.
            if !accept(unsafe { &mut *ptr::from_mut(owned).cast() }) {
                return false;
            }
            count = count.wrapping_add(1);
            true
        };
        // SAFETY: `accept` has no other request of that lifetime to swap the one it gets with.
        unsafe { self.requests.visit_while(visit) };
        count
    }

    /// Removes the next request.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Request<'r, T>> {
        if self.requests.first()?.hctx().as_raw() != self.hctx {
            return None;
        }
        // INVARIANT: The list's requests are not started, and this one is for `hctx`.
        Some(Request {
            owned: self.requests.pop()?,
            _lifetime: PhantomData,
        })
    }
}
