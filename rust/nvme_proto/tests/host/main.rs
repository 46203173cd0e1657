// SPDX-License-Identifier: GPL-2.0

//! The host tests of `nvme_proto`. They form one program, so that they are linked only once.
//!
//! The tests spell out offsets and bit positions instead of taking them from the crate, so that a
//! wrong constant in the crate makes a test fail.

mod arbitration;
mod buffers;
mod commands;
mod data;
mod drive;
mod events;
mod failures;
mod fdp;
mod history;
mod identify;
mod keep_alive;
mod lengths;
mod lifecycle;
mod limits;
mod multipath;
mod passthrough;
mod power;
mod protection;
mod prp_sgl_reader;
mod queue_count;
mod quirks;
mod regs;
mod reservations;
mod rings;
mod scan;
mod status;
mod subsystem;
mod temperature;
mod timeout;
mod zones;

use proptest::test_runner::{
    Config,
    RngSeed, //
};

/// Returns the proptest settings, with which every run tries the same cases and writes no files.
fn config() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(0x4e56_4d65),
        failure_persistence: None,
        ..Config::default()
    }
}
