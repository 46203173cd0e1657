// SPDX-License-Identifier: GPL-2.0

//! Memory for DMA.
//!
//! C header: [`include/linux/dma-mapping.h`](srctree/include/linux/dma-mapping.h)
//!
//! # Examples
//!
//! A device copies the first entry of an array to the second.
//!
//! ```
//! use kernel_ext::{dma::{self, SharedArray}, pci::DmaAllowed};
//!
//! # let function = examples::Function::edu()?;
//! # let binding = function.binding();
//! binding.enable()?;
//! DmaAllowed::without_reset(binding).ok_or(EBUSY)?.set_master();
//! let array = SharedArray::<u64, 1>::new(binding, binding.node(), 2)?;
//! array.entries()[0][0].set(42);
//!
//! examples::edu::copy(binding, array.address(), array.address() + 8, 8)?;
//! dma::read_barrier();
//! assert_eq!(array.entries()[1][0].get(), 42);
//! # Ok::<(), Error>(())
//! ```

mod array;
mod handle;
mod pool;
mod word;

pub use array::SharedArray;
pub use handle::CoherentHandle;
pub(crate) use pool::{
    BlockList,
    Pool, //
};
pub use word::{
    read_barrier,
    Word, //
};

/// A range of memory that is contiguous for a device.
#[derive(Clone, Copy)]
pub struct Segment {
    /// The DMA address of the first byte.
    pub address: u64,
    /// The length in bytes.
    pub len: u32,
}

/// Converts a `dma_addr_t`, which has only 32 bits in some configurations.
#[inline(always)]
#[allow(clippy::useless_conversion)]
pub(crate) fn widen(address: kernel::dma::DmaAddress) -> u64 {
    address.into()
}
