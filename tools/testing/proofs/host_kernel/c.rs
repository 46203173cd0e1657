// SPDX-License-Identifier: GPL-2.0

//! Stand-ins for the kernel's C code and for `kernel_ext`'s shims.
//!
//! A function takes a reference, or a structure that starts with the kernel's, where C has a
//! pointer. It relies on its caller as the real one does. A function that is missing here ends the
//! test when it is first called, with its name.

pub(crate) mod bio;
pub(crate) mod blk_mq;
pub(crate) mod dma;
pub(crate) mod gendisk;
pub(crate) mod io;
mod lib;
pub(crate) mod pci;
mod srcu;
pub(crate) mod uring;
pub(crate) mod workqueue;

/// Defines functions that ignore their arguments, and return a constant if they return anything.
macro_rules! constant_functions {
    ($($name:literal)+ => $value:expr; $($rest:tt)*) => {
        $(const _: () = {
            #[export_name = $name]
            extern "C" fn constant() -> isize {
                $value
            }
        };)+
        constant_functions!($($rest)*);
    };
    () => {};
}
use constant_functions;
