// SPDX-License-Identifier: GPL-2.0

//! A head disk of rnvme, with paths that a minimal driver serves.

#![forbid(unsafe_code)]

#[path = "../../../../drivers/block/rnvme/registry/head_devices.rs"]
#[allow(dead_code, reason = "scans are left out")]
mod head_devices;
pub(crate) mod rnvme;

use crate::c::bio::{Write, SECTORS};
use crate::c::{blk_mq::Queue, gendisk::Disk, workqueue};
use crate::namespace::*;
use crate::subsystem::{NsHead, Subsystem};
use crate::{format::NsConfig, generic::GenericClass};
use head_devices::HeadDevices;
use kernel::sync::atomic::{Atomic, AtomicFlag, Relaxed};
use kernel::{new_mutex, prelude::*, sync::Arc};
use kernel_ext::block::{mq::*, multipath::HeadRef, *};
use kernel_ext::{device::RegisteredDevice, numa::Node, workqueue::ReclaimQueue};
use nvme_proto::multipath::{Condition, IoPolicy};

/// It executes a request when that is dispatched, or has it fail over as rnvme does.
pub(crate) struct Driver;

/// The data of a path's disk.
pub(crate) struct PathData {
    namespace: Arc<Namespace>,
    head: HeadRef,
    /// The first sector that has not been written, by any path.
    write_pointer: Arc<Atomic<u64>>,
    /// The number of requests that have succeeded.
    executed: Atomic<u32>,
}

impl Operations for Driver {
    type Device = NoDevice;
    type Disk = PathData;
    type Queue = ();
    type Sq = ();
    type Cq = ();
    type Pdu = ();
}

impl Submit<Self> for Driver {
    fn queue_rq<'r>(
        _hw: &Dispatch<'r, Self>,
        request: Request<'r, Self>,
        _last: bool,
    ) -> Result<(), Request<'r, Self>> {
        let (path, start) = (request.disk().unwrap(), request.extent().sector);
        let write = || path.write_pointer.cmpxchg(start, start + SECTORS, Relaxed);
        if !path.namespace.io.condition().is_usable() {
            request.fail_over();
        } else if request.extent().bytes != 0 && write().is_err() {
            request.fail(Status::IoError);
        } else {
            path.executed.fetch_add(1, Relaxed);
            request.end_ok();
        }
        Ok(())
    }

    fn queue_rqs<'r>(_hw: &Dispatch<'r, Self>, _requests: &mut RequestList<'r, Self>) {}

    fn commit_rqs(_hw: &Dispatch<'_, Self>) {}
}

impl DiskOperations for PathData {
    type Queue = QueueRef<Driver>;

    const GEOMETRY: (u8, u8) = (0, 0);
}

impl MqDiskOperations for PathData {
    type Driver = Driver;

    fn queue_data(&self) -> &Self {
        self
    }

    fn head(&self) -> Option<&HeadRef> {
        Some(&self.head)
    }
}

/// A path, which is not one of the head's before [`Rig::join`].
struct Path {
    data: Arc<PathData>,
    queue: QueueRef<Driver>,
    /// Only one thread at a time adds or removes a path, so this lock orders nothing.
    disk: std::sync::Mutex<Option<GenDisk<PathData>>>,
}

/// A head with two paths, of which the first has joined it.
pub(crate) struct Rig {
    devices: Arc<HeadDevices>,
    paths: [Path; 2],
    _release: ReleaseGuard,
}

impl Rig {
    /// Runs `test`, and checks that nothing is left afterwards.
    pub(crate) fn run<R>(policy: IoPolicy, is_zoned: bool, test: impl FnOnce(&Self) -> R) -> R {
        let rig = Self::new(policy, is_zoned).unwrap();
        let result = test(&rig);
        rig.delete_head();
        (0..2).for_each(|path| rig.remove(path));
        drop(rig);
        assert_eq!(smp::allocations(), 0, "memory is leaked");
        result
    }

