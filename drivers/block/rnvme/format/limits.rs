// SPDX-License-Identifier: GPL-2.0

//! Converting the queue limits that `nvme_proto` computes into those of the block layer.

use kernel_ext::block::{
    zone,
    Checksum,
    Integrity,
    Limits, //
};
use nvme_proto::{
    limits::{
        QueueLimits,
        ZoneLimits, //
    },
    protection::{
        GuardType,
        Metadata, //
    }, //
};

const _: () =
    assert!(ZoneLimits::MAX_ZONES <= zone::MAX_ZONES && ZoneLimits::MAX_ACTIVE <= zone::MAX_ACTIVE);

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
        peer_to_peer: limits.peer_to_peer,
        max_integrity_segments: limits.max_integrity_segments,
        integrity: limits.integrity.map(integrity_profile),
        zones: limits.zones.map(|zones| zone::Limits {
            max_open: zones.max_open,
            max_active: zones.max_active,
            max_append_sectors: zones.max_append_sectors,
        }),
        streams: Default::default(),
    }
}

/// Converts [`QueueLimits::integrity`], which exists only if its sizes fit in a byte.
fn integrity_profile(metadata: Metadata) -> Integrity {
    let protection = metadata.protection;
    Integrity {
        bytes: metadata.bytes as u8,
        checksum: protection.map(|protection| match protection.guard {
            GuardType::Crc16 => Checksum::Crc16,
            GuardType::Crc64 => Checksum::Crc64,
        }),
        offset: metadata.protection_offset() as u8,
        tag_bytes: protection.map_or(0, |protection| protection.tag_bytes()),
        has_reference_tag: protection.is_some_and(|protection| protection.has_reference_tag),
    }
}
