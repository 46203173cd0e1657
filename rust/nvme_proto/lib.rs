// SPDX-License-Identifier: GPL-2.0

//! The NVMe over PCIe protocol as pure logic.
//!
//! This crate builds commands, parses what a controller reports into checked types, and does the
//! arithmetic for queues, data pointers and limits. It never accesses hardware and needs neither
//! the kernel nor an allocator, so it is tested on the host. No input makes it panic.
//!
//! Abbreviations in capitals are the field names of the NVM Express Base Specification and of its
//! command set and PCIe transport specifications. Many of their counts are *0's based*, which means
//! that the field holds one less than the count. Callers of this crate use ordinary counts.
//!
//! "The C driver" is Linux's `drivers/nvme/host`, whose behaviour user space depends on.

// Kbuild adds `no_std` itself, and warns about a second one.
#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

pub mod ana;
pub mod arbitration;
pub mod block;
pub mod command;
pub mod completion;
pub mod data;
pub mod doorbell;
pub mod event;
pub mod failure;
pub mod fdp;
pub mod firmware;
pub mod history;
pub mod host_memory;
pub mod identify;
pub mod keep_alive;
pub mod lifecycle;
pub mod limits;
pub mod multipath;
pub mod passthrough;
pub mod power;
pub mod protection;
pub mod queue_count;
pub mod quirks;
pub mod regs;
pub mod reservation;
pub mod ring;
pub mod scan;
pub mod status;
pub mod subsystem;
pub mod temperature;
pub mod timeout;
pub mod zone;

/// The size of a controller's memory page (CC.MPS) in bytes, whatever the host's page size is.
pub const PAGE_SIZE: u32 = 1 << PAGE_SHIFT;

/// The base-2 logarithm of [`PAGE_SIZE`].
const PAGE_SHIFT: u32 = 12;

/// The base-2 logarithm of the 512-byte sector in which the block layer counts.
const SECTOR_SHIFT: u32 = 9;

/// Returns whether bit `n` of a register or field is set.
#[inline]
fn bit(value: impl Into<u64>, n: u32) -> bool {
    value.into().checked_shr(n).is_some_and(|v| v & 1 != 0)
}

/// Splits `data` into records of `N` bytes, and drops an incomplete one at the end.
fn records<const N: usize>(mut data: &[u8]) -> impl Iterator<Item = &[u8; N]> {
    core::iter::from_fn(move || {
        let (record, rest) = data.split_first_chunk()?;
        data = rest;
        Some(record)
    })
}
