// SPDX-License-Identifier: GPL-2.0

//! What user space sees of a controller: its node in `/dev`, and its files in sysfs and debugfs.

mod debugfs;
mod hwmon;
mod node;
mod sysfs;

use crate::{
    base::faults,
    controller::Controller,
    scan::OptionalFiles,
    shared::NodeClass, //
};
use hwmon::Hwmon;
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    chrdev::Node,
    class,
    compat::{
        ECANCELED,
        EOPNOTSUPP, //
    },
    debugfs::Dir,
    device::RegisteredDevice, //
};

pub(crate) use node::ControllerNode;

/// Keeps a controller visible to user space.
pub(crate) struct ControllerDevices {
    controller: Arc<Controller>,
    _node: Node<ControllerNode>,
    _debugfs: Dir<Controller>,
}

impl ControllerDevices {
    /// Adds `/dev/nvmeC` and the controller's directories.
    pub(crate) fn new(
        class: &NodeClass<ControllerNode>,
        controller: &Arc<Controller>,
        parent: &RegisteredDevice,
    ) -> Result<Self> {
        let (core, instance) = (&controller.core, controller.core.instance());
        let node = Node::new(&class.region, instance, ControllerNode::new(controller)?)?;
        let device = class::Device::new(
            &class.class,
            Some(parent),
            fmt!("nvme{}", instance),
            Some(node.number()),
            controller.clone(),
            sysfs::ATTRIBUTES,
        )?;
        let dir = Dir::new(fmt!("nvme{}", instance), controller.clone(), debugfs::FILES)?;
        faults::add_files(&dir);

        let registered = device.registered();
        let sysfs = SysfsDevices {
            hwmon: Hwmon::default(),
            device,
            controller: controller.clone(),
        };
        controller
            .scanner
            .set_files(Some(KBox::new(sysfs, GFP_KERNEL)?));
        // Nothing may fail after this, because only `drop` breaks the cycle that it makes.
        core.set_class_device(registered);
        dev_info!(core.device(), "pci function {}\n", core.pci_device.name());
        Ok(Self {
            controller: controller.clone(),
            _node: node,
            _debugfs: dir,
        })
    }
}

impl Drop for ControllerDevices {
    fn drop(&mut self) {
        drop(self.controller.core.take_class_device());
        self.controller.scanner.set_files(None);
    }
}

/// The controller's devices in sysfs. The scanner holds them, so that its work can update them.
struct SysfsDevices {
    hwmon: Hwmon,
    device: class::Device<Arc<Controller>>,
    controller: Arc<Controller>,
}

impl SysfsDevices {
    /// Adds the PM QoS file for the latency tolerance if the drive may use APST, or else removes
    /// it.
    fn update_latency_tolerance(&mut self) -> Result {
        let core = &self.controller.core;
        let has_file = core
            .identity()
            .ok_or(ENODEV)?
            .info
            .may_use_apst(core.forces_apst);
        // This comes first, because both calls below make the PM core report a tolerance.
        let initial_us = self.controller.apst.set_has_file(has_file);
        if has_file {
            return self.device.expose_latency_tolerance(initial_us);
        }
        self.device.hide_latency_tolerance();
        Ok(())
    }
}

impl OptionalFiles for SysfsDevices {
    fn update(&mut self) {
        let core = self.controller.core.clone();
        // The disks work without any of these files, so a failure is only logged.
        let check = |what: &str, result: Result| match result {
            // After `ECANCELED`, the next bring-up asks for another update.
            Ok(()) | Err(EOPNOTSUPP | ECANCELED) => {}
            Err(error) => dev_warn!(core.device(), "cannot show {}: {:?}\n", what, error),
        };
        check(
            "the memory buffers",
            self.device.update_attributes(sysfs::MEMORY_BUFFERS),
        );
        check("the latency tolerance", self.update_latency_tolerance());
        check("temperatures", self.hwmon.update(&self.controller.admin));
    }
}
