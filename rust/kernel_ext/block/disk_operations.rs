// SPDX-License-Identifier: GPL-2.0

//! The `block_device_operations` of a disk.

use super::{
    disk::{
        Disk,
        PrivateData, //
    },
    multipath::HeadRef,
    release::DiskCount,
    reservation,
    zone,
    DiskConfig, //
};
use crate::{
    bindings::{
        self,
        cfi, //
    },
    compat::EOPNOTSUPP,
    module::this_module,
    stand_in::InUse,
    user::{
        Access,
        Ioctl, //
    }, //
};
use core::{
    marker::PhantomData,
    mem::transmute,
    ptr, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    uaccess::UserPtr, //
};

/// The data of a disk, which serves what user space asks of the disk besides I/O.
///
/// It is the disk's `private_data`, and open files keep it alive.
///
/// # Examples
///
/// ```
/// # use examples::disk::{self, Link, Zero};
/// # use kernel_ext::block::{MqDiskOperations, ReleaseGuard};
/// use kernel_ext::{
///     block::{mq::QueueRef, DiskOperations},
///     user::Ioctl,
/// };
///
/// struct Numbered(u32);
///
/// impl DiskOperations for Numbered {
///     type Queue = QueueRef<Zero>;
///
///     const GEOMETRY: (u8, u8) = (4, 16);
///
///     fn ioctl(&self, _queue: &Self::Queue, call: Ioctl) -> Result<u32> {
///         match call.number {
///             0x4e40 if !call.access.is_partition => Ok(self.0),
///             _ => Err(ENOTTY),
///         }
///     }
/// }
/// # impl MqDiskOperations for Numbered {
/// #     type Driver = Zero;
/// #     fn queue_data(&self) -> &Link { &Link::Up }
/// # }
///
/// # let _release = ReleaseGuard::new()?;
/// let _disk = disk::add(c"numbered", &disk::config(), Numbered(42))?;
/// // The second ioctl is `HDIO_GETGEO`.
/// examples::sh(cr#"perl -e '
///     open DISK, "/dev/numbered" or die;
///     ioctl(DISK, 0x4e40, 0) == 42 or die;
///     ioctl(DISK, 0x301, $geometry = "") or die;
///     join(" ", unpack "CCS", $geometry) eq "4 16 32" or die'"#)?;
/// # Ok::<(), Error>(())
/// ```
pub trait DiskOperations: Sized + Send + Sync + 'static {
    /// The queue that the methods get for their commands. That is a
    /// [`QueueRef`](super::mq::QueueRef) for a [`GenDisk`](super::GenDisk), and nothing for a
    /// [`HeadDisk`](super::multipath::HeadDisk).
    type Queue: Send + Sync;

    /// The heads and the sectors per track that `HDIO_GETGEO` reports.
    const GEOMETRY: (u8, u8);

    /// The disk's `pr_ops`, or `None` if it has no persistent reservations.
    const RESERVATIONS: Option<reservation::Table<Self>> = None;

    /// Handles an ioctl that the block layer does not know. The disk may have been deleted.
    fn ioctl(&self, _queue: &Self::Queue, _call: Ioctl) -> Result<u32> {
        Err(ENOTTY)
    }

    /// Returns the disk's IEEE identifier, of 8 or 16 bytes.
    fn eui(&self) -> Option<&[u8]> {
        None
    }

    /// Adds the zones that `report` asks for. This is first called before the disk has been added.
    fn report_zones(&self, _queue: &Self::Queue, _report: &mut zone::Report<'_>) -> Result {
        Err(EOPNOTSUPP)
    }
}

/// The `private_data` of a disk, which lives until the disk is released.
#[repr(C)]
#[pin_data]
pub(super) struct DiskData<T: DiskOperations> {
    /// The head of a path. This comes first, so that [`head_of`] need not know `T`.
    pub(super) head: Option<HeadRef>,
    pub(super) data: Arc<T>,
    pub(super) queue: T::Queue,
    #[pin]
    pub(super) zones: zone::ZoneTablesLock,
    /// This is dropped last, so that the module stays loaded until the other fields are gone.
    _count: DiskCount,
}

impl<T: DiskOperations> PrivateData for DiskData<T> {}
impl PrivateData for Option<HeadRef> {}

impl<T: DiskOperations> DiskData<T> {
    /// Fails with [`ENODEV`] unless the module holds a [`ReleaseGuard`](super::ReleaseGuard).
    pub(super) fn new(
        head: Option<HeadRef>,
        data: Arc<T>,
        queue: T::Queue,
        config: &DiskConfig,
    ) -> Result<Arc<Self>> {
        let (count, layout) = (DiskCount::new()?, zone::ZoneLayout::of(config)?);
        let init = pin_init!(Self {
            head,
            data,
            queue,
            zones <- zone::ZoneTablesLock::new(layout),
            _count: count,
        });
        Arc::pin_init(init, GFP_KERNEL)
    }
}

/// Returns the head disk of `disk`, if that is a path.
///
/// # Safety
///
/// `disk` must be valid and have a `DiskData` as its `private_data` throughout `'a`.
pub(super) unsafe fn head_of<'a>(disk: *mut bindings::gendisk) -> Option<&'a HeadRef> {
    // SAFETY: The caller keeps the disk and its `DiskData`, each of which starts with this field.
    let disk = unsafe { Disk::<Option<HeadRef>>::from_raw(disk) };
    disk.private().as_ref()
}

