// SPDX-License-Identifier: GPL-2.0

//! Cancelling the requests in flight needs a `DmaOff`.
//!
//! error: [E0308] mismatched types

use kernel_ext::{
    block::mq::*,
    pci::Binding, //
};

pub fn cancel<T: DmaOperations>(hw: &HwQueue<T>, binding: &Binding) {
    let off = binding.disable();
    #[cfg(misuse)]
    let off = binding.enable();
    hw.stop(&off, |_| {}, |_| {});
}
