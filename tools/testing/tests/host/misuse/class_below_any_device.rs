// SPDX-License-Identifier: GPL-2.0

//! A reference to a device does not keep it registered, so it cannot be the parent of another.
//!
//! error: [E0308] mismatched types

use kernel::{
    device::Device,
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    class,
    device::RegisteredDevice, //
};

pub fn add(class: &Arc<class::Registration>, parent: &RegisteredDevice) {
    #[cfg(misuse)]
    let parent: &Device = parent;
    class::Device::new(class, Some(parent), fmt!("child"), None, (), &[]);
}
