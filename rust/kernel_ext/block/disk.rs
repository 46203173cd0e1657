// SPDX-License-Identifier: GPL-2.0

//! A `struct gendisk`, as anyone who holds a reference to it may use it.

use crate::bindings;
use core::{
    marker::PhantomData,
    mem::offset_of,
    ptr::NonNull, //
};
use kernel::{
    device::Device,
    prelude::*,
    sync::aref::{
        ARef,
        AlwaysRefCounted, //
    },
    types::Opaque,
};

/// A type to which the `private_data` of a [`Disk`] can point.
pub(super) trait PrivateData: Sync {}

/// A disk, which may have been deleted or not yet added.
///
/// # Invariants
///
/// - This is a reference-counted `struct gendisk`, which holds a reference to its queue.
/// - Its `queue` and `part0` never change, nor does its `private_data` once the disk is shared.
/// - If `P` is a [`PrivateData`], then `private_data` points to a `P`.
#[repr(transparent)]
pub(super) struct Disk<P = ()>(Opaque<bindings::gendisk>, PhantomData<fn() -> P>);

// SAFETY: Any thread may put the last reference to a disk.
unsafe impl<P> Send for Disk<P> {}
// SAFETY: The methods only read, and a `PrivateData` is `Sync`.
unsafe impl<P> Sync for Disk<P> {}

/// The fields of a disk that do not change.
struct Fields {
    queue: *mut bindings::request_queue,
    part0: *mut bindings::block_device,
    private_data: *mut c_void,
}

impl<P> Disk<P> {
    /// # Safety
    ///
    /// `raw` must meet the type invariants throughout `'a`.
    #[inline(always)]
    pub(super) unsafe fn from_raw<'a>(raw: *mut bindings::gendisk) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller keeps the disk alive for `'a`.
        unsafe { &*raw.cast() }
    }

    /// Returns the disk of which `bdev` is the whole or a partition.
    ///
    /// # Safety
    ///
    /// `bdev` must be valid, and its disk must meet the type invariants throughout `'a`.
    #[inline(always)]
    pub(super) unsafe fn of_bdev<'a>(bdev: *mut bindings::block_device) -> &'a Self {
        // SAFETY: The caller passes a valid block device, whose `bd_disk` never changes.
        let raw = unsafe { (*bdev).bd_disk };
        // SAFETY: This is the disk for which the caller guarantees the type invariants.
        unsafe { Self::from_raw(raw) }
    }

    #[inline(always)]
    pub(super) fn as_raw(&self) -> *mut bindings::gendisk {
        self.0.get()
    }

    #[inline(always)]
    fn fields(&self) -> Fields {
        // SAFETY: By the type invariants the disk is valid, and nothing writes these three fields.
        // The pattern reads no others.
        unsafe {
            let bindings::gendisk {
                queue,
                part0,
                private_data,
                ..
            } = *self.as_raw();
            Fields {
                queue,
                part0,
                private_data,
            }
        }
    }

    /// Returns the request queue, which lasts as long as the disk.
    pub(super) fn queue(&self) -> *mut bindings::request_queue {
        self.fields().queue
    }

    /// Returns the block device for the whole disk, which lasts as long as the disk.
    pub(super) fn part0(&self) -> *mut bindings::block_device {
        self.fields().part0
    }

    /// Returns the pool from which the block layer takes the parts of a bio that it splits.
    pub(super) fn split_pool(&self) -> *mut bindings::bio_set {
        let offset = offset_of!(bindings::gendisk, bio_split);
        self.as_raw().wrapping_byte_add(offset).cast()
    }

    /// Returns the disk's generic device. This is `disk_to_dev`.
    pub(super) fn device(&self) -> &Device {
        let offset = offset_of!(bindings::block_device, bd_device);
        // SAFETY: `part0` embeds the device, whose reference count is that of the disk.
        unsafe { Device::from_raw(self.part0().wrapping_byte_add(offset).cast()) }
    }

    /// Returns the capacity in sectors.
    pub(super) fn sectors(&self) -> u64 {
        // SAFETY: By the type invariants the disk is valid.
        unsafe { bindings::get_capacity(self.as_raw()) }
    }
}

impl<P: PrivateData> Disk<P> {
    #[inline(always)]
    pub(super) fn private(&self) -> &P {
        // SAFETY: By the type invariants this points to a `P` while `self` is borrowed.
        unsafe { &*self.fields().private_data.cast() }
    }
}

// SAFETY: A disk is freed by the release of its device, whose references these functions count.
unsafe impl AlwaysRefCounted for Disk {
    fn inc_ref(&self) {
        core::mem::forget(ARef::from(self.device()));
    }

    unsafe fn dec_ref(disk: NonNull<Self>) {
        // SAFETY: The caller gives up a reference that it holds.
        unsafe { bindings::put_disk(disk.as_ptr().cast()) }
    }
}
