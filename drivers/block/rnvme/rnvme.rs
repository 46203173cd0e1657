// SPDX-License-Identifier: GPL-2.0

//! NVM Express over PCI, in safe Rust.
//!
//! This file is the module and its PCI driver. `Documentation/architecture.rst` explains how the
//! driver works, and gives the lock order.
//!
//! # Layers
//!
//! Each layer imports only from those that are listed below it, and a test holds it to that.
//!
//! - [`devices`]: a controller's node in `/dev`, and its files in sysfs, hwmon and debugfs.
//! - [`controller`]: the life cycle, with probe, reset, timeouts, suspend and removal.
//! - [`scan`]: a controller's disks, and the scans that keep them up to date.
//! - [`shared`]: the device classes and workqueues of the whole driver.
//! - [`registry`]: the table of subsystems, and the devices of their heads.
//! - [`generic`]: the generic nodes.
//! - [`head`]: the one disk in front of the paths to a namespace.
//! - [`namespace`]: a namespace as open files see it.
//! - [`passthrough`]: commands from user space.
//! - [`hardware`]: registers, interrupts, and the creation and deletion of queues.
//! - [`features`]: APST, Keep Alive, Opal and other features that need only admin commands.
//! - [`admin`]: the driver's own synchronous commands.
//! - [`io`]: the I/O path, from a request to a command and from a completion to its end.
//! - [`queue`]: submission and completion queues.
//! - [`format`](mod@format): a namespace's format, as plain data.
//! - [`common`]: the names, settings and state of a controller.
//! - [`subsystem`]: NVM subsystems, and the identities of their namespaces.
//! - [`base`]: module parameters and small helpers.

#![forbid(unsafe_code)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod admin;
mod base;
mod common;
mod controller;
mod devices;
mod features;
mod format;
mod generic;
mod hardware;
mod head;
mod io;
mod namespace;
mod passthrough;
mod queue;
mod registry;
mod scan;
mod shared;
mod subsystem;

use base::{
    params,
    quirks, //
};
use controller::{
    pause,
    suspend,
    BoundController,
    Controller, //
};
use devices::{
    ControllerDevices,
    ControllerNode, //
};
use kernel::{
    dma::DmaMask,
    pci::{
        self,
        Class,
        ClassMask,
        DeviceId,
        IdTable,
        Vendor, //
    },
    prelude::*,
    sync::Arc,
    ModuleMetadata, //
};
use kernel_ext::pci::{
    Binding,
    ChannelState,
    DmaLimits,
    Driver,
    RecoveryAction,
    RegisterBits,
    Registration,
    SleepState, //
};
#[cfg(MODULE)]
use kernel_ext::{
    module_param::Param,
    stand_in, //
};
use nvme_proto::{
    lifecycle::ResetCause,
    quirks::Quirks,
    regs::{
        self,
        Cc,
        Csts, //
    },
};
use shared::{
    NamesGuard,
    NodeClass,
    Shared, //
};

module! {
    type: Rnvme,
    name: "rnvme",
    description: "NVM Express PCI driver in Rust",
    license: "GPL v2",
}

// The table's symbol is named after the Rust module that it is in, so it has to be in this file.
kernel_ext::pci_device_table!(
    PCI_TABLE,
    [
        // These controllers do not report the NVMe class code.
        DeviceId::from_id(Vendor::APPLE, 0x2001),
        DeviceId::from_id(Vendor::APPLE, 0x2003),
        DeviceId::from_id(Vendor::APPLE, 0x2005),
        DeviceId::from_class(Class::STORAGE_EXPRESS.as_raw(), ClassMask::Full.as_raw()),
    ]
);

struct Rnvme {
    /// `None` with `as_nvme`, where the stand-in module for `nvme` registers the driver instead.
    _driver: Option<Pin<KBox<Registration<NvmePci>>>>,
}

impl kernel::Module for Rnvme {
    fn init(module: &'static ThisModule) -> Result<Self> {
        require_matching_kernel()?;
        #[cfg(MODULE)]
        if params::AS_NVME.get() {
            stand_in::offer::<NvmePci>()?;
            return Ok(Self { _driver: None });
        }
        let driver = Registration::new(Self::NAME, module, DriverData::new()?);
        Ok(Self {
            _driver: Some(KBox::pin_init(driver, GFP_KERNEL)?),
        })
    }
}

