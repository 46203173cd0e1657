// SPDX-License-Identifier: GPL-2.0

//! A blk-mq driver whose disks read as zeroes, for the examples that are about disks.

use kernel::{
    prelude::*,
    sync::Arc,
    time::Msecs, //
};
use kernel_ext::{
    block::{
        mq::{
            CpuMap,
            Dispatch,
            NoDevice,
            Op,
            Operations,
            QueueCounts,
            QueueRef,
            Request,
            RequestList,
            Submit,
            TagSet,
            TagSetConfig, //
        },
        multipath::HeadRef,
        DiskConfig,
        DiskOperations,
        GenDisk,
        Limits,
        MqDiskOperations,
        Status, //
    },
    device::RegisteredDevice,
    numa::Node,
};

const TIMEOUT: Msecs = 30_000;

static ZEROES: [u8; 4096] = [0; 4096];

/// The driver. It serves only reads.
pub struct Zero;

/// The `queuedata` of its disks.
pub enum Link {
    /// Requests are served.
    Up,
    /// Requests fail over.
    Down,
}

/// The data of a disk that has no operations of its own.
pub struct Plain {
    /// Whether it works.
    pub link: Link,
    /// The head disk, if this is a path.
    pub head: Option<HeadRef>,
}

impl DiskOperations for Plain {
    type Queue = QueueRef<Zero>;

    const GEOMETRY: (u8, u8) = (64, 32);
}

impl MqDiskOperations for Plain {
    type Driver = Zero;

    fn queue_data(&self) -> &Link {
        &self.link
    }

    fn head(&self) -> Option<&HeadRef> {
        self.head.as_ref()
    }
}

/// Returns the configuration of a disk of 1 MiB.
pub fn config() -> DiskConfig {
    DiskConfig {
        limits: Limits {
            max_hw_sectors: 8,
            logical_block_size: 512,
            ..Limits::default()
        },
        sectors: 2048,
        read_only: false,
    }
}

/// Adds a disk that has a tag set and a parent of its own.
pub fn add<T>(name: &CStr, config: &DiskConfig, data: T) -> Result<GenDisk<T>>
where
    T: MqDiskOperations<Driver = Zero>,
{
    let tags = TagSetConfig {
        tags: 4,
        reserved_tags: 0,
        uses_generations: false,
        max_hw_queues: 1,
        timeout: TIMEOUT,
        reserved_descriptors: 0,
    };
    let set = TagSet::new::<Zero>(NoDevice, tags, CpuMap::new(QueueCounts::ONE, None)?)?;
    set.add_hw_queue(0, Node::ANY, ())?;
    let (parent, data) = (RegisteredDevice::faux(name)?, Arc::new(data, GFP_KERNEL)?);
    GenDisk::add(&set, &parent, fmt!("{name}"), config, TIMEOUT, data, &[])
}

impl Operations for Zero {
    type Device = NoDevice;
    type Disk = Link;
    type Queue = ();
    type Sq = ();
    type Cq = ();
    type Pdu = ();
}

fn serve(request: Request<'_, Zero>) {
    let data = ZEROES.get(..request.extent().bytes as usize);
    let result = match (request.disk(), request.op(), data) {
        (Some(Link::Down), ..) => return request.fail_over(),
        (_, Op::Read, Some(data)) => request.fill_from(data),
        _ => Err(Status::NotSupported),
    };
    match result {
        Ok(()) => request.end_ok(),
        Err(status) => request.fail(status),
    }
}

impl Submit<Self> for Zero {
    fn queue_rq<'r>(
        _hw: &Dispatch<'r, Self>,
        request: Request<'r, Self>,
        _last: bool,
    ) -> Result<(), Request<'r, Self>> {
        serve(request);
        Ok(())
    }

    fn queue_rqs<'r>(_hw: &Dispatch<'r, Self>, list: &mut RequestList<'r, Self>) {
        core::iter::from_fn(|| list.pop()).for_each(serve);
    }

    fn commit_rqs(_hw: &Dispatch<'_, Self>) {}
}
