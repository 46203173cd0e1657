// SPDX-License-Identifier: GPL-2.0

//! One pass over a controller's namespaces, which adds, updates and deletes disks.

use super::{
    ana::Ana,
    attached::{
        first_after,
        AttachedNamespaces, //
    },
    attachment::Attachment,
    disk::{
        log_no_disk,
        warn_if_unsupported,
        Comparison, //
    },
    disks::Disks,
    lookahead::Lookahead, //
};
use crate::{
    admin::{
        self,
        CommandError,
        NamespaceStatus, //
    },
    base::AsDisplay,
    common::{
        ControllerCore,
        ControllerIdentity, //
    },
    format::{
        NsConfig,
        WriteStreams, //
    },
    hardware::Hardware,
    namespace,
    passthrough::Passthrough, //
};
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::Arc, //
};
use kernel_ext::compat::ECANCELED;
use nvme_proto::{
    block::Nsid,
    identify::{
        ActiveList,
        Identify,
        NamespaceInfo,
        Unsupported, //
    },
    limits::QueueLimits,
    scan::ScanScope,
    status::Status, //
};

/// How a scan has ended, apart from the namespaces that were not ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ScanOutcome {
    Done,
    /// Something has failed that may work the next time.
    WorthRetrying,
}

/// A scan in progress. It visits NSIDs in ascending order, so disks get the same names each time.
pub(super) struct ScanPass<'a> {
    core: &'a ControllerCore,
    attached: &'a Arc<AttachedNamespaces>,
    ana: &'a Ana,
    /// Each new namespace gets a copy of this.
    passthrough: &'a Passthrough,
    hardware: &'a Hardware,
    identity: &'a ControllerIdentity,
    disks: &'a mut Disks,
    /// The namespaces that were not ready when they were last visited.
    not_ready: &'a mut RBTree<Nsid, ()>,
    /// The NSID that was visited last.
    last: Option<Nsid>,
    /// Whether something has failed that a retry may get to work.
    has_failed: bool,
}

impl<'a> ScanPass<'a> {
    pub(super) fn new(
        attached: &'a Arc<AttachedNamespaces>,
        ana: &'a Ana,
        passthrough: &'a Passthrough,
        hardware: &'a Hardware,
        identity: &'a ControllerIdentity,
        disks: &'a mut Disks,
        not_ready: &'a mut RBTree<Nsid, ()>,
    ) -> Self {
        Self {
            core: &passthrough.admin().core,
            attached,
            ana,
            passthrough,
            hardware,
            identity,
            disks,
            not_ready,
            last: None,
            has_failed: false,
        }
    }

    /// Visits the namespaces in `scope`.
    pub(super) fn run(mut self, scope: ScanScope) -> Result<ScanOutcome> {
        let result = match scope {
            ScanScope::All => self.visit_all(),
            ScanScope::NotReady => self.visit_not_ready(),
        };
        let is_incomplete = self.disks.finish_adding();
        result?;
        if self.has_failed || is_incomplete {
            return Ok(ScanOutcome::WorthRetrying);
        }
        Ok(ScanOutcome::Done)
    }

    fn visit_all(&mut self) -> Result {
        *self.not_ready = RBTree::new();
        if self
            .identity
            .info
            .supports(Identify::ActiveList { after: None })
        {
            match self.visit_active_list() {
                Ok(()) => return Ok(()),
                Err(CommandError::Status(status)) => self.has_failed |= status.is_transient(),
                Err(CommandError::Errno(error)) => return Err(error),
            }
        }
        // Without the list, each NSID is tried, from wherever the list broke off.
        for nsid in self.identity.info.possible_nsids() {
            if Some(nsid) > self.last {
                self.visit(nsid)?;
            }
        }
        // A disk beyond those may still be valid. Only the list could have shown that it is not.
        while let Some(nsid) = self.disks.first_after(self.last) {
            self.visit(nsid)?;
        }
        Ok(())
    }

