// SPDX-License-Identifier: GPL-2.0

//! What stands in for `faults.rs` in a kernel without fault injection.

use kernel::prelude::*;
use kernel_ext::debugfs::Dir;
use nvme_proto::status::Status;

pub(crate) struct Faults;

impl Faults {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn is_armed(&self) -> bool {
        false
    }

    pub(crate) fn inject(&self, _opcode: u8) -> Option<Status> {
        None
    }
}

pub(crate) fn offer<T>(_dir: &Dir<T>) {}