    fn new(policy: IoPolicy, is_zoned: bool) -> Result<Self> {
        let release = ReleaseGuard::new()?;
        let limits = Limits {
            max_hw_sectors: 8,
            chunk_sectors: 64,
            zones: is_zoned.then(Default::default),
            ..Limits::default()
        };
        let (sectors, read_only) = (64, false);
        let config = NsConfig {
            disk: DiskConfig {
                limits,
                sectors,
                read_only,
            },
        };
        let exclusive = Arc::pin_init(new_mutex!(()), GFP_KERNEL)?;
        let id = NsHead {
            subsystem: Subsystem { policy, exclusive },
            is_retired: AtomicFlag::new(false),
        };
        let (id, class) = (
            Arc::new(id, GFP_KERNEL)?,
            Arc::new(GenericClass, GFP_KERNEL)?,
        );
        let parent = RegisteredDevice::faux(c"subsystem")?;
        let devices = HeadDevices::new(&id, &config, Node::ANY, parent.clone(), &class)?;
        let write_pointer = Arc::new(Atomic::new(0), GFP_KERNEL)?;

        let path = |instance| -> Result<Path> {
            let condition = AtomicCondition::new(Condition::OTHER_FORMAT);
            let core = ControllerCore {
                instance,
                numa_node: Node::ANY,
                queue_depth: Atomic::new(0),
            };
            let (path, passthrough) = (PathState { condition }, Passthrough);
            let io = IoNamespace { core, path, config };
            let data = PathData {
                namespace: Arc::new(Namespace { io, passthrough }, GFP_KERNEL)?,
                head: devices.disk_ref.clone(),
                write_pointer: write_pointer.clone(),
                executed: Atomic::new(0),
            };
            Path::new(Arc::new(data, GFP_KERNEL)?, &parent, &config.disk)
        };
        let this = Self {
            paths: [path(0)?, path(1)?],
            devices,
            _release: release,
        };
        this.start_joining();
        this.join(0);
        let partitions = ReclaimQueue::new(c"partitions")?;
        this.devices.publish(this.namespace(0), &partitions)?;
        workqueue::run();
        Ok(this)
    }

    fn namespace(&self, path: usize) -> &Arc<Namespace> {
        &self.paths[path].data.namespace
    }

    /// Submits a write at `sector`, or a flush for `None`.
    pub(crate) fn submit(&self, write: &Write, sector: Option<u64>) {
        write.submit(Disk::last_head(), sector);
    }

    /// Dispatches the requests that are waiting on each path.
    pub(crate) fn dispatch(&self) {
        for path in &self.paths {
            Queue::of(&path.queue).run();
        }
    }

    /// Lets the paths and the requeue work run for long enough to end every bio that they know of.
    pub(crate) fn finish(&self) {
        for _ in 0..6 {
            workqueue::run();
            self.dispatch();
        }
    }

    /// Returns the number of requests that have succeeded on each path.
    pub(crate) fn executed(&self) -> [u32; 2] {
        [0, 1].map(|path| self.paths[path].data.executed.load(Relaxed))
    }

    /// Changes the condition of a path, as a reset or an ANA log does.
    pub(crate) fn change(&self, path: usize, old: Condition, new: Condition) {
        self.namespace(path).io.path.condition.replace(old, new);
        self.devices.head.clone().path_changed();
    }

    /// Announces a path, as the registry does for a new namespace.
    pub(crate) fn start_joining(&self) {
        self.devices.head.paths.start_joining();
    }

    /// Takes the steps of `Attachment::join_head`.
    pub(crate) fn join(&self, path: usize) {
        let disk = self.paths[path].disk.try_lock().unwrap();
        let path_ref = disk.as_ref().unwrap().path_ref().unwrap();
        self.devices
            .add_path(self.namespace(path), path_ref)
            .unwrap();
        self.devices.head.paths.end_joining();
        self.devices.head.kick();
    }

    /// Takes the steps of deleting a namespace's disk, and then of dropping its `Attachment`.
    pub(crate) fn remove(&self, path: usize) {
        self.devices.stop_path(self.namespace(path));
        drop(self.paths[path].disk.try_lock().unwrap().take());
        self.devices.head.paths.remove(self.namespace(path));
        self.devices.head.flush_work();
    }

    pub(crate) fn delete_head(&self) {
        self.devices.delete();
    }
}

impl Path {
    fn new(data: Arc<PathData>, parent: &RegisteredDevice, config: &DiskConfig) -> Result<Self> {
        let tags = TagSetConfig {
            tags: 3,
            reserved_tags: 0,
            uses_generations: false,
            max_hw_queues: 1,
            timeout: 1,
            reserved_descriptors: 0,
        };
        let set = TagSet::new::<Driver>(NoDevice, tags, CpuMap::new(QueueCounts::ONE, None)?)?;
        set.add_hw_queue(0, Node::ANY, ())?;
        let disk = GenDisk::add(&set, parent, fmt!("path"), config, 1, data.clone(), &[])?;
        Ok(Self {
            data,
            queue: disk.queue_ref().clone(),
            disk: Some(disk).into(),
        })
    }
}
