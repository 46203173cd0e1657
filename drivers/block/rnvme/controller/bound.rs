// SPDX-License-Identifier: GPL-2.0

//! Probing a controller, and removing it.

use super::{
    bring_up,
    events::EventHandler,
    Controller, //
};
use crate::hardware::{
    Hardware,
    StopMode, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    memalloc,
    pci::Binding,
    workqueue, //
};
use nvme_proto::lifecycle::{
    Event,
    ResetCause,
    State, //
};

/// A controller that is bound to its PCI function. Dropping this stops the controller's timers.
pub(crate) struct BoundController {
    pub(crate) controller: Arc<Controller>,
    events: Arc<EventHandler>,
}

impl BoundController {
    /// Brings a new controller up and waits for its disks. After a failure, it has been removed.
    pub(crate) fn probe(controller: &Arc<Controller>, binding: Arc<Binding>) -> Result<Self> {
        let this = Self {
            controller: controller.clone(),
            events: EventHandler::new(controller)?,
        };
        controller.scanner.start_timer()?;
        controller.keep_alive.start_timer()?;
        controller.start_ana_timer()?;

        let hardware = Hardware::new(&controller.core, this.events.clone(), binding)?;
        controller
            .admin
            .set_queue_ref(hardware.tag_sets.admin_queue_ref().clone());
        controller.hardware.set(Some(hardware.clone()));
        if let Err(error) = memalloc::noio(|| bring_up::start(controller, &hardware)) {
            this.remove();
            return Err(error);
        }
        controller.scanner.flush_work();
        // The partitions appear later if this fails.
        let _ = controller.scanner.wait_for_partitions();
        Ok(this)
    }

    /// Deletes the disks, shuts the drive down and drops the hardware.
    pub(crate) fn remove(&self) {
        let (controller, core) = (&self.controller, &self.controller.core);
        let Some(hardware) = controller.hardware.get() else {
            return;
        };
        if !hardware.binding.is_present() {
            controller.mark_dead();
        }
        self.end_user_commands(&hardware);
        // A reset that is under way is allowed to finish, so that dirty data can be written back.
        let was_live = controller.apply_when_settled(Event::Remove) == Some(State::Live);
        controller.wait_for_reset();
        if !was_live {
            controller.stop(&hardware, StopMode::ForcedShutdown);
        }
        controller.scanner.flush_work();

        controller.scanner.delete_disks(was_live);
        controller.stop(&hardware, StopMode::Shutdown);

        controller.user_commands.workers.stop();
        // The interrupts have been freed, so no further event can queue the work.
        self.events.flush_work();
        controller.ana_timer.stop();
        workqueue::flush(&controller.path_work);
        if let Ok(subsystem) = core.subsystem() {
            controller
                .shared
                .subsystems
                .remove_controller(subsystem, core.instance());
        }

        // This waits for the last timeout handler. A handler must not drop the last reference to
        // the hardware, because that waits for the handlers.
        hardware.tag_sets.close_admin_queue();
        controller.hardware.set(None);
    }

    /// Refuses new passthrough commands, and cancels with a reset those that are slow to complete.
    ///
    /// They could otherwise delay the unbind for as long as their timeouts say. And a timeout
    /// during the unbind would disable the controller for good, which loses the disks' dirty data.
    fn end_user_commands(&self, hardware: &Hardware) {
        let (controller, core) = (&self.controller, &self.controller.core);
        core.set_unbinding();
        // This takes the namespaces off the fast path, which does not check for an unbind.
        for namespace in controller.scanner.attached.iter() {
            namespace.io.repack();
        }
        while !hardware.tag_sets.wait_for_user_commands() {
            // This is refused during a firmware activation, after which the loop tries again.
            controller.start_reset(Event::Reset, ResetCause::Unbind);
            if !matches!(core.state(), State::Activating | State::Resetting) {
                break;
            }
        }
    }
}

impl Drop for BoundController {
    fn drop(&mut self) {
        self.controller.scanner.stop_timer();
        self.controller.keep_alive.stop_timer();
        self.controller.ana_timer.stop();
    }
}
