// SPDX-License-Identifier: GPL-2.0

//! The conditions that the block layer and the command formats put on queue limits. The fuzzer
//! includes this file too.

use nvme_proto::{
    identify::ControllerInfo,
    limits::*, //
};

pub(crate) fn assert_valid(limits: &QueueLimits, controller: &ControllerInfo, host: &HostLimits) {
    let block = limits.logical_block_size;
    let transfer = limits.max_hw_sectors * 512;
    assert!(block.is_power_of_two() && (512..=host.max_block_size).contains(&block));
    assert!(limits.physical_block_size.is_power_of_two() && limits.physical_block_size >= block);
    assert!(limits.io_min >= block && limits.io_min % block == 0 && limits.io_opt % block == 0);
    assert!((block.max(host.page_size)..=8 << 20).contains(&transfer));
    assert!(transfer as usize <= host.dma_mapping_size);
    assert!((2..=256).contains(&limits.max_segments));
    assert!((1..=256).contains(&limits.max_discard_segments));
    assert!(limits.discard_granularity >= block);
    assert!(limits.chunk_sectors == 0 || limits.chunk_sectors.is_power_of_two());

    let (atomic, boundary) = (limits.atomic_write_hw_max, limits.atomic_write_hw_boundary);
    assert!(atomic % block == 0);
    assert!(boundary == 0 || (boundary.is_power_of_two() && (block..=boundary).contains(&atomic)));
    assert!(limits.chunk_sectors == 0 || atomic / 512 <= limits.chunk_sectors);

    assert!((1..=15).contains(&limits.max_integrity_segments));
    if let Some(metadata) = limits.integrity {
        let tuple = metadata
            .protection
            .map_or(0, |protection| protection.guard.tuple_bytes());
        assert!(host.has_metadata && !metadata.is_extended && (1..=255).contains(&metadata.bytes));
        assert!(metadata.protection_offset() + u16::from(tuple) <= metadata.bytes);
    }
    if let Some(zones) = limits.zones {
        assert!(
            host.has_zones && limits.chunk_sectors.min(zones.max_append_sectors) >= block / 512
        );
        assert!(zones.max_active == 0 || zones.max_open <= zones.max_active);
        assert!(zones.max_open.max(zones.max_active) <= 1 << 16);
    }

    let zeroes = limits.max_write_zeroes_sectors;
    let most = if controller.zeroes_by_deallocating() {
        limits.max_hw_discard_sectors
    } else {
        block / 512 * 65536
    };
    assert!(zeroes == 0 || (block / 512..=most).contains(&zeroes));
    assert!([0, zeroes].contains(&limits.max_hw_wzeroes_unmap_sectors));
}
