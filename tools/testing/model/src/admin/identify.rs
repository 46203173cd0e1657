// SPDX-License-Identifier: GPL-2.0

//! Identify.

use crate::{
    command::{admin, refuse, status, Checked, Command, Outcome, ALL_NAMESPACES, DONE, PAGE},
    controller::Controller,
    fields::{ctrl, limits, ns, Field, Layout, Page},
    spec::{Spec, V1_1, V1_2, V1_3, V2_0},
    zones,
};

const NAMESPACE: u8 = 0x00;
const CONTROLLER: u8 = 0x01;
const ACTIVE_LIST: u8 = 0x02;
const DESCRIPTORS: u8 = 0x03;
const NVM_NAMESPACE: u8 = 0x05;
const NVM_CONTROLLER: u8 = 0x06;
const INDEPENDENT_NAMESPACE: u8 = 0x08;
const ALLOCATED_LIST: u8 = 0x10;
const ALLOCATED_NAMESPACE: u8 = 0x11;
const CONTROLLER_LIST: u8 = 0x13;

pub fn controller(spec: &Spec) -> Result<Page, String> {
    let mut id = Page::default();
    let highest_nsid = spec.namespaces.iter().map(|it| it.nsid).max().unwrap_or(0);
    for (field, value) in [
        (ctrl::VID, spec.pci.vendor.into()),
        (ctrl::SSVID, spec.pci.subsystem_vendor.into()),
        (ctrl::MDTS, 7),
        (ctrl::CNTLID, 1),
        (ctrl::ACL, 3),
        (ctrl::AERL, 3),
        // Format, firmware and namespace management.
        (ctrl::OACS, 0b1110),
        // Three slots, and activation without a reset.
        (ctrl::FRMW, 0x16),
        (ctrl::NPSS, spec.power_states.len().saturating_sub(1) as u64),
        (ctrl::WCTEMP, 343),
        (ctrl::CCTEMP, 373),
        (ctrl::SQES, 0x66),
        (ctrl::CQES, 0x44),
        (ctrl::NN, highest_nsid.max(8).into()),
        // Dataset Management, Write Zeroes and the timestamp.
        (ctrl::ONCS, 0x4c),
        (ctrl::VWC, 1),
        // Calls have the specification's format for vendor commands.
        (ctrl::NVSCC, spec.call_opcodes.is_some().into()),
    ] {
        id.set(field, value);
    }
    id.fill(ctrl::SN, spec.serial.as_bytes(), b' ');
    id.fill(ctrl::MN, b"Strict NVMe model", b' ');
    id.fill(ctrl::FR, b"1.0", b' ');
    if spec.version >= V1_2 {
        id.set(ctrl::VER, spec.version.into());
        // Notices of namespace changes and of firmware activation.
        id.set(ctrl::OAES, 0x300);
        // The effects log, and offsets into logs.
        id.set(ctrl::LPA, 0b110);
        let name = format!("nqn.2014-08.org.example:model:{}", spec.serial);
        id.fill(ctrl::SUBNQN, name.as_bytes(), 0);
    }
    for (offset, state) in (ctrl::PSD.offset..ctrl::VS.offset)
        .step_by(32)
        .zip(&spec.power_states)
    {
        id.put(offset, 2, state.centiwatts.into());
        id.put(offset + 3, 1, u64::from(!state.operational) << 1);
        id.put(offset + 4, 4, state.entry_us.into());
        id.put(offset + 8, 4, state.exit_us.into());
    }
    id.apply(ctrl::LAYOUT, &spec.identify)?;
    Ok(id)
}

pub fn nvm_limits(spec: &Spec) -> Result<Option<Page>, String> {
    let mut page = Page::default();
    if let Some(overrides) = &spec.nvm_identify {
        page.apply(limits::LAYOUT, overrides)?;
    }
    Ok((spec.nvm_identify.is_some() || spec.version >= V2_0).then_some(page))
}

impl Controller {
    fn has_command_sets(&self) -> bool {
        self.spec.cap.css & 0x40 != 0
    }

    /// Checks that the host may ask for this at all, even if a fault answers.
    pub fn check_cns(&mut self, command: &Command) {
        if !command.is_admin(admin::IDENTIFY) {
            return;
        }
        let (cns, version) = (command.dw[10] as u8, self.spec.version);
        let defined = match cns {
            NAMESPACE | CONTROLLER => true,
            ACTIVE_LIST => version >= V1_1,
            DESCRIPTORS => version >= V1_3 || self.has_command_sets(),
            _ => version >= V1_2,
        };
        check!(self, defined, 55, "CNS {cns} for version {version:#x}");
        let forbidden = self.spec.quirks.forbidden_cns.contains(&cns);
        check!(
            self,
            !forbidden,
            60,
            "this drive must not be asked for CNS {cns}"
        );
        let again = cns == NVM_CONTROLLER && self.refused_cns6;
        check!(self, !again, 55, "CNS 6 is asked for again after a refusal");
    }

