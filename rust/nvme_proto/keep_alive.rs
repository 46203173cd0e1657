// SPDX-License-Identifier: GPL-2.0

//! The Keep Alive Timer. A controller stops when it expires.
//!
//! No passthrough command may set it, but a drive comes out of each reset with the value that
//! another driver has saved.

use core::num::NonZeroU32;

use crate::command::{
    feature,
    opcode::admin as opcode,
    Command, //
};

/// A controller rounds its timeout up to a multiple of this, or of more (KAS).
const GRANULARITY_MS: u32 = 100;

/// The Keep Alive Timeout (KATO) of a timer that runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeout(NonZeroU32);

impl Timeout {
    /// Decodes dword 0 of the completion of [`Command::get_keep_alive_timer`].
    ///
    /// Returns `None` if the timer is off.
    pub fn from_result(result: u32) -> Option<Self> {
        NonZeroU32::new(result).map(Self)
    }

    /// Returns the `kato` attribute, which is in seconds.
    pub fn seconds(self) -> u32 {
        self.0.get().div_ceil(1000)
    }

    /// Returns the pause between two Keep Alive commands, which leaves each as long to arrive.
    pub fn period_ms(self) -> u32 {
        self.0.get().max(GRANULARITY_MS) / 2
    }
}

impl Command {
    /// Makes the command that asks for the [`Timeout`].
    pub fn get_keep_alive_timer() -> Self {
        Self::get_feature(feature::KEEP_ALIVE_TIMER, 0)
    }

    /// Makes the command that turns the timer off until the next reset.
    pub fn stop_keep_alive_timer() -> Self {
        Self::set_feature(feature::KEEP_ALIVE_TIMER, 0)
    }

    /// Makes a Keep Alive command, which starts the timer afresh.
    pub fn keep_alive() -> Self {
        Self::new(opcode::KEEP_ALIVE, 0, [0; 4])
    }
}
