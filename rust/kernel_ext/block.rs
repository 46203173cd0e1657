// SPDX-License-Identifier: GPL-2.0

//! Block devices.
//!
//! C header: [`include/linux/blkdev.h`](srctree/include/linux/blkdev.h)

mod disk_operations;
mod gen_disk;
mod limits;
pub mod mq;
mod status;

pub use disk_operations::DiskOperations;
pub use gen_disk::{
    DiskConfig,
    GenDisk, //
};
pub use limits::{
    Limits,
    MAX_BLOCK_SIZE, //
};
pub use status::Status;
