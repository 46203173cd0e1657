// SPDX-License-Identifier: GPL-2.0

//! What a driver implements, and the callbacks through which blk-mq reaches it.

use super::{
    request::Private,
    Batch,
    Device,
    Done,
    Ended,
    HwQueue,
    Id,
    Owned,
    TagSet, //
};
use crate::bindings::{
    self,
    cfi, //
};
use core::{
    marker::PhantomData,
    mem::transmute, //
};
use kernel::prelude::*;

/// A blk-mq driver. Only [`Self::timeout`] may sleep.
///
/// The defaults suit a driver that ends each request in the call that submits it.
pub trait Operations: Sized + 'static {
    /// What serves the requests.
    type Device: Device;
    /// The data of a disk. Open files keep it alive.
    type Disk: Send + Sync + 'static;
    /// The data of a hardware queue that needs no lock.
    type Queue: Send + Sync;
    /// The submitting half of a running hardware queue.
    type Sq: Send + Unpin;
    /// The completing half of a running hardware queue.
    type Cq: Send + Unpin;
    /// The data of a request. It is reused without being cleared, and so owns nothing.
    type Pdu: Copy + Default + Send;

    /// Reaps a queue that has no interrupt, and returns whether it found anything.
    fn poll(_hw: &HwQueue<Self>, _batch: Option<&Batch>) -> bool {
        false
    }

    /// Ends a request that [`Done::steer`] sent to this CPU.
    fn complete(_done: Done<'_, Self>) {}

    /// Reacts to a request that is overdue. It may complete at any time during the call.
    ///
    /// If it is still in flight afterwards, its timer starts again.
    fn timeout(_hw: &HwQueue<Self>, _id: Id) {}

    /// Returns the result, and the extra word, that io_uring reports for a command.
    fn uring_result(_ended: &Ended<Self::Pdu>) -> (i32, u64) {
        (EOPNOTSUPP.to_errno(), 0)
    }
}

/// The `blk_mq_ops` of `T`, but for those of [`Submit`](super::Submit).
///
/// blk-mq calls each function only for a [`TagSet<T>`] and its queues and requests. That, and what
/// `struct blk_mq_ops` says of the function, is the safety requirement of each.
pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: Operations> Callbacks<T> {
    pub(super) const OPS: bindings::blk_mq_ops = bindings::blk_mq_ops {
        poll: Some(Self::poll),
        complete: Some(Self::complete),
        // SAFETY: The function has the C prototype, of which the field's type is a translation.
        timeout: Some(unsafe {
            transmute::<
                unsafe extern "C" fn(_) -> cfi::blk_eh_timer_return,
                unsafe extern "C" fn(*mut bindings::request) -> bindings::blk_eh_timer_return,
            >(Self::timeout)
        }),
        init_hctx: Some(Self::init_hctx),
        init_request: Some(Self::init_request),
        map_queues: Some(Self::map_queues),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn poll(
        hctx: *mut bindings::blk_mq_hw_ctx,
        batch: *mut bindings::io_comp_batch,
    ) -> c_int {
        // SAFETY: The poller has entered the queue, which keeps the tag set alive. The batch is
        // null or its own, and it ends what is added there.
        let (hw, batch) = unsafe { (HwQueue::of(hctx), batch.cast::<Batch>().as_ref()) };
        T::poll(hw, batch).into()
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn complete(request: *mut bindings::request) {
        // SAFETY: This is the one call that follows a `Done::steer`, which gave the request up.
        T::complete(unsafe { Done::new(Owned::from_raw(request)) });
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn timeout(request: *mut bindings::request) -> cfi::blk_eh_timer_return {
        // SAFETY: blk-mq keeps the request from being reused and has entered its queue, so
        // `mq_hctx` is stable and the tag set alive.
        let (hw, tag) = unsafe {
            (
                HwQueue::of((*request).mq_hctx),
                bindings::blk_rq_read_tag(request),
            )
        };
        if let Some(id) = hw.id_of(request, tag) {
            T::timeout(hw, id);
        }
        // A timer does nothing to a request that has ended, whereas a wrong `BLK_EH_DONE` would
        // keep one that was requeued meanwhile from ever timing out again.
        cfi::blk_eh_timer_return::ResetTimer
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn init_hctx(
        hctx: *mut bindings::blk_mq_hw_ctx,
        set: *mut c_void,
        index: c_uint,
    ) -> c_int {
        // SAFETY: A tag set's driver data is the set itself.
        let Some(hw) = unsafe { &*set.cast::<TagSet<T>>() }.hw_queue(index) else {
            return ENODEV.to_errno();
        };
        // SAFETY: blk-mq is setting `hctx` up, and nothing else uses it yet.
        unsafe { (*hctx).driver_data = core::ptr::from_ref(hw).cast_mut().cast() };
        0
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn init_request(
        _set: *mut bindings::blk_mq_tag_set,
        request: *mut bindings::request,
        _index: c_uint,
        _node: c_int,
    ) -> c_int {
        const { assert!(align_of::<Private<T>>() <= align_of::<bindings::request>()) };
        if !HwQueue::<T>::can_hold(request) {
            return EINVAL.to_errno();
        }
        // SAFETY: The request is new, and is followed by `cmd_size` bytes, which are aligned by
        // the assertion.
        unsafe { Private::<T>::of(request).write(Private::new()) };
        0
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn map_queues(set: *mut bindings::blk_mq_tag_set) {
        // SAFETY: blk-mq is asking for the maps of this set.
        unsafe { TagSet::<T>::fill_maps(set) }
    }
}
