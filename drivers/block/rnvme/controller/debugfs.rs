// SPDX-License-Identifier: GPL-2.0

//! A controller's files in debugfs, and the history that they show.

use super::Controller;
use crate::log::Shown;
use kernel::{
    seq_file::SeqFile,
    seq_print, //
};
use kernel_ext::{
    debugfs::File,
    time, //
};
use nvme_proto::{
    history::{
        Mishap,
        Recent, //
    },
    lifecycle::Cause,
};

/// Each entry has its time, in milliseconds since boot.
#[derive(Default)]
pub(super) struct History {
    resets: Recent<(u64, Cause), 8>,
    errors: Recent<(u64, Mishap), 16>,
}

pub(super) static FILES: &[File<Controller>] = &[
    File {
        name: c"queues",
        show: |this, out| {
            _ = this
                .hardware()
                .inspect(|hardware| hardware.show_queues(out))
        },
        store: None,
    },
    File {
        name: c"resets",
        show: |this, out| {
            let resets = this.history.lock().resets;
            show(resets.iter(), out);
        },
        store: None,
    },
    File {
        name: c"errors",
        show: |this, out| {
            let errors = this.history.lock().errors;
            show(errors.iter(), out);
        },
        store: None,
    },
];

fn show(entries: impl Iterator<Item = (u64, impl core::fmt::Display)>, out: &SeqFile) {
    for (ms, what) in entries {
        seq_print!(out, "[{}.{:03}] {}\n", ms / 1000, ms % 1000, Shown(what));
    }
}

impl Controller {
    /// Adds to the recent errors. It may be called from an interrupt handler.
    pub(crate) fn remember(&self, mishap: Mishap) {
        self.history.lock().errors.push((time::uptime_ms(), mishap));
    }

    pub(super) fn remember_reset(&self, cause: Cause) {
        self.history.lock().resets.push((time::uptime_ms(), cause));
    }
}
