// SPDX-License-Identifier: GPL-2.0

//! The Keep Alive Timer. A controller stops processing commands when the timer expires.
//!
//! The driver never starts the timer and refuses passthrough commands that would. It can still be
//! running after a reset, if another driver has saved a timeout in the drive.

use core::num::NonZeroU32;

use crate::command::{
    feature,
    opcode::admin as opcode,
    Command, //
};

/// The smallest granularity that a controller can report (KAS). It rounds its timeout up to a
/// multiple of its granularity.
const GRANULARITY_MS: u32 = 100;

/// The Keep Alive Timeout (KATO) of a running timer, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeepAliveTimeout(NonZeroU32);

impl KeepAliveTimeout {
    /// Decodes dword 0 of the completion of [`Command::get_keep_alive_timer`].
    ///
    /// Returns `None` if the timer is off.
    pub fn from_result(result: u32) -> Option<Self> {
        NonZeroU32::new(result).map(Self)
    }

    /// Returns the timeout in seconds, rounded up, for the `kato` sysfs attribute.
    pub fn seconds(self) -> u32 {
        self.0.get().div_ceil(1000)
    }

    /// Returns the interval between Keep Alive commands. It is half of the timeout, which leaves
    /// the other half for the command to arrive.
    pub fn period_ms(self) -> u32 {
        self.0.get().max(GRANULARITY_MS) / 2
    }
}

impl Command {
    /// Makes the Get Features command for the [`KeepAliveTimeout`].
    pub fn get_keep_alive_timer() -> Self {
        Self::get_feature(feature::KEEP_ALIVE_TIMER, 0)
    }

    /// Makes the Set Features command that stops the timer until the next reset.
    pub fn stop_keep_alive_timer() -> Self {
        Self::set_feature(feature::KEEP_ALIVE_TIMER, 0)
    }

    /// Makes a Keep Alive command, which restarts the timer.
    pub fn keep_alive() -> Self {
        Self::new(opcode::KEEP_ALIVE, 0, [0; 4])
    }
}
