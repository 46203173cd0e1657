// SPDX-License-Identifier: GPL-2.0

//! NVM Express over PCI, in safe Rust.
//!
//! - [`pci`] binds to drives and passes on what the bus asks for.
//! - [`controller`] is a drive's life cycle. Open files keep it alive after the drive is gone.
//! - [`hardware`] owns what is tied to the device: registers, interrupts and [`queue`] pairs.
//! - [`io`] turns requests into commands and completions into results.
//! - [`admin`] sends the driver's own commands, and [`namespace`] is what a disk stands for.
//! - [`passthrough`] serves ioctls and io_uring, and [`subsystem`] settles names and identifiers.
//! - [`diagnostics`] and [`faults`] are for finding out what is wrong, and for making it so.
//!
//! # Lock order
//!
//! 1. The device lock, which the bus holds around each call into [`pci`].
//! 2. `Controller::unfinished`, then `Controller::disks`, held throughout a scan or a Format, which
//!    takes its tag afterwards. Or else `Controller::devices`. Reset and timeouts take none of them.
//! 3. `Controller::tolerance` or `Hardware::host_memory`, held around an admin command. A bring-up
//!    takes each before it enables, so whoever has seen `Live` under one cannot disturb it.
//! 4. The registry of subsystems, or `Hardware::engine`, whose holder waits only with a deadline.
//! 5. A queue's submit lock, then its reap lock.
//! 6. The controller's spinlocks, none of which nests in another.

#![forbid(unsafe_code)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod admin;
mod controller;
mod diagnostics;
#[cfg_attr(not(CONFIG_FAULT_INJECTION_DEBUG_FS), path = "no_faults.rs")]
mod faults;
mod hardware;
mod io;
mod log;
mod namespace;
mod params;
mod passthrough;
mod pci;
mod queue;
mod quirks;
mod shared;
mod subsystem;

use kernel::{
    pci::{
        Class,
        ClassMask,
        DeviceId,
        Vendor, //
    },
    prelude::*,
    ModuleMetadata, //
};
use kernel_ext::pci::Registration;
#[cfg(MODULE)]
use kernel_ext::stand_in;

module! {
    type: Rnvme,
    name: "rnvme",
    description: "NVM Express PCI driver in Rust",
    license: "GPL v2",
}

// The table takes the module's name from the file that it is in.
kernel::pci_device_table!(
    PCI_TABLE,
    (),
    [
        // These report another class.
        (DeviceId::from_id(Vendor::APPLE, 0x2001), ()),
        (DeviceId::from_id(Vendor::APPLE, 0x2003), ()),
        (DeviceId::from_id(Vendor::APPLE, 0x2005), ()),
        (
            DeviceId::from_class(Class::STORAGE_EXPRESS.as_raw(), ClassMask::Full.as_raw()),
            ()
        ),
    ]
);

struct Rnvme {
    /// `None` if it is the stand-in for `nvme` that registers the driver.
    _driver: Option<Pin<KBox<Registration<pci::Drive>>>>,
}

impl kernel::Module for Rnvme {
    fn init(module: &'static ThisModule) -> Result<Self> {
        #[cfg(MODULE)]
        if params::AS_NVME.get() {
            stand_in::offer::<pci::Drive>();
            return Ok(Self { _driver: None });
        }
        let driver = Registration::new(Self::NAME, module, shared::Shared::new()?);
        Ok(Self {
            _driver: Some(KBox::pin_init(driver, GFP_KERNEL)?),
        })
    }
}

#[cfg(MODULE)]
impl stand_in::Driver for pci::Drive {
    const NAME: &'static CStr = c"nvme";

    fn shared() -> Result<Self::Shared> {
        shared::Shared::new()
    }
}
