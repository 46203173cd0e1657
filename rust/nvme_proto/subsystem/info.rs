// SPDX-License-Identifier: GPL-2.0

//! The identity of the NVM subsystem that a controller belongs to.

use core::fmt;

use crate::{
    identify::{
        AsciiString,
        ControllerInfo,
        ControllerType,
        NQN_SIZE, //
    },
    quirks::Quirks, //
};

/// The well-known NQN that all discovery subsystems share.
const DISCOVERY_NQN: &[u8] = b"nqn.2014-08.org.nvmexpress.discovery";

/// The start of the NQN that is generated for a controller without a usable one. The specification
/// has `2014-08`, but user space knows this form from the C driver.
const GENERATED_NQN_PREFIX: &[u8] = b"nqn.2014.08.org.nvmexpress:";

/// The identity of an NVM subsystem, as its first controller reported it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubsystemInfo {
    /// Serial Number (SN).
    pub serial: AsciiString<20>,
    /// Model Number (MN).
    pub model: AsciiString<40>,
    /// Whether SUBNQN is missing or invalid although the controller's revision requires it. The
    /// caller logs a warning.
    pub lacks_nqn: bool,
    /// PCI Vendor ID (VID).
    pub(super) vendor_id: u16,
    /// Whether the subsystem may contain more than one controller (CMIC).
    pub is_multi_controller: bool,
    /// The reported SUBNQN, or a generated one.
    nqn: AsciiString<NQN_SIZE>,
    has_discovery_controller: bool,
}

impl SubsystemInfo {
    /// Describes the subsystem of `controller`.
    pub fn new(controller: &ControllerInfo, quirks: Quirks) -> Self {
        let is_trusted = !quirks.contains(Quirks::IGNORE_DEV_SUBNQN);
        let is_valid = (1..NQN_SIZE).contains(&controller.nqn.until_nul().len());
        Self {
            serial: controller.serial,
            model: controller.model,
            lacks_nqn: is_trusted && !is_valid && controller.version.requires_nqn(),
            vendor_id: controller.vendor_id,
            is_multi_controller: controller.is_multi_controller,
            nqn: if is_trusted && is_valid {
                controller.nqn
            } else {
                generate_nqn(controller)
            },
            has_discovery_controller: controller.controller_type == ControllerType::Discovery,
        }
    }

    /// Returns the `subsysnqn` attribute. It may hold any byte but NUL.
    pub fn nqn(&self) -> &[u8] {
        self.nqn.until_nul()
    }

    /// Returns the `subsystype` attribute.
    pub fn type_name(&self) -> &'static str {
        if self.has_discovery_controller || self.nqn() == DISCOVERY_NQN {
            "discovery"
        } else {
            "nvm"
        }
    }

    /// Returns whether the two are the same subsystem, which their NQNs decide. The discovery NQN
    /// is not unique, so it never matches.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.unique_nqn() == Some(other.nqn())
    }

    /// Returns the NQN, unless it is the one that all discovery subsystems share.
    pub fn unique_nqn(&self) -> Option<&[u8]> {
        Some(self.nqn()).filter(|&nqn| nqn != DISCOVERY_NQN)
    }

    /// Checks that `controller` may join a subsystem whose controllers have the CNTLIDs in
    /// `members`.
    pub fn check_join(
        controller: &ControllerInfo,
        members: impl IntoIterator<Item = u16>,
    ) -> Result<(), JoinError> {
        for id in members {
            if id == controller.controller_id {
                return Err(JoinError::DuplicateId(id));
            }
            if !controller.is_multi_controller {
                return Err(JoinError::SingleController);
            }
        }
        Ok(())
    }
}

/// Generates an NQN from VID and SSVID in hexadecimal, and SN and MN with their padding.
fn generate_nqn(controller: &ControllerInfo) -> AsciiString<NQN_SIZE> {
    let vendors =
        (u32::from(controller.vendor_id) << 16) | u32::from(controller.subsystem_vendor_id);
    let digits = [28, 24, 20, 16, 12, 8, 4, 0].map(|shift| {
        char::from_digit(vendors.wrapping_shr(shift) & 0xf, 16).map_or(b'0', |digit| digit as u8)
    });
    let parts = [
        GENERATED_NQN_PREFIX,
        &digits,
        controller.serial.padded(),
        controller.model.padded(),
    ];

    let mut nqn = [0; NQN_SIZE];
    for (to, from) in nqn.iter_mut().zip(parts.iter().copied().flatten()) {
        *to = *from;
    }
    AsciiString(nqn)
}

/// Why a controller cannot join the other controllers that report the same subsystem NQN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinError {
    /// Another controller already has this CNTLID.
    DuplicateId(u16),
    /// The controller reports that its subsystem has only one controller (CMIC).
    SingleController,
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DuplicateId(id) => write!(f, "its subsystem already has a controller {id}"),
            Self::SingleController => f.write_str("its subsystem allows only one controller"),
        }
    }
}
