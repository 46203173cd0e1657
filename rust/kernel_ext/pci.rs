// SPDX-License-Identifier: GPL-2.0

//! PCI drivers whose work outlasts the callbacks of the bus.
//!
//! C header: [`include/linux/pci.h`](srctree/include/linux/pci.h)

mod binding;
mod bound;
mod driver;
mod irq;
mod register;

pub use binding::{
    Binding,
    DmaLimits,
    DmaOff, //
};
pub use driver::{
    Channel,
    Driver,
    Recovery,
    Registration,
    Sleep, //
};
pub use irq::{
    Context,
    Handler,
    Irq,
    IrqTypes,
    Vectors, //
};
pub use register::Register;
