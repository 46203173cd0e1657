// SPDX-License-Identifier: GPL-2.0

//! Stopping the I/O that reaches a subsystem's heads, for a command such as Format NVM.

use crate::{
    common::ControllerCore,
    registry::{
        HeadDevices,
        Registry, //
    }, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        MutexGuard, //
    }, //
};
use kernel_ext::block::multipath::FreezeGuard;

/// Keeps every head of a subsystem frozen, and their paths through all controllers but one.
pub(super) struct FrozenHeads<'a> {
    core: &'a ControllerCore,
    _paths: KVec<FreezeGuard>,
    _heads: KVec<FreezeGuard>,
    heads: KVec<Arc<HeadDevices>>,
    _exclusive: MutexGuard<'a, ()>,
}

impl<'a> FrozenHeads<'a> {
    /// Waits for all I/O but that on the disks of `core`, which are for the caller to freeze.
    pub(super) fn new(registry: &Registry, core: &'a ControllerCore) -> Result<Self> {
        let subsystem = core.subsystem()?;
        let exclusive = subsystem.exclusive.lock();
        let heads = registry.heads(subsystem)?;
        // The heads come first, since a submitter keeps its head busy while it waits for a path.
        let mut frozen_heads = KVec::new();
        for devices in &heads {
            keep(&mut frozen_heads, devices.disk_ref.start_freeze())?;
        }
        frozen_heads.iter().for_each(FreezeGuard::wait);
        let mut frozen_paths = KVec::new();
        for devices in &heads {
            for path in devices.head.paths.read().iter() {
                if path.namespace.io.core.instance() != core.instance() {
                    keep(&mut frozen_paths, path.disk.start_freeze())?;
                }
            }
        }
        frozen_paths.iter().for_each(FreezeGuard::wait);
        Ok(Self {
            core,
            _paths: frozen_paths,
            _heads: frozen_heads,
            heads,
            _exclusive: exclusive,
        })
    }

    /// Keeps I/O off the other controllers until a scan has shown them the new format.
    pub(super) fn scan_other_controllers(&self) {
        for devices in &self.heads {
            for path in devices.head.paths.read().iter() {
                if path.namespace.io.core.instance() != self.core.instance() {
                    path.namespace.passthrough.request_scan(true);
                }
            }
        }
    }
}

fn keep(guards: &mut KVec<FreezeGuard>, guard: FreezeGuard) -> Result {
    Ok(guards.push(guard, GFP_KERNEL)?)
}
