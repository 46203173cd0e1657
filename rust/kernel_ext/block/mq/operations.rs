// SPDX-License-Identifier: GPL-2.0

//! The trait that a blk-mq driver implements, and the `blk_mq_ops` callbacks that call it.

use super::{
    raw::Hctx,
    request::RequestData,
    Batch,
    CommandId,
    Device,
    DmaConfig,
    EntryFormat,
    HwQueue,
    PassthroughResult,
    SucceededRequest,
    TagSet, //
};
use crate::{
    bindings::{
        self,
        cfi, //
    },
    compat::EOPNOTSUPP, //
};
use core::{
    marker::PhantomData,
    mem::transmute, //
};
use kernel::prelude::*;

/// A blk-mq driver. Only [`Self::timeout`] may sleep.
///
/// The default methods suit a driver that ends each request in the call that submits it.
pub trait Operations: Sized + 'static {
    /// The device behind the tag set, which decides whether requests are mapped for DMA.
    type Device: Device;
    /// The driver's data for a disk. Open files keep it alive.
    type Disk: Send + Sync + 'static;
    /// The driver's data for a hardware queue. No lock protects it.
    type Queue: Send + Sync;
    /// The driver's submission queue. A running [`HwQueue`] keeps it under its SQ lock.
    type Sq: Send + Unpin;
    /// The driver's data for a completion ring. A running [`HwQueue`] keeps it under its CQ lock.
    type Cq: Send + Unpin;
    /// The driver's data for a request (its PDU). It is never dropped, and is not cleared when the
    /// tag is reused, so it must be `Copy`.
    type Pdu: Copy + Default + Send;

    /// How many of the upper bits of a [`CommandId`] hold a generation. The other bits hold the
    /// tag.
    ///
    /// The generation is stored in the low bits of a request's address, so at most 4 are allowed.
    const ID_GENERATION_BITS: u32 = 0;

    /// The sizes for which DMA mappings are built. A driver that does DMA must set this.
    const DMA: DmaConfig = DmaConfig::NONE;

    /// The format of the entries in a [`CqRing`](super::CqRing). A driver that does DMA must set
    /// this.
    const CQ_ENTRY: EntryFormat = EntryFormat::NONE;

    /// Whether io_uring commands need 128-byte submission entries (`IORING_SETUP_SQE128`).
    const URING_SQE128: bool = false;

    /// Whether io_uring commands need 32-byte completion entries (`IORING_SETUP_CQE32`). Only those
    /// carry the extra word of [`Self::uring_result`].
    const URING_CQE32: bool = false;

    /// Processes the completions of a poll queue, or of any queue that has direct commands. Returns
    /// whether there were any.
    fn poll(_hw: &HwQueue<Self>, _batch: Option<&Batch>) -> bool {
        false
    }

    /// Ends a request that [`SucceededRequest::complete_remote`] has sent to this CPU.
    fn complete(_done: SucceededRequest<'_, Self>) {}

    /// Handles a request or a direct command that has timed out. It may complete at any time during
    /// the call.
    ///
    /// If it is still in flight afterwards, its timer restarts.
    fn timeout(_hw: &HwQueue<Self>, _id: CommandId) {}

    /// Returns the result and the extra word of the io_uring completion for a passthrough command.
    fn uring_result(_ended: &PassthroughResult<Self::Pdu>) -> (i32, u64) {
        (EOPNOTSUPP.to_errno(), 0)
    }
}

/// The `blk_mq_ops` of `T`, except for the callbacks that belong to [`Submit`](super::Submit).
///
/// All functions have the same safety requirement: only blk-mq may call them, as
/// `struct blk_mq_ops` documents, for a [`TagSet<T>`] or for one of its queues or requests.
pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: Operations> Callbacks<T> {
    pub(super) const OPS: bindings::blk_mq_ops = bindings::blk_mq_ops {
        poll: Some(Self::poll),
        complete: Some(Self::complete),
        // SAFETY: Only C calls the result, and `Self::timeout` has the C prototype. The two Rust
        // types differ only in how they spell the enum that is returned.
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
        // SAFETY: The polling task holds a usage count of the request queue, which keeps the
        // context and the tag set alive.
        let hw = unsafe { Hctx::from_raw(hctx) }.hw_queue();
        // SAFETY: `batch` is null or belongs to the polling task, which ends the requests in it.
        T::poll(hw, unsafe { Batch::from_raw(batch) }).into()
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn complete(request: *mut bindings::request) {
        // SAFETY: blk-mq calls this once after `SucceededRequest::complete_remote` has handed it a
        // started request, so ownership passes back to us.
        T::complete(unsafe { SucceededRequest::from_raw(request) });
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn timeout(request: *mut bindings::request) -> cfi::blk_eh_timer_return {
        // SAFETY: During the timeout handler, blk-mq holds a reference to the request. So it is not
        // freed, which alone changes this field.
        let hctx = unsafe { (*request).mq_hctx };
        // SAFETY: blk-mq also holds a usage count of the queue, which keeps the tag set alive.
        let hw = unsafe { Hctx::from_raw(hctx) }.hw_queue();
        // SAFETY: The request is valid. A requeue may change its tag, so the shim uses `READ_ONCE`.
        let tag = unsafe { bindings::blk_rq_read_tag(request) };
        if let Some(id) = hw.id_of(request, tag) {
            T::timeout(hw, id);
        }
        // Always restart the timer. That is harmless if the request has ended, whereas
        // `BLK_EH_DONE` would keep a request that was requeued meanwhile from ever timing out
        // again.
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
        // SAFETY: blk-mq passes the set's `driver_data`, which by the invariants of `TagSet` points
        // to the `TagSet<T>`.
        let Some(hw) = unsafe { &*set.cast::<TagSet<T>>() }.hw_queue(index) else {
            return ENODEV.to_errno();
        };
        // SAFETY: blk-mq is initialising `hctx`, and nothing else uses it yet.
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
        const { assert!(align_of::<RequestData<T>>() <= align_of::<bindings::request>()) };
        if !HwQueue::<T>::is_aligned(request) {
            return EINVAL.to_errno();
        }
        // SAFETY: The request is new, and is followed by `cmd_size` bytes, which `TagSet::new` set
        // to the size of a `RequestData<T>`. The assertion above proves their alignment.
        unsafe { RequestData::<T>::of(request).write(RequestData::new()) };
        0
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn map_queues(set: *mut bindings::blk_mq_tag_set) {
        // SAFETY: This is the `map_queues` callback of a `TagSet<T>`, and `TagSet::new` initialises
        // `map_state` before it registers the set.
        unsafe { TagSet::<T>::fill_maps(set) }
    }
}
