// SPDX-License-Identifier: GPL-2.0

//! The head disk of a namespace that may have several paths, as its open files and bios see it.

mod data;
mod debugfs;
mod nodes;
mod paths;
mod sysfs;
mod zoned;

pub(crate) use data::Head;
pub(crate) use debugfs::DEBUGFS_FILES;
pub(crate) use paths::Path;
pub(crate) use sysfs::{
    ATTRIBUTES,
    LINKS_GROUP, //
};
