// SPDX-License-Identifier: GPL-2.0

//! A controller's state, and the lock under which it changes.
//!
//! [`State::after`] defines the transitions. Entering some states must queue a work item. Higher
//! layers own the work items, so the caller passes a function that queues them under the lock.
//! Unbinding relies on that: once it has applied [`Event::Remove`] and flushed the work items,
//! nobody can queue them again.

use super::conditions::AtomicCondition;
use crate::base::diagnostics::Counter;
use kernel::{
    new_condvar,
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        CondVar,
        SpinLock, //
    }, //
};
use nvme_proto::{
    lifecycle::{
        Event,
        ResetCause,
        State, //
    },
    multipath::Condition, //
};

/// What the scan work has to do as soon as the controller is live.
#[derive(Clone, Copy, Default)]
pub(crate) struct ScanTasks {
    /// Scan all namespaces, because a bring-up, the drive or a user has asked for that.
    pub(crate) scan: bool,
    /// Retry what the last scan could not finish.
    pub(crate) retry: bool,
    /// Update the sysfs and hwmon files whose presence depends on the controller's Identify data.
    pub(crate) update_files: bool,
}

impl ScanTasks {
    pub(crate) const SCAN: Self = Self {
        scan: true,
        retry: false,
        update_files: false,
    };
    pub(crate) const RETRY: Self = Self {
        scan: false,
        retry: true,
        update_files: false,
    };

    fn add(&mut self, other: Self) {
        self.scan |= other.scan;
        self.retry |= other.retry;
        self.update_files |= other.update_files;
    }
}

struct Inner {
    state: State,
    /// How often the state has changed.
    changes: u32,
    /// The cause of the most recent reset.
    last_reset: Option<ResetCause>,
    /// Whether a PCI callback is in [`Lifecycle::apply_when_settled`]. A flag is enough, because
    /// the device lock serialises those callbacks.
    pci_core_waits: bool,
    scan_tasks: ScanTasks,
}

#[pin_data]
pub(crate) struct Lifecycle {
    #[pin]
    inner: SpinLock<Inner>,
    /// Signalled at each change of state.
    #[pin]
    changed: CondVar,
    /// It is written under the lock. Completions read it, and must not take that lock.
    is_resetting_for_vendor_command: AtomicFlag,
    pub(crate) resets: Counter,
    /// What speaks against all paths of the controller. It follows the state at once.
    pub(crate) path_condition: AtomicCondition,
}

