// SPDX-License-Identifier: GPL-2.0

//! A `DmaOff` must be dropped before DMA is allowed again, and cannot be used afterwards.
//!
//! error: [E0382] borrow of moved value: `off`

use kernel_ext::{
    block::mq::*,
    pci::*, //
};

pub fn cancel<T: DmaOperations>(hw: &HwQueue<T>, binding: &Binding) {
    let off = binding.disable();
    hw.stop(&off, |_| {}, |_| {});
    drop(off);
    DmaAllowed::after_reset(binding).map(DmaAllowed::set_master);
    #[cfg(misuse)]
    hw.stop(&off, |_| {}, |_| {});
}
