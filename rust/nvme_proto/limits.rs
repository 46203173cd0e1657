// SPDX-License-Identifier: GPL-2.0

//! The queue limits that the driver gives to the block layer.
//!
//! The limits are visible in sysfs and file systems choose their layout by them, so they match the
//! C driver's. Where a drive reports a value that the block layer would reject, or that would
//! overflow a field of a command, it is reduced to one that works.

use crate::{
    block::LbaRange,
    command::DsmRange,
    data::{
        sgl,
        MAX_TRANSFER, //
    },
    identify::{
        BlockFormat,
        ControllerInfo,
        NamespaceInfo,
        Unsupported, //
    },
    protection::Metadata,
    quirks::Quirks,
    PAGE_SHIFT,
    PAGE_SIZE,
    SECTOR_SHIFT, //
};

/// The limits and optional features of the host's kernel and DMA layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostLimits {
    /// The longest DMA mapping to make, in bytes: `dma_opt_mapping_size()`, which never exceeds
    /// `dma_max_mapping_size()`.
    pub dma_mapping_size: usize,
    /// The host's page size in bytes.
    pub page_size: u32,
    /// The largest logical block that the block layer takes, in bytes: `BLK_MAX_BLOCK_SIZE`.
    pub max_block_size: u32,
    /// Whether the block layer supports zoned disks.
    pub has_zones: bool,
    /// Whether the block layer supports integrity metadata.
    pub has_metadata: bool,
    /// Whether protection information is used even if it is at the end of the metadata.
    pub has_protection_offsets: bool,
    /// Whether the DMA layer can map peer-to-peer memory for the controller.
    pub has_peer_to_peer: bool,
}

impl HostLimits {
    /// Returns the metadata of `format`. Protection information that this host does not use is left
    /// out, so that it is treated as opaque metadata.
    pub fn metadata(&self, format: &BlockFormat) -> Option<Metadata> {
        let mut metadata = format.metadata?;
        if metadata.protection_is_last && !self.has_protection_offsets {
            metadata.protection = None;
        }
        Some(metadata)
    }
}

/// The limits of a zoned disk. The zone size is in [`QueueLimits::chunk_sectors`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZoneLimits {
    /// How many zones may be open, or zero if there is no limit.
    pub max_open: u32,
    /// How many zones may be active, or zero if there is no limit.
    pub max_active: u32,
    /// The largest Zone Append.
    pub max_append_sectors: u32,
}

impl ZoneLimits {
    /// The largest number of zones that a disk may have.
    pub const MAX_ZONES: u64 = 1 << 22;
    /// The cap on the open and active limits. The block layer reserves memory for each zone that
    /// may be open or active.
    pub const MAX_ACTIVE: u32 = 1 << 16;
}

/// The fields of a `struct queue_limits` that the driver sets. Those that are plain numbers have
/// the same names there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueLimits {
    /// The largest transfer.
    pub max_hw_sectors: u32,
    /// The largest number of segments in a transfer.
    pub max_segments: u16,
    /// The address bits that must be zero where two segments meet.
    pub virt_boundary_mask: u32,
    /// The bits that must be zero in the address and length of a buffer.
    pub dma_alignment: u32,
    /// The size of a logical block, in bytes.
    pub logical_block_size: u32,
    /// The smallest write that is atomic and needs no read-modify-write, in bytes.
    pub physical_block_size: u32,
    /// The smallest write that has no performance penalty, in bytes.
    pub io_min: u32,
    /// The optimal size of a write in bytes, or zero if it is unknown.
    pub io_opt: u32,
    /// The boundary at which requests are split, or zero if there is none.
    pub chunk_sectors: u32,
    /// The largest write that is atomic across a power failure in bytes, or zero if none is.
    pub atomic_write_hw_max: u32,
    /// The boundary that an atomic write must not cross in bytes, or zero if there is none.
    pub atomic_write_hw_boundary: u32,
    /// The largest discard, or zero if discard is not supported.
    pub max_hw_discard_sectors: u32,
    /// The largest number of ranges in a discard.
    pub max_discard_segments: u16,
    /// The unit in which space is freed, in bytes.
    pub discard_granularity: u32,
    /// The largest Write Zeroes, or zero if it is not supported.
    pub max_write_zeroes_sectors: u32,
    /// The largest Write Zeroes that deallocates its blocks, or zero if none does.
    pub max_hw_wzeroes_unmap_sectors: u32,
    /// Whether to set both `BLK_FEAT_WRITE_CACHE` and `BLK_FEAT_FUA`.
    pub write_cache: bool,
    /// Whether to set `BLK_FEAT_ROTATIONAL`.
    pub rotational: bool,
    /// Whether to set `BLK_FEAT_PCI_P2PDMA`.
    pub peer_to_peer: bool,
    /// The largest number of segments in the metadata of a transfer.
    pub max_integrity_segments: u16,
    /// The metadata for the disk's integrity profile, if it gets one. It has at most 255 bytes for
    /// each block.
    pub integrity: Option<Metadata>,
    /// The zone limits, if the disk is zoned.
    pub zones: Option<ZoneLimits>,
}

