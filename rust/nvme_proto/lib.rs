// SPDX-License-Identifier: GPL-2.0

//! NVMe over PCIe as pure code.
//!
//! This crate decides and touches nothing. It lays out commands, turns what a controller reports
//! into checked types, and does the arithmetic of rings, data pointers and limits. It needs neither
//! the kernel nor an allocator, so it is tested on the host, and no input makes it panic.
//!
//! Names in capitals are those of the NVM Express Base Specification, of its NVM Command Set
//! Specification and of its PCIe Transport Specification. Many of their counts are *0's based*,
//! which means that they store one less than they mean. That encoding stays inside this crate.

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

pub mod block;
pub mod command;
pub mod completion;
pub mod data;
pub mod doorbell;
pub mod event;
pub mod failure;
pub mod firmware;
pub mod health;
pub mod history;
pub mod host_memory;
pub mod identify;
pub mod identity;
pub mod keep_alive;
pub mod lifecycle;
pub mod limits;
pub mod passthrough;
pub mod placement;
pub mod plan;
pub mod power;
pub mod priority;
pub mod protection;
pub mod quirks;
pub mod regs;
pub mod reservation;
pub mod ring;
pub mod scan;
pub mod status;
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

/// Returns the whole records of `N` bytes in `data`.
fn records<const N: usize>(mut data: &[u8]) -> impl Iterator<Item = &[u8; N]> {
    core::iter::from_fn(move || {
        let (record, rest) = data.split_first_chunk()?;
        data = rest;
        Some(record)
    })
}
