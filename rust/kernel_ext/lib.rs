// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions that the `kernel` crate lacks.
//!
//! The modules follow that crate's names and conventions. Where a module overlaps with one of the
//! `kernel` crate, its documentation says what that one lacks.
//!
//! This crate is linked into the kernel module that uses it. It holds all of that module's `unsafe`
//! code and all of its C, except for the tracepoints.
//!
//! No sequence of safe calls causes a use after free, a double completion or a data race between
//! CPUs. This guarantee does not cover what a device does with a DMA address. As in the `kernel`
//! crate, it does not cover deadlocks or sleeping in atomic context either.

// Kbuild sets this with `-Zcrate-attr`, which rustdoc ignores when it looks for examples.
#![cfg_attr(doctest, no_std)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::multiple_unsafe_ops_per_block,
    clippy::panic,
    clippy::unwrap_used
)]

pub mod atomic;
mod bindings;
pub mod block;
pub mod chrdev;
pub mod class;
pub mod compat;
pub mod cpu;
pub mod debugfs;
pub mod device;
pub mod dma;
#[cfg(CONFIG_FAULT_INJECTION_DEBUG_FS)]
pub mod fault;
pub mod firmware;
pub mod hwmon;
pub mod ida;
pub mod log;
pub mod memalloc;
mod mempool;
pub mod module;
pub mod module_param;
pub mod numa;
pub mod opal;
pub mod pci;
pub mod ratelimit;
mod registry;
pub mod srcu;
pub mod stand_in;
pub mod sysfs;
pub mod time;
pub mod user;
pub mod workqueue;
