// SPDX-License-Identifier: GPL-2.0

//! A `DmaOff` can only be made by disabling the device.
//!
//! error: [E0451] of struct `DmaOff` is private

use kernel_ext::{
    block::mq::*,
    pci::{
        Binding,
        DmaOff, //
    },
};

pub fn cancel<T: DmaOperations>(hw: &HwQueue<T>, binding: &Binding, other: &Binding) {
    let off = other.disable();
    #[cfg(misuse)]
    let off = DmaOff { binding, ..off };
    hw.stop(&off, |_| {}, |_| {});
}
