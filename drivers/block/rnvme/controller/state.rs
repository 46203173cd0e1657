// SPDX-License-Identifier: GPL-2.0

//! The one place where a controller's state changes.

use super::{
    Controller,
    RESET_WORK,
    SCAN_WORK, //
};
use crate::log::Shown;
use kernel::{
    new_condvar, new_spinlock,
    prelude::*,
    sync::{
        Arc,
        CondVar,
        SpinLock, //
    },
};
use nvme_proto::lifecycle::{
    Cause,
    Event,
    State, //
};

struct Inner {
    state: State,
    last_reset: Option<Cause>,
    /// Whether the bus is waiting for the controller to settle. The device lock admits one waiter.
    bus_waits: bool,
    due: Due,
}

/// What the scan work has to do as soon as the controller is live.
#[derive(Clone, Copy, Default)]
pub(super) struct Due {
    /// A scan that a bring-up, the drive or a user has asked for.
    pub(super) scan: bool,
    /// What the last scan left undone.
    pub(super) repeat: bool,
    /// The files that depend on what the drive says about itself.
    pub(super) files: bool,
}

#[pin_data]
pub(super) struct Lifecycle {
    #[pin]
    inner: SpinLock<Inner>,
    #[pin]
    changed: CondVar,
}

impl Lifecycle {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            inner <- new_spinlock!(Inner {
                state: State::New,
                last_reset: None,
                bus_waits: false,
                due: Due::default(),
            }),
            changed <- new_condvar!(),
        })
    }
}

impl Controller {
    pub(crate) fn state(&self) -> State {
        self.lifecycle.inner.lock().state
    }

    pub(super) fn last_reset(&self) -> Option<Cause> {
        self.lifecycle.inner.lock().last_reset
    }

    /// Tells whether an unbind, a sleep or a function reset is waiting for a bring-up to end.
    pub(super) fn bus_waits(&self) -> bool {
        self.lifecycle.inner.lock().bus_waits
    }

    /// Tells whether a reset is under way only because a call into the drive has not returned.
    pub(crate) fn is_resetting_for_a_call(&self) -> bool {
        let inner = self.lifecycle.inner.lock();
        inner.state == State::Resetting
            && matches!(inner.last_reset, Some(Cause::Timeout(it)) if it.is_vendor_call())
    }

    /// Applies `event`, and returns the state that it ended, or `None` if it did not apply.
    ///
    /// Work is queued under the lock, so none can follow the flush that comes after `Remove`.
    fn change(self: &Arc<Self>, inner: &mut Inner, event: Event) -> Option<State> {
        let state = inner.state.after(event)?;
        if state.needs_reset() {
            self.shared.resets.enqueue::<_, RESET_WORK>(self.clone());
        }
        if state == State::Live {
            // New firmware has the same media, whatever identifiers it reports for them.
            inner.due.scan |= inner.state != State::Activating;
            inner.due.files = true;
        }
        if state.needs_scan() {
            self.shared.scans.enqueue::<_, SCAN_WORK>(self.clone());
        }
        self.lifecycle.changed.notify_all();
        Some(core::mem::replace(&mut inner.state, state))
    }

    /// Applies `event`, and returns whether it applied.
    pub(super) fn apply(self: &Arc<Self>, event: Event) -> bool {
        self.change(&mut self.lifecycle.inner.lock(), event)
            .is_some()
    }

    /// Waits for a bring-up to end, applies `event`, and returns the state that it ended.
    pub(super) fn apply_when_settled(self: &Arc<Self>, event: Event) -> Option<State> {
        let mut inner = self.lifecycle.inner.lock();
        inner.bus_waits = true;
        while !inner.state.is_settled() {
            self.lifecycle.changed.wait(&mut inner);
        }
        inner.bus_waits = false;
        self.change(&mut inner, event)
    }

    /// Applies an event that starts a reset, and returns whether it applied.
    pub(super) fn start_reset(self: &Arc<Self>, event: Event, cause: Cause) -> bool {
        {
            let mut inner = self.lifecycle.inner.lock();
            // Otherwise a stream of requests could keep the bus waiting for good.
            let must_yield = inner.bus_waits && cause == Cause::Requested;
            if must_yield || self.change(&mut inner, event).is_none() {
                return false;
            }
            inner.last_reset = Some(cause);
            self.resets.count();
        }
        self.remember_reset(cause);
        let dev = self.device();
        match cause {
            Cause::Timeout(_) | Cause::PciError | Cause::InternalError | Cause::Activation => {
                dev_warn!(dev, "reset: {}\n", Shown(cause))
            }
            _ => dev_info!(dev, "reset: {}\n", Shown(cause)),
        }
        true
    }

    /// Queues a scan. If the controller is not live, the scan follows when it is.
    pub(crate) fn request_scan(self: &Arc<Self>) {
        self.make_due(|due| due.scan = true);
    }

    /// The same for what the last scan left undone.
    pub(super) fn repeat_scan(self: &Arc<Self>) {
        self.make_due(|due| due.repeat = true);
    }

    fn make_due(self: &Arc<Self>, add: impl FnOnce(&mut Due)) {
        let mut inner = self.lifecycle.inner.lock();
        add(&mut inner.due);
        if inner.state == State::Live {
            self.shared.scans.enqueue::<_, SCAN_WORK>(self.clone());
        }
    }

    /// Hands the scan work its tasks, if the controller is live.
    pub(super) fn take_due(&self) -> Option<Due> {
        let mut inner = self.lifecycle.inner.lock();
        (inner.state == State::Live).then(|| core::mem::take(&mut inner.due))
    }

    /// Takes back a scan that a change of state has cut short. Becoming live queues the work.
    pub(super) fn postpone_scan(&self, due: Due) {
        let mut inner = self.lifecycle.inner.lock();
        inner.due.scan |= due.scan;
        inner.due.repeat |= due.repeat;
    }
}
