// SPDX-License-Identifier: GPL-2.0

//! A controller's place in `/dev`, sysfs and debugfs.

use super::{
    debugfs,
    sensors::Sensors,
    sysfs,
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
    debugfs::Dir,
    hwmon, //
};

/// Keeps a controller visible.
pub(crate) struct Presence {
    // Children are dropped before their parent.
    sensors: Option<hwmon::Registration<Sensors>>,
    device: class::Device<Arc<Controller>>,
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
        Ok(Self {
            sensors: None,
            device,
            _node: node,
            _debugfs: dir,
        })
    }

    /// Adds what depends on the drive's answers. The disks work without any of it.
    pub(crate) fn complete(&mut self, controller: &Arc<Controller>) {
        let report = |what: &str, result: Result| match result {
            Ok(()) | Err(EOPNOTSUPP) => {}
            Err(error) => dev_warn!(controller.device(), "cannot show {}: {:?}\n", what, error),
        };
        let result = self.device.add_attributes(sysfs::MEMORY_BUFFERS);
        report("the memory buffers", result);
        if let Some(limit_us) = controller.latency_tolerance() {
            let limit_us = limit_us.try_into().unwrap_or(u32::MAX);
            let result = self.device.offer_latency_tolerance(limit_us);
            report("the latency tolerance", result);
        }
        let result = Sensors::register(controller).map(|sensors| self.sensors = Some(sensors));
        report("temperatures", result);
    }
}
