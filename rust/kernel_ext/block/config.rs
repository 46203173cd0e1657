// SPDX-License-Identifier: GPL-2.0

//! The size and the limits of a disk.

use super::{
    mq::Operations,
    zone::ZoneLayout,
    Limits, //
};
use crate::bindings;
use kernel::prelude::*;

/// The properties of a disk that can change while it exists.
///
/// # Examples
///
/// ```
/// # use examples::disk::{self, Link, Plain};
/// # use kernel_ext::block::ReleaseGuard;
/// use kernel_ext::block::{Checksum, DiskConfig, Integrity, Limits, Streams};
///
/// # let _release = ReleaseGuard::new()?;
/// # let data = Plain { link: Link::Up, head: None };
/// let mut config = DiskConfig {
///     limits: Limits {
///         max_hw_sectors: 8,
///         logical_block_size: 4096,
///         ..Limits::default()
///     },
///     sectors: 0,
///     read_only: false,
/// };
/// let mut disk = disk::add(c"limited", &config, data)?;
///
/// config.sectors = 2048;
/// config.read_only = true;
/// config.limits.streams = Streams { count: 3, granularity: 4096 };
/// config.limits.integrity = Some(Integrity {
///     bytes: 8,
///     checksum: Some(Checksum::Crc16),
///     has_reference_tag: true,
///     ..Integrity::default()
/// });
/// disk.update(&config, || ())?;
/// examples::sh(cr#"cd /sys/block/limited
///     set -- $(cat size ro queue/max_write_streams integrity/format)
///     test "$*" = "2048 1 3 T10-DIF-TYPE1-CRC""#)?;
///
/// // A transfer must have room for a block.
/// config.limits.max_hw_sectors = 4;
/// assert_eq!(disk.update(&config, || ()), Err(EINVAL));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DiskConfig {
    /// The limits of its queue.
    pub limits: Limits,
    /// Its size in 512-byte sectors.
    pub sectors: u64,
    /// Whether it refuses writes.
    pub read_only: bool,
}

impl DiskConfig {
    /// Fails unless both the block layer and the driver `T` can serve such a disk.
    pub(super) fn check<T: Operations>(&self) -> Result {
        ZoneLayout::of(self)?;
        self.limits.check::<T>()
    }

    /// Returns the limits with which to allocate such a disk, if it passes [`Self::check`].
    pub(super) fn raw_limits<T: Operations>(&self) -> Result<bindings::queue_limits> {
        ZoneLayout::of(self)?;
        self.limits.to_raw::<T>()
    }
}
