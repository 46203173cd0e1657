// SPDX-License-Identifier: GPL-2.0

//! The `block_device_operations` of a disk.

use super::{
    mq::{
        Operations,
        QueueRef,
        RequestQueue, //
    },
    release::DiskCount,
    reservation, zone,
};
use crate::{
    bindings::{
        self,
        cfi, //
    },
    module::this_module,
    stand_in::InUse,
    user::{
        Access,
        Ioctl, //
    },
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
/// It is the disk's `private_data`, and open files keep it alive. Requests see only the part that
/// [`Self::queue_data`] returns, so a driver's I/O path need not know this type.
pub trait DiskOperations: Sized + Send + Sync + 'static {
    /// The driver that serves the disk's requests.
    type Driver: Operations;

    /// The heads and the sectors per track that `HDIO_GETGEO` reports.
    const GEOMETRY: (u8, u8);

    /// The disk's `pr_ops`, or `None` if it has no persistent reservations.
    const RESERVATIONS: Option<reservation::Table<Self>> = None;

    /// Returns the `queuedata` of the disk's queue. It is called once, when the disk is added.
    fn queue_data(&self) -> &<Self::Driver as Operations>::Disk;

    /// Handles an ioctl that the block layer does not know. The disk may have been deleted.
    fn ioctl(&self, _queue: &QueueRef<Self::Driver>, _call: Ioctl) -> Result<u32> {
        Err(ENOTTY)
    }

    /// Returns the disk's IEEE identifier, of 8 or 16 bytes.
    fn eui(&self) -> Option<&[u8]> {
        None
    }

    /// Adds the zones that `report` asks for. This is first called before the disk has been added.
    fn report_zones(
        &self,
        _queue: &RequestQueue<Self::Driver>,
        _report: &mut zone::Report<'_>,
    ) -> Result {
        Err(EOPNOTSUPP)
    }
}

/// The `private_data` of a disk, which lives until the disk is released.
#[pin_data]
pub(super) struct DiskData<T: DiskOperations> {
    pub(super) data: Arc<T>,
    pub(super) queue_ref: QueueRef<T::Driver>,
    #[pin]
    pub(super) zones: zone::ZoneTablesLock,
    /// This is dropped last, so that the module stays loaded until the other fields are gone.
    pub(super) count: DiskCount,
}

impl<T: DiskOperations> DiskData<T> {
    /// # Safety
    ///
    /// A `GenDisk<T>` must have set `disk` up, and it must not be freed during `'a`.
    pub(super) unsafe fn of<'a>(disk: *mut bindings::gendisk) -> &'a Self {
        // SAFETY: `GenDisk::<T>::add` pointed `private_data` to a `Self`. Only the disk's release
        // frees that, which the caller rules out for `'a`.
        unsafe { &*(*disk).private_data.cast() }
    }
}

/// Returns the data and the queue of `disk`.
///
/// # Safety
///
/// A `GenDisk<T>` must have set `disk` up, and it must not be freed during `'a`.
pub(super) unsafe fn parts<'a, T: DiskOperations>(
    disk: *mut bindings::gendisk,
) -> (&'a T, &'a QueueRef<T::Driver>) {
    // SAFETY: The caller guarantees that a `GenDisk<T>` set the disk up, and keeps it for `'a`.
    let private = unsafe { DiskData::<T>::of(disk) };
    (&private.data, &private.queue_ref)
}

/// The `block_device_operations` of `T`.
///
/// All functions have the same safety requirement: only the block layer may call them, for a disk
/// that a `GenDisk<T>` has set up and that has not been freed.
pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: DiskOperations> Callbacks<T> {
    pub(super) const FOPS: &'static bindings::block_device_operations =
        &bindings::block_device_operations {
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
        // SAFETY: `bdev` is open, so it is valid and holds a reference to its disk, which a
        // `GenDisk<T>` set up.
        let ((data, queue), is_partition) = unsafe {
            (
                parts::<T>((*bdev).bd_disk),
                bindings::bdev_is_partition(bdev),
            )
        };
        let call = Ioctl {
            number,
            arg: UserPtr::from_addr(arg),
            access: Access {
                can_write: mode & bindings::BLK_OPEN_WRITE != 0,
                is_partition,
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
        // SAFETY: The block layer passes a valid disk, and a `geometry` that is valid for writes.
        unsafe {
            // The field is too narrow for large disks, and tools expect it to wrap.
            let cylinders = bindings::get_capacity(disk)
                .checked_div(cylinder)
                .unwrap_or(0) as u16;
            bindings::set_geometry(geometry, heads, sectors, cylinders);
        }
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
        // SAFETY: The block layer passes a disk of a `GenDisk<T>`, and keeps it during the call.
        match T::eui(&unsafe { DiskData::<T>::of(disk) }.data) {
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
        // SAFETY: This is the `report_zones` callback, and it passes on its own arguments. The
        // block layer keeps the disk during the call, and the lock is from that disk's private
        // data.
        unsafe {
            let private = DiskData::<T>::of(disk);
            zone::Report::serve(disk, &private.zones, sector, max_zones, args, |it| {
                T::report_zones(&private.data, &private.queue_ref, it)
            })
        }
    }

    /// # Safety
    ///
    /// See [`Callbacks`].
    unsafe extern "C" fn free(disk: *mut bindings::gendisk) {
        // SAFETY: `GenDisk::add` leaked this box into `private_data`, and a disk is released only
        // once.
        drop(unsafe { KBox::<DiskData<T>>::from_raw((*disk).private_data.cast()) });
    }
}
