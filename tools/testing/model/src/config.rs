// SPDX-License-Identifier: GPL-2.0

//! A test's description of the drive, as it arrives on the control channel.
//!
//! The structures mirror those of `lab/model/drive.py`, which documents each field and gives its
//! default.

use serde::Deserialize;

use crate::{faults::Fault, fields::Overrides, random_faults::RandomFaults};

// NVMe versions, as the VS register encodes them.
pub const V1_1: u32 = 0x1_0100;
pub const V1_2: u32 = 0x1_0200;
pub const V1_3: u32 = 0x1_0300;
pub const V2_0: u32 = 0x2_0000;

/// CAP.MPSMAX. It offers pages of up to 64 KiB, so that a driver which takes the largest is caught.
const MPSMAX: u64 = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DriveConfig {
    pub serial: String,
    pub joins: Option<String>,
    /// The file of a namespace is named `{image_prefix}{nsid}.img`.
    pub image_prefix: String,
    pub pci: Pci,
    pub version: u32,
    pub cap: Cap,
    pub crto: u32,
    pub cmb_registers: Option<(u32, u32)>,
    pub identify: Overrides,
    pub nvm_identify: Option<Overrides>,
    pub power_states: Vec<PowerState>,
    pub effects: Vec<(u8, u32)>,
    pub namespaces: Vec<NamespaceConfig>,
    pub submission_queues: u16,
    pub completion_queues: u16,
    pub call_opcodes: Option<(u8, u8)>,
    pub extended_host_ids: bool,
    pub opal_password: Option<String>,
    pub temperatures: Vec<u16>,
    pub saved_keep_alive_ms: u32,
    pub track_write_cache: bool,
    pub obeys_abort: bool,
    pub broken_msi: bool,
    pub start: Start,
    pub removed_at: Option<Transition>,
    pub delays: Delays,
    pub quirks: Quirks,
    pub faults: Vec<Fault>,
    pub random_faults: Option<RandomFaults>,
}

/// Unknown fields are allowed here, because the description also has some that only QEMU uses.
#[derive(Clone, Deserialize)]
pub struct Pci {
    pub vendor: u16,
    pub device: u16,
    pub subsystem_vendor: u16,
    pub subsystem_device: u16,
    pub class_code: u32,
    pub cmb_size: u64,
    pub msix: u16,
    pub msi: u16,
    pub intx: bool,
    pub flr: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cap {
    pub mqes: u16,
    pub weighted_round_robin: bool,
    pub to: u8,
    pub dstrd: u8,
    pub nssrs: bool,
    pub css: u8,
    pub mpsmin: u8,
    pub cmbs: bool,
    pub crms: u8,
}

impl Cap {
    /// Returns the register's value. CAP.CQR is always set, so queues must be contiguous.
    pub fn bits(&self) -> u64 {
        u64::from(self.mqes)
            | (1 << 16)
            | (u64::from(self.weighted_round_robin) << 17)
            | (u64::from(self.to) << 24)
            | (u64::from(self.dstrd & 0xf) << 32)
            | (u64::from(self.nssrs) << 36)
            | (u64::from(self.css) << 37)
            | (u64::from(self.mpsmin & 0xf) << 48)
            | (MPSMAX << 52)
            | (u64::from(self.cmbs) << 57)
            | (u64::from(self.crms & 3) << 59)
    }

    /// Returns the distance between doorbells, in bytes.
    pub fn stride(&self) -> u64 {
        4 << (self.dstrd & 0xf)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PowerState {
    pub centiwatts: u16,
    pub operational: bool,
    pub entry_us: u32,
    pub exit_us: u32,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamespaceConfig {
    pub nsid: u32,
    pub size: u64,
    pub block_size: u32,
    pub identify: Overrides,
    pub uuid: Option<[u8; 16]>,
    pub attached: bool,
    pub private_to: Option<u16>,
    pub no_write_cache: bool,
    pub rotational: bool,
    pub ready: bool,
    pub command_set: u8,
}

/// The state in which the driver finds the controller.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Disabled,
    Enabled,
    /// Enabled, and CSTS.RDY stays set until a function level reset.
    Stuck,
    /// Enabled, and CSTS.RDY stays set even through a function level reset.
    StuckThroughFlr,
    /// Like `StuckThroughFlr`, but clearing CC.EN works once bus mastering is on.
    StuckUntilBusMaster,
    /// CC.EN is set and CSTS.RDY is not. Writes to CC are lost until a function level reset.
    StuckEnabling,
    /// Disabled, with CSTS.NSSRO set.
    AfterSubsystemReset,
}

/// A change of CC.EN.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transition {
    Enable,
    Disable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delays {
    pub ready_ms: u32,
    pub disable_ms: u32,
    pub shutdown_ms: u32,
    pub activation_ms: u32,
}

/// The restrictions that a drive with quirks adds to the specification.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Quirks {
    pub io_sqe_size: u64,
    pub single_vector: bool,
    pub shared_tags: bool,
    pub skip_cid_gen: bool,
    pub delay_before_chk_rdy_ms: u32,
    pub medium_prio_sq: bool,
    pub qdepth_one: bool,
    pub address_bits: u32,
    pub list_alignment: u64,
    pub forbidden_cns: Vec<u8>,
    pub stripe_size: u64,
    pub no_write_zeroes: bool,
    pub deallocate_zeroes: bool,
    pub real_mqes: Option<u16>,
    pub no_apst: bool,
    pub no_deepest_ps: bool,
    pub fixed_thresholds_from: Option<u8>,
}
