// SPDX-License-Identifier: GPL-2.0

//! What each hardware queue keeps in order to map its requests.

use super::{
    dma::DmaVec,
    ranges::PageArray,
    state::{
        BothStates,
        INLINE_VECS, //
    },
};
use crate::{
    bindings, block::mq::Operations, dma::Pool, mempool::MemPool, numa::Node, pci::Binding,
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::Arc, //
};

/// The sizes for which a driver's DMA mappings are built. See [`Operations::DMA`].
///
/// A driver whose values are out of range does not compile.
#[derive(Clone, Copy)]
pub struct DmaConfig {
    /// The largest [`Limits::max_segments`](crate::block::Limits::max_segments) that the driver
    /// sets.
    pub max_segments: u16,
    /// The largest [`Limits::max_integrity_segments`](crate::block::Limits::max_integrity_segments)
    /// that the driver sets.
    pub max_integrity_segments: u16,
    /// The size of a small [`Descriptor`](super::Descriptor): a power of two from 8 bytes to a
    /// page.
    pub small_descriptor_bytes: usize,
    /// The size of a large [`Descriptor`](super::Descriptor), in the same range.
    pub large_descriptor_bytes: usize,
}

impl DmaConfig {
    /// The configuration of a driver that does no DMA.
    pub const NONE: Self = Self {
        max_segments: u16::MAX,
        max_integrity_segments: 0,
        small_descriptor_bytes: 0,
        large_descriptor_bytes: 0,
    };

    const fn is_descriptor_size(bytes: usize) -> bool {
        bytes.is_power_of_two() && bytes >= size_of::<u64>() && bytes <= PAGE_SIZE
    }
}

/// Arrays for the mappings that do not fit in a request itself.
///
/// # Invariants
///
/// An element of `pool` has room for `len` values.
pub(super) struct Overflow {
    pub(super) pool: MemPool<DmaVec>,
    pub(super) len: u16,
}

impl Overflow {
    fn new(node: Node, max_segments: u16) -> Result<Self> {
        let len = max_segments.saturating_sub(INLINE_VECS as u16);
        // INVARIANT: This cannot saturate, since the length has 16 bits.
        let pool = MemPool::new(node, size_of::<DmaVec>().saturating_mul(len.into()))?;
        Ok(Self { pool, len })
    }
}

/// The device and the memory pools with which one hardware queue maps its requests.
///
/// # Invariants
///
/// - `dev` is the device of `binding`, and so is bound.
/// - If `direct` is set, a mapping needs no unmapping for as long as `dma_dev_need_sync` is false.
/// - `domain` is null or the device's DMA domain, which cannot change while the device is bound.
/// - The blocks of `small` and `large` have the sizes in `T::DMA`, for the `T` given to `new`. They
///   are at least as large and as aligned as a `u64`.
pub struct Mapper {
    pub(super) dev: *mut bindings::device,
    pub(super) pages: PageArray,
    /// Whether DMA addresses are physical addresses, so that mapping has nothing to do.
    pub(super) is_identity: bool,
    direct: bool,
    /// The address bits below the IOMMU's page size, or zero if there is no IOMMU.
    pub(super) merge_boundary: usize,
    /// The IOMMU's domain, or null unless a batch can share a flush.
    #[cfg(CONFIG_IOMMU_DMA)]
    pub(super) domain: *mut bindings::iommu_domain,
    pub(super) small: Pool,
    pub(super) large: Pool,
    pub(super) data_overflow: Overflow,
    /// A pool of its own, so that one request can take the reserve of both.
    pub(super) metadata_overflow: Overflow,
    pub(super) both_states: MemPool<BothStates>,
    binding: Arc<Binding>,
}

// SAFETY: `dev` is only passed to the DMA API, which any thread may use. The other fields are
// `Send`.
unsafe impl Send for Mapper {}
// SAFETY: `dev` is only passed to the DMA API, which allows concurrent calls. The other fields are
// `Sync`.
unsafe impl Sync for Mapper {}

