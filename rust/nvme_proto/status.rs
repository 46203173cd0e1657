// SPDX-License-Identifier: GPL-2.0

//! The status of a completed command, the block layer error that it maps to, and retries.

mod names;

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

    /// Returns whether the status is Invalid Namespace or Format with DNR set, which means that the
    /// namespace does not exist.
    pub fn means_no_namespace(self) -> bool {
        self.code() == 0x00b && self.do_not_retry()
    }

    /// Returns whether the command failed only because the media is busy or still starting.
    pub fn means_not_ready(self) -> bool {
        // Sanitize In Progress, Admin Command Media Not Ready, Namespace Not Ready and Format In
        // Progress.
        matches!(self.code(), 0x01d | 0x024 | 0x082 | 0x084) && !self.do_not_retry()
    }

    /// Returns whether the command was in flight when the host stopped its queue.
    pub fn means_queue_was_stopped(self) -> bool {
        // The controller may post Command Aborted due to SQ Deletion, or nothing.
        self == Self::HOST_ABORTED || self.code() == 0x008
    }

    /// Returns whether the command failed and may succeed if it is sent again later.
    ///
    /// Invalid Command Opcode, Invalid Field in Command, Invalid Namespace or Format and Invalid
    /// I/O Command Set never count as transient, because some drives leave DNR clear for them.
    pub fn is_transient(self) -> bool {
        !matches!(self.code(), 0x000 | 0x001 | 0x002 | 0x00b | 0x12c) && !self.do_not_retry()
    }

    /// Returns whether another path may succeed where this one has failed.
    ///
    /// That is so for a Path Related Status and for a command that an Abort or the deletion of its
    /// queue has ended. DNR rules it out, because it speaks for every controller of the subsystem.
    pub fn blames_path(self) -> bool {
        matches!(self.code(), 0x007 | 0x008 | 0x300..=0x3ff) && !self.do_not_retry()
    }

    /// Returns whether the command failed because of the namespace's ANA state: Persistent Loss,
    /// Inaccessible or Change.
    pub fn means_ana_state(self) -> bool {
        matches!(self.code(), 0x301..=0x303)
    }

    /// Returns whether the Error Information log has more information about this error (M).
    pub(crate) fn has_more(self) -> bool {
        bit(self.0, 13)
    }

    /// Returns the error to report, or `None` for success.
    #[inline]
    pub fn error(self) -> Option<ErrorKind> {
        if self.is_success() {
            return None;
        }
        Some(self.error_kind())
    }

    /// Decides whether to retry a command that has already been retried `retries` times.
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
        // Command Retry Delay (CRD) selects one of the controller's three delays, or none.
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

    /// Returns the name of the status in the verbose error lines of [`crate::failure`].
    pub(crate) fn verbose_name(self) -> &'static str {
        names::verbose_name(self.code())
    }

    /// Classifies a status other than success. It is not inlined, to keep the I/O path short.
    #[inline(never)]
    fn error_kind(self) -> ErrorKind {
        match self.code() {
            // Invalid Command Opcode, Invalid Field in Command, Invalid Namespace or Format, and
            // Conflicting Attributes.
            0x001 | 0x002 | 0x00b | 0x180 => ErrorKind::NotSupported,
            // Command Interrupted, LBA Out of Range, and Namespace Not Ready.
            0x021 | 0x080 | 0x082 => ErrorKind::Target,
            // Capacity Exceeded.
            0x081 => ErrorKind::NoSpace,
            0x083 => ErrorKind::ReservationConflict,
            // Invalid Protection Information, and the three End-to-end Check Errors.
            0x181 | 0x282..=0x284 => ErrorKind::Protection,
            // Attempted Write to Read Only Range, and the other Media and Data Integrity Errors.
            0x182 | 0x280 | 0x281 | 0x285..=0x287 => ErrorKind::Medium,
            // Too Many Active Zones.
            0x1bd => ErrorKind::ZoneActiveResource,
            // Too Many Open Zones.
            0x1be => ErrorKind::ZoneOpenResource,
            // Host Pathing Error.
            0x370 => ErrorKind::Transport,
            _ => ErrorKind::Io,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_success() {
            return f.write_str("Success");
        }
        let [sc, sct] = self.code().to_le_bytes();
        write!(
            f,
            "{} (sct {sct:#x} / sc {sc:#x})",
            names::name(self.code())
        )?;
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

/// What to do with the request of a command that has completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// End the request, with the error from [`Status::error`] if there is one.
    Complete,
    /// Count a retry and requeue the request.
    Retry {
        /// How long to wait first, in milliseconds.
        delay_ms: u32,
    },
}
