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
    io::Pdu,
    namespace::Namespace, //
};
use kernel::{
    prelude::*,
    sync::{
        atomic::Relaxed,
        Arc, //
    },
};
use kernel_ext::{
    block::mq::Ended,
    memalloc,
    workqueue, //
};
use nvme_proto::{
    command::Command,
    passthrough::Effects,
    status::Status, //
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
        let formats_all = self.facts().is_some_and(|it| it.info.formats_all);
        let mark_formatted = |is_formatted| {
            let namespaces = disks.namespaces();
            for namespace in namespaces.filter(|it| command.formats(it.nsid(), formats_all)) {
                namespace.may_be_formatted.store(is_formatted, Relaxed);
            }
        };
        // Beforehand, since a reset may cancel the command and look at the namespaces itself.
        mark_formatted(true);
        let result = execute();
        // A refusal that is final has changed nothing, and neither has a command that was not sent.
        let is_refused = |it: &Ended<Pdu>| {
            it.pdu.status.do_not_retry() || it.pdu.status == Status::HOST_PATH_ERROR
        };
        if result.as_ref().map_or(true, is_refused) {
            mark_formatted(false);
        }
        if result.is_ok() && effects.needs_rescan() {
            // The old limits are safe until the scan that follows.
            let _ = self.refresh_nvm_limits();
            // I/O that went on before its disk was up to date would be sized for the old blocks.
            while let Some(namespace) = disks.most_awaited() {
                match persist(|| self.refresh(&mut disks, &namespace)) {
                    Ok(()) => namespace.may_be_formatted.store(false, Relaxed),
                    // The reset that is under way holds every disk until it has looked at it.
                    Err(ECANCELED) => {}
                    Err(_) if namespace.may_be_formatted.load(Relaxed) => {
                        namespace.retire_and_report()
                    }
                    // Nothing says that it has changed.
                    Err(_) => {}
                }
                disks.unfreeze_one(namespace.nsid());
            }
        }
        disks.unfreeze();
        result
    }

    /// Makes the frozen disk of `namespace` match what the drive says now, or cuts it off.
    fn refresh(self: &Arc<Self>, disks: &mut Disks, namespace: &Namespace) -> Result {
        let (hardware, facts) = self.hardware().zip(self.facts()).ok_or(ECANCELED)?;
        let (info, nsid) = (&facts.info, namespace.nsid());
        match self.admin()?.identify_namespace(self, info, nsid)? {
            Found::Present(found) => disks.update_frozen(self, &hardware, info, nsid, &found),
            Found::Absent => {
                namespace.retire();
                Ok(())
            }
            Found::NotReady | Found::Refused(_) => Err(EIO),
        }
    }
}
