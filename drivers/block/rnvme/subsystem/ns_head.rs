// SPDX-License-Identifier: GPL-2.0

//! The identity of a namespace within its subsystem.

use super::Subsystem;
use crate::base::diagnostics::Switch;
use kernel::{
    fmt,
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        Arc, //
    }, //
};
use kernel_ext::ida::Id;
use nvme_proto::{
    identify::ControllerInfo,
    subsystem::NamespaceIdentity, //
};

/// What is the same through every controller that a namespace is attached to.
///
/// It is displayed as `nvmeSnH`, the name of its disk with multipath.
pub(crate) struct NsHead {
    pub(crate) subsystem: Arc<Subsystem>,
    /// The H in `nvmeSnH`.
    pub(crate) instance: Id,
    /// The NSID and the identifiers, without any that are not to be trusted.
    pub(crate) identity: NamespaceIdentity,
    /// Whether the disks of the controllers are hidden paths behind one head disk.
    pub(crate) has_head_disk: bool,
    /// Whether failed passthrough commands are logged.
    pub(crate) logs_passthrough: Switch,
    is_retired: AtomicFlag,
}

impl NsHead {
    /// Names a namespace that is new to `subsystem`. `info` describes the controller that has it.
    pub(crate) fn new(
        subsystem: &Arc<Subsystem>,
        identity: &NamespaceIdentity,
        info: &ControllerInfo,
    ) -> Result<Arc<Self>> {
        let this = Self {
            subsystem: subsystem.clone(),
            instance: Id::new(&subsystem.ns_instances, 1)?,
            identity: *identity,
            has_head_disk: subsystem.may_have_heads && identity.has_unique_nsid(info),
            logs_passthrough: Switch::new(),
            is_retired: AtomicFlag::new(false),
        };
        Ok(Arc::new(this, GFP_KERNEL)?)
    }

    /// Returns the S and the H in `nvmeSnH`.
    pub(crate) fn numbers(&self) -> (u32, u32) {
        (self.subsystem.instance(), self.instance.get())
    }

    /// Returns whether the head disk is going away. No new path joins it, and no bio waits for one.
    pub(crate) fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    pub(crate) fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }
}

impl fmt::Display for NsHead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (subsystem, instance) = self.numbers();
        write!(f, "nvme{subsystem}n{instance}")
    }
}
