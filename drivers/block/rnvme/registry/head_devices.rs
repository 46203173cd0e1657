// SPDX-License-Identifier: GPL-2.0

//! The devices of a head, and keeping them in step with its paths.

use crate::{
    format::NsConfig,
    generic::{
        GenericClass,
        GenericFile,
        GenericNode, //
    },
    head::{
        self,
        Head,
        Path, //
    },
    namespace::Namespace,
    subsystem::NsHead, //
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{
        atomic::{
            AtomicFlag,
            Relaxed, //
        },
        Arc,
        Mutex, //
    },
    workqueue::{
        impl_has_work,
        new_work,
        Work,
        WorkItem, //
    }, //
};
use kernel_ext::{
    block::multipath::{
        HeadConfig,
        HeadDisk,
        HeadRef,
        PathRef, //
    },
    debugfs::Dir,
    device::RegisteredDevice,
    memalloc,
    numa::Node,
    workqueue::{
        self,
        ReclaimQueue, //
    }, //
};
use nvme_proto::multipath::Condition;

/// What deleting the head takes away, in that order.
struct Devices {
    _debugfs: Dir<Head>,
    generic: Option<GenericNode>,
    disk: HeadDisk<Head>,
    generic_class: Arc<GenericClass>,
    parent: RegisteredDevice,
    needs_partitions: bool,
}

/// A head's disk and generic node, which become visible once a path is usable.
#[pin_data]
pub(crate) struct HeadDevices {
    pub(crate) head: Arc<Head>,
    pub(crate) disk_ref: HeadRef,
    /// `None` once the head has been deleted. A reset never takes this lock, nor does a sysfs file.
    #[pin]
    devices: Mutex<Option<Devices>>,
    /// Reads the partition table. A scan cannot, because the read may wait for a path that only
    /// that scan would add or delete.
    #[pin]
    partition_work: Work<Self>,
    /// Whether that work has been queued and has not ended.
    pub(crate) is_reading_partitions: AtomicFlag,
}

impl_has_work! {
    impl HasWork<Self> for HeadDevices { self.partition_work }
}

