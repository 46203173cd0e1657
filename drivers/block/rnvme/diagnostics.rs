// SPDX-License-Identifier: GPL-2.0

//! The counters and switches that controllers and namespaces both have in sysfs and debugfs.

use crate::faults::Faults;
use kernel::{
    prelude::*,
    sync::atomic::{
        Atomic,
        AtomicFlag,
        Relaxed, //
    },
};
use kernel_ext::sysfs::{
    Input,
    Output, //
};

/// A count of events, which root can set.
pub(crate) struct Counter(Atomic<usize>);

impl Counter {
    pub(crate) fn new() -> Self {
        Self(Atomic::new(0))
    }

    pub(crate) fn count(&self) {
        self.0.add(1, Relaxed);
    }

    pub(crate) fn show(&self, out: &mut Output<'_>) -> Result {
        out.show(self.0.load(Relaxed))
    }

    pub(crate) fn set(&self, input: Input<'_>) -> Result {
        input.number(None).map(|value| self.0.store(value, Relaxed))
    }
}

pub(crate) struct Diagnostics {
    pub(crate) faults: Faults,
    /// Failed commands that merited a line in the log.
    pub(crate) errors: Counter,
    logs_passthrough: AtomicFlag,
}

impl Diagnostics {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            faults: Faults::new()?,
            errors: Counter::new(),
            logs_passthrough: AtomicFlag::new(false),
        })
    }

    /// Tells whether failed passthrough commands are logged.
    pub(crate) fn logs_passthrough(&self) -> bool {
        self.logs_passthrough.load(Relaxed)
    }

    pub(crate) fn show_logging(&self, out: &mut Output<'_>) -> Result {
        out.show(if self.logs_passthrough() { "on" } else { "off" })
    }

    pub(crate) fn set_logging(&self, input: Input<'_>) -> Result {
        input
            .flag()
            .map(|on| self.logs_passthrough.store(on, Relaxed))
    }
}
