// SPDX-License-Identifier: GPL-2.0

//! PCI drivers that use their device outside the callbacks of the bus.
//!
//! `kernel::pci` lends a driver its bound device, which work items and blk-mq callbacks cannot
//! borrow. It also has no power management, error recovery or interrupt affinity. This module
//! builds on it, and adds those and a reference-counted [`Binding`].
//!
//! C header: [`include/linux/pci.h`](srctree/include/linux/pci.h)

mod binding;
mod bus_master;
mod driver;
mod driver_data;
mod irq;
mod peer_memory;
mod register;
mod setup;

pub use binding::{
    Binding,
    DmaLimits, //
};
pub use bus_master::{
    DmaAllowed,
    DmaOff,
    RegisterBits, //
};
pub use driver::{
    ChannelState,
    Driver,
    RecoveryAction,
    Registration,
    SleepState, //
};
pub use irq::{
    Handler,
    Irq,
    IrqContext,
    IrqTypes,
    IrqVectors, //
};
pub(crate) use peer_memory::PeerAllocation;
pub use peer_memory::PeerMemory;
pub use register::Register;
