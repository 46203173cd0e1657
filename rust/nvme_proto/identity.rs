// SPDX-License-Identifier: GPL-2.0

//! The names by which user space knows subsystems and namespaces, and who may have which.
//!
//! They end up in `/dev/disk/by-id` and from there in `fstab`, so every byte is as the C driver has
//! it. No value includes the newline that sysfs adds.

mod claim;
mod names;
mod subsystem;

pub use claim::{
    Claim,
    Conflict,
    Duplicates, //
};
pub use names::{
    Eui,
    Uuid,
    Wwid, //
};
pub use subsystem::{
    JoinError,
    Subsystem, //
};
