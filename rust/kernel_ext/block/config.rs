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
        self.check::<T>()?;
        self.limits.to_raw::<T>()
    }
}
