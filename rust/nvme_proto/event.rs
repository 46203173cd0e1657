// SPDX-License-Identifier: GPL-2.0

//! Asynchronous events.
//!
//! After each start of the controller, send [`Command::enable_notices`] and then
//! [`Command::event_request`]. The request stays with the controller until there is an [`Event`].

use core::fmt;

use crate::{
    command::{
        feature,
        opcode::admin as opcode,
        Command, //
    },
    identify::ControllerInfo,
    ring::ADMIN_TAGS,
    status::Status, //
};

/// The command identifier of the request: the first tag that no other admin command can have.
pub const REQUEST_ID: u16 = ADMIN_TAGS as u16;

/// The notices that the C driver enables, as bits of OAES: changes to namespaces, firmware
/// activation, changes to asymmetric access, and changes to the discovery log.
const NOTICES: u32 = (1 << 8) | (1 << 9) | (1 << 11) | (1 << 31);

impl Command {
    /// Makes the command that enables notices, or returns `None` if `controller` has none of them.
    /// The C driver then sends no request either.
    ///
    /// It turns off the events for SMART warnings, which are for user space to ask for.
    pub fn enable_notices(controller: &ControllerInfo) -> Option<Self> {
        let notices = controller.optional_events & NOTICES;
        (notices != 0).then(|| Self::set_feature(feature::EVENT_CONFIGURATION, notices))
    }

    /// Makes an Asynchronous Event Request, to be sent with [`REQUEST_ID`]. It never times out.
    pub const fn event_request() -> Self {
        Self::whole(opcode::EVENT_REQUEST, 0, [0; 2], [0; 6])
    }
}

/// What a completed request calls for. Send the next one after any but [`Self::Reset`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Namespaces have changed. Read their log first and then scan, so that no change is lost.
    Rescan,
    /// New firmware is being activated, and the controller may pause. Read the slots' log after.
    FirmwareActivation,
    /// It is user space's business. Send this in a `change` uevent of the controller.
    Report(Uevent),
    /// The controller has a persistent internal error. Reset it.
    Reset,
    /// A notice that the driver has no use for, with the whole result. It merits a warning.
    UnknownNotice(u32),
    /// There is nothing to do.
    Ignore,
}

impl Event {
    /// Decodes the completion of a request, given dword 0 as `result`.
    ///
    /// Returns `None` if the request failed. Do not send another then: it would fail as well.
    pub fn from_completion(status: Status, result: u32) -> Option<Self> {
        const ERROR: u8 = 0;
        const HEALTH: u8 = 1;
        const NOTICE: u8 = 2;
        const COMMAND_SET: u8 = 6;
        const VENDOR: u8 = 7;

        let [kind, information, ..] = result.to_le_bytes();
        let event = match (kind & 0b111, information) {
            // User space has never been told of this one.
            _ if result == 0 => Self::Ignore,
            (ERROR, 0x03) => Self::Reset,
            (NOTICE, 0x00) => Self::Rescan,
            (NOTICE, 0x01) => Self::FirmwareActivation,
            (NOTICE, 0xf0) | (ERROR | HEALTH | COMMAND_SET | VENDOR, _) => {
                Self::Report(Uevent(result))
            }
            (NOTICE, _) => Self::UnknownNotice(result),
            _ => Self::Ignore,
        };
        (status == Status::SUCCESS).then_some(event)
    }
}

/// Displays as a variable of a uevent, such as `NVME_AEN=0x020101`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uevent(u32);

impl fmt::Display for Uevent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NVME_AEN={:#08x}", self.0)
    }
}
