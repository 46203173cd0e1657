// SPDX-License-Identifier: GPL-2.0

//! What a request on a path does beyond any other: it is counted on the head disk, and it moves to
//! another path if its own fails.
//!
//! A request that moves starts its retries again, so those cannot bound the attempts. Instead, a
//! path that has had errors is avoided for a while. If one command keeps failing there all the
//! same, the head has had no better path, and after some time the errors are passed on to the user.

use super::{
    hw_queue::Nvme,
    namespace::IoNamespace,
    pdu::{
        Escalation,
        PathAttempt, //
    }, //
};
use crate::{
    base::params,
    common::ControllerCore, //
};
use kernel::{
    sync::atomic::Relaxed,
    time::Msecs, //
};
use kernel_ext::block::{
    mq::{
        CompletedRequest,
        OwnedRequest,
        Request, //
    },
    Status, //
};
use nvme_proto::multipath::{
    Condition,
    IoPolicy, //
};

/// Returns how long a path is avoided after an error that took `duration` to show.
///
/// A command that keeps failing does so again within that time, even by way of other paths.
fn avoid_for(duration: Msecs) -> Msecs {
    duration.saturating_mul(4).saturating_add(5000)
}

/// Has the head disks avoid the controller, one of whose I/O commands has taken its `timeout`.
pub(crate) fn record_timeout(core: &ControllerCore, timeout: Msecs) {
    let condition = &core.lifecycle.path_condition;
    condition.record_error(Condition::TIMEOUTS, avoid_for(timeout));
}

/// Counts a request that is about to be started, if it is on a path.
#[inline(always)]
pub(super) fn start(request: &mut Request<'_, Nvme>) {
    let Some(namespace) = request.disk() else {
        return;
    };
    let Some(head) = &namespace.path.head else {
        return;
    };
    let adds_to_depth = add_to_depth(namespace);
    request.pdu_mut().path = PathAttempt {
        accounting: head.start_accounting(request),
        adds_to_depth,
    };
}

/// Counts a command on a path in its controller's depth, and returns whether it did.
///
/// CPUs share this count, so it is kept only for the policy that needs it.
#[inline(always)]
pub(super) fn add_to_depth(path: &IoNamespace) -> bool {
    let is_needed = path.head.subsystem.io_policy() == IoPolicy::QueueDepth;
    if is_needed {
        path.core.queue_depth.add(1, Relaxed);
    }
    is_needed
}

#[inline(always)]
pub(super) fn remove_from_depth(core: &ControllerCore) {
    core.queue_depth.fetch_sub(1, Relaxed);
}

/// Undoes [`start`].
#[inline(always)]
pub(super) fn end(done: &OwnedRequest<Nvme>) {
    let Some(namespace) = done.disk() else {
        return;
    };
    let Some(head) = &namespace.path.head else {
        return;
    };
    let attempt = done.pdu().path;
    if attempt.adds_to_depth {
        remove_from_depth(&namespace.core);
    }
    head.end_accounting(done, attempt.accounting);
    if namespace.path.has_failing_command() && done.pdu().status.is_success() {
        namespace.path.record_success(done.extent());
    }
}

/// Returns the namespace of a request that can move to another path.
fn movable(request: &OwnedRequest<Nvme>) -> Option<&IoNamespace> {
    let namespace = request.disk()?;
    (namespace.path.head.is_some() && !request.is_passthrough()).then_some(namespace)
}

/// Ends a request that cannot be started with `status`, or moves it if its path is to blame.
///
/// [`Status::Transport`] says that the path was unusable when the request was prepared.
#[cold]
pub(super) fn refuse(request: Request<'_, Nvme>, status: Status) {
    match movable(&request) {
        Some(namespace) if status == Status::Transport || !namespace.condition().is_usable() => {
            namespace.path.failovers.increment();
            request.fail_over();
        }
        _ => request.fail(status),
    }
}

/// What is to become of a block request that has failed.
pub(super) enum Verdict {
    /// The path is not to blame, or there is no head disk.
    Stay,
    FailOver,
    /// The path is to blame, but has been failing for too long.
    GiveUp,
}

/// Decides about a block request that has failed, and records what that says about its path.
pub(super) fn judge(done: &CompletedRequest<'_, Nvme>) -> Verdict {
    let status = done.pdu().status;
    let Some(namespace) = movable(done).filter(|_| status.blames_path()) else {
        return Verdict::Stay;
    };
    let (path, timeout) = (&namespace.path, done.timeout());
    let has_lasted = if done.pdu().attempt.escalation != Escalation::None {
        // This is how long `max_retries` attempts take, each of which ends in a reset.
        let attempts = u32::from(params::max_retries()).saturating_mul(2);
        let limit = timeout.saturating_mul(attempts);
        path.record_error(done.extent(), Condition::TIMEOUTS, avoid_for(timeout)) >= limit.into()
    } else if namespace.condition().is_usable() {
        let (error, window) = (Condition::PATH_ERRORS, avoid_for(done.age()));
        path.condition.record_error(error, window);
        if status.means_ana_state() && namespace.has_ana {
            path.condition.set(Condition::ANA_PENDING);
            done.hw_queue().data().events.clone().ana_change();
        }
        path.record_error(done.extent(), error, window) >= timeout.into()
    } else {
        false
    };
    if has_lasted {
        return Verdict::GiveUp;
    }
    namespace.path.failovers.increment();
    Verdict::FailOver
}
