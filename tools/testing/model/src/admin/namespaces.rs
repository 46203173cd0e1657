// SPDX-License-Identifier: GPL-2.0

//! Namespace Management, Namespace Attachment and Format NVM.

use crate::{
    admin::events,
    command::{bits, fail, little_endian, status, Command, Outcome, ALL_NAMESPACES, PAGE, SUCCESS},
    config::NamespaceConfig,
    controller::Controller,
    fields::{ctrl, flag, ns, Overrides, Page},
    io::or_internal_error,
    namespace::Namespace,
};

impl Controller {
    /// Adds a namespace to the Changed Namespace List, and raises the notice.
    fn namespace_changed(&mut self, nsid: u32) {
        self.runtime.events.changed_namespaces.insert(nsid);
        self.notify(events::NAMESPACE_CHANGED);
    }

    /// Tells the controllers with these CNTLIDs that they have gained or lost a namespace.
    fn attachment_changed(&mut self, nsid: u32, ana_group: u32, cntlids: &[u16]) {
        self.for_each_controller(|controller| {
            if cntlids.contains(&controller.cntlid()) {
                controller.count_ana_change(ana_group);
                controller.namespace_changed(nsid);
            }
        });
    }

    /// Returns the CNTLIDs of the controllers that a namespace is attached to.
    pub fn attached_controllers(&self, nsid: u32) -> Vec<u16> {
        let namespace = self.namespaces.get(&nsid);
        let mut ids = self.cntlids();
        ids.retain(|&id| namespace.is_some_and(|it| it.is_attached(id)));
        ids
    }

    /// Deletes a namespace, and tells the controllers with these CNTLIDs.
    fn delete_namespace(&mut self, nsid: u32, cntlids: &[u16]) {
        if let Some(namespace) = self.namespaces.remove(&nsid) {
            self.attachment_changed(nsid, namespace.ana_group(), cntlids);
        }
    }

    /// Applies a test's change to `drive.namespaces`. A namespace that differs is created anew.
    pub fn update_namespaces(&mut self, old: &[NamespaceConfig]) -> Result<(), String> {
        let new = self.drive.namespaces.clone();
        let all = self.cntlids();
        for removed in old.iter().filter(|it| !new.contains(it)) {
            self.delete_namespace(removed.nsid, &all);
        }
        for added in new.iter().filter(|it| !old.contains(it)) {
            let namespace = Namespace::new(added, &self.drive.image_prefix)?;
            let ana_group = namespace.ana_group();
            self.namespaces.insert(added.nsid, namespace);
            self.attachment_changed(added.nsid, ana_group, &all);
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
                    self.delete_namespace(nsid, &self.attached_controllers(nsid));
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
            private_to: None,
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
        // Bit 7 of ANACAP is not implemented, so the controller chooses the group.
        namespace.id.set(ns::ANAGRPID, self.has_ana().into());
        // A unique NGUID lets the host tell this namespace from an earlier one with its NSID.
        namespace.id.set(ns::NGUID, command.number);
        self.namespaces.insert(nsid, namespace);
        Ok(Some(nsid))
    }

    pub fn attach_namespace(&mut self, command: &Command) -> Outcome {
        let list = self.copy_from_host(command, PAGE)?;
        let mut entries = list.chunks(2).map(|entry| little_endian(entry) as u16);
        let count = entries.next().unwrap_or(0);
        let listed: Vec<_> = entries.take(count.into()).collect();
        let known = self.cntlids();
        if listed.is_empty() || !listed.iter().all(|id| known.contains(id)) {
            return fail(status::INVALID_CONTROLLER_LIST);
        }
        // Select is 0 for Attach and 1 for Detach.
        let attach = match bits(command.dw[10], 0, 4) {
            0 => true,
            1 => false,
            _ => return fail(status::INVALID_FIELD),
        };
        let nsid = command.nsid();
        // The first controller that fails ends the command, and the earlier ones stay changed.
        for cntlid in listed {
            let in_use = !self.attached_controllers(nsid).is_empty();
            let Some(namespace) = self.namespaces.get_mut(&nsid) else {
                return fail(status::INVALID_FIELD);
            };
            match (attach, namespace.is_attached(cntlid)) {
                (true, true) => return fail(status::ALREADY_ATTACHED),
                (false, false) => return fail(status::NOT_ATTACHED),
                (true, false) if in_use && !namespace.id.has(flag::SHARED) => {
                    return fail(status::NAMESPACE_IS_PRIVATE);
                }
                _ => {}
            }
            namespace.attachments.insert(cntlid, attach);
            let ana_group = namespace.ana_group();
            self.attachment_changed(nsid, ana_group, &[cntlid]);
        }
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
            // The controller that has run the Format sends no notice, but the others do.
            let attached = self.attached_controllers(nsid);
            for peer in &mut self.peers {
                if attached.contains(&peer.cntlid()) {
                    peer.namespace_changed(nsid);
                }
            }
        }
        SUCCESS
    }
}