    /// Visits each namespace in the Active Namespace ID list, and deletes the disks of all others.
    fn visit_active_list(&mut self) -> Result<(), CommandError> {
        let mut sender = self.passthrough.admin().for_driver()?;
        let mut list = ActiveList::default();
        while let Some(request) = list.request() {
            let nsids = list.parse(sender.identify(request)?);
            let (admin, queue) = (
                self.passthrough.admin(),
                &self.attached.shared.identify_queue,
            );
            let mut lookahead = Lookahead::new(admin, self.identity, queue, nsids);
            while let Some((nsid, status)) = lookahead.next()? {
                self.disks.remove_between(self.last, Some(nsid));
                self.apply(nsid, status)?;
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

    /// Brings the disk of `nsid` up to date. This fails only if the whole scan has to end.
    fn visit(&mut self, nsid: Nsid) -> Result {
        if !self.core.is_live() {
            return Err(ECANCELED);
        }
        let status =
            admin::identify_namespace(self.passthrough.admin(), &self.identity.info, nsid)?;
        self.apply(nsid, status)
    }

    /// As [`Self::visit`], for a namespace that has been identified.
    fn apply(&mut self, nsid: Nsid, status: NamespaceStatus) -> Result {
        self.last = Some(nsid);
        match status {
            NamespaceStatus::Active(found) => {
                if let Err(Unsupported::ZonedIdentifyFailed(status)) = found.format {
                    self.has_failed |= status.is_transient();
                }
                match self.update_or_add_disk(nsid, &found) {
                    Ok(()) => {}
                    Err(ECANCELED) => return Err(ECANCELED),
                    Err(error) => {
                        log_no_disk(self.core, nsid, error);
                        self.has_failed = true;
                    }
                }
            }
            NamespaceStatus::Inactive => self.disks.remove(nsid),
            NamespaceStatus::NotReady => {
                self.not_ready.try_create_and_insert(nsid, (), GFP_KERNEL)?;
                return Ok(());
            }
            NamespaceStatus::Unknown(status) => {
                self.log_identify_error(nsid, status);
                self.has_failed |= status.is_transient();
            }
        }
        self.not_ready.remove(&nsid);
        Ok(())
    }

    fn update_or_add_disk(&mut self, nsid: Nsid, found: &NamespaceInfo) -> Result {
        let mut config = NsConfig::new(&self.identity.info, found, &self.hardware.host_limits())?;
        if let Some(disk) = self.disks.get_mut(nsid) {
            match disk.compare(&self.identity.info, found, &config) {
                Comparison::SameMedia => {
                    config.set_write_streams(&disk.namespace().io.streams);
                    disk.update(&config)?;
                    return disk.publish_head();
                }
                Comparison::Unknown(status) => {
                    self.log_identify_error(nsid, status);
                    return Ok(());
                }
                Comparison::OtherMedia => {
                    dev_warn!(self.core.device(), "namespace {} has changed\n", nsid.get());
                    self.disks.remove(nsid);
                }
            }
        }
        self.add_disk(nsid, found, &mut config)
    }

    fn add_disk(&mut self, nsid: Nsid, found: &NamespaceInfo, config: &mut NsConfig) -> Result {
        warn_if_unsupported(self.core, nsid, config);
        let tag_set = self.hardware.tag_sets.io().ok_or(ENODEV)?.clone();
        let streams =
            match QueueLimits::passthrough(&self.identity.info, &self.hardware.host_limits()) {
                Ok(limits) if self.identity.info.has_fdp => {
                    let (admin, group) =
                        (self.passthrough.admin(), found.attributes.endurance_group);
                    namespace::read_write_streams(admin, &tag_set, &limits, nsid, group)?
                }
                _ => WriteStreams::default(),
            };
        config.set_write_streams(&streams);
        // The disk gets its name here, so it does not matter in which order the workers finish.
        let attachment = Attachment::new(
            self.attached,
            self.passthrough,
            &self.identity.info,
            nsid,
            found,
            config,
            streams,
        )?;
        let Some(attachment) = attachment else {
            return Ok(());
        };
        self.ana.apply_to(&attachment.namespace.io);
        let queue = &self.attached.shared.add_disk_queue;
        self.disks.start_adding(attachment, tag_set, queue)
    }

    fn log_identify_error(&self, nsid: Nsid, status: Status) {
        dev_warn!(
            self.core.device(),
            "cannot identify namespace {}: {}\n",
            nsid.get(),
            AsDisplay(status)
        );
    }
}
