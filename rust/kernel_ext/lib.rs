// SPDX-License-Identifier: GPL-2.0

//! Safe abstractions that the `kernel` crate lacks.
//!
//! The modules follow that crate in names and manner. This crate is linked into the module that
//! uses it, and holds all of that module's `unsafe` code and C, but for its tracepoints.
//!
//! No sequence of safe calls causes a use after free, a double completion or a data race between
//! CPUs. What a device does with a bus address is outside that promise, and so are deadlocks and
//! sleeping in atomic context, as in the `kernel` crate.

#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod bindings;
pub mod block;
pub mod chrdev;
pub mod class;
pub mod cpu;
pub mod debugfs;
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
pub mod stand_in;
pub mod sysfs;
pub mod time;
pub mod user;
pub mod workqueue;
