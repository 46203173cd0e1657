// SPDX-License-Identifier: GPL-2.0

//! Memory that a device shares.
//!
//! C header: [`include/linux/dma-mapping.h`](srctree/include/linux/dma-mapping.h)

mod array;
mod loan;
mod pool;

pub use array::{
    Array,
    Word, //
};
pub use loan::Loan;
pub(crate) use pool::{
    Block,
    Pool, //
};

/// A run of memory as a device addresses it.
#[derive(Clone, Copy)]
pub struct Segment {
    /// Where it starts on the bus.
    pub address: u64,
    /// Its length in bytes.
    pub len: u32,
}

/// Widens a bus address, which has 32 bits in some configurations.
#[inline(always)]
#[allow(clippy::useless_conversion)]
pub(crate) fn widen(address: kernel::dma::DmaAddress) -> u64 {
    address.into()
}
