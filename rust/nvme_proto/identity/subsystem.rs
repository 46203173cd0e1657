// SPDX-License-Identifier: GPL-2.0

//! The NVM subsystem that a controller belongs to.

use core::fmt;

use crate::{
    identify::{
        ControllerInfo,
        ControllerType,
        Text,
        NQN_SIZE, //
    },
    quirks::Quirks, //
};

/// The name that all discovery subsystems share.
const DISCOVERY_NQN: &[u8] = b"nqn.2014-08.org.nvmexpress.discovery";

/// How a made-up name starts. The specification has `2014-08`, but user space knows this form.
const MADE_UP_PREFIX: &[u8] = b"nqn.2014.08.org.nvmexpress:";

/// An NVM subsystem, as the first of its controllers described it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subsystem {
    /// Serial Number (SN).
    pub serial: Text<20>,
    /// Model Number (MN).
    pub model: Text<40>,
    /// Whether the controller ought to have reported a name and did not, which merits a warning.
    pub lacks_nqn: bool,
    pub(super) vendor_id: u16,
    pub(super) may_have_several_controllers: bool,
    nqn: Text<NQN_SIZE>,
    has_discovery_controller: bool,
}

impl Subsystem {
    /// Describes the subsystem of `controller`.
    pub fn new(controller: &ControllerInfo, quirks: Quirks) -> Self {
        let is_trusted = !quirks.contains(Quirks::IGNORE_DEV_SUBNQN);
        let is_valid = (1..NQN_SIZE).contains(&controller.nqn.until_nul().len());
        Self {
            serial: controller.serial,
            model: controller.model,
            lacks_nqn: is_trusted && !is_valid && controller.version.requires_nqn(),
            vendor_id: controller.vendor_id,
            may_have_several_controllers: controller.may_have_peers,
            nqn: if is_trusted && is_valid {
                controller.nqn
            } else {
                made_up_nqn(controller)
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

    /// Returns whether the two descriptions are of one subsystem.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.nqn() == other.nqn() && self.nqn() != DISCOVERY_NQN
    }

    /// Decides whether `controller` may join a subsystem whose controllers have the CNTLIDs
    /// `members`.
    pub fn admit(
        controller: &ControllerInfo,
        members: impl IntoIterator<Item = u16>,
    ) -> Result<(), JoinError> {
        members.into_iter().try_for_each(|id| {
            if id == controller.controller_id {
                Err(JoinError::DuplicateId(id))
            } else if !controller.may_have_peers {
                Err(JoinError::SingleController)
            } else {
                Ok(())
            }
        })
    }
}

/// Builds a name from VID, SSVID, SN and MN, padding included.
fn made_up_nqn(controller: &ControllerInfo) -> Text<NQN_SIZE> {
    let vendors =
        (u32::from(controller.vendor_id) << 16) | u32::from(controller.subsystem_vendor_id);
    let digits = [28, 24, 20, 16, 12, 8, 4, 0].map(|shift| {
        char::from_digit(vendors.wrapping_shr(shift) & 0xf, 16).map_or(b'0', |digit| digit as u8)
    });
    let parts = [
        MADE_UP_PREFIX,
        &digits,
        controller.serial.padded(),
        controller.model.padded(),
    ];

    let mut nqn = [0; NQN_SIZE];
    for (to, from) in nqn.iter_mut().zip(parts.iter().copied().flatten()) {
        *to = *from;
    }
    Text(nqn)
}

/// Why a controller cannot be used beside those that report the same subsystem.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinError {
    /// One of them has this CNTLID too.
    DuplicateId(u16),
    /// It claims to be the only one (CMIC).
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
