// SPDX-License-Identifier: GPL-2.0

//! How a command ended, and what to do about it.

use core::fmt;

use crate::bit;

/// The Status field of a completion, without the phase tag.
///
/// The default is [`Status::SUCCESS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status(u16);

impl Status {
    /// The command succeeded.
    pub const SUCCESS: Self = Self(0);
    /// The host could not get the command to the controller. It may be retried.
    pub const HOST_PATH_ERROR: Self = Self(0x370);
    /// The host cancelled the command when it disabled the controller. It may be retried.
    pub const HOST_ABORTED: Self = Self(0x371);

    /// Makes a status from the form that [`Self::raw`] returns.
    #[inline]
    pub const fn from_raw(raw: u16) -> Self {
        Self(raw & 0x7fff)
    }

    /// Returns all 15 bits, as user space expects them from a passthrough command.
    #[inline]
    pub const fn raw(self) -> u16 {
        self.0
    }

    /// Returns the Status Code (SC) with its type (SCT) in bits 10:8.
    #[inline]
    pub const fn code(self) -> u16 {
        self.0 & 0x7ff
    }

    /// Returns whether the command succeeded.
    #[inline]
    pub const fn is_success(self) -> bool {
        self.code() == 0
    }

    /// Returns whether the same command would fail again (DNR).
    #[inline]
    pub fn do_not_retry(self) -> bool {
        bit(self.0, 14)
    }

    /// Returns the same with DNR set.
    #[must_use]
    pub const fn with_do_not_retry(self) -> Self {
        Self(self.0 | (1 << 14))
    }

    /// Returns whether the controller is sure that it has no such namespace.
    pub fn means_no_namespace(self) -> bool {
        self.code() == 0x00b && self.do_not_retry()
    }

    /// Returns whether the command failed only because the media is busy or still starting.
    pub fn means_not_ready(self) -> bool {
        // Sanitize In Progress, Admin Command Media Not Ready, Namespace Not Ready and Format In
        // Progress.
        matches!(self.code(), 0x01d | 0x024 | 0x082 | 0x084) && !self.do_not_retry()
    }

    /// Returns whether the command failed, and may succeed later.
    ///
    /// Some drives leave DNR clear even for an opcode, a field, a namespace or a command set that
    /// they do not have.
    pub fn is_transient(self) -> bool {
        !matches!(self.code(), 0x000 | 0x001 | 0x002 | 0x00b | 0x12c) && !self.do_not_retry()
    }

    /// Returns whether the Error Information log says more (M).
    pub(crate) fn has_more(self) -> bool {
        bit(self.0, 13)
    }

    /// Returns the error to report, or `None` for success.
    #[inline]
    pub fn error(self) -> Option<ErrorKind> {
        (!self.is_success()).then(|| self.meaning().0)
    }

    /// Decides whether a command that has been retried `retries` times is sent once more.
    ///
    /// `may_retry` is false for passthrough and fail-fast requests, and on a queue that is dying.
    #[inline]
    pub fn disposition(
        self,
        delays: &RetryDelays,
        retries: u8,
        max_retries: u8,
        may_retry: bool,
    ) -> Disposition {
        if self.is_success() || self.do_not_retry() || !may_retry || retries >= max_retries {
            return Disposition::Complete;
        }
        // Command Retry Delay (CRD) picks one of the controller's delays, or none.
        let tenths = match (self.0 >> 11) & 0b11 {
            1 => delays.0[0],
            2 => delays.0[1],
            3 => delays.0[2],
            _ => 0,
        };
        Disposition::Retry {
            delay_ms: u32::from(tenths).saturating_mul(100),
        }
    }

