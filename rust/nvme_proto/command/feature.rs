// SPDX-License-Identifier: GPL-2.0

//! Feature Identifiers (FID), and the Get Features and Set Features commands.

use super::{
    opcode::admin as opcode,
    Command, //
};

pub(crate) const ARBITRATION: u8 = 0x01;
pub(crate) const POWER_MANAGEMENT: u8 = 0x02;
pub(crate) const TEMPERATURE_THRESHOLD: u8 = 0x04;
pub(crate) const NUMBER_OF_QUEUES: u8 = 0x07;
pub(crate) const EVENT_CONFIGURATION: u8 = 0x0b;
pub(crate) const AUTONOMOUS_POWER_STATES: u8 = 0x0c;
pub(crate) const HOST_MEMORY_BUFFER: u8 = 0x0d;
pub(crate) const TIMESTAMP: u8 = 0x0e;
pub(crate) const KEEP_ALIVE_TIMER: u8 = 0x0f;
pub(crate) const HOST_BEHAVIOR: u8 = 0x16;
pub(crate) const FLEXIBLE_DATA_PLACEMENT: u8 = 0x1d;

impl Command {
    /// Makes the Set Features command that sets the controller's Timestamp.
    ///
    /// Its data is the number of milliseconds since 1970, as a little-endian `u64`.
    pub fn set_timestamp() -> Self {
        Self::set_feature(TIMESTAMP, 0)
    }

    /// Makes a Get Features command for the current value of feature `id`.
    pub(crate) fn get_feature(id: u8, cdw11: u32) -> Self {
        Self::new(opcode::GET_FEATURES, 0, [id.into(), cdw11, 0, 0])
    }

    /// Makes a Set Features command for feature `id`. The Save bit is clear.
    pub(crate) fn set_feature(id: u8, cdw11: u32) -> Self {
        Self::new(opcode::SET_FEATURES, 0, [id.into(), cdw11, 0, 0])
    }
}
