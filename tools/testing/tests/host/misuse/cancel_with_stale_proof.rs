// SPDX-License-Identifier: GPL-2.0

//! The proof holds the lock that allowing DMA needs, and ends with it.
//!
//! error: [E0382] borrow of moved value: `off`

use kernel_ext::{
    block::mq::*,
    pci::Binding, //
};

pub fn cancel<T: DmaOperations>(hw: &HwQueue<T>, binding: &Binding) {
    let off = binding.disable();
    hw.stop(&off, |_| {});
    drop(off);
    binding.allow_dma();
    #[cfg(misuse)]
    hw.stop(&off, |_| {});
}
