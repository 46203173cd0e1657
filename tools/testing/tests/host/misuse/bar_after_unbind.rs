// SPDX-License-Identifier: GPL-2.0

//! The BAR cannot be accessed once the binding has been dropped.
//!
//! error: [E0505] cannot move out of `binding` because it is borrowed

use kernel::{
    io::Io,
    sync::Arc, //
};
use kernel_ext::pci::Binding;

pub fn unbind(binding: Arc<Binding>) {
    let Ok(bar) = binding.bar() else { return };
    drop(binding);
    #[cfg(misuse)]
    bar.try_read32(0);
}
