// SPDX-License-Identifier: GPL-2.0

//! Tests of `kernel_ext` as a program on the host, linked with the real `kernel` crate.
//!
//! Only C is replaced: by [`c`] and by the crate `smp`. `proofs/host_kernel.py` builds the program.

#![feature(arbitrary_self_types, used_with_arg)]

#[path = "../../../../rust/kernel_ext/bindings.rs"]
mod bindings;
mod c;
mod drive;
mod driver;
mod machine;
mod multipath;
#[path = "../../../../drivers/block/rnvme"]
#[allow(dead_code, unused_imports)]
mod rnvme {
    pub(crate) mod queue;
}

mod tests {
    mod interleavings;
    mod memory;
    mod paths;
}

use multipath::rnvme::*;