    /// The error that a failure stands for, and its name.
    fn meaning(self) -> (ErrorKind, &'static str) {
        use ErrorKind::*;

        match self.code() {
            // Generic Command Status.
            0x001 => (NotSupported, "Invalid Command Opcode"),
            0x002 => (NotSupported, "Invalid Field in Command"),
            0x003 => (Io, "Command ID Conflict"),
            0x004 => (Io, "Data Transfer Error"),
            0x005 => (Io, "Aborted due to Power Loss Notification"),
            0x006 => (Io, "Internal Error"),
            0x007 => (Io, "Command Abort Requested"),
            0x008 => (Io, "Aborted due to SQ Deletion"),
            0x00b => (NotSupported, "Invalid Namespace or Format"),
            0x00c => (Io, "Command Sequence Error"),
            0x00d..=0x011 | 0x016 | 0x01e => (Io, "Invalid SGL"),
            0x013 => (Io, "PRP Offset Invalid"),
            0x01d => (Io, "Sanitize In Progress"),
            0x020 => (Io, "Namespace is Write Protected"),
            0x021 => (Target, "Command Interrupted"),
            0x080 => (Target, "LBA Out of Range"),
            0x081 => (NoSpace, "Capacity Exceeded"),
            0x082 => (Target, "Namespace Not Ready"),
            0x083 => (ReservationConflict, "Reservation Conflict"),
            0x084 => (Io, "Format In Progress"),
            // Command Specific Status.
            0x100 => (Io, "Completion Queue Invalid"),
            0x101 => (Io, "Invalid Queue Identifier"),
            0x102 => (Io, "Invalid Queue Size"),
            0x103 => (Io, "Abort Command Limit Exceeded"),
            0x108 => (Io, "Invalid Interrupt Vector"),
            0x10c => (Io, "Invalid Queue Deletion"),
            0x180 => (NotSupported, "Conflicting Attributes"),
            0x181 => (Protection, "Invalid Protection Information"),
            0x182 => (Medium, "Attempted Write to Read Only Range"),
            0x1bd => (ZoneActiveResource, "Too Many Active Zones"),
            0x1be => (ZoneOpenResource, "Too Many Open Zones"),
            // Media and Data Integrity Errors.
            0x280 => (Medium, "Write Fault"),
            0x281 => (Medium, "Unrecovered Read Error"),
            0x282 => (Protection, "End-to-end Guard Check Error"),
            0x283 => (Protection, "End-to-end Application Tag Check Error"),
            0x284 => (Protection, "End-to-end Reference Tag Check Error"),
            0x285 => (Medium, "Compare Failure"),
            0x286 => (Medium, "Access Denied"),
            0x287 => (Medium, "Deallocated or Unwritten Logical Block"),
            // Path Related Status.
            0x370 => (Transport, "Host Pathing Error"),
            0x371 => (Io, "Command Aborted By Host"),
            _ => (Io, "Error"),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_success() {
            return f.write_str("Success");
        }
        let [sc, sct] = self.code().to_le_bytes();
        write!(f, "{} (sct {sct:#x} / sc {sc:#x})", self.meaning().1)?;
        if self.has_more() {
            f.write_str(" MORE")?;
        }
        if self.do_not_retry() {
            f.write_str(" DNR")?;
        }
        Ok(())
    }
}

/// The class of a failure. There is one for each `blk_status_t` that a status can lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// `BLK_STS_IOERR`: anything that has no class of its own.
    Io,
    /// `BLK_STS_NOSPC`: a thinly provisioned namespace is full.
    NoSpace,
    /// `BLK_STS_TARGET`: the namespace cannot serve the command.
    Target,
    /// `BLK_STS_NOTSUPP`: the controller does not understand the command.
    NotSupported,
    /// `BLK_STS_MEDIUM`: the blocks cannot be read or written.
    Medium,
    /// `BLK_STS_PROTECTION`: protection information did not match.
    Protection,
    /// `BLK_STS_RESV_CONFLICT`: another host holds a reservation.
    ReservationConflict,
    /// `BLK_STS_TRANSPORT`: the command did not reach the controller.
    Transport,
    /// `BLK_STS_ZONE_ACTIVE_RESOURCE`: too many zones are active.
    ZoneActiveResource,
    /// `BLK_STS_ZONE_OPEN_RESOURCE`: too many zones are open.
    ZoneOpenResource,
}

/// A controller's Command Retry Delay Times, CRDT1 to CRDT3, in units of 100 ms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RetryDelays(pub [u16; 3]);

/// What becomes of a command that has completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// End it with [`Status::error`].
    Complete,
    /// Count a retry and send it again.
    Retry {
        /// How long to wait first, in milliseconds.
        delay_ms: u32,
    },
}
