// SPDX-License-Identifier: GPL-2.0

//! The privilege that a passthrough command needs.

use super::{
    DataLength,
    Effects,
    QueueType, //
};
use crate::{
    command::{
        feature,
        opcode::admin,
        Command, //
    },
    identify::cns, //
};

/// The Fabrics opcode. It and the vendor-specific I/O opcodes above it always need privilege.
const FIRST_PRIVILEGED_OPCODE: u8 = 0x7f;

/// The way in which user space submitted a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The type of queue that the command is for.
    pub queue: QueueType,
    /// Whether the device node is a partition. A passthrough command can reach beyond its bounds.
    pub through_partition: bool,
    /// Whether the device node is open for writing.
    pub open_for_write: bool,
}

/// Who may send a command. Anyone else gets `EACCES`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Anyone who has the device node open may send it.
    Allowed,
    /// Only a caller with `CAP_SYS_ADMIN` may send it.
    NeedsCapSysAdmin,
    /// Nobody may send it, because it would change a feature that the driver manages.
    Refused,
}

impl Access {
    /// Decides who may send `command`, which has `effects` and transfers `length`.
    #[inline(always)]
    pub fn permission(self, command: &Command, effects: Effects, length: DataLength) -> Permission {
        match self.queue {
            QueueType::Admin => admin_permission(command),
            // Without a known length, nothing keeps the controller within the buffer.
            QueueType::Io if matches!(length, DataLength::Unknown) => Permission::NeedsCapSysAdmin,
            QueueType::Io if self.allows_io(command, effects) => Permission::Allowed,
            QueueType::Io => Permission::NeedsCapSysAdmin,
        }
    }

    /// Returns whether an unprivileged caller may send this I/O command.
    #[inline(always)]
    fn allows_io(self, command: &Command, effects: Effects) -> bool {
        let writes = command.sends_data() || effects.changes_blocks();
        !self.through_partition
            && command.opcode() < FIRST_PRIVILEGED_OPCODE
            && effects.affects_only_blocks()
            && (self.open_for_write || !writes)
    }
}

fn admin_permission(command: &Command) -> Permission {
    // The low byte of dword 10 is CNS for Identify, and FID for Set Features.
    let [cdw10, ..] = command.cdw10_to_15();
    match (command.opcode(), cdw10 as u8) {
        // Anyone may read the Identify Namespace and Identify Controller data structures, because
        // they are needed to build an I/O command.
        (
            admin::IDENTIFY,
            cns::NAMESPACE
            | cns::CONTROLLER
            | cns::COMMAND_SET_NAMESPACE
            | cns::COMMAND_SET_CONTROLLER
            | cns::INDEPENDENT_NAMESPACE,
        ) => Permission::Allowed,
        (
            admin::SET_FEATURES,
            feature::NUMBER_OF_QUEUES
            | feature::AUTONOMOUS_POWER_STATES
            | feature::HOST_MEMORY_BUFFER
            | feature::KEEP_ALIVE_TIMER
            | feature::HOST_BEHAVIOR,
        ) => Permission::Refused,
        _ => Permission::NeedsCapSysAdmin,
    }
}
