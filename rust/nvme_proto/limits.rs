// SPDX-License-Identifier: GPL-2.0

//! The limits that the block layer is given.
//!
//! They show in sysfs, and file systems lay themselves out by them, so they agree with those of the
//! C driver. Where a drive's figures would make the block layer refuse the disk or would overflow a
//! command's fields, they are cut down to ones that work.

use crate::{
    block::Extent,
    command::DsmRange,
    data::{
        sgl,
        MAX_TRANSFER, //
    },
    identify::{
        ControllerInfo,
        Format,
        NamespaceInfo,
        Unsupported, //
    },
    protection::Metadata,
    quirks::Quirks,
    PAGE_SHIFT,
    PAGE_SIZE,
    SECTOR_SHIFT, //
};

/// What the host can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostLimits {
    /// The longest DMA mapping to make, in bytes: `dma_opt_mapping_size()`, which never exceeds
    /// `dma_max_mapping_size()`.
    pub dma_mapping_size: usize,
    /// The host's page size in bytes.
    pub page_size: u32,
    /// The largest logical block that the block layer takes, in bytes: `BLK_MAX_BLOCK_SIZE`.
    pub max_block_size: u32,
    /// Whether the block layer has zoned disks.
    pub has_zones: bool,
    /// Whether it can carry metadata.
    pub has_metadata: bool,
    /// Whether protection information is used where a format puts it last in the metadata.
    pub has_protection_offsets: bool,
}

impl HostLimits {
    /// Returns the metadata of `format` as this host is to treat it.
    pub fn metadata(&self, format: &Format) -> Option<Metadata> {
        format.metadata.map(|metadata| Metadata {
            protection: metadata
                .protection
                .filter(|_| self.has_protection_offsets || !metadata.protection_is_last),
            ..metadata
        })
    }
}

/// The limits of a zoned disk, whose zones have the size of `chunk_sectors`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZoneLimits {
    /// How many zones may be open, or zero for all.
    pub max_open: u32,
    /// How many zones may be active, or zero for all.
    pub max_active: u32,
    /// The longest Zone Append.
    pub max_append_sectors: u32,
}

impl ZoneLimits {
    /// The most zones that the block layer can keep track of.
    pub const MAX_ZONES: u64 = 1 << 22;
    /// The block layer sets memory aside for each zone that may be open or active.
    pub const MAX_ACTIVE: u32 = 1 << 16;
}

/// The fields of a `struct queue_limits` that the driver sets, under the same names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueLimits {
    /// The longest transfer.
    pub max_hw_sectors: u32,
    /// The most segments in a transfer.
    pub max_segments: u16,
    /// The address bits that must be zero where two segments meet.
    pub virt_boundary_mask: u32,
    /// The bits that must be zero in the address and length of a buffer.
    pub dma_alignment: u32,
    /// The unit of addressing, in bytes.
    pub logical_block_size: u32,
    /// The least that is written both whole and atomically, in bytes.
    pub physical_block_size: u32,
    /// The least that is written at full speed, in bytes.
    pub io_min: u32,
    /// The best size for a write in bytes, or zero.
    pub io_opt: u32,
    /// The boundary at which requests are split, or zero.
    pub chunk_sectors: u32,
    /// The longest write that a power failure cannot tear in bytes, or zero if none is promised.
    pub atomic_write_hw_max: u32,
    /// What such a write must not straddle in bytes, or zero.
    pub atomic_write_hw_boundary: u32,
    /// The longest discard, or zero if there is none.
    pub max_hw_discard_sectors: u32,
    /// The most ranges in a discard.
    pub max_discard_segments: u16,
    /// The unit in which space is freed, in bytes.
    pub discard_granularity: u32,
    /// The longest Write Zeroes, or zero if there is none.
    pub max_write_zeroes_sectors: u32,
    /// The longest Write Zeroes that deallocates, or zero if none does.
    pub max_hw_wzeroes_unmap_sectors: u32,
    /// `BLK_FEAT_WRITE_CACHE` and `BLK_FEAT_FUA`, which go together.
    pub write_cache: bool,
    /// `BLK_FEAT_ROTATIONAL`.
    pub rotational: bool,
    /// The most segments in the metadata of a transfer.
    pub max_integrity_segments: u16,
    /// The metadata that requests carry, which has at most 255 bytes for a block.
    pub integrity: Option<Metadata>,
    /// `None` unless the disk is zoned.
    pub zones: Option<ZoneLimits>,
}

impl QueueLimits {
    /// Returns the limits of the admin queue. Until it has been identified, `controller` is `None`.
    pub fn admin(
        controller: Option<&ControllerInfo>,
        host: &HostLimits,
    ) -> Result<Self, Unsupported> {
        let mut limits = Self::transfers(controller, host)?;
        if controller.is_some_and(|controller| controller.quirks.contains(Quirks::ADMIN_PAGE_ALIGN))
        {
            limits.dma_alignment = PAGE_SIZE - 1;
        }
        Ok(limits)
    }

