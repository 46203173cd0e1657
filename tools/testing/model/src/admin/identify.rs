// SPDX-License-Identifier: GPL-2.0

//! The Identify command, and the default contents of Identify Controller.

use crate::{
    command::{
        admin, fail, status, Command, CommandResult, Outcome, ALL_NAMESPACES, PAGE, SUCCESS,
    },
    config::{DriveConfig, V1_1, V1_2, V1_3, V2_0},
    controller::Controller,
    fields::{ctrl, ctrl_nvm, ns, Layout, Page},
    zones,
};

// CNS values.
const NAMESPACE: u8 = 0x00;
const CONTROLLER: u8 = 0x01;
const ACTIVE_LIST: u8 = 0x02;
const DESCRIPTORS: u8 = 0x03;
const CSI_NAMESPACE: u8 = 0x05;
const CSI_CONTROLLER: u8 = 0x06;
const INDEPENDENT_NAMESPACE: u8 = 0x08;
const ALLOCATED_LIST: u8 = 0x10;
const ALLOCATED_NAMESPACE: u8 = 0x11;
const ATTACHED_CONTROLLERS: u8 = 0x12;
const CONTROLLER_LIST: u8 = 0x13;

/// Builds Identify Controller from the defaults and a test's overrides.
pub fn controller(drive: &DriveConfig) -> Result<Page, String> {
    let mut id = Page::default();
    let highest_nsid = drive.namespaces.iter().map(|it| it.nsid).max().unwrap_or(0);
    for (field, value) in [
        (ctrl::VID, drive.pci.vendor.into()),
        (ctrl::SSVID, drive.pci.subsystem_vendor.into()),
        (ctrl::MDTS, 7),
        (ctrl::CNTLID, 1),
        (ctrl::ACL, 3),
        (ctrl::AERL, 3),
        // Format, firmware and namespace management.
        (ctrl::OACS, 0b1110),
        // Three slots, and activation without a reset.
        (ctrl::FRMW, 0x16),
        (
            ctrl::NPSS,
            drive.power_states.len().saturating_sub(1) as u64,
        ),
        (ctrl::WCTEMP, 343),
        (ctrl::CCTEMP, 373),
        (ctrl::SQES, 0x66),
        (ctrl::CQES, 0x44),
        (ctrl::NN, highest_nsid.max(8).into()),
        // Dataset Management, Write Zeroes and the timestamp.
        (ctrl::ONCS, 0x4c),
        (ctrl::VWC, 1),
        // The vendor commands use the standard format, with the length in dword 10.
        (ctrl::NVSCC, drive.call_opcodes.is_some().into()),
    ] {
        id.set(field, value);
    }
    // The serial number and the NQN name the subsystem, not the controller.
    let serial = drive.joins.as_ref().unwrap_or(&drive.serial);
    id.fill(ctrl::SN, serial.as_bytes(), b' ');
    id.fill(ctrl::MN, b"Strict NVMe model", b' ');
    id.fill(ctrl::FR, b"1.0", b' ');
    if drive.version >= V1_2 {
        id.set(ctrl::VER, drive.version.into());
        // Notices of namespace changes and of firmware activation.
        id.set(ctrl::OAES, 0x300);
        // The Commands Supported and Effects log, and offsets in Get Log Page.
        id.set(ctrl::LPA, 0b110);
        let name = format!("nqn.2014-08.org.example:model:{serial}");
        id.fill(ctrl::SUBNQN, name.as_bytes(), 0);
    }
    // A power state descriptor has 32 bytes: MP, the non-operational flag, ENLAT and EXLAT.
    for (offset, state) in (ctrl::PSD.offset..ctrl::VS.offset)
        .step_by(32)
        .zip(&drive.power_states)
    {
        id.put(offset, 2, state.centiwatts.into());
        id.put(offset + 3, 1, u64::from(!state.operational) << 1);
        id.put(offset + 4, 4, state.entry_us.into());
        id.put(offset + 8, 4, state.exit_us.into());
    }
    id.apply(ctrl::LAYOUT, &drive.identify)?;
    Ok(id)
}

/// Builds the NVM command set's Identify Controller. Before NVMe 2.0 a test must ask for it.
pub fn nvm_controller(drive: &DriveConfig) -> Result<Option<Page>, String> {
    let mut page = Page::default();
    if let Some(overrides) = &drive.nvm_identify {
        page.apply(ctrl_nvm::LAYOUT, overrides)?;
    }
    let supported = drive.nvm_identify.is_some() || drive.version >= V2_0;
    Ok(supported.then_some(page))
}

/// Returns a Controller List of those of the CNTLIDs that are not below the command's CNTID.
fn controller_list(command: &Command, mut cntlids: Vec<u16>) -> Page {
    cntlids.retain(|&id| u32::from(id) >= command.dw[10] >> 16);
    let mut page = Page::default();
    page.put(0, 2, cntlids.len() as u64);
    for (offset, id) in (2..).step_by(2).zip(cntlids) {
        page.put(offset, 2, id.into());
    }
    page
}

impl Controller {
    /// Whether CAP.CSS says that the controller supports I/O command sets other than NVM.
    fn has_command_sets(&self) -> bool {
        self.drive.cap.css & 0x40 != 0
    }