impl QueueLimits {
    /// Returns the limits of the admin queue. `controller` is `None` until it has been identified.
    pub fn admin(
        controller: Option<&ControllerInfo>,
        host: &HostLimits,
    ) -> Result<Self, Unsupported> {
        let mut limits = Self::for_transfers(controller, host)?;
        if controller.is_some_and(|controller| controller.quirks.contains(Quirks::ADMIN_PAGE_ALIGN))
        {
            limits.dma_alignment = PAGE_SIZE - 1;
        }
        Ok(limits)
    }

    /// Returns the limits on data transfers that every queue starts from. They assume PRPs.
    fn for_transfers(
        controller: Option<&ControllerInfo>,
        host: &HostLimits,
    ) -> Result<Self, Unsupported> {
        let mapping = u32::try_from(host.dma_mapping_size).unwrap_or(u32::MAX);
        let mdts = controller.and_then(|controller| controller.max_transfer_sectors);
        let sectors =
            (mapping.min(MAX_TRANSFER) >> SECTOR_SHIFT).min(mdts.map_or(u32::MAX, u32::from));
        check_transfer(sectors, host.page_size)?;

        // A buffer that does not start on a page boundary touches one more page.
        let pages = (sectors >> (PAGE_SHIFT - SECTOR_SHIFT)).saturating_add(1);
        Ok(Self {
            max_hw_sectors: sectors,
            max_segments: pages.min(sgl::MAX_SEGMENTS.into()) as u16,
            max_integrity_segments: match controller {
                Some(controller) if controller.has_metadata_sgls => sgl::MAX_METADATA_SEGMENTS,
                _ => 1,
            },
            virt_boundary_mask: PAGE_SIZE - 1,
            dma_alignment: 3,
            logical_block_size: 1 << SECTOR_SHIFT,
            physical_block_size: 1 << SECTOR_SHIFT,
            io_min: 1 << SECTOR_SHIFT,
            ..Self::default()
        })
    }

    /// Returns the limits of a namespace that supports only passthrough commands.
    pub fn passthrough(
        controller: &ControllerInfo,
        host: &HostLimits,
    ) -> Result<Self, Unsupported> {
        let mut limits = Self::for_transfers(Some(controller), host)?;
        // An SGL can describe a buffer with gaps inside pages.
        if controller.has_sgls {
            limits.virt_boundary_mask = 0;
        }
        limits.peer_to_peer = host.has_peer_to_peer;
        Ok(limits)
    }

    /// Returns the limits of a namespace's disk, or the reason why this host cannot do block I/O on
    /// it.
    ///
    /// Every Read, Write and Write Zeroes within these limits fits in one [`LbaRange`].
    pub fn namespace(
        controller: &ControllerInfo,
        namespace: &NamespaceInfo,
        host: &HostLimits,
    ) -> Result<Self, Unsupported> {
        const { assert!(MAX_TRANSFER >> SECTOR_SHIFT <= LbaRange::MAX_BLOCKS) };

        let format = namespace.format?;
        let block = format.block_size.bytes();
        if block > host.max_block_size {
            return Err(Unsupported::BlockSize(format.block_size.shift()));
        }
        let mut limits = Self::passthrough(controller, host)?;
        check_transfer(limits.max_hw_sectors, block)?;

        limits.write_cache = controller.has_write_cache && !namespace.attributes.has_no_write_cache;
        limits.rotational = namespace.attributes.rotational;
        limits.set_geometry(&format);
        if controller.quirks.contains(Quirks::STRIPE_SIZE)
            && limits.max_hw_sectors.is_power_of_two()
        {
            limits.chunk_sectors = limits.max_hw_sectors;
        }
        limits.set_zones(&format, host)?;
        limits.set_integrity(&format, host)?;
        limits.set_atomic_writes(&format);
        limits.set_discard(controller, &format);
        limits.set_write_zeroes(controller, &format);
        Ok(limits)
    }

    fn set_geometry(&mut self, format: &BlockFormat) {
        let io_sizes = format.io_sizes;
        let block = format.block_size.bytes();

        // File systems rely on a physical block being written atomically, and the block layer
        // requires its size to be a power of two. `x & -x` is the largest power of two that divides
        // `x`.
        let physical = io_sizes.write.min(io_sizes.atomic);
        let physical = physical & physical.wrapping_neg();

        self.logical_block_size = block;
        self.physical_block_size = physical.checked_mul(block).unwrap_or(block);
        self.io_min = io_sizes.write.checked_mul(block).unwrap_or(block);
        self.io_opt = io_sizes.optimal_write.checked_mul(block).unwrap_or(0);
        if io_sizes.boundary.is_power_of_two() {
            self.chunk_sectors = io_sizes
                .boundary
                .saturating_mul(format.block_size.sectors());
        }
    }

