// SPDX-License-Identifier: GPL-2.0

//! Finding out which namespaces there are.

use super::{
    disks::{
        first_after,
        Disks, //
    },
    state::Due,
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
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::Arc,
    workqueue::WorkItem, //
};
use nvme_proto::{
    block::Nsid,
    identify::{
        ActiveList,
        Identify,
        Unsupported, //
    },
    lifecycle::State,
    scan::{
        Backoff,
        Outcome,
        Scope, //
    },
};

/// What the last scan left undone.
pub(super) struct Unfinished {
    /// What the timer is set for.
    next: Option<Scope>,
    not_ready: RBTree<Nsid, ()>,
    backoff: Backoff,
}

impl Unfinished {
    pub(super) fn new() -> Self {
        Self {
            next: None,
            not_ready: RBTree::new(),
            backoff: Backoff::default(),
        }
    }
}

/// One pass over namespaces, in ascending order.
struct Scan<'a> {
    controller: &'a Arc<Controller>,
    hardware: &'a Hardware,
    facts: &'a Facts,
    disks: &'a mut Disks,
    admin: Admin<'a>,
    last: Option<Nsid>,
    not_ready: &'a mut RBTree<Nsid, ()>,
    /// Whether something has failed that may work later.
    has_failed: bool,
}

impl Scan<'_> {
    fn visit_all(&mut self) -> Result {
        *self.not_ready = RBTree::new();
        let info = &self.facts.info;
        if info.supports(Identify::ActiveList { after: None }) {
            match self.walk_list() {
                Ok(()) => return Ok(()),
                Err(AdminError::Refused(status)) => self.has_failed |= status.is_transient(),
                Err(AdminError::Failed(error)) => return Err(error),
            }
        }
        // Those that the list got as far as have been seen.
        for nsid in info.possible_nsids() {
            if Some(nsid) > self.last {
                self.visit(nsid)?;
            }
        }
        // Only the list says what there is not, so each disk that is left is asked for.
        while let Some(nsid) = self.disks.first_after(self.last) {
            self.visit(nsid)?;
        }
        Ok(())
    }

    fn walk_list(&mut self) -> Result<(), AdminError> {
        // The page has to stay while `self.admin` asks about each entry.
        let mut lister = self.controller.admin()?;
        let mut list = ActiveList::default();
        while let Some(request) = list.request() {
            for nsid in list.parse(lister.identify(request)?) {
                self.disks.remove_between(self.last, Some(nsid));
                self.visit(nsid)?;
            }
        }
        self.disks.remove_between(self.last, None);
        Ok(())
    }

    fn visit_not_ready(&mut self) -> Result {
        while let Some((nsid, ())) = first_after(self.not_ready, self.last) {
            self.visit(nsid)?;
        }
        Ok(())
    }

    /// Brings the disk of `nsid` up to date. Only a failure of the whole scan is an error.
    fn visit(&mut self, nsid: Nsid) -> Result {
        let (controller, info) = (self.controller, &self.facts.info);
        if controller.state() != State::Live {
            return Err(ECANCELED);
        }
        self.last = Some(nsid);

        match self.admin.identify_namespace(controller, info, nsid)? {
            Found::Present(namespace) => {
                if let Err(Unsupported::ZonesRefused(status)) = namespace.format {
                    self.has_failed |= status.is_transient();
                }
                let result = self
                    .disks
                    .update(controller, self.hardware, info, nsid, &namespace);
                match result {
                    Ok(()) | Err(ECANCELED) => result?,
                    Err(error) => {
                        controller.report_no_disk(nsid, error);
                        self.has_failed = true;
                    }
                }
            }
            Found::Absent => self.disks.remove(nsid),
            Found::NotReady => {
                self.not_ready.try_create_and_insert(nsid, (), GFP_KERNEL)?;
                return Ok(());
            }
            Found::Refused(status) => {
                controller.report_refusal(nsid, status);
                self.has_failed |= status.is_transient();
            }
        }
        self.not_ready.remove(&nsid);
        Ok(())
    }
}

impl Controller {
    /// Returns whether something has failed that may work later.
    fn scan(self: &Arc<Self>, scope: Scope, not_ready: &mut RBTree<Nsid, ()>) -> Result<bool> {
        let mut disks = self.disks.lock();
        disks.remove_retired();
        if self.state() != State::Live {
            return Err(ECANCELED);
        }
        self.refresh_nvm_limits()?;
        let (Some(hardware), Some(facts)) = (self.hardware(), self.facts()) else {
            return Ok(false);
        };
        if facts.io_queues.is_none() {
            *not_ready = RBTree::new();
            return Ok(false);
        }
        let mut scan = Scan {
            controller: self,
            hardware: &hardware,
            facts: &facts,
            disks: &mut disks,
            admin: self.admin()?,
            last: None,
            not_ready,
            has_failed: false,
        };
        let result = match scope {
            Scope::All => scan.visit_all(),
            Scope::NotReady => scan.visit_not_ready(),
        };
        let has_failed = scan.has_failed;
        disks.settle();
        let is_incomplete = disks.take_failures();
        result.map(|()| has_failed || is_incomplete)
    }

    /// Makes the scan that is due, if any, and sets the timer for what that leaves undone.
    fn scan_and_follow_up(self: &Arc<Self>, due: Due) {
        let mut unfinished = self.unfinished.lock();
        let scope = match unfinished.next {
            _ if due.scan => {
                unfinished.backoff = Backoff::default();
                Scope::All
            }
            Some(scope) if due.repeat => scope,
            _ => return,
        };
        let has_failed = match self.scan(scope, &mut unfinished.not_ready) {
            Ok(has_failed) => has_failed,
            Err(ECANCELED) => return self.postpone_scan(due),
            Err(error) => {
                dev_err!(self.device(), "cannot scan namespaces: {:?}\n", error);
                true
            }
        };
        let is_waiting = !unfinished.not_ready.is_empty();
        let next = unfinished.backoff.next(Outcome {
            has_failed,
            is_waiting,
        });
        unfinished.next = next.map(|(scope, _)| scope);
        if let Some((_, delay)) = next {
            self.schedule_scan(delay);
        }
    }

    /// Reads the limits of the NVM Command Set again, into [`Self::facts`].
    ///
    /// Some count blocks, so a drive may change them with any Format or attachment.
    pub(super) fn refresh_nvm_limits(&self) -> Result {
        let mut now = self.facts().ok_or(ENODEV)?;
        self.admin()?.read_nvm_limits(&mut now)?;
        if let Some(facts) = &mut *self.facts.lock() {
            facts.info.nvm = now.info.nvm;
            facts.lacks_nvm_limits = now.lacks_nvm_limits;
        }
        Ok(())
    }

    /// Lets another controller take the place of a dead one, and fails the disks.
    fn release_dead(&self) {
        self.shared.subsystems.mark_dead(self);
        for namespace in self.namespaces() {
            self.shared.subsystems.release(self, namespace.nsid());
        }
        self.disks.lock().mark_dead();
    }
}

impl WorkItem<SCAN_WORK> for Controller {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        // A user may have changed it during the bring-up.
        this.follow_tolerance();
        if this.state() == State::Dead {
            this.release_dead();
        } else if let Some(due) = this.take_due() {
            this.scan_and_follow_up(due);
            // Otherwise they are due again when it next becomes live.
            if due.files && this.state() == State::Live {
                this.update_files();
            }
        }
    }
}
