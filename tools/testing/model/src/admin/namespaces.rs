// SPDX-License-Identifier: GPL-2.0

//! Creating, attaching, formatting and deleting namespaces.

use crate::{
    admin::events,
    command::{bits, refuse, status, Command, Outcome, ALL_NAMESPACES, DONE, PAGE},
    controller::Controller,
    fields::{ctrl, ns, Overrides, Page},
    io::on_media,
    media::Namespace,
    spec::NamespaceSpec,
};

impl Controller {
    fn namespace_changed(&mut self, nsid: u32) {
        self.session.events.changed_namespaces.insert(nsid);
        self.notify(events::NAMESPACE_CHANGED);
    }

    /// Follows a test's change to the namespaces in `spec`.
    pub fn update_namespaces(&mut self, old: &[NamespaceSpec]) -> Result<(), String> {
        let new = self.spec.namespaces.clone();
        for gone in old.iter().filter(|it| !new.contains(it)) {
            self.namespaces.remove(&gone.nsid);
            self.namespace_changed(gone.nsid);
        }
        for added in new.iter().filter(|it| !old.contains(it)) {
            self.namespaces
                .insert(added.nsid, Namespace::new(added, &self.spec)?);
            self.namespace_changed(added.nsid);
        }
        Ok(())
    }

    /// Returns the namespaces that exist among those which a command names.
    fn named(&self, command: &Command) -> Vec<u32> {
        let nsids = self.namespaces.keys().copied();
        nsids
            .filter(|&nsid| [nsid, ALL_NAMESPACES].contains(&command.nsid()))
            .collect()
    }

    pub fn manage_namespace(&mut self, command: &Command) -> Outcome {
        let named = self.named(command);
        match bits(command.dw[10], 0, 4) {
            0 => self.create_namespace(command),
            1 if !named.is_empty() || command.nsid() == ALL_NAMESPACES => {
                for nsid in named {
                    if self.namespaces.remove(&nsid).is_some_and(|it| it.attached) {
                        self.namespace_changed(nsid);
                    }
                }
                DONE
            }
            _ => refuse(status::INVALID_FIELD),
        }
    }

    fn create_namespace(&mut self, command: &Command) -> Outcome {
        let wanted = Page(self.receive(command, PAGE)?);
        let block_size: u32 = match wanted.get(ns::FLBAS) {
            0 => 512,
            1 => 4096,
            _ => return refuse(status::INVALID_FORMAT),
        };
        let mut nsids = 1..=self.id.get(ctrl::NN) as u32;
        let Some(nsid) = nsids.find(|nsid| !self.namespaces.contains_key(nsid)) else {
            return refuse(status::NO_FREE_NSID);
        };
        let spec = NamespaceSpec {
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
        let mut namespace = Namespace::new(&spec, &self.spec).or(refuse(status::INVALID_FIELD))?;
        on_media(namespace.erase())?;
        namespace.id.set(ns::NMIC, wanted.get(ns::NMIC));
        // So that the host can tell it from an earlier namespace with this NSID.
        namespace.id.set(ns::NGUID, command.number);
        self.namespaces.insert(nsid, namespace);
        Ok(Some(nsid))
    }

    pub fn attach_namespace(&mut self, command: &Command) -> Outcome {
        let list = self.receive(command, PAGE)?;
        if list[..2] != [1, 0] || list[2..4] != *self.id.bytes(ctrl::CNTLID) {
            return refuse(status::INVALID_CONTROLLER_LIST);
        }
        let Some(namespace) = self.namespaces.get_mut(&command.nsid()) else {
            return refuse(status::INVALID_FIELD);
        };
        namespace.attached = match (bits(command.dw[10], 0, 4), namespace.attached) {
            (0, false) => true,
            (1, true) => false,
            (0, true) => return refuse(status::ALREADY_ATTACHED),
            (1, false) => return refuse(status::NOT_ATTACHED),
            _ => return refuse(status::INVALID_FIELD),
        };
        self.namespace_changed(command.nsid());
        DONE
    }

    pub fn format(&mut self, command: &Command) -> Outcome {
        let (index, named) = (u64::from(bits(command.dw[10], 0, 4)), self.named(command));
        if named.is_empty() {
            return refuse(status::INVALID_NAMESPACE);
        }
        for nsid in named {
            let namespace = self.active(nsid)?;
            let Some(block) = namespace.format_size(index) else {
                return refuse(status::INVALID_FORMAT);
            };
            let size = on_media(namespace.erase())?;
            namespace.id.set(ns::FLBAS, index);
            for field in [ns::NSZE, ns::NCAP, ns::NUSE] {
                namespace.id.set(field, size / block);
            }
        }
        DONE
    }
}
