// SPDX-License-Identifier: GPL-2.0

//! Asynchronous events.
//!
//! After each start of the controller, send [`Command::set_async_event_config`] and then
//! [`Command::async_event_request`]. The controller completes that request only when it has an
//! [`AsyncEvent`] to report.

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

/// The command identifier of the Asynchronous Event Request. It is just above the admin queue's
/// tags, so no other admin command can have it.
pub const REQUEST_ID: u16 = ADMIN_TAGS as u16;

/// The notices that the driver enables, which are the same as the C driver's: Namespace Attribute,
/// Firmware Activation, Asymmetric Namespace Access Change and Discovery Log Page Change. They have
/// the same bits in OAES and in the Asynchronous Event Configuration feature.
const NOTICES: u32 = (1 << 8) | (1 << 9) | (1 << 11) | (1 << 31);

impl Command {
    /// Makes the Set Features command for Asynchronous Event Configuration.
    ///
    /// Returns `None` if `controller` supports none of the notices. The C driver sends no
    /// Asynchronous Event Request in that case either. The command disables the events for SMART
    /// critical warnings, which user space can enable if it wants them.
    pub fn set_async_event_config(controller: &ControllerInfo) -> Option<Self> {
        let notices = controller.optional_events & NOTICES;
        if notices == 0 {
            return None;
        }
        Some(Self::set_feature(feature::EVENT_CONFIGURATION, notices))
    }

    /// Makes an Asynchronous Event Request, to be sent with [`REQUEST_ID`]. It never times out.
    pub const fn async_event_request() -> Self {
        Self::from_dwords(opcode::ASYNC_EVENT_REQUEST, 0, [0; 2], [0; 6])
    }
}

/// An asynchronous event, classified by what the driver has to do about it.
///
/// Send the next Asynchronous Event Request after every event except [`Self::Reset`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AsyncEvent {
    /// Namespaces have changed. Read the Changed Namespace List first, which lets the controller
    /// report the next change, and then scan.
    Rescan,
    /// New firmware is being activated, and the controller may pause. Read the Firmware Slot
    /// Information log afterwards.
    FirmwareActivation,
    /// An ANA state has changed. Read the ANA log, which lets the controller report the next
    /// change.
    AnaChange,
    /// The event is for user space. Send this variable in a `change` uevent of the controller.
    Report(Uevent),
    /// The controller has a persistent internal error. Reset it.
    Reset,
    /// A notice that the driver does not handle, with dword 0 of the completion. Log a warning.
    UnknownNotice(u32),
    /// There is nothing to do.
    Ignore,
}

impl AsyncEvent {
    /// Decodes the completion of an Asynchronous Event Request, whose dword 0 is `result`.
    ///
    /// Returns `None` if the request failed. Do not send another in that case, because it would
    /// fail as well.
    pub fn from_completion(status: Status, result: u32) -> Option<Self> {
        // The values of Asynchronous Event Type.
        const ERROR: u8 = 0;
        const HEALTH: u8 = 1;
        const NOTICE: u8 = 2;
        const COMMAND_SET: u8 = 6;
        const VENDOR: u8 = 7;

        // The values of Asynchronous Event Information.
        const PERSISTENT_INTERNAL_ERROR: u8 = 0x03;
        const NAMESPACE_ATTRIBUTE_CHANGED: u8 = 0x00;
        const FIRMWARE_ACTIVATION_STARTING: u8 = 0x01;
        const ANA_CHANGE: u8 = 0x03;
        const DISCOVERY_LOG_PAGE_CHANGE: u8 = 0xf0;

        if status != Status::SUCCESS {
            return None;
        }
        // The C driver sends no uevent for a result of zero, so user space does not expect one.
        if result == 0 {
            return Some(Self::Ignore);
        }
        let [event_type, information, ..] = result.to_le_bytes();
        Some(match (event_type & 0b111, information) {
            (ERROR, PERSISTENT_INTERNAL_ERROR) => Self::Reset,
            (NOTICE, NAMESPACE_ATTRIBUTE_CHANGED) => Self::Rescan,
            (NOTICE, FIRMWARE_ACTIVATION_STARTING) => Self::FirmwareActivation,
            (NOTICE, ANA_CHANGE) => Self::AnaChange,
            (NOTICE, DISCOVERY_LOG_PAGE_CHANGE) | (ERROR | HEALTH | COMMAND_SET | VENDOR, _) => {
                Self::Report(Uevent(result))
            }
            (NOTICE, _) => Self::UnknownNotice(result),
            _ => Self::Ignore,
        })
    }
}

/// An event for user space. It displays as a uevent variable, such as `NVME_AEN=0x020101`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uevent(u32);

impl fmt::Display for Uevent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NVME_AEN={:#08x}", self.0)
    }
}
