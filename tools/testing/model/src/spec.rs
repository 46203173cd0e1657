// SPDX-License-Identifier: GPL-2.0

//! What a test chooses about the drive. `lab/model/drive.py` has the defaults and the meanings.

use serde::Deserialize;

use crate::{chaos::RandomFaults, faults::Fault, fields::Overrides};

pub const V1_1: u32 = 0x1_0100;
pub const V1_2: u32 = 0x1_0200;
pub const V1_3: u32 = 0x1_0300;
pub const V2_0: u32 = 0x2_0000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    pub serial: String,
    /// A namespace's file is this, its NSID and `.img`.
    pub image_prefix: String,
    pub pci: Pci,
    pub version: u32,
    pub cap: Cap,
    pub crto: u32,
    pub identify: Overrides,
    pub nvm_identify: Option<Overrides>,
    pub power_states: Vec<PowerState>,
    pub effects: Vec<(u8, u32)>,
    pub namespaces: Vec<NamespaceSpec>,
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

#[derive(Clone, Deserialize)]
pub struct Pci {
    pub vendor: u16,
    pub device: u16,
    pub subsystem_vendor: u16,
    pub subsystem_device: u16,
    pub class_code: u32,
    pub bar_size: u64,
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
    pub mpsmax: u8,
    pub cmbs: bool,
    pub crms: u8,
}

impl Cap {
    /// The register. Queues must be contiguous.
    pub fn bits(&self) -> u64 {
        u64::from(self.mqes)
            | (1 << 16)
            | (u64::from(self.weighted_round_robin) << 17)
            | (u64::from(self.to) << 24)
            | (u64::from(self.dstrd & 0xf) << 32)
            | (u64::from(self.nssrs) << 36)
            | (u64::from(self.css) << 37)
            | (u64::from(self.mpsmin & 0xf) << 48)
            | (u64::from(self.mpsmax & 0xf) << 52)
            | (u64::from(self.cmbs) << 57)
            | (u64::from(self.crms & 3) << 59)
    }

    /// The distance between doorbells, in bytes.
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
pub struct NamespaceSpec {
    pub nsid: u32,
    pub size: u64,
    pub block_size: u32,
    pub identify: Overrides,
    pub uuid: Option<[u8; 16]>,
    pub attached: bool,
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
    /// Enabled, and RDY stays set until a function level reset.
    Stuck,
    /// Not even that helps.
    StuckThroughFlr,
    /// Like `StuckThroughFlr`, but it stops once it may master the bus.
    StuckUntilBusMaster,
    AfterSubsystemReset,
}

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

/// What a quirky drive needs beyond the specification.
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
    pub max_exit_us: u32,
    pub fixed_thresholds_from: Option<u8>,
}
