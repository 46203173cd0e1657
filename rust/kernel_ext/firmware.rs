// SPDX-License-Identifier: GPL-2.0

//! Information about the machine from DMI and ACPI.
//!
//! C headers: [`include/linux/dmi.h`](srctree/include/linux/dmi.h),
//! [`include/linux/acpi.h`](srctree/include/linux/acpi.h)
//!
//! # Examples
//!
//! ```
//! use kernel_ext::{device::RegisteredDevice, firmware::{self, Dmi}};
//!
//! // The examples run under QEMU.
//! assert!(Dmi::SYS_VENDOR.is(c"QEMU"));
//! assert!(!Dmi::PRODUCT_NAME.is(c"QEMU"));
//!
//! // ACPI knows nothing of a faux device.
//! let device = RegisteredDevice::faux(c"example")?;
//! assert!(!firmware::wants_storage_d3(&device));
//! # Ok::<(), Error>(())
//! ```

use crate::{
    bindings,
    device::as_raw, //
};
use kernel::{
    device,
    prelude::*, //
};

/// A field of the DMI tables.
#[derive(Clone, Copy)]
pub struct Dmi(c_int);

impl Dmi {
    /// The maker of the machine.
    pub const SYS_VENDOR: Self = Self(bindings::DMI_SYS_VENDOR);
    /// The name of the machine.
    pub const PRODUCT_NAME: Self = Self(bindings::DMI_PRODUCT_NAME);
    /// The maker of the main board.
    pub const BOARD_VENDOR: Self = Self(bindings::DMI_BOARD_VENDOR);
    /// The name of the main board.
    pub const BOARD_NAME: Self = Self(bindings::DMI_BOARD_NAME);

    /// Returns whether the field equals `text`. Without DMI, this is always false.
    pub fn is(self, text: &CStr) -> bool {
        // SAFETY: The field is one of the constants above, and `text` is a C string.
        unsafe { bindings::dmi_match(self.0, text.as_char_ptr()) }
    }
}

/// Returns whether ACPI asks for a storage device to be put in D3 during system sleep.
pub fn wants_storage_d3(dev: &device::Device) -> bool {
    // SAFETY: The reference keeps the device valid.
    unsafe { bindings::acpi_storage_d3(as_raw(dev)) }
}
