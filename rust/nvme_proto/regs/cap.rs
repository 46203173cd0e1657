// SPDX-License-Identifier: GPL-2.0

//! The Controller Capabilities (CAP) and Controller Ready Timeouts (CRTO) registers.

use core::fmt;

use crate::{
    bit,
    quirks::Quirks,
    ring::QueueDepth,
    PAGE_SHIFT, //
};

/// Controller Capabilities (CAP).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap(u64);

impl Cap {
    /// Joins the two halves of the register.
    pub fn from_halves(low: u32, high: u32) -> Self {
        Self((u64::from(high) << 32) | u64::from(low))
    }

    /// Returns the depth of the I/O queues.
    ///
    /// That is `wanted`, raised if necessary to leave room for one command, and limited by Maximum
    /// Queue Entries Supported (MQES). It fails if that limit leaves no room for a command.
    pub fn io_queue_depth(self, wanted: u32, quirks: Quirks) -> Result<QueueDepth, CapError> {
        let mqes = self.0 as u16;
        let max = if quirks.contains(Quirks::QDEPTH_ONE) {
            2
        } else if mqes == 0 && quirks.contains(Quirks::NO_QUEUE_SIZE) {
            64
        } else {
            // MQES is 0's based.
            u32::from(mqes).saturating_add(1)
        };
        // One slot holds the command, and one always stays empty.
        let min = quirks.reserved_tags().saturating_add(2);
        if max < min {
            return Err(CapError::QueueSize);
        }
        QueueDepth::new(wanted.max(min).min(max)).ok_or(CapError::QueueSize)
    }

    /// Returns whether submission queues can have priorities (AMS).
    pub fn has_weighted_round_robin(self) -> bool {
        bit(self.0, 17)
    }

    /// Returns whether the [`CMBMSC_LOW`](super::CMBMSC_LOW) register exists (CMBS).
    pub fn has_cmbmsc(self) -> bool {
        bit(self.0, 57)
    }

    /// Returns whether the [`CRTO`](super::CRTO) register exists (CRMS.CRWMS).
    pub fn has_crto(self) -> bool {
        bit(self.0, 59)
    }

    /// Returns how long CSTS.RDY may take to follow a change of CC.EN (TO), in milliseconds.
    ///
    /// Pass `crto` when enabling a controller that [has that register](Self::has_crto). The longer
    /// of the two timeouts is used, because some drives leave CRTO at zero.
    pub fn ready_timeout_ms(self, crto: Option<Crto>) -> u32 {
        let to = u16::from((self.0 >> 24) as u8);
        let half_seconds = to.max(crto.map_or(0, |crto| crto.with_media));
        let seconds = u32::from(half_seconds).div_ceil(2).max(1);
        seconds.saturating_mul(1000)
    }

    /// Returns the base-2 logarithm of the distance between doorbells, in dwords (DSTRD).
    pub(crate) fn doorbell_stride(self) -> u32 {
        (self.0 >> 32) as u32 & 0xf
    }

    /// Returns whether the [`NSSR`](super::NSSR) register works (NSSRS).
    pub fn has_subsystem_reset(self) -> bool {
        bit(self.0, 36)
    }

    /// Returns whether the controller supports I/O command sets other than NVM (CSS.IOCSS). Each
    /// namespace then reports its command set.
    pub(crate) fn has_io_command_sets(self) -> bool {
        bit(self.0, 43)
    }

    /// Returns whether the controller can become ready before its media is (CRMS.CRIMS).
    pub(crate) fn has_ready_without_media(self) -> bool {
        bit(self.0, 60)
    }

    /// Checks that MPSMIN allows pages of [`PAGE_SIZE`](crate::PAGE_SIZE) bytes.
    pub(super) fn check_page_size(self) -> Result<(), CapError> {
        let shift = ((self.0 >> 48) as u32 & 0xf).saturating_add(12);
        if shift > PAGE_SHIFT {
            return Err(CapError::PageSize { shift });
        }
        Ok(())
    }
}

/// Controller Ready Timeouts (CRTO).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Crto {
    /// Controller Ready With Media Timeout (CRWMT), in units of 500 ms.
    with_media: u16,
}

impl Crto {
    /// Decodes the register.
    pub const fn from_raw(raw: u32) -> Self {
        Self {
            with_media: raw as u16,
        }
    }
}

/// Why the driver cannot use a controller with these capabilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapError {
    /// The minimum memory page size is larger than [`PAGE_SIZE`](crate::PAGE_SIZE).
    PageSize {
        /// The base-2 logarithm of that page's size.
        shift: u32,
    },
    /// The I/O queues are too short to hold a command.
    QueueSize,
    /// BAR 0 ends before the admin queue's doorbells.
    BarSize,
}

impl fmt::Display for CapError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PageSize { shift } => write!(f, "minimum page size 2^{shift} is above 4 KiB"),
            Self::QueueSize => f.write_str("I/O queues are too short to hold a command"),
            Self::BarSize => f.write_str("BAR 0 is too small for the admin doorbells"),
        }
    }
}
