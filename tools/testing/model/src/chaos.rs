// SPDX-License-Identifier: GPL-2.0

//! A broken drive: seeded lies in data structures, completions and registers.

use serde::Deserialize;

use crate::{
    command::status,
    controller::Controller,
    faults::Action,
    fields::{Field, Layout},
};

/// The rates are probabilities: per data structure, per command and per register read.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomFaults {
    pub seed: u64,
    data: f64,
    completions: f64,
    registers: f64,
}

impl Controller {
    fn strikes(&mut self, rate: fn(RandomFaults) -> f64) -> bool {
        self.spec
            .random_faults
            .is_some_and(|chaos| self.random.f64() < rate(chaos))
    }

    /// Returns a number of this many bits, most often one at which arithmetic goes wrong.
    fn awkward(&mut self, bits: u32) -> u64 {
        let power = 1 << self.random.u32(..bits);
        match self.random.u8(..6) {
            0 => 0,
            1 => u64::MAX,
            2 => power,
            3 => power - 1,
            4 => self.random.u64(..70),
            _ => self.random.u64(..),
        }
    }

    pub fn garble_register(&mut self, value: u32) -> u32 {
        match self.strikes(|chaos| chaos.registers) {
            true if self.random.bool() => value ^ (1 << self.random.u32(..32)),
            true => self.awkward(32) as u32,
            false => value,
        }
    }

    /// Spoils a few fields, so that the driver gets past its first checks, or else everything.
    pub fn garble_data(&mut self, data: &mut [u8], layout: Layout) {
        if !self.strikes(|chaos| chaos.data) {
            return;
        }
        if self.random.u8(..8) == 0 {
            return self.random.fill(data);
        }
        for _ in 0..self.random.usize(1..=layout.len().max(8) / 2) {
            let field = self.random.choice(layout).map(|(_, field)| *field);
            let Field {
                mut offset,
                mut len,
            } = field.unwrap_or(Field { offset: 0, len: 64 });
            if len > 8 {
                // The first entries of a table are those in use.
                offset += self
                    .random
                    .usize(..len.min(if layout.is_empty() { 64 } else { 16 }));
                len = 1;
            }
            let value = self.awkward(8 * len as u32).to_le_bytes();
            data[offset..][..len].copy_from_slice(&value[..len]);
        }
    }

    pub fn random_action(&mut self) -> Option<Action> {
        if !self.strikes(|chaos| chaos.completions) {
            return None;
        }
        Some(match self.random.u8(..9) {
            0 | 1 => Action::Repeat,
            2 | 3 => Action::SpuriousCompletion { id: None },
            // No tag is this high. An id that hit a command which the model has yet to run would
            // make the host free a buffer under it, which no driver can guard against.
            4 | 5 => Action::SpuriousCompletion {
                id: Some(self.random.u16(..) | 0x800),
            },
            6 | 7 => Action::Delay {
                ms: self.random.u32(1..10),
            },
            // A random retry delay can be two hours, which a driver is right to wait.
            _ => Action::Fail {
                status: self.random.u16(1..0x8000) & !status::RETRY_DELAY,
            },
        })
    }
}
