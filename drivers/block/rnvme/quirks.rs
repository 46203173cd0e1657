// SPDX-License-Identifier: GPL-2.0

//! The quirks that are known before a drive has been touched.

use crate::params;
use kernel::{
    device,
    pci,
    prelude::*, //
};
use kernel_ext::firmware;
use nvme_proto::quirks::{
    Dmi,
    Machine,
    Quirks, //
};

/// The machine around a device.
struct Around<'a>(&'a device::Device);

impl Machine for Around<'_> {
    fn has(&self, field: Dmi, text: &CStr) -> bool {
        let field = match field {
            Dmi::SystemVendor => firmware::Dmi::SYS_VENDOR,
            Dmi::ProductName => firmware::Dmi::PRODUCT_NAME,
            Dmi::BoardVendor => firmware::Dmi::BOARD_VENDOR,
            Dmi::BoardName => firmware::Dmi::BOARD_NAME,
        };
        field.is(text)
    }

    fn wants_power_down(&self) -> bool {
        !params::NOACPI.get() && firmware::wants_storage_d3(self.0)
    }
}

pub(crate) fn of(function: &pci::Device) -> Quirks {
    let id = (function.vendor_id().as_raw(), function.device_id());
    params::quirks().apply(Quirks::of_device(id, &Around(function.as_ref())), id)
}
