// SPDX-License-Identifier: GPL-2.0

//! Who may send which command.

use super::{
    Effects,
    Length,
    Queue, //
};
use crate::command::{
    feature,
    opcode::admin,
    Command, //
};

/// From here up, opcodes are for fabrics, for vendors, or for such as Format NVM.
const FIRST_PRIVILEGED_OPCODE: u8 = 0x7f;

/// How a command came to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Where it is to go.
    pub queue: Queue,
    /// Whether the node is a partition, whose bounds a command would not respect.
    pub through_partition: bool,
    /// Whether the node is open for writing.
    pub open_for_write: bool,
}

/// Who may send a command. Anyone else gets `EACCES`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    /// Whoever has the node open.
    Allowed,
    /// A caller with `CAP_SYS_ADMIN`.
    NeedsAdmin,
    /// Nobody: it would change a setting that the driver owns.
    Refused,
}

impl Access {
    /// Decides who may send `command`, which has `effects` and transfers `length`.
    #[inline]
    pub fn permission(self, command: &Command, effects: Effects, length: Length) -> Permission {
        match self.queue {
            Queue::Admin => admin_permission(command),
            // Nothing would keep the controller within the buffer.
            Queue::Io if matches!(length, Length::Unknown) => Permission::NeedsAdmin,
            Queue::Io if self.allows_io(command, effects) => Permission::Allowed,
            Queue::Io => Permission::NeedsAdmin,
        }
    }

    #[inline]
    fn allows_io(self, command: &Command, effects: Effects) -> bool {
        let writes = command.sends_data() || effects.changes_blocks();
        !self.through_partition
            && command.opcode() < FIRST_PRIVILEGED_OPCODE
            && effects.is_contained()
            && (self.open_for_write || !writes)
    }
}

fn admin_permission(command: &Command) -> Permission {
    // The low byte of dword 10 is CNS for Identify, and FID for Set Features.
    let [cdw10, ..] = command.dwords();
    match (command.opcode(), cdw10 as u8) {
        // The structures that describe a namespace or a controller, without which nobody could
        // form an I/O command.
        (admin::IDENTIFY, 0x00 | 0x01 | 0x05 | 0x06 | 0x08) => Permission::Allowed,
        (
            admin::SET_FEATURES,
            feature::NUMBER_OF_QUEUES
            | feature::AUTONOMOUS_POWER_STATES
            | feature::HOST_MEMORY_BUFFER
            | feature::KEEP_ALIVE_TIMER
            | feature::HOST_BEHAVIOR,
        ) => Permission::Refused,
        _ => Permission::NeedsAdmin,
    }
}
