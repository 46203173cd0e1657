// SPDX-License-Identifier: GPL-2.0

//! A namespace, as requests and open files see it.

use crate::controller::Controller;
use kernel::{
    fmt,
    prelude::*,
    sync::{
        atomic::{
            Atomic,
            Relaxed, //
        },
        Arc,
    },
};
use kernel_ext::{
    block::{
        DiskConfig,
        Limits, //
    },
    ida::Id,
    sysfs::Attribute,
};
use nvme_proto::{
    block::{
        BlockSize,
        Nsid, //
    },
    identify::{
        ControllerInfo,
        NamespaceIds,
        NamespaceInfo,
        Text,
        Unsupported, //
    },
    limits::{
        HostLimits,
        QueueLimits, //
    },
};

pub(crate) static ATTRIBUTES: &[Attribute<Namespace>] =
    &[Attribute::read_only(c"nsid", |this, out| {
        out.line(fmt!("{}", this.nsid.get()))
    })];

/// What it takes to make a command for a namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct IoFormat {
    pub(crate) block_size: BlockSize,
    pub(crate) has_sgls: bool,
    pub(crate) deallocates_to_zeroes: bool,
}

impl IoFormat {
    // Neither is a format, as no block has a size of 2^0.
    const UNSUPPORTED: u32 = 0;
    const RETIRED: u32 = 1 << 31;

    const SGLS: u32 = 1 << 8;
    const DEALLOCATES: u32 = 1 << 9;

    fn pack(self) -> u32 {
        let flag = |is_set, bit| if is_set { bit } else { 0 };
        u32::from(self.block_size.shift())
            | flag(self.has_sgls, Self::SGLS)
            | flag(self.deallocates_to_zeroes, Self::DEALLOCATES)
    }

    #[inline(always)]
    fn unpack(word: u32) -> Option<Self> {
        Some(Self {
            block_size: BlockSize::from_shift(word as u8)?,
            has_sgls: word & Self::SGLS != 0,
            deallocates_to_zeroes: word & Self::DEALLOCATES != 0,
        })
    }
}

/// All that a scan can change about a disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub(crate) config: DiskConfig,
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
                QueueLimits::admin(Some(controller), host).map_err(|_| EINVAL)?,
                0,
            ),
        };
        Ok(Self {
            config: DiskConfig {
                limits: block_limits(&limits),
                sectors,
                read_only: namespace.attributes.read_only,
            },
            format: usable.map(|(_, format)| IoFormat {
                block_size: format.block_size,
                has_sgls: controller.has_sgls,
                deallocates_to_zeroes: format.deallocates_to_zeroes,
            }),
        })
    }

    fn packed_format(&self) -> u32 {
        self.format.map_or(IoFormat::UNSUPPORTED, IoFormat::pack)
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

/// The media behind one disk. It displays as the disk's name.
///
/// That name stays taken until the last file is closed, since a mounted file system uses it too.
pub(crate) struct Namespace {
    nsid: Nsid,
    /// A packed [`IoFormat`], so that the I/O path needs one load and no lock.
    format: Atomic<u32>,
    serial: Text<20>,
    ids: NamespaceIds,
    number: Id,
    controller: Arc<Controller>,
}

impl Namespace {
    pub(crate) fn new(
        controller: &Arc<Controller>,
        number: Id,
        nsid: Nsid,
        info: &ControllerInfo,
        found: &NamespaceInfo,
        shape: &Shape,
    ) -> Result<Arc<Self>> {
        let namespace = Self {
            nsid,
            format: Atomic::new(shape.packed_format()),
            serial: info.serial,
            ids: found.ids,
            number,
            controller: controller.clone(),
        };
        Ok(Arc::new(namespace, GFP_KERNEL)?)
    }

    #[inline(always)]
    pub(crate) fn nsid(&self) -> Nsid {
        self.nsid
    }

    pub(crate) fn controller(&self) -> &Controller {
        &self.controller
    }

    /// Returns the format, or `None` if the namespace takes no I/O.
    #[inline(always)]
    pub(crate) fn format(&self) -> Option<IoFormat> {
        IoFormat::unpack(self.format.load(Relaxed))
    }

    /// Changes the format, unless the namespace is retired. The disk must be frozen.
    pub(crate) fn set_shape(&self, shape: &Shape) {
        let old = self.format.load(Relaxed);
        if old != IoFormat::RETIRED {
            // Only `retire` can get in between, and it has the last word.
            let _ = self.format.cmpxchg(old, shape.packed_format(), Relaxed);
        }
    }

    /// Fails all I/O from now on, because the NSID stands for other media or for none.
    pub(crate) fn retire(&self) {
        self.format.store(IoFormat::RETIRED, Relaxed);
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.format.load(Relaxed) == IoFormat::RETIRED
    }

    /// Tells whether `info` describes the drive that the namespace was found on.
    pub(crate) fn is_on(&self, info: &ControllerInfo) -> bool {
        self.serial == info.serial
    }

    /// Tells whether `found`, on the drive that `info` describes, is the same media.
    pub(crate) fn is(&self, info: &ControllerInfo, found: &NamespaceInfo) -> bool {
        self.is_on(info) && self.ids == found.ids
    }

    /// Tells whether requests that were made for this namespace still fit `found`.
    pub(crate) fn has_block_size_of(&self, found: &NamespaceInfo) -> bool {
        let now = found.format.map(|format| format.block_size);
        self.format()
            .is_none_or(|format| now == Ok(format.block_size))
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "nvme{}n{}",
            self.controller.instance(),
            self.number.get()
        )
    }
}
