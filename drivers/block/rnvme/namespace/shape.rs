// SPDX-License-Identifier: GPL-2.0

//! What a namespace's format means for its disk and for its commands.

use super::{
    IoFormat,
    Streams, //
};
use kernel::prelude::*;
use kernel_ext::block::{
    zone,
    Checksum,
    DiskConfig,
    Integrity,
    Limits, //
};
use nvme_proto::{
    identify::{
        ControllerInfo,
        Layout,
        NamespaceInfo,
        Unsupported, //
    },
    limits::{
        HostLimits,
        QueueLimits,
        ZoneLimits, //
    },
    protection::{
        Guard,
        Metadata, //
    },
};

const _: () =
    assert!(ZoneLimits::MAX_ZONES <= zone::MAX_ZONES && ZoneLimits::MAX_ACTIVE <= zone::MAX_ACTIVE);

/// All that a scan can change about a disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub(crate) config: DiskConfig,
    pub(crate) layout: Layout,
    pub(super) has_sgls: bool,
    pub(super) has_metadata_sgls: bool,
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
            has_metadata_sgls: controller.has_metadata_sgls,
            format: usable.map(|(_, format)| IoFormat {
                // A usable format has no more than fits.
                metadata_bytes: format.metadata.map_or(0, |it| it.bytes as u8),
                protection: host.metadata(&format).and_then(|it| it.protection),
                block_size: format.block_size,
                has_sgls: controller.has_sgls,
                deallocates_to_zeroes: format.deallocates_to_zeroes,
                zeroes_by_discard: controller.zeroes_by_deallocating(),
            }),
        })
    }

    pub(crate) fn offer(&mut self, streams: &Streams) {
        self.config.limits.streams = streams.limits();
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
        max_integrity_segments: limits.max_integrity_segments,
        integrity: limits.integrity.map(profile),
        zones: limits.zones.map(|zones| zone::Limits {
            max_open: zones.max_open,
            max_active: zones.max_active,
            max_append_sectors: zones.max_append_sectors,
        }),
        streams: Default::default(),
    }
}

/// Converts the metadata of [`QueueLimits::integrity`], whose sizes fit in a byte.
fn profile(metadata: Metadata) -> Integrity {
    let protection = metadata.protection;
    Integrity {
        bytes: metadata.bytes as u8,
        checksum: protection.map(|it| match it.guard {
            Guard::Crc16 => Checksum::Crc16,
            Guard::Crc64 => Checksum::Crc64,
        }),
        offset: metadata.protection_offset() as u8,
        tag_bytes: protection.map_or(0, |it| it.tag_bytes()),
        has_reference_tag: protection.is_some_and(|it| it.has_reference_tag),
    }
}
