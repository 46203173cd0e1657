// SPDX-License-Identifier: GPL-2.0

//! What a namespace's format means for its disk and for its commands.

use kernel::prelude::*;
use kernel_ext::block::{
    DiskConfig,
    Limits, //
};
use nvme_proto::{
    block::BlockSize,
    identify::{
        ControllerInfo,
        Layout,
        NamespaceInfo,
        Unsupported, //
    },
    limits::{
        HostLimits,
        QueueLimits, //
    },
};

/// What it takes to make a command for a namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct IoFormat {
    pub(crate) block_size: BlockSize,
    pub(crate) has_sgls: bool,
    pub(crate) deallocates_to_zeroes: bool,
    /// Whether a discard takes the place of Write Zeroes.
    pub(crate) zeroes_by_discard: bool,
}

impl IoFormat {
    /// Not a format, as no block has a size of 2^0.
    pub(super) const RETIRED: u32 = 1 << 31;

    pub(super) const SGLS: u32 = 1 << 8;
    const DEALLOCATES: u32 = 1 << 9;
    const DISCARDS: u32 = 1 << 10;

    fn pack(self) -> u32 {
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        u32::from(self.block_size.shift())
            | flag(self.has_sgls, Self::SGLS)
            | flag(self.deallocates_to_zeroes, Self::DEALLOCATES)
            | flag(self.zeroes_by_discard, Self::DISCARDS)
    }

    #[inline(always)]
    pub(super) fn unpack(word: u32) -> Option<Self> {
        Some(Self {
            block_size: BlockSize::from_shift(word as u8)?,
            has_sgls: word & Self::SGLS != 0,
            deallocates_to_zeroes: word & Self::DEALLOCATES != 0,
            zeroes_by_discard: word & Self::DISCARDS != 0,
        })
    }
}

/// All that a scan can change about a disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub(crate) config: DiskConfig,
    pub(crate) layout: Layout,
    has_sgls: bool,
    /// An error leaves the disk with a size of zero.
    pub(crate) format: Result<IoFormat, Unsupported>,
}

impl Shape {
    pub(crate) fn new(
        controller: &ControllerInfo,
        namespace: &NamespaceInfo,
        host: &HostLimits,
    ) -> Result<Self> {
        let usable = QueueLimits::namespace(controller, namespace, host)
            .and_then(|limits| Ok((limits, namespace.format?)));
        let (limits, sectors) = match usable {
            Ok((limits, format)) => (limits, format.sectors),
            Err(_) => (
                QueueLimits::passthrough(controller, host).map_err(|_| EINVAL)?,
                0,
            ),
        };
        Ok(Self {
            config: DiskConfig {
                limits: block_limits(&limits),
                sectors,
                read_only: namespace.attributes.read_only,
            },
            layout: namespace.layout,
            has_sgls: controller.has_sgls,
            format: usable.map(|(_, format)| IoFormat {
                block_size: format.block_size,
                has_sgls: controller.has_sgls,
                deallocates_to_zeroes: format.deallocates_to_zeroes,
                zeroes_by_discard: controller.zeroes_by_deallocating(),
            }),
        })
    }

    pub(super) fn packed_format(&self) -> u32 {
        let for_passthrough = if self.has_sgls { IoFormat::SGLS } else { 0 };
        self.format.map_or(for_passthrough, IoFormat::pack)
    }
}

pub(crate) fn block_limits(limits: &QueueLimits) -> Limits {
    Limits {
        max_hw_sectors: limits.max_hw_sectors,
        max_segments: limits.max_segments,
        virt_boundary_mask: limits.virt_boundary_mask,
        dma_alignment: limits.dma_alignment,
        logical_block_size: limits.logical_block_size,
        physical_block_size: limits.physical_block_size,
        io_min: limits.io_min,
        io_opt: limits.io_opt,
        chunk_sectors: limits.chunk_sectors,
        atomic_write_hw_max: limits.atomic_write_hw_max,
        atomic_write_hw_boundary: limits.atomic_write_hw_boundary,
        max_hw_discard_sectors: limits.max_hw_discard_sectors,
        max_discard_segments: limits.max_discard_segments,
        discard_granularity: limits.discard_granularity,
        max_write_zeroes_sectors: limits.max_write_zeroes_sectors,
        max_hw_wzeroes_unmap_sectors: limits.max_hw_wzeroes_unmap_sectors,
        write_cache: limits.write_cache,
        fua: limits.write_cache,
        rotational: limits.rotational,
    }
}
