// SPDX-License-Identifier: GPL-2.0

//! Unbinding.

use super::Controller;
use crate::hardware::Stop;
use kernel::sync::Arc;
use kernel_ext::workqueue;
use nvme_proto::lifecycle::{
    Event,
    State, //
};

impl Controller {
    /// Deletes the disks, shuts the drive down and lets go of the device.
    pub(crate) fn remove(self: &Arc<Self>) {
        let Some(hardware) = self.hardware() else {
            return;
        };
        if !hardware.binding().is_present() {
            self.lose();
        }
        // A reset that is under way gets to finish, so that dirty data has somewhere to go.
        let works = self.apply_when_settled(Event::Remove) == Some(State::Live);
        self.wait_for_reset();
        if !works {
            self.stop(&hardware, Stop::LAST_RESORT);
        }
        workqueue::flush(&self.scan_work);

        self.delete_disks(works);
        self.stop(&hardware, Stop::SHUTDOWN);

        // With the interrupts gone, no event can follow.
        workqueue::flush(&self.event_work);
        if let Ok(subsystem) = self.subsystem() {
            self.shared.subsystems.leave(subsystem, self);
        }

        // With the last timeout handler gone, none of them can be the one to drop the hardware.
        hardware.close();
        *self.hardware.lock() = None;
    }
}
