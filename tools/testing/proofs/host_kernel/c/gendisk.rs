// SPDX-License-Identifier: GPL-2.0

//! Disks. One has a [`Queue`] if it is a path, and none if it is a head.

use super::{
    blk_mq::{self, Queue, TagSet},
    constant_functions,
};
use crate::bindings::{self, block_device, gendisk};
use kernel::{prelude::*, types::Opaque};
use smp::Atomic;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::{cell::Cell, mem::offset_of, ptr};

/// The bit in [`Disk::usage`] that a head has until it is deleted, and one user.
const LIVE: u32 = 1;
const ONE: u32 = 2;

#[repr(C)]
pub(crate) struct Disk {
    raw: Opaque<gendisk>,
    part0: Opaque<block_device>,
    /// The calls of a head's `submit_bio` that are running.
    usage: Atomic<u32>,
    sectors: Cell<u64>,
    is_added: Cell<bool>,
}

// SAFETY: The cells change only before the disk is shared, and the rest is for any thread.
unsafe impl Sync for Disk {}

thread_local! {
    static LAST_HEAD: Cell<*const Disk> = const { Cell::new(ptr::null()) };
}

impl Disk {
    fn alloc(queue: *mut Queue) -> *mut Self {
        let disk = Self {
            raw: Opaque::zeroed(),
            part0: Opaque::zeroed(),
            usage: Atomic::new(0),
            sectors: Cell::new(0),
            is_added: Cell::new(false),
        };
        let disk = KBox::new(disk, GFP_KERNEL).unwrap();
        let (raw, part0) = (disk.raw.get(), disk.part0.get());
        // SAFETY: Both structures are new, and in the box.
        unsafe { ((*raw).queue, (*raw).part0, (*part0).bd_disk) = (queue.cast(), part0, raw) };
        disk.references().store(1, Relaxed);
        KBox::into_raw(disk)
    }

    /// Returns the head that was allocated last. A test keeps a reference to it while it uses this.
    pub(crate) fn last_head<'a>() -> &'a Self {
        // SAFETY: An execution has one head, and does not use it after it has been freed.
        unsafe { &*LAST_HEAD.get() }
    }

    pub(super) fn of<'a>(bdev: *mut block_device) -> &'a Self {
        // SAFETY: Every block device is the `part0` of a `Disk`, which its user keeps.
        unsafe { &*bdev.byte_sub(offset_of!(Self, part0)).cast() }
    }

    fn raw(&self) -> &gendisk {
        // SAFETY: The fields are written only before the disk is shared.
        unsafe { &*self.raw.get() }
    }

    fn fops(&self) -> &'static bindings::block_device_operations {
        // SAFETY: A driver's operations are constant and static, and are set before they are used.
        unsafe { &*self.raw().fops }
    }

    fn references(&self) -> &Atomic<u32> {
        let offset = offset_of!(block_device, bd_device);
        references(self.part0.get().wrapping_byte_add(offset).cast())
    }

    pub(super) fn part0(&self) -> *mut block_device {
        self.part0.get()
    }

    pub(super) fn queue(&self) -> Option<&Queue> {
        // SAFETY: The disk holds a reference to its queue, if it has one.
        unsafe { self.raw().queue.cast::<Queue>().as_ref() }
    }

    /// Passes `bio` to the driver of this head, unless the head has been deleted.
    pub(super) fn submit(&self, bio: *mut bindings::bio) -> bool {
        let enter = |old| if old & LIVE != 0 { old + ONE } else { old };
        let is_live = self.usage.update(Acquire, &enter) & LIVE != 0;
        if is_live {
            // SAFETY: The caller transfers a bio of this disk, which is not deleted during the call.
            unsafe { self.fops().submit_bio.unwrap()(bio) };
            self.usage.update(Release, &|usage| usage - ONE);
        }
        is_live
    }
}

fn references<'a>(device: *mut bindings::device) -> &'a Atomic<u32> {
    // SAFETY: The caller keeps the device, whose count is only accessed atomically.
    unsafe { &*(&raw const (*device).kobj.kref).cast() }
}

#[no_mangle]
extern "C" fn get_device(device: *mut bindings::device) {
    references(device).update(Relaxed, &|count| count + 1);
}

#[no_mangle]
unsafe extern "C" fn put_disk(raw: *mut Disk) {
    // SAFETY: The caller holds a reference.
    if unsafe { &*raw }
        .references()
        .update(AcqRel, &|count| count - 1)
        != 1
    {
        return;
    }
    // SAFETY: The disk is a box from `Disk::alloc`, and this was the last reference.
    let disk = unsafe { KBox::from_raw(raw) };
    if disk.queue().is_some() {
        // SAFETY: The disk has held this reference to its queue.
        unsafe { blk_mq::blk_put_queue(disk.raw().queue.cast()) };
    }
    if disk.is_added.get() {
        // SAFETY: The disk has been added, and is being released.
        unsafe { disk.fops().free_disk.unwrap()(disk.raw.get()) };
    }
}

#[export_name = "kernel_ext_blk_alloc_disk"]
extern "C" fn alloc_head() -> *mut Disk {
    let disk = Disk::alloc(ptr::null_mut());
    LAST_HEAD.set(disk);
    disk
}

#[export_name = "kernel_ext_blk_mq_alloc_disk"]
extern "C" fn alloc_path(set: &TagSet, _limits: usize, data: *mut c_void) -> *mut Disk {
    let queue = blk_mq::blk_mq_alloc_queue(set);
    let (disk, queue) = (Disk::alloc(queue), queue.cast::<bindings::request_queue>());
    // SAFETY: The queue is new, and starts with a `request_queue`.
    unsafe { ((*queue).disk, (*queue).queuedata) = (disk.cast(), data) };
    disk
}

#[no_mangle]
extern "C" fn device_add_disk(_parent: usize, disk: &Disk) -> i32 {
    disk.is_added.set(true);
    disk.usage.store(LIVE, Release);
    0
}

#[no_mangle]
extern "C" fn del_gendisk(disk: &Disk) {
    disk.usage.update(Relaxed, &|usage| usage - LIVE);
    match disk.queue() {
        Some(queue) => blk_mq::blk_mq_destroy_queue(queue),
        None => smp::wait_until(&mut || disk.usage.load(Acquire) == 0),
    }
}

#[no_mangle]
extern "C" fn set_capacity_and_notify(disk: &Disk, sectors: u64) -> bool {
    disk.sectors.replace(sectors) != sectors
}

#[export_name = "kernel_ext_get_capacity"]
extern "C" fn get_capacity(disk: &Disk) -> u64 {
    disk.sectors.get()
}

constant_functions! {
    "set_disk_ro" "blk_queue_rq_timeout" "blk_mark_disk_dead" "kernel_ext_disk_has_poll_queues" => 0;
    "kernel_ext_disk_suppress_partition_scan" "kernel_ext_disk_scan_suppressed_partitions" => 0;
    "kernel_ext_blk_revalidate_disk_zones" "kernel_ext_disk_report_one_zone" => 0;
    "sysfs_add_link_to_group" "sysfs_remove_link_from_group" "faux_device_destroy" => 0;
    "kernel_ext_debugfs_create_dir" "kernel_ext_debugfs_remove" => 0;
    "kernel_ext_disk_has_other_users" => 1;
    // Nothing is accessed through these pointers.
    "faux_device_create" "rust_helper_get_current" => 1 << 12;
    "rust_helper_dev_name" => c"path".as_ptr() as isize;
}
