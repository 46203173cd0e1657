// SPDX-License-Identifier: GPL-2.0

//! The state of a namespace as a path. It has an effect only if the namespace has a head disk.

use crate::{
    base::diagnostics::Counter,
    common::AtomicCondition, //
};
use core::ops::RangeInclusive;
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        SpinLock, //
    },
    time::Msecs, //
};
use kernel_ext::{
    block::{
        mq::Extent,
        multipath::HeadRef, //
    },
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    time, //
};
use nvme_proto::{
    ana::AnaGroup,
    multipath::{
        Condition,
        FailingCommand, //
    }, //
};

#[pin_data]
pub(crate) struct PathState {
    /// The head disk, if there is one.
    pub(crate) head: Option<HeadRef>,
    /// What speaks against this path, apart from what speaks against its controller.
    pub(crate) condition: AtomicCondition,
    /// The group in which a valid ANA log has last listed the namespace.
    #[pin]
    ana_group: SpinLock<Option<AnaGroup>>,
    #[pin]
    failing: SpinLockIrq<Option<FailingCommand>>,
    /// Whether there is such a command. This spares the other completions the lock.
    has_failing: AtomicFlag,
    /// Counts the requests that have been moved off this path.
    pub(crate) failovers: Counter,
}

impl PathState {
    pub(super) fn new(head: Option<HeadRef>) -> impl PinInit<Self> {
        pin_init!(Self {
            head,
            // The head clears this once its limits suit the path.
            condition: AtomicCondition::new(Condition::OTHER_FORMAT),
            ana_group <- new_spinlock!(None),
            failing <- new_spinlock_irq!(None),
            has_failing: AtomicFlag::new(false),
            failovers: Counter::new(),
        })
    }

    /// See [`FailingCommand::record_error`]. The command would fail again within `window`.
    pub(super) fn record_error(&self, extent: Extent, error: Condition, window: Msecs) -> u64 {
        let (mut failing, now) = (self.failing.lock(), time::uptime_ms());
        self.has_failing.store(true, Relaxed);
        let window = now..=now.saturating_add(window.into());
        FailingCommand::record_error(&mut failing, &sectors(extent), error, window)
    }

    #[inline(always)]
    pub(super) fn has_failing_command(&self) -> bool {
        self.has_failing.load(Relaxed)
    }

    #[cold]
    pub(super) fn record_success(&self, extent: Extent) {
        let mut failing = self.failing.lock();
        FailingCommand::record_success(&mut failing, &sectors(extent), time::uptime_ms());
        self.has_failing.store(failing.is_some(), Relaxed);
    }

    pub(crate) fn ana_group(&self) -> Option<AnaGroup> {
        *self.ana_group.lock()
    }

    /// Applies what the ANA log says, which is `None` if it is invalid or omits the namespace.
    ///
    /// Returns whether the log has made the namespace accessible again.
    pub(crate) fn set_ana_group(&self, group: Option<AnaGroup>) -> bool {
        let mut known = self.ana_group.lock();
        let was_accessible = known.is_none_or(|old| old.state.condition().is_usable());
        let mut outdated = Condition::NON_OPTIMIZED
            | Condition::ANA_UNKNOWN
            | Condition::ANA_UNUSABLE
            | Condition::ANA_PENDING;
        let Some(group) = group else {
            self.condition.replace(outdated, Condition::ANA_UNKNOWN);
            return !was_accessible;
        };
        // A new state explains the errors that came before it.
        if known.replace(group).map(|old| old.state) != Some(group.state) {
            outdated = outdated | Condition::PATH_ERRORS;
        }
        self.condition.replace(outdated, group.state.condition());
        !was_accessible && group.state.condition().is_usable()
    }
}

/// An empty request, such as a flush, counts as one sector.
fn sectors(extent: Extent) -> RangeInclusive<u64> {
    let others = extent.bytes.saturating_sub(1) / 512;
    extent.sector..=extent.sector.saturating_add(others.into())
}
