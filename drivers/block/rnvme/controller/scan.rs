// SPDX-License-Identifier: GPL-2.0

//! Finding out which namespaces there are.

use super::{
    disks::Disks,
    Controller,
    Facts,
    SCAN_WORK, //
};
use crate::{
    admin::{
        Admin,
        AdminError,
        Found, //
    },
    hardware::Hardware,
    log::Shown,
};
use kernel::{
    prelude::*,
    sync::Arc,
    workqueue::WorkItem, //
};
use nvme_proto::{
    block::Nsid,
    identify::{
        ActiveList,
        Identify, //
    },
    lifecycle::State,
};

/// One pass over the namespaces, in ascending order.
struct Scan<'a> {
    controller: &'a Arc<Controller>,
    hardware: &'a Hardware,
    facts: &'a Facts,
    disks: &'a mut Disks,
    admin: Admin<'a>,
    last: Option<Nsid>,
}

impl Scan<'_> {
    fn run(&mut self) -> Result<(), AdminError> {
        let info = &self.facts.info;
        let has_list = info.supports(Identify::ActiveList { after: None });
        match has_list.then(|| self.walk_list()) {
            Some(Ok(())) => {}
            // Those that the list got as far as have been seen.
            None | Some(Err(AdminError::Refused(_))) => {
                for nsid in info.possible_nsids() {
                    if Some(nsid) > self.last {
                        self.visit(nsid)?;
                    }
                }
            }
            Some(Err(error)) => return Err(error),
        }
        self.disks.remove_between(self.last, None);
        Ok(())
    }

    fn walk_list(&mut self) -> Result<(), AdminError> {
        // The page has to stay while `self.admin` asks about each entry.
        let mut lister = self.controller.admin()?;
        let mut list = ActiveList::default();
        while let Some(request) = list.request() {
            for nsid in list.parse(lister.identify(request)?) {
                self.visit(nsid)?;
            }
        }
        Ok(())
    }

    /// Brings the disk of `nsid` up to date. Only a failure of the whole scan is an error.
    fn visit(&mut self, nsid: Nsid) -> Result {
        let (controller, info) = (self.controller, &self.facts.info);
        if controller.state() != State::Live {
            return Err(ECANCELED);
        }
        self.disks.remove_between(self.last, Some(nsid));
        self.last = Some(nsid);

        match self.admin.identify_namespace(controller, info, nsid)? {
            Found::Present(namespace) => {
                let result = self
                    .disks
                    .update(controller, self.hardware, info, nsid, &namespace);
                match result {
                    Ok(()) | Err(ECANCELED) => result?,
                    Err(error) => controller.report_no_disk(nsid, error),
                }
            }
            Found::Absent => self.disks.remove(nsid),
            Found::NotReady => {}
            Found::Refused(status) => {
                let (dev, status) = (controller.device(), Shown(status));
                dev_warn!(
                    dev,
                    "cannot identify namespace {}: {}\n",
                    nsid.get(),
                    status
                );
            }
        }
        Ok(())
    }
}

impl Controller {
    fn scan(self: &Arc<Self>, disks: &mut Disks) -> Result<(), AdminError> {
        let (Some(hardware), Some(facts)) = (self.hardware(), self.facts()) else {
            return Ok(());
        };
        disks.remove_retired();
        if facts.io_queues.is_none() {
            return Ok(());
        }
        let result = Scan {
            controller: self,
            hardware: &hardware,
            facts: &facts,
            disks,
            admin: self.admin()?,
            last: None,
        }
        .run();
        disks.settle();
        result
    }
}

impl WorkItem<SCAN_WORK> for Controller {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        // A user may have changed it during the bring-up.
        this.follow_tolerance();
        let mut disks = this.disks.lock();
        match this.state() {
            State::Dead => disks.mark_dead(),
            State::Live => match this.scan(&mut disks) {
                // Unless it is the last, each change of state is followed by another scan.
                Ok(()) | Err(AdminError::Failed(ECANCELED)) => {}
                Err(error) => dev_err!(this.device(), "cannot scan namespaces: {}\n", error),
            },
            _ => {}
        }
    }
}
