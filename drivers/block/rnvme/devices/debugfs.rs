// SPDX-License-Identifier: GPL-2.0

//! A controller's files in debugfs.

use crate::{
    controller::Controller,
    hardware, //
};
use kernel_ext::debugfs::File;

pub(super) static FILES: &[File<Controller>] = &[
    File {
        name: c"queues",
        show: |this, out| {
            if let Some(hardware) = this.hardware.get() {
                hardware::show_queues(&hardware, out);
            }
        },
        store: None,
    },
    File {
        name: c"resets",
        show: |this, out| this.core.history.show_resets(out),
        store: None,
    },
    File {
        name: c"errors",
        show: |this, out| this.core.history.show_errors(out),
        store: None,
    },
];
