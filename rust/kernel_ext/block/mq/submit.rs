// SPDX-License-Identifier: GPL-2.0

//! The callbacks through which blk-mq hands requests to a driver.

use super::{
    operations,
    Dispatch,
    Operations,
    Request,
    Run, //
};
use crate::{
    bindings,
    block::Status, //
};
use core::marker::PhantomData;

/// A way to send the requests of driver `T`. Each tag set has one, so choosing costs I/O nothing.
///
/// No method may sleep. The lifetime `'r` is new for each call and cannot be changed, so a request
/// can neither leave the call nor be started on another queue.
pub trait Submit<T: Operations>: 'static {
    /// Starts or fails `request`, or hands it back to be tried later.
    ///
    /// Unless `last` is set, another call or [`Self::commit_rqs`] follows.
    fn queue_rq<'r>(
        hw: &Dispatch<'r, T>,
        request: Request<'r, T>,
        last: bool,
    ) -> Result<(), Request<'r, T>>;

    /// Starts or fails a run of requests. Those that are left go to [`Self::queue_rq`].
    fn queue_rqs<'r>(hw: &Dispatch<'r, T>, run: &mut Run<'r, T>);

    /// Tells the device of requests that were started without `last`.
    fn commit_rqs(hw: &Dispatch<'_, T>);
}

/// The `blk_mq_ops` of `T` and `S`, with the safety requirements of [`operations::Callbacks`].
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
        // SAFETY: blk-mq is dispatching on `hctx`, and hands over an idle request of it.
        let (hw, request, last) = unsafe {
            (
                Dispatch::new(hctx),
                Request::from_raw((*data).rq),
                (*data).last,
            )
        };
        match S::queue_rq(&hw, request, last) {
            Ok(()) => Status::Ok.as_raw(),
            Err(request) => {
                // No other request has this lifetime, so it is the one that blk-mq takes back.
                request.give_back();
                Status::Resource.as_raw()
            }
        }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn queue_rqs(list: *mut bindings::rq_list) {
        // SAFETY: blk-mq is dispatching, and hands over the idle requests of `list`. It takes back
        // those that are on it afterwards.
        unsafe { *list = Run::for_each(*list, S::queue_rqs) };
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn commit_rqs(hctx: *mut bindings::blk_mq_hw_ctx) {
        // SAFETY: blk-mq is dispatching on `hctx`.
        S::commit_rqs(&unsafe { Dispatch::new(hctx) });
    }
}
