// SPDX-License-Identifier: GPL-2.0

//! The controller's registers ("Controller Properties").
//!
//! The constants are byte offsets into BAR 0. Some controllers take only 32-bit accesses, so each
//! 64-bit register appears as two halves. Access the low half first.

mod cap;
mod cmb;

pub use cap::{
    Cap,
    CapError,
    Crto, //
};
pub use cmb::Cmb;

use core::fmt;

use crate::{
    bit,
    command::Command,
    completion::Completion,
    ring::Depth,
    PAGE_SHIFT, //
};

/// Controller Capabilities, low half.
pub const CAP_LOW: usize = 0x00;
/// Controller Capabilities, high half.
pub const CAP_HIGH: usize = 0x04;
/// Version.
pub const VS: usize = 0x08;
/// Interrupt Mask Set. It must be left alone under MSI-X.
pub const INTMS: usize = 0x0c;
/// Interrupt Mask Clear, likewise.
pub const INTMC: usize = 0x10;
/// Controller Configuration.
pub const CC: usize = 0x14;
/// Controller Status.
pub const CSTS: usize = 0x1c;
/// NVM Subsystem Reset. Works only if [`Cap::has_subsystem_reset`].
pub const NSSR: usize = 0x20;
/// Admin Queue Attributes.
pub const AQA: usize = 0x24;
/// Admin Submission Queue Base Address, low half.
pub const ASQ_LOW: usize = 0x28;
/// Admin Submission Queue Base Address, high half.
pub const ASQ_HIGH: usize = 0x2c;
/// Admin Completion Queue Base Address, low half.
pub const ACQ_LOW: usize = 0x30;
/// Admin Completion Queue Base Address, high half.
pub const ACQ_HIGH: usize = 0x34;
/// Controller Memory Buffer Location.
pub const CMBLOC: usize = 0x38;
/// Controller Memory Buffer Size, which is zero if there is no such buffer.
pub const CMBSZ: usize = 0x3c;
/// Controller Memory Buffer Memory Space Control, low half. Exists only if [`Cap::has_cmbmsc`].
pub const CMBMSC_LOW: usize = 0x50;
/// The value for [`CMBMSC_LOW`] that reveals [`CMBLOC`] and [`CMBSZ`], and enables nothing (CRE).
pub const CMBMSC_REVEAL: u32 = 1;
/// What to add to the low half of the buffer's address so that commands can refer to it (CMSE).
pub const CMBMSC_ENABLE: u32 = CMBMSC_REVEAL | (1 << 1);
/// The high half. Write it first, since the low half puts the address in force.
pub const CMBMSC_HIGH: usize = 0x54;
/// Controller Memory Buffer Status, which is odd if the address was refused (CBAI).
pub const CMBSTS: usize = 0x58;
/// Controller Ready Timeouts. Exists only if [`Cap::has_crto`].
pub const CRTO: usize = 0x68;
/// The first doorbell, and so the end of the registers above.
pub const DOORBELLS: usize = 0x1000;

/// The value that resets the NVM subsystem when it is written to [`NSSR`].
pub const NSSR_RESET: u32 = u32::from_be_bytes(*b"NVMe");

/// The revision of the specification that a controller follows (VS).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32);

impl Version {
    /// Decodes the register.
    pub const fn from_raw(raw: u32) -> Self {
        Self(raw)
    }

    /// Returns whether this is revision `major`.`minor` or a later one.
    pub(crate) fn at_least(self, major: u16, minor: u8) -> bool {
        self.0 >= (u32::from(major) << 16) | (u32::from(minor) << 8)
    }

    /// Returns whether SUBNQN is mandatory, as it is from revision 1.2.1.
    pub(crate) fn requires_nqn(self) -> bool {
        self.0 >= 0x0001_0201
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [tertiary, minor, ..] = self.0.to_le_bytes();
        write!(f, "{}.{minor}.{tertiary}", self.0 >> 16)
    }
}

/// Controller Configuration (CC).
///
/// The default is all zeroes, which disables a controller that someone else has configured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cc(u32);

