// SPDX-License-Identifier: GPL-2.0

//! A controller's place in `/dev`, sysfs and debugfs.

use super::{
    debugfs,
    sensors::Hwmon,
    sysfs,
    timers::TimersGuard,
    Controller, //
};
use crate::{
    faults,
    passthrough::ControllerNode, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    chrdev::Node,
    class,
    debugfs::Dir, //
};

/// The devices whose files depend on what a bring-up finds.
pub(super) struct Devices {
    // Children are dropped before their parent.
    hwmon: Hwmon,
    device: class::Device<Arc<Controller>>,
}

/// Keeps a controller visible, and its timers running.
pub(crate) struct Presence {
    controller: Arc<Controller>,
    _timers: TimersGuard,
    _node: Node<ControllerNode>,
    _debugfs: Dir<Controller>,
}

impl Presence {
    /// Adds `/dev/nvmeC` and its directories.
    pub(crate) fn new(controller: &Arc<Controller>) -> Result<Self> {
        let (nodes, instance) = (&controller.shared.controllers, controller.instance());
        let file = Arc::new(ControllerNode(controller.clone()), GFP_KERNEL)?;
        let node = Node::new(&nodes.region, instance, file)?;
        let device = class::Device::new(
            &nodes.class,
            Some(&controller.pci_device),
            fmt!("nvme{}", instance),
            Some(node.number()),
            controller.clone(),
            sysfs::ATTRIBUTES,
        )?;
        controller.class_device.populate(device.as_ref().into());
        dev_info!(
            controller.device(),
            "pci function {}\n",
            controller.pci_device.name()
        );
        let dir = Dir::new(fmt!("nvme{}", instance), controller.clone(), debugfs::FILES)?;
        faults::offer(&dir);
        let timers = TimersGuard::new(controller)?;
        let hwmon = Hwmon::default();
        *controller.devices.lock() = Some(Devices { hwmon, device });
        Ok(Self {
            controller: controller.clone(),
            _timers: timers,
            _node: node,
            _debugfs: dir,
        })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let devices = self.controller.devices.lock().take();
        // Outside the lock, since this waits for whoever uses a file.
        drop(devices);
    }
}

impl Controller {
    /// Brings the files that depend on the drive's answers up to date. Disks need none of them.
    pub(super) fn update_files(self: &Arc<Self>) {
        let mut devices = self.devices.lock();
        let Some(Devices { hwmon, device }) = &mut *devices else {
            return;
        };
        let report = |what: &str, result: Result| match result {
            // This is called again after the bring-up that follows a cancellation.
            Ok(()) | Err(EOPNOTSUPP | ECANCELED) => {}
            Err(error) => dev_warn!(self.device(), "cannot show {}: {:?}\n", what, error),
        };
        let result = device.update_attributes(sysfs::MEMORY_BUFFERS);
        report("the memory buffers", result);
        report("the latency tolerance", self.update_tolerance_file(device));
        report("temperatures", hwmon.update(self));
    }
}
