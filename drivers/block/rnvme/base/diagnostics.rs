// SPDX-License-Identifier: GPL-2.0

//! The error counters and logging switches that both controllers and namespaces have in sysfs.

use super::faults::Faults;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            AtomicFlag,
            Relaxed, //
        },
        Arc, //
    }, //
};
use kernel_ext::sysfs::{
    Attribute,
    Input,
    Output, //
};

/// A count of events, which root can also set through sysfs.
pub(crate) struct Counter(Atomic<usize>);

impl Counter {
    pub(crate) fn new() -> Self {
        Self(Atomic::new(0))
    }

    pub(crate) fn increment(&self) {
        self.0.add(1, Relaxed);
    }

    pub(crate) fn show(&self, out: &mut Output<'_>) -> Result {
        out.show(self.0.load(Relaxed))
    }

    pub(crate) fn store(&self, input: Input<'_>) -> Result {
        self.0.store(input.number(None)?, Relaxed);
        Ok(())
    }
}

/// A setting that root turns on and off through sysfs.
pub(crate) struct Switch(AtomicFlag);

impl Switch {
    pub(crate) fn new() -> Self {
        Self(AtomicFlag::new(false))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(crate) fn show(&self, out: &mut Output<'_>) -> Result {
        out.show(if self.is_on() { "on" } else { "off" })
    }

    pub(crate) fn store(&self, input: Input<'_>) -> Result {
        self.0.store(input.boolean()?, Relaxed);
        Ok(())
    }
}

/// The diagnostics of one request queue: a controller's admin queue, or a namespace's queue.
pub(crate) struct Diagnostics {
    pub(crate) faults: Faults,
    /// Counts the failed commands that were to be logged, even if rate limiting dropped the line.
    pub(crate) errors: Counter,
}

impl Diagnostics {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            faults: Faults::new()?,
            errors: Counter::new(),
        })
    }
}

/// A controller or a namespace, which can have the attribute below.
pub(crate) trait HasDiagnostics {
    fn diagnostics(&self) -> &Diagnostics;
}

impl<T: HasDiagnostics> HasDiagnostics for Arc<T> {
    fn diagnostics(&self) -> &Diagnostics {
        T::diagnostics(self)
    }
}

/// Returns the sysfs attribute for [`Diagnostics::errors`].
pub(crate) const fn error_count_attribute<T: HasDiagnostics>() -> Attribute<T> {
    Attribute::read_write(
        c"command_error_count",
        |this, out| this.diagnostics().errors.show(out),
        |this, input| this.diagnostics().errors.store(input),
    )
}
