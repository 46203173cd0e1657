// SPDX-License-Identifier: GPL-2.0

//! From blk-mq to a submission queue.

use super::{
    prepare::prepare,
    trace,
    Nvme, //
};
use crate::queue::Sq;
use core::marker::PhantomData;
use kernel_ext::block::{
    mq::{
        Dispatch,
        Request,
        Run,
        Submit,
        Submitter, //
    },
    Status,
};
use nvme_proto::{
    priority::Class,
    status, //
};

/// A way to spread requests over the submission queues of a pair.
pub(crate) trait Sorter: 'static {
    /// Picks the class of `request`.
    fn sort(request: &mut Request<'_, Nvme>) -> Class;

    /// Tells the controller of all that has been pushed.
    fn commit(sq: &mut Sq);
}

/// Everything goes to one queue.
pub(crate) struct Unsorted;

impl Sorter for Unsorted {
    #[inline(always)]
    fn sort(_request: &mut Request<'_, Nvme>) -> Class {
        Class::Medium
    }

    #[inline(always)]
    fn commit(sq: &mut Sq) {
        sq.ring(Class::Medium).commit();
    }
}

/// Sends requests as `S` sorts them.
pub(crate) struct Sender<S>(PhantomData<S>);

impl<S: Sorter> Submit<Nvme> for Sender<S> {
    #[inline(always)]
    fn queue_rq<'r>(
        hw: &Dispatch<'r, Nvme>,
        mut request: Request<'r, Nvme>,
        last: bool,
    ) -> Result<(), Request<'r, Nvme>> {
        match prepare(&mut request) {
            Ok(()) => match hw.lock() {
                Some(mut sq) => {
                    start::<S>(&mut sq, request);
                    if last {
                        S::commit(&mut sq);
                    }
                }
                None => return refuse(request),
            },
            Err(Status::Resource) => return Err(request),
            Err(status) => {
                request.fail(status);
                // blk-mq takes this request for sent, and with it those before.
                Self::commit_rqs(hw);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn queue_rqs<'r>(hw: &Dispatch<'r, Nvme>, run: &mut Run<'r, Nvme>) {
        let ready = run.count_while(|request| prepare(request).is_ok());
        if let Some(mut sq) = hw.lock() {
            for _ in 0..ready {
                let Some(request) = run.pop() else { break };
                start::<S>(&mut sq, request);
            }
            S::commit(&mut sq);
        }
    }

    #[inline]
    fn commit_rqs(hw: &Dispatch<'_, Nvme>) {
        if let Some(mut sq) = hw.lock() {
            S::commit(&mut sq);
        }
    }
}

#[inline(always)]
fn start<'r, S: Sorter>(sq: &mut Submitter<'_, 'r, Nvme>, mut request: Request<'r, Nvme>) {
    let class = S::sort(&mut request);
    sq.start(request, |sq, id, request| {
        trace::submission(request, id);
        sq.ring(class).push(&request.pdu().command, id.0);
    });
}

/// Fails a request that found its queue stopped, or hands it back if the queue is to get a turn.
///
/// Disks are quiesced while a queue may come back, so this one will not. The admin queue never is:
/// a command that waited through a reset would reach a controller that it was not meant for.
#[cold]
fn refuse(mut request: Request<'_, Nvme>) -> Result<(), Request<'_, Nvme>> {
    if request.hw_queue().data().hold() {
        return Err(request);
    }
    request.pdu_mut().status = status::Status::HOST_PATH_ERROR;
    request.fail(Status::IoError);
    Ok(())
}