    fn set_zones(&mut self, format: &BlockFormat, host: &HostLimits) -> Result<(), Unsupported> {
        let Some(zones) = format.zones else {
            return Ok(());
        };
        if !host.has_zones {
            return Err(Unsupported::Zoned);
        }
        let max_append_sectors = zones
            .max_append_sectors
            .map_or(self.max_hw_sectors, u32::from);
        check_transfer(max_append_sectors, format.block_size.bytes())?;
        self.chunk_sectors = zones.sectors(format.block_size)?;
        // Round up by hand, because `div_ceil` would add a check that can panic.
        let size = u64::from(self.chunk_sectors);
        let partial = format
            .sectors
            .checked_rem(size)
            .is_some_and(|rest| rest != 0);
        let whole = format.sectors.checked_div(size).unwrap_or(format.sectors);
        let count = whole.saturating_add(partial.into());
        if count > ZoneLimits::MAX_ZONES {
            return Err(Unsupported::ZoneCount(count));
        }
        self.zones = Some(ZoneLimits {
            max_open: zones.max_open.min(ZoneLimits::MAX_ACTIVE),
            max_active: zones.max_active.min(ZoneLimits::MAX_ACTIVE),
            max_append_sectors,
        });
        Ok(())
    }

    fn set_integrity(
        &mut self,
        format: &BlockFormat,
        host: &HostLimits,
    ) -> Result<(), Unsupported> {
        let Some(metadata) = host.metadata(format) else {
            return Ok(());
        };
        // The block layer needs metadata in a separate buffer, and stores its size in one byte.
        if host.has_metadata && !metadata.is_extended && metadata.bytes <= u8::MAX.into() {
            self.integrity = Some(metadata);
        } else if !metadata.is_only_protection() {
            return Err(Unsupported::Metadata(metadata.bytes));
        }
        Ok(())
    }

    fn set_atomic_writes(&mut self, format: &BlockFormat) {
        let io_sizes = format.io_sizes;
        let block = format.block_size.bytes();
        let Some(boundary) = io_sizes.atomic_boundary.checked_mul(block) else {
            return;
        };
        if io_sizes.atomic_is_offset || (boundary != 0 && !boundary.is_power_of_two()) {
            return;
        }

        // The block layer warns if an atomic write is larger than the atomic boundary or the chunk.
        let or_unlimited = |bytes| if bytes == 0 { u32::MAX } else { bytes };
        let chunk = self.chunk_sectors.saturating_mul(1 << SECTOR_SHIFT);
        let max_bytes = io_sizes.atomic.checked_mul(block).unwrap_or(block);
        self.atomic_write_hw_max = max_bytes
            .min(or_unlimited(boundary))
            .min(or_unlimited(chunk));
        self.atomic_write_hw_boundary = boundary;
    }

    fn set_discard(&mut self, controller: &ControllerInfo, format: &BlockFormat) {
        let block = format.block_size;
        let nvm = controller.nvm;

        // A controller that reports DMRSL supports Dataset Management, even if ONCS does not say
        // so.
        let reported = nvm
            .max_range_blocks
            .and_then(|blocks| blocks.get().checked_mul(block.sectors()));
        self.max_hw_discard_sectors = match reported {
            Some(sectors) => sectors,
            None if controller.has_dataset_management => u32::MAX,
            None => 0,
        };
        self.max_discard_segments = nvm
            .max_ranges
            .map_or(DsmRange::MAX as u16, |ranges| ranges.get().into());
        self.discard_granularity = format
            .io_sizes
            .deallocate
            .checked_mul(block.bytes())
            .unwrap_or(block.bytes());
    }

    fn set_write_zeroes(&mut self, controller: &ControllerInfo, format: &BlockFormat) {
        let sectors = if controller.quirks.contains(Quirks::DISABLE_WRITE_ZEROES) {
            0
        } else if let Some(wzsl) = controller.nvm.max_write_zeroes_sectors {
            wzsl.get()
        } else if controller.has_write_zeroes {
            // MDTS does not apply to Write Zeroes, but without WZSL it is the best guess.
            self.max_hw_sectors
        } else {
            0
        };
        let block = format.block_size.sectors();
        if controller.zeroes_by_deallocating() {
            self.max_write_zeroes_sectors = self.max_hw_discard_sectors;
        } else if sectors >= block {
            self.max_write_zeroes_sectors = sectors.min(LbaRange::MAX_BLOCKS.saturating_mul(block));
        }
        if format.deallocates_to_zeroes {
            self.max_hw_wzeroes_unmap_sectors = self.max_write_zeroes_sectors;
        }
    }
}

/// Checks that a transfer of `sectors` is large enough for a block or page of `bytes`, which the
/// block layer cannot split.
fn check_transfer(sectors: u32, bytes: u32) -> Result<(), Unsupported> {
    let max_bytes = sectors.saturating_mul(1 << SECTOR_SHIFT);
    if max_bytes < bytes {
        return Err(Unsupported::TransferSize(max_bytes));
    }
    Ok(())
}
