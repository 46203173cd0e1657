// SPDX-License-Identifier: GPL-2.0

//! The quirks that follow from a device's PCI ID, from the platform and from the `quirks`
//! parameter.

use super::params;
use kernel::{
    device,
    pci,
    prelude::*, //
};
use kernel_ext::firmware;
use nvme_proto::quirks::{
    DmiField,
    Platform,
    Quirks, //
};

/// Answers the quirk table's questions about the platform that a device is in, from DMI and ACPI.
struct FirmwareTables<'a>(&'a device::Device);

impl Platform for FirmwareTables<'_> {
    fn dmi_matches(&self, field: DmiField, text: &CStr) -> bool {
        let field = match field {
            DmiField::SystemVendor => firmware::Dmi::SYS_VENDOR,
            DmiField::ProductName => firmware::Dmi::PRODUCT_NAME,
            DmiField::BoardVendor => firmware::Dmi::BOARD_VENDOR,
            DmiField::BoardName => firmware::Dmi::BOARD_NAME,
        };
        field.is(text)
    }

    fn wants_power_down(&self) -> bool {
        !params::NOACPI.get() && firmware::wants_storage_d3(self.0)
    }
}

/// Returns the quirks of `function` that are known before the controller has been identified.
pub(crate) fn of(function: &pci::Device) -> Quirks {
    let id = (function.vendor_id().as_raw(), function.device_id());
    params::quirks().apply(
        Quirks::of_device(id, &FirmwareTables(function.as_ref())),
        id,
    )
}
