// SPDX-License-Identifier: GPL-2.0

//! Single mappings with the DMA API.

use super::{
    ranges::PhysRange,
    Mapper, //
};
use crate::{
    bindings,
    compat,
    dma::Segment, //
};

/// One DMA mapping. It is packed, because every request of every queue has room for two.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct DmaVec {
    pub(super) address: bindings::dma_addr_t,
    pub(super) len: u32,
}

impl DmaVec {
    #[inline(always)]
    pub(super) fn segment(self) -> Segment {
        Segment {
            address: crate::dma::widen(self.address),
            len: self.len,
        }
    }
}

/// Returns the DMA attributes for peer-to-peer memory, or for host memory.
#[inline(always)]
pub(super) fn attributes(is_mmio: bool) -> usize {
    if is_mmio {
        bindings::DMA_ATTR_MMIO as usize
    } else {
        0
    }
}

/// The device and the direction with which the buffers of one command are mapped.
#[derive(Clone, Copy)]
pub(super) struct Dma<'a> {
    pub(super) mapper: &'a Mapper,
    pub(super) is_write: bool,
}

impl Dma<'_> {
    #[inline(always)]
    pub(super) fn direction(self) -> bindings::dma_data_direction {
        if self.is_write {
            compat::DMA_TO_DEVICE
        } else {
            compat::DMA_FROM_DEVICE
        }
    }

    /// Maps `range`, or returns `None` if the DMA layer cannot.
    #[inline(always)]
    pub(super) fn map(self, range: PhysRange<'_>) -> Option<DmaVec> {
        let (dev, phys, len) = (self.mapper.dev, range.phys(), range.len());
        // SAFETY: A mapper keeps its device bound. A `PhysRange` is allocated host memory, which
        // needs no attributes.
        let address =
            unsafe { bindings::dma_map_phys(dev, phys, len as usize, self.direction(), 0) };
        // SAFETY: A mapper keeps its device bound, and the address was just returned for it.
        let failed = unsafe { bindings::dma_mapping_error(dev, address) } != 0;
        (!failed).then_some(DmaVec { address, len })
    }

    /// # Safety
    ///
    /// `vec` must be a live mapping with this device and direction, of memory that is still
    /// allocated. `attrs` must suit that memory. The device must not use the mapping again.
    #[inline(always)]
    pub(super) unsafe fn unmap(self, vec: DmaVec, attrs: usize) {
        let (dev, len) = (self.mapper.dev, vec.len as usize);
        // SAFETY: The caller gives up a live mapping, which was made with these values.
        unsafe { bindings::dma_unmap_phys(dev, vec.address, len, self.direction(), attrs) }
    }
}
