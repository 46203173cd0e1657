// SPDX-License-Identifier: GPL-2.0

//! The callbacks through which blk-mq hands requests to a driver.

use super::{
    operations,
    Dispatch,
    Operations,
    Request,
    RequestList, //
};
use crate::{
    bindings,
    block::Status, //
};
use core::marker::PhantomData;

/// The submission path of driver `T`.
///
/// It is separate from [`Operations`] so that a driver can have several, and choose one for each
/// tag set. That choice then costs no branch for each request.
///
/// No method may sleep. The lifetime `'r` is invariant and new for each call, so a request can
/// neither outlive the call nor be started on another queue.
pub trait Submit<T: Operations>: 'static {
    /// Starts or fails `request`, or returns it as the error so that blk-mq retries it later.
    ///
    /// Unless `last` is set, another call or [`Self::commit_rqs`] follows.
    fn queue_rq<'r>(
        hw: &Dispatch<'r, T>,
        request: Request<'r, T>,
        last: bool,
    ) -> Result<(), Request<'r, T>>;

    /// Starts or fails the requests of a plug list. Those that are left go to [`Self::queue_rq`].
    fn queue_rqs<'r>(hw: &Dispatch<'r, T>, list: &mut RequestList<'r, T>);

    /// Notifies the device of requests that were started without `last`.
    fn commit_rqs(hw: &Dispatch<'_, T>);
}

/// The complete `blk_mq_ops` of `T` and `S`. Its functions have the same safety requirement as
/// those of [`operations::Callbacks`].
pub(super) struct Callbacks<T, S>(PhantomData<(T, S)>);

impl<T: Operations, S: Submit<T>> Callbacks<T, S> {
    pub(super) const OPS: &'static bindings::blk_mq_ops = &bindings::blk_mq_ops {
        queue_rq: Some(Self::queue_rq),
        queue_rqs: Some(Self::queue_rqs),
        commit_rqs: Some(Self::commit_rqs),
        ..operations::Callbacks::<T>::OPS
    };

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn queue_rq(
        hctx: *mut bindings::blk_mq_hw_ctx,
        data: *const bindings::blk_mq_queue_data,
    ) -> bindings::blk_status_t {
        // SAFETY: blk-mq passes a structure that is valid and unchanged during this call.
        let &bindings::blk_mq_queue_data { rq, last, .. } = unsafe { &*data };
        // SAFETY: blk-mq is dispatching on `hctx` during this call. `S::queue_rq` is generic over
        // the lifetime, which only the request below shares.
        let hw = unsafe { Dispatch::new(hctx) };
        // SAFETY: blk-mq transfers this request of `hctx`, which is not started.
        let request = unsafe { Request::from_raw(rq) };
        match S::queue_rq(&hw, request, last) {
            Ok(()) => bindings::BLK_STS_OK,
            Err(request) => {
                // No other request has this lifetime, so this is the one that blk-mq passed in.
                request.unprepare();
                Status::Resource.as_raw()
            }
        }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn queue_rqs(list: *mut bindings::rq_list) {
        // SAFETY: blk-mq passes a valid list, and does not access it during this call.
        let list = unsafe { &mut *list };
        // SAFETY: blk-mq is dispatching, and transfers the requests of `list`, none of which is
        // started. It takes back those that are on the list afterwards.
        unsafe { RequestList::for_each(list, S::queue_rqs) };
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn commit_rqs(hctx: *mut bindings::blk_mq_hw_ctx) {
        // SAFETY: blk-mq is dispatching on `hctx` during this call, and no request gets the
        // lifetime.
        S::commit_rqs(&unsafe { Dispatch::new(hctx) });
    }
}
