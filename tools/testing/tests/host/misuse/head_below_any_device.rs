// SPDX-License-Identifier: GPL-2.0

//! A reference to a device does not keep it registered, so it cannot be the parent of a head.
//!
//! error: [E0308] mismatched types

use kernel::device::Device;
use kernel_ext::{
    block::multipath::{
        HeadDisk,
        HeadOperations, //
    },
    device::RegisteredDevice,
};

pub fn add(disk: &mut HeadDisk<impl HeadOperations>, parent: &RegisteredDevice) {
    #[cfg(misuse)]
    let parent: &Device = parent;
    disk.add(parent);
}