impl HeadDevices {
    pub(super) fn new(
        id: &Arc<NsHead>,
        config: &NsConfig,
        node: Node,
        parent: RegisteredDevice,
        generic_class: &Arc<GenericClass>,
    ) -> Result<Arc<Self>> {
        let (head, name) = (Head::new(id, config)?, &**id);
        let config = HeadConfig {
            disk: config.disk,
            can_poll: false,
        };
        let devices = Devices {
            _debugfs: Dir::new(fmt!("{}", name), head.clone(), head::DEBUGFS_FILES)?,
            generic: None,
            disk: HeadDisk::new(
                fmt!("{}", name),
                &config,
                node,
                head.clone(),
                head::ATTRIBUTES,
            )?,
            generic_class: generic_class.clone(),
            parent,
            needs_partitions: true,
        };
        let init = pin_init!(Self {
            head,
            disk_ref: devices.disk.head_ref().clone(),
            devices <- new_mutex!(Some(devices)),
            partition_work <- new_work!("HeadDevices::partition_work"),
            is_reading_partitions: AtomicFlag::new(false),
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Calls `f` unless the head has been deleted, and then has waiting bios look at the paths.
    fn change(&self, f: impl FnOnce(&mut Devices) -> Result) -> Result {
        // Memory reclaim could otherwise wait for a write that is waiting for this change.
        let result =
            memalloc::noio(|| Option::as_mut(&mut self.devices.lock()).map_or(Err(ENODEV), f));
        self.head.kick();
        result
    }

    /// Lets I/O take a new path, if its format is the head's.
    pub(crate) fn add_path(&self, namespace: &Arc<Namespace>, disk: PathRef) -> Result {
        self.change(|devices| {
            self.head.paths.add(namespace.clone(), disk)?;
            self.fit_to_paths(devices, Some(namespace))
        })
    }

    /// Follows a path that a scan has visited, and whose configuration it `has_changed`.
    pub(crate) fn update_path(&self, namespace: &Namespace, has_changed: bool) -> Result {
        self.change(|devices| {
            // A path that has seen a change knows better than those that have not looked since.
            if has_changed {
                self.head.set_config(&namespace.io.config());
            }
            self.fit_to_paths(devices, Some(namespace).filter(|_| has_changed))
        })
    }

    /// Stops sending I/O along a path, whose disk may then be deleted.
    ///
    /// The path stays in the list, since its last commands may still have to be polled for.
    pub(crate) fn stop_path(&self, namespace: &Namespace) {
        namespace.io.path.condition.set(Condition::GONE);
        // After a failure the head has been retired, or deleted already.
        let _ = self.change(|devices| {
            for path in self.head.paths.read().iter() {
                if path.is(namespace) && path.is_linked.xchg(false, Relaxed) {
                    devices.disk.remove_link(head::LINKS_GROUP, &path.disk);
                }
            }
            self.fit_to_paths(devices, None)
        });
        self.head.paths.synchronize();
    }

    /// Gives the disk limits that suit every path that has its format, and keeps I/O off the
    /// others.
    ///
    /// If a path disagrees with the news that `source` has brought, its controller is scanned.
    fn fit_to_paths(&self, devices: &mut Devices, source: Option<&Namespace>) -> Result {
        let guard = self.head.paths.read();
        let paths = guard
            .iter()
            .filter(|path| !path.condition().has_any(Condition::GONE | Condition::DEAD));
        let fits = |path: &&Path| {
            let (own, head) = (path.namespace.io.config(), self.head.config());
            own.has_format_of(&head) && path.disk.sectors() == head.disk.sectors
        };
        let Some(first) = paths.clone().find(fits).or_else(|| paths.clone().next()) else {
            return Ok(());
        };
        if !fits(&first) {
            self.head.set_config(&first.namespace.io.config());
        }

        let mut config = HeadConfig {
            disk: first.namespace.io.config().disk,
            can_poll: true,
        };
        config.disk.read_only = self.head.config().disk.read_only;
        let mut is_unanimous = true;
        for path in paths.clone() {
            if fits(&path) {
                let limits = &path.namespace.io.config().disk.limits;
                config.disk.limits = config.disk.limits.common_with(limits);
                config.can_poll &= path.disk.can_poll();
            } else {
                let condition = &path.namespace.io.path.condition;
                condition.set(Condition::OTHER_FORMAT);
                is_unanimous = false;
            }
        }
        if let Err(error) = devices.disk.update(&config) {
            self.retire(source);
            return Err(error);
        }
        for path in paths {
            if fits(&path) {
                let condition = &path.namespace.io.path.condition;
                condition.clear(Condition::OTHER_FORMAT);
            }
            if !is_unanimous && source.is_some_and(|source| !path.is(source)) {
                path.namespace.passthrough.request_scan(false);
            }
        }
        Ok(())
    }

    /// Gives up on a disk that cannot serve its paths. Scans then replace them, and with them the
    /// head.
    ///
    /// The scan of `source` is left to its caller, who repeats it less and less often.
    fn retire(&self, source: Option<&Namespace>) {
        self.head.id().retire();
        for path in self.head.paths.read().iter() {
            path.namespace.io.mark_stale();
            if !source.is_some_and(|source| path.is(source)) {
                path.namespace.passthrough.request_scan(false);
            }
        }
    }

    /// Makes the devices visible if a path is usable, and links the paths to the disk.
    ///
    /// `source` is the path that is being scanned. The partition table is read on `queue`.
    pub(crate) fn publish(self: &Arc<Self>, source: &Namespace, queue: &ReclaimQueue) -> Result {
        // Adding the disk reads its zones, which must not wait for a Format that needs our lock.
        let _exclusive = self.head.id().subsystem.exclusive.lock();
        self.change(|devices| {
            let (paths, parent) = (self.head.paths.read(), &devices.parent);
            if !devices.disk.is_added() {
                if paths.best(Node::ANY).is_none() {
                    return Ok(());
                }
                if let Err(error) = devices.disk.add(parent) {
                    self.retire(Some(source));
                    return Err(error);
                }
            }
            if devices.generic.is_none() {
                let file = GenericFile::Head(self.head.clone());
                devices.generic = Some(GenericNode::new(&devices.generic_class, parent, file)?);
            }
            for path in paths.iter() {
                if !path.is_linked.load(Relaxed) && !path.condition().has_any(Condition::GONE) {
                    devices.disk.add_link(head::LINKS_GROUP, &path.disk)?;
                    path.is_linked.store(true, Relaxed);
                }
            }
            // This comes last, since a failure flushes the work, and may do so from its own queue.
            if core::mem::take(&mut devices.needs_partitions) {
                self.is_reading_partitions.store(true, Relaxed);
                queue.enqueue(self.clone());
            }
            Ok(())
        })
    }

    /// Tells user space that a path has become live.
    pub(crate) fn send_change_uevent(&self) {
        if let Some(devices) = &*self.devices.lock() {
            devices.disk.send_change_uevent();
        }
    }

    /// Deletes the devices. Dirty data are written back first if a path is usable.
    pub(super) fn delete(&self) {
        // From here on no bio waits for a path, so nothing below can wait for good.
        self.head.id().retire();
        self.head.kick();
        let devices = self.devices.lock().take();
        workqueue::flush(&self.partition_work);
        let has_path = self.head.paths.read().best(Node::ANY).is_some();
        if let (Some(devices), false) = (&devices, has_path) {
            devices.disk.mark_dead();
        }
        drop(devices);
        self.head.flush_work();
    }
}

impl WorkItem for HeadDevices {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.disk_ref.scan_partitions();
        this.is_reading_partitions.store(false, Relaxed);
    }
}