impl Lifecycle {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            inner <- new_spinlock!(Inner {
                state: State::New,
                changes: 0,
                last_reset: None,
                pci_core_waits: false,
                scan_tasks: ScanTasks::default(),
            }),
            changed <- new_condvar!(),
            is_resetting_for_vendor_command: AtomicFlag::new(false),
            resets: Counter::new(),
            path_condition: AtomicCondition::new(Condition::NOT_LIVE),
        })
    }

    pub(super) fn state(&self) -> State {
        self.inner.lock().state
    }

    /// Returns a number that is the same for as long as the controller stays live, if it is live.
    pub(crate) fn live_period(&self) -> Option<u32> {
        let inner = self.inner.lock();
        (inner.state == State::Live).then_some(inner.changes)
    }

    pub(crate) fn last_reset(&self) -> Option<ResetCause> {
        self.inner.lock().last_reset
    }

    /// Returns whether an unbind, a suspend or a PCI function reset is waiting for a bring-up or a
    /// firmware activation to end.
    pub(crate) fn pci_core_waits(&self) -> bool {
        self.inner.lock().pci_core_waits
    }

    /// Returns whether a reset is under way because a vendor-specific I/O command has timed out.
    pub(crate) fn is_resetting_for_vendor_command(&self) -> bool {
        self.is_resetting_for_vendor_command.load(Relaxed)
    }

    /// Applies `event` and returns the previous state, or `None` if the state does not allow it.
    fn transition(
        &self,
        inner: &mut Inner,
        event: Event,
        queue_work: impl FnOnce(State),
    ) -> Option<State> {
        let (old, new) = (inner.state, inner.state.after(event)?);
        inner.changes = inner.changes.wrapping_add(u32::from(old != new));
        inner.state = new;
        if new != State::Resetting {
            self.is_resetting_for_vendor_command.store(false, Relaxed);
        }
        self.path_condition
            .replace(Condition::NOT_LIVE, new.path_condition(old));
        if new == State::Live {
            // Scan, except after a firmware activation. That leaves the media as they were, but the
            // new firmware may report other identifiers. A scan would take that for new namespaces
            // and replace the disks.
            inner.scan_tasks.scan |= old != State::Activating;
            inner.scan_tasks.update_files = true;
        }
        queue_work(new);
        self.changed.notify_all();
        Some(old)
    }

    /// Applies `event`, and returns whether the state allowed it. `queue_work` gets the new state.
    pub(crate) fn apply(&self, event: Event, queue_work: impl FnOnce(State)) -> bool {
        self.transition(&mut self.inner.lock(), event, queue_work)
            .is_some()
    }

    /// Waits until no bring-up or firmware activation is under way, and then applies `event`.
    ///
    /// Returns the previous state, or `None` if that did not allow the event.
    pub(crate) fn apply_when_settled(
        &self,
        event: Event,
        queue_work: impl FnOnce(State),
    ) -> Option<State> {
        let mut inner = self.inner.lock();
        inner.pci_core_waits = true;
        while !inner.state.is_settled() {
            self.changed.wait(&mut inner);
        }
        inner.pci_core_waits = false;
        self.transition(&mut inner, event, queue_work)
    }

    /// As [`Self::apply`], for an event that starts a reset.
    pub(crate) fn apply_reset(
        &self,
        event: Event,
        cause: ResetCause,
        queue_work: impl FnOnce(State),
    ) -> bool {
        let mut inner = self.inner.lock();
        // A user who asks for one reset after another must not keep the PCI core waiting for good.
        if inner.pci_core_waits && cause == ResetCause::Requested {
            return false;
        }
        let is_vendor = matches!(cause, ResetCause::Timeout(it) if it.is_vendor_io());
        let start = |new| {
            let flag = &self.is_resetting_for_vendor_command;
            flag.store(is_vendor && new == State::Resetting, Relaxed);
            queue_work(new);
        };
        if self.transition(&mut inner, event, start).is_none() {
            return false;
        }
        inner.last_reset = Some(cause);
        self.resets.increment();
        true
    }

    /// Adds to the tasks of the scan work, and calls `queue_scan` if the controller is live.
    ///
    /// Otherwise the work is queued when the controller next becomes live.
    pub(crate) fn add_scan_tasks(&self, tasks: ScanTasks, queue_scan: impl FnOnce()) {
        let mut inner = self.inner.lock();
        inner.scan_tasks.add(tasks);
        if inner.state == State::Live {
            queue_scan();
        }
    }

    /// As [`Self::add_scan_tasks`] for a scan, and keeps I/O off the paths until that has ended.
    pub(crate) fn hold_paths_for_scan(&self, queue_scan: impl FnOnce()) {
        let mut inner = self.inner.lock();
        self.path_condition.set(Condition::NEEDS_SCAN);
        inner.scan_tasks.add(ScanTasks::SCAN);
        if inner.state == State::Live {
            queue_scan();
        }
    }

    /// Undoes [`Self::hold_paths_for_scan`], unless a scan has yet to start. Returns whether it
    /// has.
    pub(crate) fn release_paths(&self) -> bool {
        let inner = self.inner.lock();
        let is_held = self.path_condition.load().has_any(Condition::NEEDS_SCAN);
        let releases = is_held && !inner.scan_tasks.scan;
        if releases {
            self.path_condition.clear(Condition::NEEDS_SCAN);
        }
        releases
    }

    /// Hands the scan work its tasks, if the controller is live.
    pub(crate) fn take_scan_tasks(&self) -> Option<ScanTasks> {
        let mut inner = self.inner.lock();
        (inner.state == State::Live).then(|| core::mem::take(&mut inner.scan_tasks))
    }

    /// Puts back the scans that a change of state has interrupted.
    ///
    /// Becoming live again queues the work and asks for the files to be updated.
    pub(crate) fn put_back_scan_tasks(&self, tasks: ScanTasks) {
        self.inner.lock().scan_tasks.add(ScanTasks {
            update_files: false,
            ..tasks
        });
    }
}
