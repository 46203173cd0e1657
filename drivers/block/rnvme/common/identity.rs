// SPDX-License-Identifier: GPL-2.0

//! What a bring-up finds out about a controller.

use nvme_proto::{
    identify::ControllerInfo,
    regs::Cmb,
    ring::QueueDepth, //
};

/// A controller's Identify data and capabilities, and the I/O queues that it has granted.
#[derive(Clone)]
pub(crate) struct ControllerIdentity {
    pub(crate) info: ControllerInfo,
    /// Whether the controller has refused to report the limits of the NVM Command Set.
    pub(crate) lacks_nvm_limits: bool,
    /// Whether it supports NVM Subsystem Reset (CAP.NSSRS).
    pub(crate) has_subsystem_reset: bool,
    /// The number of I/O queues and their depth, if there are any.
    pub(crate) io_queues: Option<(u16, QueueDepth)>,
    /// The Controller Memory Buffer, if there is one.
    pub(crate) cmb: Option<Cmb>,
}

impl ControllerIdentity {
    pub(crate) fn copy_nvm_limits(&mut self, from: &Self) {
        self.info.nvm = from.info.nvm;
        self.lacks_nvm_limits = from.lacks_nvm_limits;
    }
}
