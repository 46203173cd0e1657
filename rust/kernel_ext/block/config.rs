// SPDX-License-Identifier: GPL-2.0

//! The size and the limits of a disk, and how they are applied to it.

use super::Limits;
use crate::{
    bindings,
    sysfs, //
};
use core::{
    fmt::Write,
    ptr, //
};
use kernel::{
    error::to_result,
    prelude::*,
    str::NullTerminatedFormatter, //
};

/// The properties of a disk that can change while it exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DiskConfig {
    /// The limits of its queue.
    pub limits: Limits,
    /// Its size in 512-byte sectors.
    pub sectors: u64,
    /// Whether it refuses writes.
    pub read_only: bool,
}

impl DiskConfig {
    /// Gives a disk that was allocated with these limits the rest of what it needs to be added.
    ///
    /// # Safety
    ///
    /// `disk` must be valid, and nothing else may be accessing it.
    pub(super) unsafe fn set_up<T>(
        &self,
        disk: *mut bindings::gendisk,
        name: kernel::fmt::Arguments<'_>,
        fops: &'static bindings::block_device_operations,
        drvdata: &T,
    ) -> Result {
        let drvdata = ptr::from_ref(drvdata).cast_mut().cast();
        // SAFETY: The caller gives us exclusive use of a valid disk.
        unsafe {
            NullTerminatedFormatter::new(&mut (*disk).disk_name)
                .ok_or(EINVAL)?
                .write_fmt(name)?;
            sysfs::check_name(&(*disk).disk_name)?;
            (*disk).fops = fops;
            bindings::dev_set_drvdata(bindings::disk_to_dev(disk), drvdata);
            bindings::set_capacity(disk, self.sectors);
            bindings::set_disk_ro(disk, self.read_only);
        }
        Ok(())
    }

    /// Applies this configuration with the queue frozen. `edit` may add to the limits, and
    /// `while_idle` is called during the freeze if they are accepted.
    ///
    /// # Safety
    ///
    /// `disk` must be valid and not deleted, and nothing else may be changing it. `old` must be the
    /// limits that were applied to it last.
    pub(super) unsafe fn commit(
        &self,
        disk: *mut bindings::gendisk,
        old: &Limits,
        edit: impl FnOnce(&mut bindings::queue_limits),
        while_idle: impl FnOnce(),
    ) -> Result {
        // SAFETY: The caller guarantees that the disk is valid.
        let queue = unsafe { (*disk).queue };
        let mut limits = bindings::queue_limits::default();
        // SAFETY: The disk keeps its queue. The commit below releases the limits lock that this
        // takes.
        unsafe { bindings::queue_limits_start_update(queue, &mut limits) };
        self.limits.update(old, &mut limits);
        edit(&mut limits);
        // SAFETY: The disk has not been deleted, so its queue is live. This task unfreezes it
        // below.
        let flags = unsafe { bindings::blk_mq_freeze_queue(queue) };
        // SAFETY: The disk is valid, and its queue was frozen above.
        unsafe { bindings::disk_flush_integrity(disk) };
        // SAFETY: This task has started the update, and has frozen the queue.
        let result = to_result(unsafe { bindings::queue_limits_commit_update(queue, &mut limits) });
        if result.is_ok() {
            while_idle();
            // SAFETY: The disk is valid, and the caller is alone in changing it.
            unsafe {
                bindings::set_capacity_and_notify(disk, self.sectors);
                bindings::set_disk_ro(disk, self.read_only);
            }
        }
        // SAFETY: This task froze the queue above, which returned `flags`.
        unsafe { bindings::blk_mq_unfreeze_queue(queue, flags) };
        result
    }
}