/// Refuses to run on another build of the kernel, in which any structure may have another layout.
/// The module loader compares only the release.
fn require_matching_kernel() -> Result {
    let compiled = kernel_ext::module::compiled_uts_version();
    if compiled != kernel_ext::module::running_uts_version() {
        pr_err!("built for another build of this kernel, {compiled:?}; run 'rnvmectl explain'\n");
        return Err(ENOEXEC);
    }
    Ok(())
}

/// What exists for as long as the PCI driver is registered.
struct DriverData {
    /// This is dropped first, because `shared` holds the right to the class's name.
    controller_class: NodeClass<ControllerNode>,
    shared: Arc<Shared>,
}

impl DriverData {
    fn new() -> Result<Self> {
        let guard = NamesGuard::new()?;
        // As in the C driver, the controllers get their major number before the generic nodes.
        Ok(Self {
            controller_class: NodeClass::new(&guard.names.controller)?,
            shared: Shared::new(&guard)?,
        })
    }
}

/// The driver's data for one bound PCI function.
struct NvmePci {
    bound: BoundController,
    _devices: ControllerDevices,
}

impl NvmePci {
    fn controller(&self) -> &Arc<Controller> {
        &self.bound.controller
    }
}

impl Driver for NvmePci {
    type Shared = DriverData;

    const ID_TABLE: IdTable<()> = &PCI_TABLE;

    const BAR: u8 = 0;

    const ZERO_AFTER_RESET: &'static [RegisterBits] = &[
        RegisterBits {
            offset: regs::CC,
            mask: Cc::EN,
        },
        RegisterBits {
            offset: regs::CSTS,
            mask: Csts::RDY,
        },
    ];

    const ALLOWS_VIRTUAL_FUNCTIONS: bool = true;

    fn needs_override() -> bool {
        // Under the name `nvme`, no C driver is there to take the other drives.
        params::BESIDE.get() && !params::AS_NVME.get()
    }

    fn dma_limits(function: &pci::Device) -> DmaLimits {
        let has_48_bits = quirks::of(function).contains(Quirks::DMA_ADDRESS_BITS_48);
        DmaLimits {
            mask: if has_48_bits {
                DmaMask::new::<48>()
            } else {
                DmaMask::new::<64>()
            },
            // A bounce buffer must keep the offset within the page, on which PRPs rely.
            min_align_mask: nvme_proto::PAGE_SIZE - 1,
        }
    }

    fn bar_is_not_memory(function: &pci::Device) {
        dev_err!(function.as_ref(), "its first BAR is not memory\n");
    }

    fn probe(data: &DriverData, binding: Arc<Binding>) -> Result<Self> {
        let controller = Controller::new(&data.shared, &binding)?;
        // The devices come first, because the disks are their children.
        let parent = binding.clone().into();
        let devices = ControllerDevices::new(&data.controller_class, &controller, &parent)?;
        Ok(Self {
            bound: BoundController::probe(&controller, binding)?,
            _devices: devices,
        })
    }

    fn unbind(&self) {
        self.bound.remove();
    }

    fn shutdown(&self) {
        pause::for_power_off(self.controller());
    }

    fn suspend(&self, sleep: SleepState) {
        suspend::suspend(self.controller(), sleep);
    }

    fn resume(&self, sleep: SleepState) {
        suspend::resume(self.controller(), sleep);
    }

    fn reset_prepare(&self) {
        pause::for_pci_reset(self.controller());
    }

    fn reset_done(&self) {
        pause::resume(self.controller(), ResetCause::PciReset);
        self.controller().wait_for_reset();
    }

    fn error_detected(&self, channel: ChannelState) -> RecoveryAction {
        match channel {
            ChannelState::Normal => RecoveryAction::Continue,
            ChannelState::Frozen if pause::for_pci_error(self.controller()) => {
                RecoveryAction::Reset
            }
            ChannelState::Frozen | ChannelState::Failed => {
                self.controller().mark_dead();
                RecoveryAction::Disconnect
            }
        }
    }

    fn slot_reset(&self) {
        // The controller may still be live, if it was another function that asked for the reset.
        pause::for_pci_error(self.controller());
        if let Some(hardware) = self.controller().hardware.get() {
            hardware.binding.restore_state();
        }
    }

    fn error_resume(&self) {
        pause::resume(self.controller(), ResetCause::PciError);
        self.controller().wait_for_reset();
    }
}

#[cfg(MODULE)]
impl stand_in::Driver for NvmePci {
    const NAME: &'static CStr = c"nvme";

    fn params() -> impl Iterator<Item = &'static Param> {
        Iterator::chain(params::PARAMS.iter(), base::faults::PARAMS).copied()
    }

    fn shared() -> Result<DriverData> {
        DriverData::new()
    }
}
