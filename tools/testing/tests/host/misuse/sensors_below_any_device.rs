// SPDX-License-Identifier: GPL-2.0

//! A reference to a device does not keep it registered, so it cannot be the parent of sensors.
//!
//! error: [E0308] mismatched types

use kernel::device::Device;
use kernel_ext::{
    device::RegisteredDevice,
    hwmon, //
};

pub fn add(sensors: impl hwmon::Sensors, parent: &RegisteredDevice) {
    #[cfg(misuse)]
    let parent: &Device = parent;
    hwmon::Registration::new(parent, c"child", sensors);
}
