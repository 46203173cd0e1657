// SPDX-License-Identifier: GPL-2.0

//! Seeded random faults in data structures, completions and register reads.

use serde::Deserialize;

use crate::{
    command::status,
    controller::Controller,
    faults::Action,
    fields::{Field, Layout},
};

/// The seed, and the probability of a fault for each data structure, command and register read.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RandomFaults {
    pub seed: u64,
    data: f64,
    completions: f64,
    registers: f64,
}

impl Controller {
    /// Decides whether to inject a fault, with the probability that `rate` selects.
    fn should_inject(&mut self, rate: fn(RandomFaults) -> f64) -> bool {
        self.drive
            .random_faults
            .is_some_and(|rates| self.random.f64() < rate(rates))
    }

    /// Returns a value for a field of this many bits, most often one that breaks careless
    /// arithmetic.
    fn boundary_value(&mut self, bits: u32) -> u64 {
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

    /// Returns a register's value, sometimes with one bit flipped or replaced altogether.
    pub fn corrupt_register(&mut self, value: u32) -> u32 {
        if !self.should_inject(|rates| rates.registers) {
            value
        } else if self.random.bool() {
            value ^ (1 << self.random.u32(..32))
        } else {
            self.boundary_value(32) as u32
        }
    }

    /// Sometimes corrupts an Identify data structure or a log page.
    ///
    /// Usually only a few fields change, so that the data passes the driver's first checks. Without
    /// a layout, the changes fall in the first 64 bytes.
    pub fn corrupt_data(&mut self, data: &mut [u8], layout: Layout) {
        if !self.should_inject(|rates| rates.data) {
            return;
        }
        if self.random.u8(..8) == 0 {
            self.random.fill(data);
            return;
        }
        for _ in 0..self.random.usize(1..=layout.len().max(8) / 2) {
            let field = self.random.choice(layout).map(|(_, field)| *field);
            let Field {
                mut offset,
                mut len,
            } = field.unwrap_or(Field { offset: 0, len: 64 });
            if len > 8 {
                // In a long field one byte changes, near the start, where a table's used entries
                // are.
                offset += self
                    .random
                    .usize(..len.min(if layout.is_empty() { 64 } else { 16 }));
                len = 1;
            }
            let value = self.boundary_value(8 * len as u32).to_le_bytes();
            data[offset..][..len].copy_from_slice(&value[..len]);
        }
    }

    /// Sometimes returns a fault to apply to the next command.
    pub fn random_action(&mut self) -> Option<Action> {
        if !self.should_inject(|rates| rates.completions) {
            return None;
        }
        Some(match self.random.u8(..9) {
            0 | 1 => Action::Repeat,
            2 | 3 => Action::SpuriousCompletion { id: None },
            // Bit 11 makes the tag 2,048 or more, which is beyond the queues' depth. The id of a
            // command that is still to be executed would make the host free a buffer in use, which
            // no driver can prevent.
            4 | 5 => Action::SpuriousCompletion {
                id: Some(self.random.u16(..) | 0x800),
            },
            6 | 7 => Action::Delay {
                ms: self.random.u32(1..10),
            },
            // CRD stays zero. A corrupted CRDT can be nearly two hours, and a correct driver would
            // wait that long.
            _ => Action::Fail {
                status: self.random.u16(1..0x8000) & !status::RETRY_DELAY,
            },
        })
    }
}
