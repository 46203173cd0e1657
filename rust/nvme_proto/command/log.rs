// SPDX-License-Identifier: GPL-2.0

//! The Get Log Page command.

use super::{
    opcode::admin as opcode,
    Command, //
};
use crate::{
    fdp,
    firmware,
    passthrough::EffectsLog,
    temperature::SmartLog, //
};

/// A log page that the driver reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogPage {
    /// SMART / Health Information of the whole controller, for [`SmartLog::parse`].
    Smart,
    /// Firmware Slot Information, for [`firmware::running_revision`].
    FirmwareSlots,
    /// Changed Namespace List. User space may have read and so cleared it, so its contents cannot
    /// be relied on.
    ChangedNamespaces,
    /// Commands Supported and Effects, for [`EffectsLog::new`]. Ask only if the controller
    /// [has it](crate::identify::ControllerInfo::has_effects_log).
    Effects {
        /// The command set whose I/O commands it describes. Zero is the NVM Command Set.
        csi: u8,
    },
    /// Asymmetric Namespace Access, for [`AnaLog::parse`](crate::ana::AnaLog::parse).
    Ana {
        /// The result of [`AnaInfo::log_bytes`](crate::ana::AnaInfo::log_bytes).
        bytes: usize,
    },
    /// One descriptor of the FDP Configurations log, for a [`fdp::ConfigSearch`].
    FdpConfiguration {
        /// The Endurance Group Identifier.
        group: u16,
        /// The byte offset of the descriptor in the log page.
        offset: u32,
    },
}

impl LogPage {
    /// Returns the number of bytes that are read.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Smart => SmartLog::SIZE,
            Self::FirmwareSlots => firmware::SLOTS_SIZE,
            Self::ChangedNamespaces => 4096,
            Self::Effects { .. } => EffectsLog::SIZE,
            Self::Ana { bytes } => bytes,
            Self::FdpConfiguration { .. } => fdp::CONFIGURATION_SIZE,
        }
    }
}

impl Command {
    /// Makes the Get Log Page command that reads `log`.
    ///
    /// Retain Asynchronous Event is clear, so the read also acknowledges the log's pending events.
    pub fn get_log(log: LogPage) -> Self {
        const ALL_NAMESPACES: u32 = u32::MAX;

        let (lid, nsid, csi) = match log {
            LogPage::Smart => (0x02, ALL_NAMESPACES, 0),
            LogPage::FirmwareSlots => (0x03, ALL_NAMESPACES, 0),
            LogPage::ChangedNamespaces => (0x04, ALL_NAMESPACES, 0),
            LogPage::Effects { csi } => (0x05, 0, csi),
            LogPage::Ana { .. } => (0x0c, ALL_NAMESPACES, 0),
            LogPage::FdpConfiguration { .. } => (0x20, 0, 0),
        };
        let (lsi, offset) = match log {
            LogPage::FdpConfiguration { group, offset } => (u32::from(group), offset),
            _ => (0, 0),
        };
        let cdw10 = (Self::numd(log.bytes()) << 16) | lid;
        let dwords = [cdw10, lsi << 16, offset, 0, u32::from(csi) << 24, 0];
        Self::from_dwords(opcode::GET_LOG_PAGE, nsid, [0; 2], dwords)
    }
}
