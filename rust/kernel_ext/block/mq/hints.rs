// SPDX-License-Identifier: GPL-2.0

//! What a request says about how it is to be served.

use super::{
    Extent,
    Operations,
    Owned, //
};
use crate::bindings;

/// The class that `ionice` sets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// Before all other I/O.
    RealTime,
    /// The usual class, and that of I/O with none.
    BestEffort,
    /// When nobody else needs the disk.
    Idle,
}

/// What the device is to check in a request's protection information.
#[derive(Clone, Copy, Default)]
pub struct Checks {
    /// The checksum.
    pub guard: bool,
    /// The reference tag.
    pub reference_tag: bool,
    /// That the application tag has this value.
    pub application_tag: Option<u16>,
}

impl<T: Operations> Owned<T> {
    #[inline(always)]
    fn has_flag(&self, flag: bindings::blk_opf_t) -> bool {
        // SAFETY: The request is valid, and the field does not change while it is ours.
        unsafe { (*self.as_raw()).cmd_flags & flag != 0 }
    }

    /// Tells whether any of the six methods below would return true, which takes just one test.
    #[inline(always)]
    pub fn has_hints(&self) -> bool {
        self.has_flag(
            bindings::REQ_FUA
                | bindings::REQ_RAHEAD
                | bindings::REQ_FAILFAST_DEV
                | bindings::REQ_META
                | bindings::REQ_SWAP
                | bindings::REQ_ATOMIC,
        )
    }

    /// Tells whether a write must be durable when it ends.
    #[inline(always)]
    pub fn is_fua(&self) -> bool {
        self.has_flag(bindings::REQ_FUA)
    }

    /// Tells whether a read is speculative.
    #[inline(always)]
    pub fn is_read_ahead(&self) -> bool {
        self.has_flag(bindings::REQ_RAHEAD)
    }

    /// Tells whether the device should give up early on an error.
    #[inline(always)]
    pub fn device_fails_fast(&self) -> bool {
        self.has_flag(bindings::REQ_FAILFAST_DEV)
    }

    /// Tells whether the data is a file system's own.
    #[inline(always)]
    pub fn is_file_system_metadata(&self) -> bool {
        self.has_flag(bindings::REQ_META)
    }

    /// Tells whether the data is memory that is being swapped out.
    #[inline(always)]
    pub fn is_swap(&self) -> bool {
        self.has_flag(bindings::REQ_SWAP)
    }

    /// Tells whether a write must not be torn, and is too long or badly placed for that.
    #[inline]
    pub fn breaks_atomic_limits(&self) -> bool {
        if !self.has_flag(bindings::REQ_ATOMIC) {
            return false;
        }
        // SAFETY: The request keeps its queue alive, and keeps it from being frozen for a change.
        let (most, boundary) = unsafe {
            let queue = (*self.as_raw()).q;
            (
                (*queue).limits.atomic_write_unit_max,
                (*queue).limits.atomic_write_boundary_sectors,
            )
        };
        let Extent { sector, bytes } = self.extent();
        // The boundary is zero or a power of two.
        let start = sector as u32 & boundary.wrapping_sub(1);
        let end = start.saturating_add(bytes >> bindings::SECTOR_SHIFT);
        bytes > most || (boundary != 0 && end > boundary)
    }

    /// Tells whether writing zeroes must leave the space allocated.
    #[inline(always)]
    pub fn keeps_allocation(&self) -> bool {
        self.has_flag(bindings::REQ_NOUNMAP)
    }

    /// Returns the priority of whoever made the request.
    #[inline]
    pub fn priority(&self) -> Priority {
        // SAFETY: The request and its bios are valid.
        match unsafe { bindings::blk_rq_ioprio_class(self.as_raw()) } {
            bindings::IOPRIO_CLASS_RT => Priority::RealTime,
            bindings::IOPRIO_CLASS_IDLE => Priority::Idle,
            _ => Priority::BestEffort,
        }
    }

    /// Returns the stream of a write, or zero for none.
    #[inline]
    pub fn write_stream(&self) -> u8 {
        // SAFETY: The request is valid, and its bio is null or valid.
        unsafe {
            let bio = (*self.as_raw()).bio;
            if bio.is_null() {
                0
            } else {
                (*bio).bi_write_stream
            }
        }
    }

    /// Tells whether the request has a buffer for the metadata of its blocks.
    #[inline(always)]
    pub fn has_metadata(&self) -> bool {
        // SAFETY: The request is valid.
        unsafe { bindings::blk_integrity_rq(self.as_raw()) }
    }

    /// Tells whether that buffer may be in more than one piece.
    #[inline]
    pub fn has_scattered_metadata(&self) -> bool {
        // SAFETY: The request is valid, and the field does not change while it is ours.
        self.has_metadata() && unsafe { (*self.as_raw()).nr_integrity_segments } > 1
    }

    /// Returns what is to be checked in that buffer.
    #[inline]
    pub fn checks(&self) -> Checks {
        let mut tag = 0;
        // SAFETY: The request is valid, and its bio is null or valid.
        let flags = unsafe {
            let bio = (*self.as_raw()).bio;
            if bio.is_null() {
                0
            } else {
                bindings::bio_integrity_checks(bio, &mut tag)
            }
        };
        Checks {
            guard: flags & bindings::BIP_CHECK_GUARD != 0,
            reference_tag: flags & bindings::BIP_CHECK_REFTAG != 0,
            application_tag: (flags & bindings::BIP_CHECK_APPTAG != 0).then_some(tag),
        }
    }
}