impl Mapper {
    /// Creates a mapper for driver `T`, with `reserved` large descriptors preallocated on `node`.
    pub(in crate::block::mq) fn new<T: Operations>(
        binding: &Arc<Binding>,
        node: Node,
        reserved: usize,
    ) -> Result<Self> {
        const {
            assert!(
                DmaConfig::is_descriptor_size(T::DMA.small_descriptor_bytes)
                    && DmaConfig::is_descriptor_size(T::DMA.large_descriptor_bytes),
                "a descriptor's size must be a power of two from 8 bytes to a page"
            );
        }
        let dev = binding.raw_device();
        // SAFETY: `binding` keeps the device bound, so its DMA operations are set up.
        let needs_unmap = unsafe { bindings::dma_need_unmap(dev) };
        // SAFETY: `binding` keeps the device bound, so its mask and its bounce buffers are set up.
        let direct = !needs_unmap && unsafe { bindings::dma_max_mapping_size(dev) } == usize::MAX;

        // INVARIANT:
        // - `direct` rules out a translating IOMMU, a device that is not coherent, forced bouncing
        //   and DMA debugging. That leaves an unexpected bounce, which makes `dma_dev_need_sync`
        //   true for good.
        // - The pools are created here with those sizes, and the assertion bounds the descriptors'.
        Ok(Self {
            dev,
            pages: PageArray::new(),
            // SAFETY: `binding` keeps the device bound, so the shim may map a page for it.
            is_identity: direct && unsafe { bindings::dma_is_identity(dev) },
            direct,
            // SAFETY: `binding` keeps the device bound, so its IOMMU does not change.
            merge_boundary: unsafe { bindings::dma_get_merge_boundary(dev) },
            #[cfg(CONFIG_IOMMU_DMA)]
            // SAFETY: `binding` keeps the device bound, so its domain does not change.
            domain: unsafe { bindings::coherent_dma_domain(binding.as_raw()) },
            small: Pool::new(
                binding,
                node,
                T::DMA.small_descriptor_bytes,
                reserved.min(1),
            )?,
            large: Pool::new(binding, node, T::DMA.large_descriptor_bytes, reserved)?,
            data_overflow: Overflow::new(node, T::DMA.max_segments)?,
            metadata_overflow: Overflow::new(node, T::DMA.max_integrity_segments)?,
            both_states: MemPool::new(node, size_of::<BothStates>())?,
            binding: binding.clone(),
        })
    }

    pub(in crate::block::mq) fn binding(&self) -> &Binding {
        &self.binding
    }

    /// Returns whether no mapping that has been made so far needs to be unmapped.
    #[inline(always)]
    pub(in crate::block::mq) fn needs_no_unmap(&self) -> bool {
        // SAFETY: By the type invariants the device is bound, and so valid.
        self.is_identity || (self.direct && !unsafe { bindings::dma_dev_need_sync(self.dev) })
    }

    /// Returns whether linked ranges can be unmapped by [`super::gather`].
    #[cfg(CONFIG_IOMMU_DMA)]
    #[inline(always)]
    pub(in crate::block::mq) fn can_gather(&self) -> bool {
        !self.domain.is_null()
    }

    /// Returns whether even one segment is better linked, so that it can share a flush.
    #[inline(always)]
    pub(super) fn prefers_iova(&self) -> bool {
        #[cfg(CONFIG_IOMMU_DMA)]
        if self.can_gather() {
            let offset = core::mem::offset_of!(bindings::iommu_domain, type_);
            // SAFETY: The domain is not null, so by the type invariants it is valid. The read is
            // volatile, because sysfs can make a strict domain lazy at any time.
            let kind: c_uint = unsafe {
                self.domain
                    .wrapping_byte_add(offset)
                    .cast::<c_uint>()
                    .read_volatile()
            };
            return kind == bindings::IOMMU_DOMAIN_DMA;
        }
        false
    }
}
