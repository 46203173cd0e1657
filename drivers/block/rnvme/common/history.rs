// SPDX-License-Identifier: GPL-2.0

//! The most recent resets and errors of a controller, which debugfs shows.

use crate::base::AsDisplay;
use kernel::{
    prelude::*,
    seq_file::SeqFile,
    seq_print, //
};
use kernel_ext::{
    compat::{
        new_spinlock_irq,
        SpinLockIrq, //
    },
    time, //
};
use nvme_proto::{
    history::{
        ErrorRecord,
        RingBuffer, //
    },
    lifecycle::ResetCause, //
};

/// Each entry starts with its time, in milliseconds since boot.
#[derive(Default)]
struct Entries {
    resets: RingBuffer<(u64, ResetCause), 8>,
    errors: RingBuffer<(u64, ErrorRecord), 16>,
}

#[pin_data]
pub(crate) struct RecentEvents {
    #[pin]
    entries: SpinLockIrq<Entries>,
}

impl RecentEvents {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { entries <- new_spinlock_irq!(Entries::default()) })
    }

    /// Records an error. An interrupt handler may call this.
    pub(crate) fn record_error(&self, error: ErrorRecord) {
        self.entries.lock().errors.push((time::uptime_ms(), error));
    }

    pub(crate) fn record_reset(&self, cause: ResetCause) {
        self.entries.lock().resets.push((time::uptime_ms(), cause));
    }

    pub(crate) fn show_errors(&self, out: &SeqFile) {
        let errors = self.entries.lock().errors;
        show(errors.iter(), out);
    }

    pub(crate) fn show_resets(&self, out: &SeqFile) {
        let resets = self.entries.lock().resets;
        show(resets.iter(), out);
    }
}

fn show(entries: impl Iterator<Item = (u64, impl core::fmt::Display)>, out: &SeqFile) {
    for (ms, entry) in entries {
        seq_print!(
            out,
            "[{}.{:03}] {}\n",
            ms / 1000,
            ms % 1000,
            AsDisplay(entry)
        );
    }
}
