// SPDX-License-Identifier: GPL-2.0

//! Namespace Management, Namespace Attachment and Format NVM.

use crate::{
    admin::events,
    command::{bits, fail, status, Command, Outcome, ALL_NAMESPACES, PAGE, SUCCESS},
    config::NamespaceConfig,
    controller::Controller,
    fields::{ctrl, ns, Overrides, Page},
    io::or_internal_error,
    namespace::Namespace,
};

impl Controller {
    /// Adds a namespace to the Changed Namespace List, and raises the notice.
    fn namespace_changed(&mut self, nsid: u32) {
        self.runtime.events.changed_namespaces.insert(nsid);
        self.notify(events::NAMESPACE_CHANGED);
    }

    /// Applies a test's change to `drive.namespaces`. A namespace that differs is created anew.
    pub fn update_namespaces(&mut self, old: &[NamespaceConfig]) -> Result<(), String> {
        let new = self.drive.namespaces.clone();
        for removed in old.iter().filter(|it| !new.contains(it)) {
            self.namespaces.remove(&removed.nsid);
            self.namespace_changed(removed.nsid);
        }
        for added in new.iter().filter(|it| !old.contains(it)) {
            let namespace = Namespace::new(added, &self.drive.image_prefix)?;
            self.namespaces.insert(added.nsid, namespace);
            self.namespace_changed(added.nsid);
        }
        Ok(())
    }

    /// Returns the allocated NSIDs that a command addresses: its own, or all with the broadcast
    /// NSID.
    fn addressed(&self, command: &Command) -> Vec<u32> {
        let nsids = self.namespaces.keys().copied();
        nsids
            .filter(|&nsid| [nsid, ALL_NAMESPACES].contains(&command.nsid()))
            .collect()
    }

    pub fn manage_namespace(&mut self, command: &Command) -> Outcome {
        let addressed = self.addressed(command);
        // Select is 0 for Create and 1 for Delete.
        match bits(command.dw[10], 0, 4) {
            0 => self.create_namespace(command),
            1 if !addressed.is_empty() || command.nsid() == ALL_NAMESPACES => {
                for nsid in addressed {
                    if self
                        .namespaces
                        .remove(&nsid)
                        .is_some_and(|it| it.config.attached)
                    {
                        self.namespace_changed(nsid);
                    }
                }
                SUCCESS
            }
            _ => fail(status::INVALID_FIELD),
        }
    }

    fn create_namespace(&mut self, command: &Command) -> Outcome {
        let wanted = Page(self.copy_from_host(command, PAGE)?);
        let block_size: u32 = match wanted.get(ns::FLBAS) {
            0 => 512,
            1 => 4096,
            _ => return fail(status::INVALID_FORMAT),
        };
        let mut nsids = 1..=self.id_ctrl.get(ctrl::NN) as u32;
        let Some(nsid) = nsids.find(|nsid| !self.namespaces.contains_key(nsid)) else {
            return fail(status::NO_FREE_NSID);
        };
        let config = NamespaceConfig {
            nsid,
            size: wanted.get(ns::NSZE).saturating_mul(block_size.into()),
            block_size,
            identify: Overrides::new(),
            uuid: None,
            attached: false,
            no_write_cache: false,
            rotational: false,
            ready: true,
            command_set: 0,
        };
        let Ok(mut namespace) = Namespace::new(&config, &self.drive.image_prefix) else {
            return fail(status::INVALID_FIELD);
        };
        or_internal_error(namespace.erase())?;
        namespace.id.set(ns::NMIC, wanted.get(ns::NMIC));
        // A unique NGUID lets the host tell this namespace from an earlier one with its NSID.
        namespace.id.set(ns::NGUID, command.number);
        self.namespaces.insert(nsid, namespace);
        Ok(Some(nsid))
    }

    pub fn attach_namespace(&mut self, command: &Command) -> Outcome {
        let list = self.copy_from_host(command, PAGE)?;
        // The controller list must have one entry, which names this controller.
        if list[..2] != [1, 0] || list[2..4] != *self.id_ctrl.bytes(ctrl::CNTLID) {
            return fail(status::INVALID_CONTROLLER_LIST);
        }
        let Some(namespace) = self.namespaces.get_mut(&command.nsid()) else {
            return fail(status::INVALID_FIELD);
        };
        // Select is 0 for Attach and 1 for Detach.
        namespace.config.attached = match (bits(command.dw[10], 0, 4), namespace.config.attached) {
            (0, false) => true,
            (1, true) => false,
            (0, true) => return fail(status::ALREADY_ATTACHED),
            (1, false) => return fail(status::NOT_ATTACHED),
            _ => return fail(status::INVALID_FIELD),
        };
        self.namespace_changed(command.nsid());
        SUCCESS
    }

    pub fn format(&mut self, command: &Command) -> Outcome {
        let index = u64::from(bits(command.dw[10], 0, 4));
        let addressed = self.addressed(command);
        if addressed.is_empty() {
            return fail(status::INVALID_NAMESPACE);
        }
        for nsid in addressed {
            let namespace = self.active_namespace(nsid)?;
            let Some(block) = namespace.block_size_of(index) else {
                return fail(status::INVALID_FORMAT);
            };
            let size = or_internal_error(namespace.erase())?;
            namespace.id.set(ns::FLBAS, index);
            for field in [ns::NSZE, ns::NCAP, ns::NUSE] {
                namespace.id.set(field, size / block);
            }
        }
        SUCCESS
    }
}
