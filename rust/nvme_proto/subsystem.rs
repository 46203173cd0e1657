// SPDX-License-Identifier: GPL-2.0

//! NVM subsystems, the names of their namespaces, and the checks for duplicate identifiers.
//!
//! The names end up in `/dev/disk/by-id` and from there in `fstab`, so they match the C driver's
//! byte for byte. No value includes the newline that sysfs adds.

mod attributes;
mod duplicates;
mod info;

pub use attributes::{
    Eui,
    Uuid,
    Wwid, //
};
pub use duplicates::{
    DuplicateAction,
    IdConflict,
    NamespaceIdentity, //
};
pub use info::{
    JoinError,
    SubsystemInfo, //
};