/// The `block_device_operations` of `T`.
///
/// All functions have the same safety requirement: only the block layer may call them, for a disk
/// that has a `DiskData<T>` as its `private_data` and that has not been freed.
pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: DiskOperations> Callbacks<T> {
    pub(super) const OPS: bindings::block_device_operations = bindings::block_device_operations {
        owner: this_module(),
        open: Some(Self::open),
        release: Some(Self::release),
        ioctl: Some(Self::ioctl),
        #[cfg(CONFIG_COMPAT)]
        compat_ioctl: Some(bindings::blkdev_compat_ptr_ioctl),
        getgeo: Some(Self::geometry),
        // SAFETY: Only C calls the result, and `Self::unique_id` has the C prototype. The two
        // Rust types differ only in how they spell `enum blk_unique_id`.
        get_unique_id: Some(unsafe {
            transmute::<
                unsafe extern "C" fn(_, _, cfi::blk_unique_id) -> _,
                unsafe extern "C" fn(_, _, bindings::blk_unique_id) -> _,
            >(Self::unique_id)
        }),
        report_zones: Some(Self::report_zones),
        pr_ops: match T::RESERVATIONS {
            Some(table) => ptr::from_ref(table.0).cast(),
            None => ptr::null(),
        },
        free_disk: Some(Self::free),
        ..pin_init::zeroed()
    };

    extern "C" fn open(_disk: *mut bindings::gendisk, _mode: bindings::blk_mode_t) -> c_int {
        match InUse::new() {
            Ok(in_use) => {
                // `release` takes this back.
                core::mem::forget(in_use);
                0
            }
            Err(error) => error.to_errno(),
        }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn release(_disk: *mut bindings::gendisk) {
        // SAFETY: The block layer calls this once for each successful `open`, which forgot one
        // `InUse`.
        drop(unsafe { InUse::reclaim() });
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn ioctl(
        bdev: *mut bindings::block_device,
        mode: bindings::blk_mode_t,
        number: c_uint,
        arg: c_ulong,
    ) -> c_int {
        // SAFETY: `bdev` is open, so it holds a reference to its disk, which has a `DiskData<T>`.
        let disk = unsafe { Disk::<DiskData<T>>::of_bdev(bdev) };
        let DiskData { data, queue, .. } = disk.private();
        let call = Ioctl {
            number,
            arg: UserPtr::from_addr(arg),
            access: Access {
                can_write: mode & bindings::BLK_OPEN_WRITE != 0,
                is_partition: bdev != disk.part0(),
            },
        };
        T::ioctl(data, queue, call).map_or_else(Error::to_errno, |value| value as c_int)
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn geometry(
        disk: *mut bindings::gendisk,
        geometry: *mut bindings::hd_geometry,
    ) -> c_int {
        let (heads, sectors) = T::GEOMETRY;
        let cylinder = u64::from(heads).saturating_mul(sectors.into());
        // SAFETY: The block layer keeps the disk during the call.
        let capacity = unsafe { Disk::<()>::from_raw(disk) }.sectors();
        // The field is too narrow for large disks, and tools expect it to wrap.
        let cylinders = capacity.checked_div(cylinder).unwrap_or(0) as u16;
        // SAFETY: The block layer passes a `geometry` that is valid for writes.
        unsafe { bindings::set_geometry(geometry, heads, sectors, cylinders) };
        0
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn unique_id(
        disk: *mut bindings::gendisk,
        id: *mut u8,
        kind: cfi::blk_unique_id,
    ) -> c_int {
        // SAFETY: The block layer passes a disk with a `DiskData<T>`, and keeps it during the call.
        let disk = unsafe { Disk::<DiskData<T>>::from_raw(disk) };
        match T::eui(&disk.private().data) {
            Some(eui) if matches!(kind, cfi::blk_unique_id::Eui64) && eui.len() <= 16 => {
                // SAFETY: The block layer passes a buffer of 16 bytes, and the guard checks the
                // length.
                unsafe { id.copy_from_nonoverlapping(eui.as_ptr(), eui.len()) };
                eui.len() as c_int
            }
            _ => EINVAL.to_errno(),
        }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn report_zones(
        disk: *mut bindings::gendisk,
        sector: bindings::sector_t,
        max_zones: c_uint,
        args: *mut bindings::blk_report_zones_args,
    ) -> c_int {
        // SAFETY: The caller of a report keeps the disk, which has its `DiskData<T>` from before it
        // is added.
        let disk = unsafe { Disk::<DiskData<T>>::from_raw(disk) };
        let private = disk.private();
        let fill = |it: &mut zone::Report<'_>| T::report_zones(&private.data, &private.queue, it);
        // SAFETY: This is the `report_zones` callback, and it passes on its own arguments. The lock
        // is from the private data of that disk.
        unsafe { zone::Report::serve(disk, &private.zones, sector, max_zones, args, fill) }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn free(disk: *mut bindings::gendisk) {
        // SAFETY: The block layer frees the disk only after this call.
        let private = unsafe { (*disk).private_data };
        // SAFETY: This is called only for a disk that has been added, and once. `DiskOwner::add`
        // has then left it a reference to its data.
        drop(unsafe { Arc::<DiskData<T>>::from_raw(private.cast()) });
    }
}