    pub fn identify(&mut self, command: &Command) -> Outcome {
        let (nsid, recent) = (command.nsid(), self.spec.version >= V2_0);
        let zoned =
            self.has_command_sets() && command.dw[11] >> 24 == u32::from(zones::COMMAND_SET);
        let (mut page, layout): (Page, Layout) = match command.dw[10] as u8 {
            NVM_NAMESPACE if zoned => (zones::namespace_page(), &[]),
            NVM_CONTROLLER if zoned => (Page::default(), &[]),
            NAMESPACE => (self.namespace_page(nsid, false)?, ns::LAYOUT),
            ALLOCATED_NAMESPACE => (self.namespace_page(nsid, true)?, ns::LAYOUT),
            CONTROLLER => (self.id.clone(), ctrl::LAYOUT),
            ACTIVE_LIST => (self.namespace_list(nsid, false)?, &[]),
            ALLOCATED_LIST => (self.namespace_list(nsid, true)?, &[]),
            DESCRIPTORS => (self.descriptors(nsid)?, &[]),
            NVM_NAMESPACE if recent => (Page::default(), &[]),
            NVM_CONTROLLER => match &self.limits {
                Some(page) => (page.clone(), limits::LAYOUT),
                None => return refuse(status::INVALID_FIELD),
            },
            INDEPENDENT_NAMESPACE if recent => (self.independent_page(nsid), &[]),
            CONTROLLER_LIST => {
                let mut page = Page::default();
                page.put(0, 4, 1 | (self.id.get(ctrl::CNTLID) << 16));
                (page, &[])
            }
            _ => return refuse(status::INVALID_FIELD),
        };
        self.garble_data(&mut page.0, layout);
        self.send(command, page.0, PAGE)?;
        DONE
    }

    fn namespace_page(&self, nsid: u32, even_detached: bool) -> Checked<Page> {
        if nsid == ALL_NAMESPACES {
            // The formats in which a namespace can be created.
            let mut page = Page::default();
            page.set(ns::NLBAF, 1);
            page.set(ns::LBAF, (9 << 16) | (12 << 48));
            return Ok(page);
        }
        if nsid == 0 || u64::from(nsid) > self.id.get(ctrl::NN) {
            return refuse(status::INVALID_NAMESPACE);
        }
        let found = self
            .namespaces
            .get(&nsid)
            .filter(|it| it.attached || even_detached);
        match found {
            Some(it) if ![0, zones::COMMAND_SET].contains(&it.command_set) => {
                refuse(status::INVALID_COMMAND_SET)
            }
            Some(it) if it.ready => Ok(it.id.clone()),
            _ => Ok(Page::default()),
        }
    }

    fn namespace_list(&self, after: u32, even_detached: bool) -> Checked<Page> {
        if after >= ALL_NAMESPACES - 1 {
            return refuse(status::INVALID_NAMESPACE);
        }
        let listed = self.namespaces.range(after + 1..);
        let listed = listed.filter(|(_, it)| it.attached || even_detached);
        let mut page = Page::default();
        for (n, (&nsid, _)) in listed.take(1024).enumerate() {
            page.put(4 * n, 4, nsid.into());
        }
        Ok(page)
    }

    fn descriptors(&mut self, nsid: u32) -> Checked<Page> {
        let has_command_sets = self.has_command_sets();
        let namespace = self.active(nsid)?;
        let (uuid, mut list) = (namespace.uuid.unwrap_or_default(), Vec::new());
        let ids = [
            namespace.id.bytes(ns::EUI64),
            namespace.id.bytes(ns::NGUID),
            &uuid,
        ];
        for (kind, id) in (1..).zip(ids) {
            if id.iter().any(|&byte| byte != 0) {
                list.extend([kind, id.len() as u8, 0, 0]);
                list.extend(id);
            }
        }
        if has_command_sets {
            list.extend([4, 1, 0, 0, namespace.command_set]);
        }
        let mut page = Page::default();
        page.fill(
            Field {
                offset: 0,
                len: list.len(),
            },
            &list,
            0,
        );
        Ok(page)
    }

    fn independent_page(&mut self, nsid: u32) -> Page {
        let mut page = Page::default();
        if let Ok(namespace) = self.active(nsid) {
            // NSFEAT.RMEDIA and VWCNP, NMIC, RESCAP, NSATTR, and NSTAT.NRDY for "ready".
            let (rotational, no_write_cache) = (namespace.rotational, namespace.no_write_cache);
            page.put(
                0,
                1,
                (u64::from(rotational) << 4) | (u64::from(no_write_cache) << 5),
            );
            page.put(1, 1, namespace.id.get(ns::NMIC));
            page.put(2, 1, namespace.id.get(ns::RESCAP));
            page.put(8, 1, namespace.id.get(ns::NSATTR));
            page.put(14, 1, namespace.ready.into());
        }
        page
    }
}