impl Cc {
    const EN: u32 = 1;
    const CSS_ALL: u32 = 0b110 << 4;
    const MPS: u32 = (PAGE_SHIFT - 12) << 7;
    const AMS_WEIGHTED: u32 = 0b001 << 11;
    const SHN: u32 = 0b11 << 14;
    const SHN_NORMAL: u32 = 0b01 << 14;
    const IOSQES: u32 = size_of::<Command>().ilog2() << 16;
    const IOCQES: u32 = size_of::<Completion>().ilog2() << 20;

    /// Returns the whole configuration for a controller, with EN still clear.
    ///
    /// Write it, read CAP again since it may have changed, and then write [`Self::enabled`].
    /// Arbitration is round robin. CRIME is off, so that "ready" includes the media.
    pub fn new(cap: Cap) -> Result<Self, CapError> {
        cap.check_page_size()?;
        let css = if cap.has_io_command_sets() {
            Self::CSS_ALL
        } else {
            0
        };
        Ok(Self(css | Self::MPS | Self::IOSQES | Self::IOCQES))
    }

    /// Returns the same with weighted round robin, if the controller has that.
    #[must_use]
    pub fn weighted(self, cap: Cap) -> Self {
        Self(
            self.0
                | if cap.has_weighted_round_robin() {
                    Self::AMS_WEIGHTED
                } else {
                    0
                },
        )
    }

    /// Returns whether EN is set.
    pub const fn is_enabled(self) -> bool {
        self.0 & Self::EN != 0
    }

    /// Returns the value that starts the controller.
    #[must_use]
    pub const fn enabled(self) -> Self {
        Self((self.0 & !Self::SHN) | Self::EN)
    }

    /// Returns the value that resets the controller, with no notice of a shutdown.
    #[must_use]
    pub const fn disabled(self) -> Self {
        Self(self.0 & !(Self::SHN | Self::EN))
    }

    /// Returns the value that asks for a normal shutdown. EN stays as it is.
    #[must_use]
    pub const fn shutting_down(self) -> Self {
        Self((self.0 & !Self::SHN) | Self::SHN_NORMAL)
    }

    /// Returns the value to write.
    pub const fn raw(self) -> u32 {
        self.0
    }
}

/// Controller Status (CSTS) of a controller that is still there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Csts(u32);

impl Csts {
    /// The value to write to clear NSSRO.
    pub const CLEAR_NSSRO: u32 = 1 << 4;

    /// Decodes the register, or returns `None` if the device is gone.
    ///
    /// A read that nothing answers gives all ones, which would pass for "ready" and "fatal".
    pub fn from_raw(raw: u32) -> Option<Self> {
        (raw != u32::MAX).then_some(Self(raw))
    }

    /// Returns the value that was read.
    pub const fn raw(self) -> u32 {
        self.0
    }

    /// Returns whether the controller accepts commands (RDY).
    pub fn is_ready(self) -> bool {
        bit(self.0, 0)
    }

    /// Returns whether the controller has failed and needs a reset (CFS).
    pub fn is_fatal(self) -> bool {
        bit(self.0, 1)
    }

    /// Returns whether a shutdown has finished (SHST).
    pub fn is_shut_down(self) -> bool {
        (self.0 >> 2) & 0b11 == 0b10
    }

    /// Returns whether the controller has stopped serving commands for now (PP).
    pub fn is_paused(self) -> bool {
        bit(self.0, 5)
    }

    /// Returns whether the NVM subsystem was reset (NSSRO).
    ///
    /// The bit means nothing on a controller that has no such reset.
    pub fn subsystem_was_reset(self, cap: Cap) -> bool {
        cap.has_subsystem_reset() && self.0 & Self::CLEAR_NSSRO != 0
    }
}

/// Admin Queue Attributes (AQA).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aqa(u32);

impl Aqa {
    /// Both admin rings have [`Depth::ADMIN`] slots. ASQS and ACQS are 0's based.
    pub const DEFAULT: Self = {
        let size = Depth::ADMIN.last() as u32;
        Self((size << 16) | size)
    };

    /// Returns the value to write.
    pub const fn raw(self) -> u32 {
        self.0
    }
}
