// SPDX-License-Identifier: GPL-2.0

//! Queue limits.

use super::{
    mq::Operations,
    zone,
    Integrity, //
};
use crate::bindings;
use kernel::{
    page::PAGE_SIZE,
    prelude::*, //
};

/// The largest logical block that the block layer supports, in bytes.
pub const MAX_BLOCK_SIZE: u32 = bindings::BLK_MAX_BLOCK_SIZE;

/// A device's write streams, by which writes say which data belongs together.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Streams {
    /// The number of streams. They are numbered from 1.
    pub count: u8,
    /// The unit in which the device frees a stream's data, in bytes.
    pub granularity: u32,
}

/// The part of `struct queue_limits` that a driver sets, under the same names.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Limits {
    /// The largest transfer. It must hold at least a page and a logical block.
    pub max_hw_sectors: u32,
    /// The most segments in a transfer, up to the number in [`Operations::DMA`].
    pub max_segments: u16,
    /// The address bits that must be zero where two segments meet.
    pub virt_boundary_mask: u32,
    /// The bits that must be zero in the address and length of a buffer.
    pub dma_alignment: u32,
    /// The unit of addressing, in bytes.
    pub logical_block_size: u32,
    /// The smallest write that needs no read-modify-write, in bytes.
    pub physical_block_size: u32,
    /// The smallest I/O without a performance penalty, in bytes.
    pub io_min: u32,
    /// The optimal I/O size in bytes, or zero.
    pub io_opt: u32,
    /// The boundary at which requests are split, or zero.
    pub chunk_sectors: u32,
    /// The largest atomic write in bytes, or zero if there are no atomic writes.
    pub atomic_write_hw_max: u32,
    /// The boundary in bytes that an atomic write must not cross, or zero.
    pub atomic_write_hw_boundary: u32,
    /// The largest discard, or zero if discard is not supported.
    pub max_hw_discard_sectors: u32,
    /// The most ranges in a discard.
    pub max_discard_segments: u16,
    /// The unit in which space is freed, in bytes.
    pub discard_granularity: u32,
    /// The largest Write Zeroes, or zero if that is not supported.
    pub max_write_zeroes_sectors: u32,
    /// The largest Write Zeroes that deallocates blocks, or zero if none does.
    pub max_hw_wzeroes_unmap_sectors: u32,
    /// Whether the device has a volatile cache that needs flushing.
    pub write_cache: bool,
    /// Whether a write can bypass that cache.
    pub fua: bool,
    /// Whether seeks are slow.
    pub rotational: bool,
    /// Whether buffers may be in the memory of a PCI device (`BLK_FEAT_PCI_P2PDMA`).
    pub peer_to_peer: bool,
    /// The most segments in a transfer's metadata, up to the number in [`Operations::DMA`].
    pub max_integrity_segments: u16,
    /// The integrity profile, if requests carry metadata.
    pub integrity: Option<Integrity>,
    /// `None` unless the disk is zoned. A zone has the size of `chunk_sectors`.
    pub zones: Option<zone::Limits>,
    /// The write streams.
    pub streams: Streams,
}

impl Limits {
    /// Fails if driver `T` could not map requests within these limits, or if the block layer would
    /// refuse them with a warning.
    pub(super) fn check<T: Operations>(&self) -> Result {
        let unit = PAGE_SIZE.max(self.logical_block_size as usize);
        let is_valid = self.max_hw_sectors as usize >= unit >> bindings::SECTOR_SHIFT
            && (self.dma_alignment as usize) < PAGE_SIZE
            && self.max_segments <= T::DMA.max_segments
            && self.max_integrity_segments <= T::DMA.max_integrity_segments;
        if !is_valid {
            return Err(EINVAL);
        }
        Ok(())
    }

    /// Writes these limits into `raw`. The fields that users set through sysfs keep their values.
    pub(super) fn apply(&self, raw: &mut bindings::queue_limits) {
        raw.max_hw_sectors = self.max_hw_sectors;
        raw.max_segments = self.max_segments;
        // The DMA mapping code never splits a segment, so their size cannot be limited.
        raw.max_segment_size = c_uint::MAX;
        raw.virt_boundary_mask = self.virt_boundary_mask as usize;
        raw.dma_alignment = self.dma_alignment;
        raw.logical_block_size = self.logical_block_size;
        raw.physical_block_size = self.physical_block_size;
        raw.io_min = self.io_min;
        raw.io_opt = self.io_opt;
        raw.chunk_sectors = self.chunk_sectors;
        raw.atomic_write_hw_max = self.atomic_write_hw_max;
        raw.atomic_write_hw_boundary = self.atomic_write_hw_boundary;
        raw.atomic_write_hw_unit_min = self.logical_block_size;
        raw.atomic_write_hw_unit_max = (self.atomic_write_hw_max.checked_ilog2())
            .and_then(|shift| 1u32.checked_shl(shift))
            .unwrap_or(0);
        raw.max_hw_discard_sectors = self.max_hw_discard_sectors;
        raw.max_discard_segments = self.max_discard_segments;
        raw.discard_granularity = self.discard_granularity;
        raw.max_write_zeroes_sectors = self.max_write_zeroes_sectors;
        raw.max_hw_wzeroes_unmap_sectors = self.max_hw_wzeroes_unmap_sectors;
        raw.max_integrity_segments = self.max_integrity_segments;
        raw.integrity = self.integrity.map(Integrity::to_raw).unwrap_or_default();
        raw.max_write_streams = self.streams.count.into();
        raw.write_stream_granularity = self.streams.granularity;

        let zones = self.zones.unwrap_or_default();
        raw.max_open_zones = zones.max_open;
        raw.max_active_zones = zones.max_active;
        raw.max_hw_zone_append_sectors = zones.max_append_sectors;
        // The block layer derives these two.
        (raw.zone_write_granularity, raw.max_zone_append_sectors) = (0, 0);

        for (feature, wanted) in [
            (bindings::BLK_FEAT_WRITE_CACHE, self.write_cache),
            (bindings::BLK_FEAT_FUA, self.fua),
            (bindings::BLK_FEAT_ROTATIONAL, self.rotational),
            (bindings::BLK_FEAT_PCI_P2PDMA, self.peer_to_peer),
            (bindings::BLK_FEAT_ZONED, self.zones.is_some()),
            (
                bindings::BLK_FEAT_ATOMIC_WRITES,
                self.atomic_write_hw_max != 0,
            ),
        ] {
            raw.features &= !feature;
            raw.features |= if wanted { feature } else { 0 };
        }
    }

    /// Like [`Self::apply`], for a `raw` to which `old` was last applied.
    ///
    /// sysfs stores the rotational flag and the integrity flags in fields that the driver also
    /// sets. A user's choice is kept there unless the driver's own value has changed.
    pub(super) fn update(&self, old: &Self, raw: &mut bindings::queue_limits) {
        let (rotational, integrity) = (raw.features & bindings::BLK_FEAT_ROTATIONAL, raw.integrity);
        self.apply(raw);
        if self.rotational == old.rotational {
            raw.features = (raw.features & !bindings::BLK_FEAT_ROTATIONAL) | rotational;
        }
        if self.integrity.is_some() && self.integrity == old.integrity {
            // These flags hold the `read_verify` and `write_generate` settings.
            raw.integrity.flags = integrity.flags;
        }
    }

    pub(super) fn to_raw<T: Operations>(self) -> Result<bindings::queue_limits> {
        self.check::<T>()?;
        let mut raw = bindings::queue_limits::default();
        self.apply(&mut raw);
        Ok(raw)
    }
}
