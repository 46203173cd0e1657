// SPDX-License-Identifier: GPL-2.0

//! The state of a namespace as a path. It has an effect only if the namespace has a head disk.

use crate::{
    base::diagnostics::Counter,
    common::AtomicCondition, //
};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::SpinLock, //
};
use kernel_ext::block::multipath::HeadRef;
use nvme_proto::{
    ana::AnaGroup,
    multipath::Condition, //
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
            failovers: Counter::new(),
        })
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