    /// Checks that the host may use this CNS. This runs at dispatch, so that no fault hides a
    /// violation.
    pub fn check_cns(&mut self, command: &Command) {
        if !command.is_admin(admin::IDENTIFY) {
            return;
        }
        let cns = command.dw[10] as u8;
        let version = self.drive.version;
        let defined = match cns {
            NAMESPACE | CONTROLLER => true,
            ACTIVE_LIST => version >= V1_1,
            DESCRIPTORS => version >= V1_3 || self.has_command_sets(),
            _ => version >= V1_2,
        };
        check!(self, defined, rule 55: "CNS {cns} for version {version:#x}");
        let forbidden = self.drive.quirks.forbidden_cns.contains(&cns);
        check!(self, !forbidden, rule 60: "this drive must not be asked for CNS {cns}");
        let again = cns == CSI_CONTROLLER && self.refused_cns6;
        check!(self, !again, rule 55: "CNS 6 is asked for again after a refusal");
    }

    pub fn identify(&mut self, command: &Command) -> Outcome {
        let nsid = command.nsid();
        let nvme2 = self.drive.version >= V2_0;
        // The top byte of dword 11 is the Command Set Identifier.
        let zoned =
            self.has_command_sets() && command.dw[11] >> 24 == u32::from(zones::COMMAND_SET);
        let (mut page, layout): (Page, Layout) = match command.dw[10] as u8 {
            CSI_NAMESPACE if zoned => (zones::namespace_page(), &[]),
            CSI_CONTROLLER if zoned => (Page::default(), &[]),
            NAMESPACE => (self.namespace_page(nsid, false)?, ns::LAYOUT),
            ALLOCATED_NAMESPACE => (self.namespace_page(nsid, true)?, ns::LAYOUT),
            CONTROLLER => (self.id_ctrl.clone(), ctrl::LAYOUT),
            ACTIVE_LIST => (self.namespace_list(nsid, false)?, &[]),
            ALLOCATED_LIST => (self.namespace_list(nsid, true)?, &[]),
            DESCRIPTORS => (self.descriptors(nsid)?, &[]),
            CSI_NAMESPACE if nvme2 => (Page::default(), &[]),
            CSI_CONTROLLER => match &self.id_ctrl_nvm {
                Some(page) => (page.clone(), ctrl_nvm::LAYOUT),
                None => return fail(status::INVALID_FIELD),
            },
            INDEPENDENT_NAMESPACE if nvme2 => (self.independent_page(nsid), &[]),
            ATTACHED_CONTROLLERS => (
                controller_list(command, self.attached_controllers(nsid)),
                &[],
            ),
            CONTROLLER_LIST => (controller_list(command, self.cntlids()), &[]),
            _ => return fail(status::INVALID_FIELD),
        };
        self.corrupt_data(&mut page.0, layout);
        self.copy_to_host(command, page.0, PAGE)?;
        SUCCESS
    }

    /// Returns Identify Namespace. It is all zeroes for a namespace that is inactive or not ready.
    fn namespace_page(&self, nsid: u32, even_detached: bool) -> CommandResult<Page> {
        if nsid == ALL_NAMESPACES {
            // The broadcast NSID gives the LBA formats of new namespaces: 512 bytes and 4 KiB.
            let mut page = Page::default();
            page.set(ns::NLBAF, 1);
            page.set(ns::LBAF, (9 << 16) | (12 << 48));
            return Ok(page);
        }
        if nsid == 0 || u64::from(nsid) > self.id_ctrl.get(ctrl::NN) {
            return fail(status::INVALID_NAMESPACE);
        }
        let found = self
            .namespaces
            .get(&nsid)
            .filter(|it| it.is_attached(self.cntlid()) || even_detached);
        match found {
            Some(it) if ![0, zones::COMMAND_SET].contains(&it.config.command_set) => {
                fail(status::INVALID_COMMAND_SET)
            }
            Some(it) if it.config.ready => Ok(self.identify_in_ana_state(it)),
            _ => Ok(Page::default()),
        }
    }

    /// Returns the first 1,024 NSIDs above `after`.
    fn namespace_list(&self, after: u32, even_detached: bool) -> CommandResult<Page> {
        if after >= ALL_NAMESPACES - 1 {
            return fail(status::INVALID_NAMESPACE);
        }
        let listed = self.namespaces.range(after + 1..);
        let listed = listed.filter(|(_, it)| it.is_attached(self.cntlid()) || even_detached);
        let mut page = Page::default();
        for (n, (&nsid, _)) in listed.take(1024).enumerate() {
            page.put(4 * n, 4, nsid.into());
        }
        Ok(page)
    }

    /// Returns the Namespace Identification Descriptor list: EUI64, NGUID, UUID and CSI, where set.
    fn descriptors(&mut self, nsid: u32) -> CommandResult<Page> {
        let has_command_sets = self.has_command_sets();
        let namespace = self.active_namespace(nsid)?;
        let uuid = namespace.config.uuid.unwrap_or_default();
        let mut list = Vec::new();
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
            list.extend([4, 1, 0, 0, namespace.config.command_set]);
        }
        list.resize(PAGE as usize, 0);
        Ok(Page(list))
    }

    /// Returns the I/O Command Set Independent Identify Namespace.
    fn independent_page(&mut self, nsid: u32) -> Page {
        let mut page = Page::default();
        if let Ok(namespace) = self.active_namespace(nsid) {
            // The fields are NSFEAT (RMEDIA and VWCNP), NMIC, RESCAP, ANAGRPID, NSATTR and NSTAT.
            let config = &namespace.config;
            let nsfeat =
                (u64::from(config.rotational) << 4) | (u64::from(config.no_write_cache) << 5);
            page.put(0, 1, nsfeat);
            page.put(1, 1, namespace.id.get(ns::NMIC));
            page.put(2, 1, namespace.id.get(ns::RESCAP));
            page.put(4, 4, namespace.id.get(ns::ANAGRPID));
            page.put(8, 1, namespace.id.get(ns::NSATTR));
            page.put(14, 1, config.ready.into());
        }
        page
    }
}
