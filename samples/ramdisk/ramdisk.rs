// SPDX-License-Identifier: GPL-2.0

//! A disk in memory, `/dev/ramdisk0`. It is the smallest block driver on top of `kernel_ext`.

#![forbid(unsafe_code)]

use core::ops::Range;
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        Arc,
        SpinLock, //
    },
    time::Msecs,
};
use kernel_ext::{
    block::{
        mq::{
            CpuMap,
            Dispatch,
            Extent,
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
        DiskConfig,
        DiskOperations,
        GenDisk,
        Limits,
        MqDiskOperations,
        ReleaseGuard,
        Status, //
    },
    device::RegisteredDevice,
    module_params,
    numa::Node,
};

module! {
    type: RamDisk,
    name: "ramdisk",
    description: "A disk in memory, in safe Rust",
    license: "GPL v2",
}

module_params! {
    module: "ramdisk",
    inherits: [],
    SIZE_MB: "size_mb" = uint(64, 1..=1024), ReadOnly, "The size in MiB, from 1 to 1024";
}

const SECTOR: u32 = 512;
const TIMEOUT: Msecs = 30_000;

/// The contents of the disk.
#[pin_data]
struct Storage {
    #[pin]
    bytes: SpinLock<VVec<u8>>,
}

/// The module's data. The fields are dropped in order, and the release guard must come last.
struct RamDisk {
    _disk: GenDisk<Storage>,
    _release: ReleaseGuard,
}

impl kernel::Module for RamDisk {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        let release = ReleaseGuard::new()?;
        let bytes = SIZE_MB.get() << 20;
        let data = VVec::from_elem(0, bytes as usize, GFP_KERNEL)?;
        let data = pin_init!(Storage { bytes <- new_spinlock!(data) });
        let data = Arc::pin_init(data, GFP_KERNEL)?;

        let config = TagSetConfig {
            tags: 64,
            reserved_tags: 0,
            uses_generations: false,
            max_hw_queues: 1,
            timeout: TIMEOUT,
            reserved_descriptors: 0,
        };
        let set = TagSet::new::<Self>(NoDevice, config, CpuMap::new(QueueCounts::ONE, None)?)?;
        set.add_hw_queue(0, Node::ANY, ())?;

        let config = DiskConfig {
            limits: Limits {
                // Keep transfers short, because each is copied under a spinlock.
                max_hw_sectors: 256,
                logical_block_size: SECTOR,
                ..Limits::default()
            },
            sectors: (bytes / SECTOR).into(),
            read_only: false,
        };
        let parent = RegisteredDevice::faux(c"ramdisk")?;
        Ok(Self {
            _disk: GenDisk::add(&set, &parent, fmt!("ramdisk0"), &config, TIMEOUT, data, &[])?,
            _release: release,
        })
    }
}

impl Operations for RamDisk {
    type Device = NoDevice;
    type Disk = Storage;
    type Queue = ();
    type Sq = ();
    type Cq = ();
    type Pdu = ();
}

impl DiskOperations for Storage {
    type Queue = QueueRef<RamDisk>;

    const GEOMETRY: (u8, u8) = (64, 32);
}

impl MqDiskOperations for Storage {
    type Driver = RamDisk;

    fn queue_data(&self) -> &Self {
        self
    }
}

fn byte_range(extent: Extent) -> Option<Range<usize>> {
    let start = usize::try_from(extent.sector.checked_mul(SECTOR.into())?).ok()?;
    Some(start..start.checked_add(extent.bytes as usize)?)
}

/// Copies the data of a read or a write.
fn transfer(request: &Request<'_, RamDisk>) -> Result<(), Status> {
    let mut disk = request.disk().ok_or(Status::NotSupported)?.bytes.lock();
    let range = byte_range(request.extent()).ok_or(Status::IoError)?;
    let data = disk.get_mut(range).ok_or(Status::IoError)?;
    match request.op() {
        Op::Read => request.fill_from(data),
        Op::Write => request.copy_to(data),
        _ => Err(Status::NotSupported),
    }
}

fn serve(request: Request<'_, RamDisk>) {
    match transfer(&request) {
        Ok(()) => request.end_ok(),
        Err(status) => request.fail(status),
    }
}

impl Submit<Self> for RamDisk {
    fn queue_rq<'r>(
        _hw: &Dispatch<'r, Self>,
        request: Request<'r, Self>,
        _last: bool,
    ) -> Result<(), Request<'r, Self>> {
        serve(request);
        Ok(())
    }

    fn queue_rqs<'r>(_hw: &Dispatch<'r, Self>, list: &mut RequestList<'r, Self>) {
        while let Some(request) = list.pop() {
            serve(request);
        }
    }

    fn commit_rqs(_hw: &Dispatch<'_, Self>) {}
}
