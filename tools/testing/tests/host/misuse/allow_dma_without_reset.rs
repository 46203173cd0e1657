// SPDX-License-Identifier: GPL-2.0

//! A `DmaAllowed` can only be made by looking at the device.
//!
//! error: [E0451] DmaAllowed` is private

use kernel_ext::pci::*;

pub fn enable(binding: &Binding, other: &Binding) {
    if let Some(allowed) = DmaAllowed::after_reset(other) {
        #[cfg(misuse)]
        let allowed = DmaAllowed { binding, ..allowed };
        allowed.set_master();
    }
}
