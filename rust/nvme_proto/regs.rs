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
pub use cmb::{
    Cmb,
    CmbRegion, //
};

use core::fmt;

use crate::{
    bit,
    command::Command,
    completion,
    ring::QueueDepth,
    PAGE_SHIFT, //
};

/// Controller Capabilities, low half.
pub const CAP_LOW: usize = 0x00;
/// Controller Capabilities, high half.
pub const CAP_HIGH: usize = 0x04;
/// Version.
pub const VS: usize = 0x08;
/// Interrupt Mask Set. It must not be accessed while MSI-X is in use.
pub const INTMS: usize = 0x0c;
/// Interrupt Mask Clear. It must not be accessed while MSI-X is in use.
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
/// Capabilities Registers Enabled (CRE) in [`CMBMSC_LOW`]. It makes [`CMBLOC`] and [`CMBSZ`]
/// readable, and does not enable the buffer.
pub const CMBMSC_CRE: u32 = 1;
/// CRE and Controller Memory Space Enable (CMSE). OR them into the low half of the buffer's
/// address, so that commands can refer to the buffer at that address.
pub const CMBMSC_ENABLE: u32 = CMBMSC_CRE | (1 << 1);
/// Controller Memory Buffer Memory Space Control, high half. Write it first, because writing the
/// low half enables the address.
pub const CMBMSC_HIGH: usize = 0x54;
/// Controller Memory Buffer Status. Bit 0 (CBAI) is set if the address is invalid.
pub const CMBSTS: usize = 0x58;
/// Controller Ready Timeouts. Exists only if [`Cap::has_crto`].
pub const CRTO: usize = 0x68;
/// The offset of the first doorbell, which follows all of the registers above.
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
/// The default is all zeroes. Writing that disables a controller that firmware or another driver
/// has left enabled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cc(u32);

impl Cc {
    /// Enable.
    pub const EN: u32 = 1;
    /// I/O Command Set Selected: all supported I/O command sets.
    const CSS_ALL: u32 = 0b110 << 4;
    /// Memory Page Size.
    const MPS: u32 = (PAGE_SHIFT - 12) << 7;
    /// Arbitration Mechanism Selected: weighted round robin.
    const AMS_WEIGHTED: u32 = 0b001 << 11;
    /// The mask of Shutdown Notification.
    const SHN: u32 = 0b11 << 14;
    /// Shutdown Notification: normal shutdown.
    const SHN_NORMAL: u32 = 0b01 << 14;
    /// I/O Submission Queue Entry Size.
    const IOSQES: u32 = size_of::<Command>().ilog2() << 16;
    /// I/O Completion Queue Entry Size.
    const IOCQES: u32 = completion::ENTRY_BYTES.ilog2() << 20;

    /// Returns the whole configuration for a controller, with EN still clear.
    ///
    /// Write it, read CAP again because the write may change it, and then write [`Self::enabled`].
    /// Arbitration is round robin. CRIME is clear, so CSTS.RDY is set only once the media is ready
    /// too.
    pub fn new(cap: Cap) -> Result<Self, CapError> {
        cap.check_page_size()?;
        let css = if cap.has_io_command_sets() {
            Self::CSS_ALL
        } else {
            0
        };
        Ok(Self(css | Self::MPS | Self::IOSQES | Self::IOCQES))
    }

    /// Returns the configuration with weighted round robin, if the controller supports that.
    #[must_use]
    pub fn with_weighted_round_robin(self, cap: Cap) -> Self {
        if cap.has_weighted_round_robin() {
            Self(self.0 | Self::AMS_WEIGHTED)
        } else {
            self
        }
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

    /// Returns the value that resets the controller without a shutdown notification.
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

/// Controller Status (CSTS) of a controller that responds to register reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Csts(u32);

impl Csts {
    /// Ready.
    pub const RDY: u32 = 1;

    /// The value to write to clear NSSRO.
    pub const CLEAR_NSSRO: u32 = 1 << 4;

    /// Decodes the register, or returns `None` if the device is gone.
    ///
    /// A read from a missing device returns all ones, which would look like "ready" and "fatal".
    pub fn from_raw(raw: u32) -> Option<Self> {
        (raw != u32::MAX).then_some(Self(raw))
    }

    /// Returns the value that was read.
    pub const fn raw(self) -> u32 {
        self.0
    }

    /// Returns whether the controller accepts commands (RDY).
    pub fn is_ready(self) -> bool {
        self.0 & Self::RDY != 0
    }

    /// Returns whether the controller has failed and needs a reset (CFS).
    pub fn is_fatal(self) -> bool {
        bit(self.0, 1)
    }

    /// Returns whether a shutdown has finished (SHST).
    pub fn is_shut_down(self) -> bool {
        (self.0 >> 2) & 0b11 == 0b10
    }

    /// Returns whether the controller has paused the processing of commands (PP).
    pub fn is_paused(self) -> bool {
        bit(self.0, 5)
    }

    /// Returns whether the NVM subsystem was reset (NSSRO).
    ///
    /// The bit is valid only on a controller that supports NVM Subsystem Reset.
    pub fn subsystem_was_reset(self, cap: Cap) -> bool {
        cap.has_subsystem_reset() && self.0 & Self::CLEAR_NSSRO != 0
    }
}

/// Admin Queue Attributes (AQA).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aqa(u32);

impl Aqa {
    /// The value that gives both admin queues [`QueueDepth::ADMIN`] slots. ASQS and ACQS are 0's
    /// based.
    pub const DEFAULT: Self = {
        let size = QueueDepth::ADMIN.last() as u32;
        Self((size << 16) | size)
    };

    /// Returns the value to write.
    pub const fn raw(self) -> u32 {
        self.0
    }
}
