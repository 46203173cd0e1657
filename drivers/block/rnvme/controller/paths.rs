// SPDX-License-Identifier: GPL-2.0

//! The path work, which runs at each change of the controller's state or of an ANA state.
//!
//! It is separate from the scan work, since a scan may be waiting for I/O that is waiting for it.

use super::{
    Controller,
    PATH_WORK, //
};
use kernel::{
    sync::Arc,
    workqueue::WorkItem, //
};
use nvme_proto::lifecycle::{
    Event,
    ResetCause, //
};

impl WorkItem<PATH_WORK> for Controller {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let scanner = &this.scanner;
        scanner.attached.paths_changed();
        let outcome = scanner.ana.update(&this.admin, &scanner.attached);
        if let Some(delay) = outcome.next_read {
            this.ana_timer.schedule(delay);
        }
        if outcome.needs_scan {
            scanner.request_scan();
        }
        if outcome.needs_reset {
            this.start_reset(Event::Reset, ResetCause::AnaTransition);
        }
    }
}
