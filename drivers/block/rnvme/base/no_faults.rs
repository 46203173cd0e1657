// SPDX-License-Identifier: GPL-2.0

//! The replacement for `faults.rs` in a kernel without `CONFIG_FAULT_INJECTION_DEBUG_FS`.

use kernel::prelude::*;
use kernel_ext::{
    debugfs::Dir,
    module_params, //
};
use nvme_proto::status::Status;

module_params! {
    module: "rnvme",
    inherits: [],
}

pub(crate) struct Faults;

impl Faults {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self)
    }

    pub(crate) fn is_enabled(&self) -> bool {
        false
    }

    pub(crate) fn inject(&self, _opcode: u8) -> Option<Status> {
        None
    }
}

#[allow(dead_code, reason = "only the debugfs files call these methods")]
pub(crate) trait FaultTarget {
    fn faults(&self) -> &Faults;

    fn faults_changed(&self) {}
}

pub(crate) fn add_files<T: FaultTarget>(_dir: &Dir<T>) {}
