// SPDX-License-Identifier: GPL-2.0

//! The blk-mq callbacks that submit requests.

use super::{
    failover,
    hw_queue::Nvme,
    prepare::prepare,
    priority::SqSelector,
    trace, //
};
use core::marker::PhantomData;
use kernel_ext::block::{
    mq::{
        Dispatch,
        Request,
        RequestList,
        SqGuard, //
        Submit,
    },
    Status, //
};
use nvme_proto::status;

/// Submits each request to the submission queue that `S` selects.
///
/// `PATHS` must be set if a disk of the tag set may be a path. Other tag sets save the checks for
/// that.
pub(crate) struct SubmitOps<S, const PATHS: bool>(PhantomData<S>);

impl<S: SqSelector, const PATHS: bool> Submit<Nvme> for SubmitOps<S, PATHS> {
    /// Returning the request hands it back to blk-mq, which offers it again later.
    #[inline(always)]
    fn queue_rq<'r>(
        hw: &Dispatch<'r, Nvme>,
        mut request: Request<'r, Nvme>,
        last: bool,
    ) -> Result<(), Request<'r, Nvme>> {
        match prepare::<PATHS>(&mut request) {
            Ok(()) => match hw.lock_sq() {
                Some(mut sqs) => {
                    start_request::<S, PATHS>(&mut sqs, request);
                    if last {
                        S::commit(&mut sqs);
                    }
                }
                None => return handle_stopped_queue(request),
            },
            Err(Status::Resource) => return Err(request),
            Err(status) => {
                failover::refuse(request, status);
                // blk-mq sees success here, so it will not call `commit_rqs` for earlier requests.
                Self::commit_rqs(hw);
            }
        }
        Ok(())
    }

    /// Submits requests up to the first that cannot be prepared. The rest go to `queue_rq`.
    #[inline(always)]
    fn queue_rqs<'r>(hw: &Dispatch<'r, Nvme>, requests: &mut RequestList<'r, Nvme>) {
        let prepared = requests.accept_while(|request| prepare::<PATHS>(request).is_ok());
        if let Some(mut sqs) = hw.lock_sq() {
            for _ in 0..prepared {
                let Some(request) = requests.pop() else { break };
                start_request::<S, PATHS>(&mut sqs, request);
            }
            S::commit(&mut sqs);
        }
    }

    #[inline]
    fn commit_rqs(hw: &Dispatch<'_, Nvme>) {
        if let Some(mut sqs) = hw.lock_sq() {
            S::commit(&mut sqs);
        }
    }
}

/// Marks `request` as in flight, and copies its command to a submission queue.
#[inline(always)]
fn start_request<'r, S: SqSelector, const PATHS: bool>(
    sqs: &mut SqGuard<'_, 'r, Nvme>,
    mut request: Request<'r, Nvme>,
) {
    let class = S::select(&mut request);
    if PATHS {
        failover::start(&mut request);
    }
    sqs.start(request, |sqs, id, request| {
        trace::submission(request, id);
        sqs.for_class(class).push(&request.pdu().command, id.0);
    });
}

/// Fails a request that has found its hardware queue stopped, or defers it during a remap.
///
/// Disks are quiesced during a reset, so a block request fails here only if the controller is dead,
/// is being removed, or has been shut down to be powered off. One on a path fails over instead. The
/// admin queue is never quiesced, because a command that waited through a reset could do harm: an
/// Abort or a Delete would hit a command or queue that it was not meant for.
#[cold]
fn handle_stopped_queue(mut request: Request<'_, Nvme>) -> Result<(), Request<'_, Nvme>> {
    if request.hw_queue().data().try_defer() {
        return Err(request);
    }
    request.pdu_mut().status = status::Status::HOST_PATH_ERROR;
    failover::refuse(request, Status::IoError);
    Ok(())
}
