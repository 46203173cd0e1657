// SPDX-License-Identifier: GPL-2.0

//! What a namespace's Identify data mean for its disk and for its commands.

use super::{
    limits::block_limits,
    streams::WriteStreams, //
};
use kernel::prelude::*;
use kernel_ext::block::DiskConfig;
use nvme_proto::{
    block::BlockSize,
    identify::{
        ControllerInfo,
        LbaFormat,
        NamespaceInfo,
        Unsupported, //
    },
    limits::{
        HostLimits,
        QueueLimits, //
    },
    protection::Protection, //
};

/// What the I/O path needs to know in order to turn a block request into a command.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct IoFormat {
    pub(crate) block_size: BlockSize,
    pub(crate) has_sgls: bool,
    /// Whether deallocated blocks read as zeroes, so that Write Zeroes may deallocate them.
    pub(crate) deallocates_to_zeroes: bool,
    /// Whether Dataset Management is sent in place of Write Zeroes.
    pub(crate) zeroes_by_discard: bool,
    /// The size of each block's metadata.
    pub(crate) metadata_bytes: u8,
    /// The kind of protection information in the metadata, if the driver uses any.
    pub(crate) protection: Option<Protection>,
}

/// Everything about a namespace that a scan can change without replacing the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct NsConfig {
    pub(crate) disk: DiskConfig,
    /// The sizes of blocks and metadata. Passthrough needs them even if the format is unsupported.
    pub(crate) layout: LbaFormat,
    pub(super) has_sgls: bool,
    pub(super) has_metadata_sgls: bool,
    /// If the format is unsupported, the disk has a size of zero and serves only passthrough.
    pub(crate) format: Result<IoFormat, Unsupported>,
}

impl NsConfig {
    /// Returns the configuration of `namespace`, without write streams.
    pub(crate) fn new(
        controller: &ControllerInfo,
        namespace: &NamespaceInfo,
        host: &HostLimits,
    ) -> Result<Self> {
        let supported = QueueLimits::namespace(controller, namespace, host)
            .and_then(|limits| Ok((limits, namespace.format?)));
        let (limits, sectors) = match supported {
            Ok((limits, format)) => (limits, format.sectors),
            Err(_) => (
                QueueLimits::passthrough(controller, host).map_err(|_| EINVAL)?,
                0,
            ),
        };
        Ok(Self {
            disk: DiskConfig {
                limits: block_limits(&limits),
                sectors,
                read_only: namespace.attributes.read_only,
            },
            layout: namespace.lba_format,
            has_sgls: controller.has_sgls,
            has_metadata_sgls: controller.has_metadata_sgls,
            format: supported.map(|(_, format)| IoFormat {
                // A format with more than 255 bytes of metadata is not supported.
                metadata_bytes: format.metadata.map_or(0, |metadata| metadata.bytes as u8),
                protection: host
                    .metadata(&format)
                    .and_then(|metadata| metadata.protection),
                block_size: format.block_size,
                has_sgls: controller.has_sgls,
                deallocates_to_zeroes: format.deallocates_to_zeroes,
                zeroes_by_discard: controller.zeroes_by_deallocating(),
            }),
        })
    }

    /// Returns whether a request that was made for `other` means the same with this configuration.
    pub(crate) fn has_format_of(&self, other: &Self) -> bool {
        let format = |config: &Self| {
            let limits = &config.disk.limits;
            (
                config.layout,
                config.disk.sectors,
                limits.integrity,
                limits.zones.map(|_| limits.chunk_sectors),
            )
        };
        format(self) == format(other)
    }

    pub(crate) fn set_write_streams(&mut self, streams: &WriteStreams) {
        self.disk.limits.streams = streams.limits();
    }
}
