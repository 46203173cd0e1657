// SPDX-License-Identifier: GPL-2.0

//! Host tests of `nvme_proto`, as one program so that they link once.
//!
//! Offsets and bit positions are written out here on purpose, and never taken from the crate.

mod buffers;
mod commands;
mod data;
mod drive;
mod events;
mod failures;
mod health;
mod history;
mod identify;
mod identity;
mod keep_alive;
mod lengths;
mod lifecycle;
mod limits;
mod passthrough;
mod placement;
mod plan;
mod power;
mod priority;
mod protection;
mod quirks;
mod reader;
mod regs;
mod reservations;
mod rings;
mod scan;
mod status;
mod timeout;
mod zones;

use proptest::test_runner::{
    Config,
    RngSeed, //
};

/// Makes every run try the same cases and leave no files behind.
fn config() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(0x4e56_4d65),
        failure_persistence: None,
        ..Config::default()
    }
}
