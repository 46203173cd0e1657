// SPDX-License-Identifier: GPL-2.0

//! A reference to a device does not keep it registered, so it cannot be the parent of a disk.
//!
//! error: [E0308] mismatched types

use kernel::{
    device::Device,
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::{
        mq::TagSet,
        DiskConfig,
        GenDisk,
        MqDiskOperations, //
    },
    device::RegisteredDevice,
};

pub fn add<T: MqDiskOperations>(
    set: &Arc<TagSet<T::Driver>>,
    config: &DiskConfig,
    data: Arc<T>,
    parent: &RegisteredDevice,
) {
    #[cfg(misuse)]
    let parent: &Device = parent;
    GenDisk::add(set, parent, fmt!("child"), config, 1000, data, &[]);
}
