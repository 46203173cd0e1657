// SPDX-License-Identifier: GPL-2.0

//! Holding the disks' I/O back while something changes under it.

use super::{
    disks::Disks,
    Controller, //
};
use crate::{
    admin::{
        persist,
        Found, //
    },
    io::Pdu, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::Ended,
    memalloc,
    workqueue, //
};
use nvme_proto::{
    block::Nsid,
    command::Command,
    passthrough::Effects, //
};

impl Controller {
    /// Runs `f` once all I/O has ended, and holds new I/O back meanwhile.
    pub(super) fn without_disk_io<R>(&self, f: impl FnOnce() -> R) -> R {
        let mut disks = self.disks.lock();
        disks.freeze();
        let result = f();
        disks.unfreeze();
        result
    }

    /// Has `execute` run a user's `command`, with I/O stopped if need be, and catches up with what
    /// the command changed.
    ///
    /// `execute` gets its tag only then, so commands that wait for their turn hold none.
    pub(crate) fn with_effects(
        self: &Arc<Self>,
        command: &Command,
        effects: Effects,
        execute: impl FnOnce() -> Result<Ended<Pdu>>,
    ) -> Result<Ended<Pdu>> {
        let ended = if effects.needs_freeze() {
            // Reclaim could otherwise wait for a write to a disk that is frozen.
            memalloc::without_io(|| self.run_alone(command, effects, execute))
        } else {
            execute()
        }?;
        if effects.changes_controller() && self.may_log() {
            dev_info!(
                self.device(),
                "a command may have changed the controller: reset it to be sure\n"
            );
        }
        if effects.needs_rescan() {
            self.request_scan();
            workqueue::flush(&self.scan_work);
        }
        Ok(ended)
    }

    fn run_alone(
        self: &Arc<Self>,
        command: &Command,
        effects: Effects,
        execute: impl FnOnce() -> Result<Ended<Pdu>>,
    ) -> Result<Ended<Pdu>> {
        let mut disks = self.disks.lock();
        if self.user_commands.is_closed() {
            return Err(ENODEV);
        }
        disks.freeze();
        let result = execute();
        if let (Ok(ended), true) = (&result, effects.needs_rescan()) {
            let has_succeeded = ended.result.is_ok() && ended.pdu.status.is_success();
            // I/O that went on before its disk was up to date would be sized for the old blocks.
            while let Some(nsid) = disks.most_awaited() {
                match persist(|| self.refresh(&mut disks, nsid)) {
                    // The reset that is under way holds every disk until it has looked at it.
                    Ok(()) | Err(ECANCELED) => {}
                    Err(_) if has_succeeded && command.formats(nsid) => disks.remove(nsid),
                    // Nothing says that it has changed.
                    Err(_) => {}
                }
                disks.unfreeze_one(nsid);
            }
        }
        disks.unfreeze();
        disks.settle();
        result
    }

    /// Makes the disk of `nsid` match what the drive says now.
    fn refresh(self: &Arc<Self>, disks: &mut Disks, nsid: Nsid) -> Result {
        let (hardware, facts) = self.hardware().zip(self.facts()).ok_or(ECANCELED)?;
        match self.admin()?.identify_namespace(self, &facts.info, nsid)? {
            Found::Present(found) => disks.update(self, &hardware, &facts.info, nsid, &found),
            Found::Absent => {
                disks.remove(nsid);
                Ok(())
            }
            Found::NotReady | Found::Refused(_) => Err(EIO),
        }
    }
}
