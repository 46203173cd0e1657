// SPDX-License-Identifier: GPL-2.0

//! Block devices.
//!
//! C header: [`include/linux/blkdev.h`](srctree/include/linux/blkdev.h)

mod config;
mod disk;
mod disk_operations;
mod disk_owner;
mod gen_disk;
mod integrity;
mod limits;
pub mod mq;
pub mod multipath;
mod release;
pub mod reservation;
mod status;
pub mod zone;

pub use config::DiskConfig;
pub use disk_operations::DiskOperations;
pub use gen_disk::{
    GenDisk,
    MqDiskOperations, //
};
pub use integrity::{
    Checksum,
    Integrity, //
};
pub use limits::{
    Limits,
    Streams,
    MAX_BLOCK_SIZE, //
};
pub use release::ReleaseGuard;
pub use status::Status;