    fn transfers(
        controller: Option<&ControllerInfo>,
        host: &HostLimits,
    ) -> Result<Self, Unsupported> {
        let mapping = u32::try_from(host.dma_mapping_size).unwrap_or(u32::MAX);
        let mdts = controller.and_then(|controller| controller.max_transfer_sectors);
        let sectors =
            (mapping.min(MAX_TRANSFER) >> SECTOR_SHIFT).min(mdts.map_or(u32::MAX, u32::from));
        check_transfer(sectors, host.page_size)?;

        // A buffer that starts inside a page touches one more.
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

    /// Returns the limits of a namespace that gets no block I/O, but only passthrough.
    pub fn passthrough(
        controller: &ControllerInfo,
        host: &HostLimits,
    ) -> Result<Self, Unsupported> {
        let mut limits = Self::transfers(Some(controller), host)?;
        if controller.has_sgls {
            limits.virt_boundary_mask = 0;
        }
        Ok(limits)
    }

    /// Returns the limits of a namespace's disk, or why it gets no block I/O on this host.
    ///
    /// Every read and write within them is an [`Extent`], and so is every Write Zeroes.
    pub fn namespace(
        controller: &ControllerInfo,
        namespace: &NamespaceInfo,
        host: &HostLimits,
    ) -> Result<Self, Unsupported> {
        const { assert!(MAX_TRANSFER >> SECTOR_SHIFT <= Extent::MAX_BLOCKS) };

        let format = namespace.format?;
        let block = format.block_size.bytes();
        if block > host.max_block_size {
            return Err(Unsupported::BlockSize(format.block_size.shift()));
        }
        let mut limits = Self::passthrough(controller, host)?;
        check_transfer(limits.max_hw_sectors, block)?;

        limits.write_cache =
            controller.has_write_cache && !namespace.attributes.bypasses_write_cache;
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

    fn set_geometry(&mut self, format: &Format) {
        let granules = format.granules;
        let block = format.block_size.bytes();

        // File systems count on a physical block being written atomically, and the block layer on
        // its size being a power of two: take the largest that divides the drive's figure.
        let physical = granules.write.min(granules.atomic);
        let physical = physical & physical.wrapping_neg();

        self.logical_block_size = block;
        self.physical_block_size = physical.checked_mul(block).unwrap_or(block);
        self.io_min = granules.write.checked_mul(block).unwrap_or(block);
        self.io_opt = granules.optimal_write.checked_mul(block).unwrap_or(0);
        if granules.boundary.is_power_of_two() {
            self.chunk_sectors = granules
                .boundary
                .saturating_mul(format.block_size.sectors());
        }
    }

    fn set_zones(&mut self, format: &Format, host: &HostLimits) -> Result<(), Unsupported> {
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
        // `div_ceil` would bring an overflow check, and with it a panic.
        let size = u64::from(self.chunk_sectors);
        let partial = format.sectors.checked_rem(size).is_some_and(|it| it != 0);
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

    fn set_integrity(&mut self, format: &Format, host: &HostLimits) -> Result<(), Unsupported> {
        let Some(metadata) = host.metadata(format) else {
            return Ok(());
        };
        // The block layer keeps metadata apart from data, and its size in a byte.
        if host.has_metadata && !metadata.is_extended && metadata.bytes <= u8::MAX.into() {
            self.integrity = Some(metadata);
        } else if !metadata.is_optional() {
            return Err(Unsupported::Metadata(metadata.bytes));
        }
        Ok(())
    }

    fn set_atomic_writes(&mut self, format: &Format) {
        let granules = format.granules;
        let block = format.block_size.bytes();
        let Some(boundary) = granules.atomic_boundary.checked_mul(block) else {
            return;
        };
        if granules.atomic_is_offset || (boundary != 0 && !boundary.is_power_of_two()) {
            return;
        }

        // The block layer warns of an atomic write that is longer than either boundary.
        let or_none = |bytes| if bytes == 0 { u32::MAX } else { bytes };
        let chunk = self.chunk_sectors.saturating_mul(1 << SECTOR_SHIFT);
        let most = granules.atomic.checked_mul(block).unwrap_or(block);
        self.atomic_write_hw_max = most.min(or_none(boundary)).min(or_none(chunk));
        self.atomic_write_hw_boundary = boundary;
    }

    fn set_discard(&mut self, controller: &ControllerInfo, format: &Format) {
        let block = format.block_size;
        let nvm = controller.nvm;

        // A controller that limits the length of a range has the command, whatever ONCS says.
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
            .granules
            .deallocate
            .checked_mul(block.bytes())
            .unwrap_or(block.bytes());
    }

    fn set_write_zeroes(&mut self, controller: &ControllerInfo, format: &Format) {
        // MDTS does not bind a command that moves no data, but without WZSL it is the best guess.
        let sectors = match controller.nvm.max_write_zeroes_sectors {
            _ if controller.quirks.contains(Quirks::DISABLE_WRITE_ZEROES) => 0,
            Some(sectors) => sectors.get(),
            None if controller.has_write_zeroes => self.max_hw_sectors,
            None => 0,
        };
        let block = format.block_size.sectors();
        if controller.zeroes_by_deallocating() {
            self.max_write_zeroes_sectors = self.max_hw_discard_sectors;
        } else if sectors >= block {
            self.max_write_zeroes_sectors = sectors.min(Extent::MAX_BLOCKS.saturating_mul(block));
        }
        if format.deallocates_to_zeroes {
            self.max_hw_wzeroes_unmap_sectors = self.max_write_zeroes_sectors;
        }
    }
}

/// Checks that a transfer of `sectors` holds a unit of `bytes`, which cannot be split.
fn check_transfer(sectors: u32, bytes: u32) -> Result<(), Unsupported> {
    let most = sectors.saturating_mul(1 << SECTOR_SHIFT);
    if most < bytes {
        return Err(Unsupported::TransferSize(most));
    }
    Ok(())
}
