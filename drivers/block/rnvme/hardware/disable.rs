// SPDX-License-Identifier: GPL-2.0

//! From a controller in any state to one that cannot touch memory and has no commands.

use super::{
    Engine,
    Hardware, //
};
use crate::{
    controller::Controller,
    io::{
        self,
        Nvme,
        Pdu, //
    },
    params,
    queue::Sq, //
};
use kernel::prelude::*;
use kernel_ext::{
    block::mq::TagSet,
    time::Deadline, //
};
use nvme_proto::command::Command;

/// How much is asked of a controller that still answers.
#[derive(Clone, Copy)]
pub(crate) struct Stop {
    deletes_queues: bool,
    shuts_down: bool,
}

impl Stop {
    /// For a controller that will be enabled again.
    pub(crate) const RESET: Self = Self {
        deletes_queues: true,
        shuts_down: false,
    };
    /// The same, when admin commands are of no use.
    pub(crate) const ABRUPT: Self = Self {
        deletes_queues: false,
        shuts_down: false,
    };
    /// For a controller that may lose power.
    pub(crate) const SHUTDOWN: Self = Self {
        deletes_queues: true,
        shuts_down: true,
    };
    /// The same, when admin commands are of no use. Its cache may yet reach the media.
    pub(crate) const LAST_RESORT: Self = Self {
        deletes_queues: false,
        shuts_down: true,
    };
}

/// Keeps scans, interrupts and pollers from the doorbells of queues that are about to go. What a
/// controller makes of the doorbell of a queue that it does not have is undefined.
fn mute(set: &TagSet<Nvme>) {
    for hw in set.hw_queues() {
        hw.with_sq(Sq::mute);
        if let Some(mut cq) = hw.reap() {
            cq.mute();
        }
    }
}

impl Hardware {
    /// Disables the controller and cancels its commands. The disks are left frozen and quiesced.
    ///
    /// Timeout handlers call this, so it waits for no request without a deadline.
    pub(crate) fn disable(&self, controller: &Controller, how: Stop) {
        let mut engine = self.engine.lock();
        if let Some(io) = self.io_tag_set() {
            io.start_freeze();
            io.quiesce();
        }
        if !core::mem::take(&mut engine.enabled) {
            return;
        }
        // One that is ready without our doing has not heeded a reset, and is told nothing more.
        if engine.config.is_enabled() && self.answers() {
            self.wind_down(controller, &engine, how);
        }
        engine.created = 0;
        engine.free_interrupts();

        // Whatever the controller did or did not do above, this makes cancelling safe.
        let off = self.binding.disable();
        for hw in self.tag_sets().flat_map(|set| set.hw_queues()) {
            if let (Some(rings), Ok(pair)) = (io::cancel(hw, &off), engine.pair(hw.data().id)) {
                pair.rings = Some(rings);
            }
        }
        drop(off);
        engine.shadows = None;
        self.io_tag_set().inspect(|io| io.wait_completed());
    }

    fn wind_down(&self, controller: &Controller, engine: &Engine, how: Stop) {
        let dev = controller.device();
        // It would stay asserted for an entry that a muted queue cannot give back.
        if engine.uses_pin() {
            let _ = self.registers().mask_pin(true);
        }
        if how.deletes_queues {
            let deadline = Deadline::after(controller.admin_timeout());
            if let Err(error) = self.delete_io_queues(engine, deadline) {
                dev_warn!(dev, "cannot delete the I/O queues: {:?}\n", error);
            }
        }

        self.tag_sets().for_each(|set| mute(set));

        if how.shuts_down {
            let least = params::SHUTDOWN_TIMEOUT.get();
            let timeout = match controller.facts() {
                Some(facts) => facts.info.shutdown_timeout_ms(least),
                None => least.saturating_mul(1000),
            };
            if let Err(error) = self.registers().shut_down(engine.config, timeout) {
                dev_warn!(dev, "the shutdown did not finish: {:?}\n", error);
            }
        } else {
            // If this fails, the next bring-up tries harder.
            let _ = self.registers().disable(engine.config, controller.quirks());
        }
    }

    /// A completion queue can go only after its submission queues, and serves them until then.
    fn delete_io_queues(&self, engine: &Engine, deadline: Deadline) -> Result {
        let count = engine.created;
        self.delete_queues(engine.numbering.sqs(count), Command::delete_sq, deadline)?;
        self.io_tag_set().inspect(|io| mute(io));
        self.delete_queues(1..=count, Command::delete_cq, deadline)
    }

    /// Sends `delete` for each of `ids`, as many at a time as there are free tags.
    fn delete_queues(
        &self,
        ids: impl Iterator<Item = u16>,
        delete: fn(u16) -> Command,
        deadline: Deadline,
    ) -> Result {
        let admin = self.admin_hw_queue()?;
        let submit = |&id: &u16| {
            let pdu = Pdu::new(delete(id));
            self.admin.submit(pdu, &self.deletions, u32::MAX).is_ok()
        };
        let mut ids = ids.peekable();
        deadline.poll(|| {
            if !self.answers() {
                return Some(Err(ENODEV));
            }
            while ids.next_if(submit).is_some() {}
            // A lost interrupt may be why the controller is being stopped.
            io::reap(&admin);
            (ids.peek().is_none() && self.deletions.get() == 0).then_some(Ok(()))
        })?
    }
}
