// SPDX-License-Identifier: GPL-2.0

//! Unbinding.

use super::Controller;
use crate::hardware::{
    Hardware,
    Stop, //
};
use kernel::sync::Arc;
use kernel_ext::workqueue;
use nvme_proto::lifecycle::{
    Cause,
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
        self.end_user_commands(&hardware);
        // A reset that is under way gets to finish, so that dirty data has somewhere to go.
        let works = self.apply_when_settled(Event::Remove) == Some(State::Live);
        self.wait_for_reset();
        if !works {
            self.stop(&hardware, Stop::LAST_RESORT);
        }
        workqueue::flush(&self.scan_work);

        self.delete_disks(works);
        self.stop(&hardware, Stop::SHUTDOWN);

        self.user_commands.wait_for_workers();
        // With the interrupts gone, no event can follow.
        workqueue::flush(&self.event_work);
        if let Ok(subsystem) = self.subsystem() {
            self.shared.subsystems.leave(subsystem, self);
        }

        // With the last timeout handler gone, none of them can be the one to drop the hardware.
        hardware.close();
        *self.hardware.lock() = None;
    }

    /// Refuses users' commands, and takes back those that are slow to finish. Their timeouts could
    /// hold up the unbind, and a timeout during it would cost the disks their dirty data.
    fn end_user_commands(self: &Arc<Self>, hardware: &Hardware) {
        self.user_commands.close();
        for namespace in self.namespaces() {
            namespace.summarize();
        }
        // A reset that is under way cancels them anyway, but one that waits for firmware does not.
        while !hardware.wait_for_user_commands() {
            self.start_reset(Event::Reset, Cause::Unbind);
            if !matches!(self.state(), State::Activating | State::Resetting) {
                break;
            }
        }
    }
}
