// SPDX-License-Identifier: GPL-2.0

//! A request's flags, I/O priority, write stream and integrity settings.

use super::{
    Extent,
    Operations,
    OwnedRequest, //
};
use crate::bindings;

/// The I/O priority class, as `ionice` sets it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// `IOPRIO_CLASS_RT`: served before all other I/O.
    RealTime,
    /// `IOPRIO_CLASS_BE`, which also stands for I/O without a class.
    BestEffort,
    /// `IOPRIO_CLASS_IDLE`: served when nobody else needs the disk.
    Idle,
}

/// The parts of a request's protection information that the device should check.
#[derive(Clone, Copy, Default)]
pub struct IntegrityChecks {
    /// Whether to check the guard tag, which is the checksum.
    pub guard: bool,
    /// Whether to check the reference tag.
    pub reference_tag: bool,
    /// The value that the application tag must have, if it is to be checked.
    pub application_tag: Option<u16>,
}

impl<T: Operations> OwnedRequest<T> {
    #[inline(always)]
    fn has_flag(&self, flag: bindings::blk_opf_t) -> bool {
        self.request().flags() & flag != 0
    }

    /// Returns whether the request has any of the flags that the next six methods look at.
    ///
    /// A fast path can rule them all out with this one test.
    #[inline(always)]
    pub fn has_uncommon_flags(&self) -> bool {
        self.has_flag(
            bindings::REQ_FUA
                | bindings::REQ_RAHEAD
                | bindings::REQ_FAILFAST_DEV
                | bindings::REQ_META
                | bindings::REQ_SWAP
                | bindings::REQ_ATOMIC,
        )
    }

    /// Returns whether a write must be durable when it ends (`REQ_FUA`).
    #[inline(always)]
    pub fn is_fua(&self) -> bool {
        self.has_flag(bindings::REQ_FUA)
    }

    /// Returns whether a read is read-ahead (`REQ_RAHEAD`).
    #[inline(always)]
    pub fn is_read_ahead(&self) -> bool {
        self.has_flag(bindings::REQ_RAHEAD)
    }

    /// Returns whether the device should not retry after an error (`REQ_FAILFAST_DEV`).
    #[inline(always)]
    pub fn is_failfast_dev(&self) -> bool {
        self.has_flag(bindings::REQ_FAILFAST_DEV)
    }

    /// Returns whether the data is file system metadata (`REQ_META`).
    #[inline(always)]
    pub fn is_meta(&self) -> bool {
        self.has_flag(bindings::REQ_META)
    }

    /// Returns whether the data is being swapped out (`REQ_SWAP`).
    #[inline(always)]
    pub fn is_swap(&self) -> bool {
        self.has_flag(bindings::REQ_SWAP)
    }

    /// Returns whether this is an atomic write (`REQ_ATOMIC`) that is longer than the queue allows,
    /// or that crosses the queue's atomic write boundary.
    #[inline]
    pub fn breaks_atomic_limits(&self) -> bool {
        if !self.has_flag(bindings::REQ_ATOMIC) {
            return false;
        }
        let (max_bytes, boundary) = self.request().queue().atomic_limits();
        let Extent { sector, bytes } = self.extent();
        // The boundary is zero or a power of two.
        let start = sector as u32 & boundary.wrapping_sub(1);
        let end = start.saturating_add(bytes >> bindings::SECTOR_SHIFT);
        bytes > max_bytes || (boundary != 0 && end > boundary)
    }

    /// Returns whether Write Zeroes must leave the blocks allocated (`REQ_NOUNMAP`).
    #[inline(always)]
    pub fn is_no_unmap(&self) -> bool {
        self.has_flag(bindings::REQ_NOUNMAP)
    }

    /// Returns the request's I/O priority class.
    #[inline]
    pub fn priority(&self) -> Priority {
        match self.request().bios().next().map(|bio| bio.priority_class()) {
            Some(bindings::IOPRIO_CLASS_RT) => Priority::RealTime,
            Some(bindings::IOPRIO_CLASS_IDLE) => Priority::Idle,
            _ => Priority::BestEffort,
        }
    }

    /// Returns the write stream, or zero if the request has none.
    #[inline]
    pub fn write_stream(&self) -> u8 {
        (self.request().bios().next()).map_or(0, |bio| bio.write_stream())
    }

    /// Returns whether the request has an integrity buffer, which holds its blocks' metadata.
    #[inline(always)]
    pub fn has_metadata(&self) -> bool {
        cfg!(CONFIG_BLK_DEV_INTEGRITY) && self.has_flag(bindings::REQ_INTEGRITY)
    }

    /// Returns whether the integrity buffer may have more than one segment.
    #[inline]
    pub fn has_scattered_metadata(&self) -> bool {
        self.has_metadata() && self.request().integrity_segments() > 1
    }

    /// Returns what the device should check in the integrity buffer.
    #[inline]
    pub fn integrity_checks(&self) -> IntegrityChecks {
        let bio = self.request().bios().next();
        let (flags, tag) = bio.map_or((0, 0), |bio| bio.integrity_checks());
        IntegrityChecks {
            guard: flags & bindings::BIP_CHECK_GUARD != 0,
            reference_tag: flags & bindings::BIP_CHECK_REFTAG != 0,
            application_tag: (flags & bindings::BIP_CHECK_APPTAG != 0).then_some(tag),
        }
    }
}
