// SPDX-License-Identifier: GPL-2.0

//! Adding, changing and deleting a disk, which is the same for blk-mq and for bio-based disks.

use super::{
    disk::Disk,
    disk_operations::DiskData,
    mq::Operations,
    release::DiskCount,
    zone::ZoneLayout,
    DiskConfig,
    DiskOperations, //
};
use crate::{
    bindings,
    device::{
        as_raw,
        RegisteredDevice, //
    },
    sysfs::{
        self,
        Group,
        Groups, //
    },
};
use core::{
    fmt::Write,
    marker::PhantomData, //
};
use kernel::{
    error::to_result,
    prelude::*,
    str::NullTerminatedFormatter,
    sync::{
        aref::ARef,
        Arc, //
    },
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    New,
    Added,
    /// The disk has been deleted, or adding it has failed. It cannot be added again.
    Gone,
}

/// The one value that may change a disk, whose requests the driver `D` serves in the end.
///
/// Dropping it deletes the disk.
///
/// # Invariants
///
/// - Nothing else adds, resizes or deletes `disk`. If it has a tag set, that outlives this value.
/// - Its `private_data` is `private`, of which it holds a reference once it has been added. Its
///   `drvdata` is the `T` in that.
/// - `config` is what has been applied to it last, and has passed [`DiskConfig::check`].
/// - It is in sysfs, with `groups` and below `parent`, exactly while `stage` is `Added`.
pub(super) struct DiskOwner<T: DiskOperations, D> {
    disk: ARef<Disk>,
    stage: Stage,
    config: DiskConfig,
    groups: Groups<T>,
    parent: Option<RegisteredDevice>,
    private: Arc<DiskData<T>>,
    _driver: PhantomData<fn(D)>,
}

impl<T: DiskOperations, D: Operations> DiskOwner<T, D> {
    /// Sets up a new disk. It is hidden if `private` makes it a path.
    ///
    /// # Safety
    ///
    /// - `disk` must have just been allocated with the limits of `config`. It must not have been
    ///   shared yet, and nothing else may add, resize or delete it later.
    /// - If it has a tag set, that must outlive the result.
    /// - `fops` must be callbacks for a disk that has a `DiskData<T>`, and `private` must have been
    ///   made for `config` and be no other disk's.
    pub(super) unsafe fn new(
        disk: &Disk,
        name: kernel::fmt::Arguments<'_>,
        fops: &'static bindings::block_device_operations,
        config: &DiskConfig,
        private: Arc<DiskData<T>>,
        attributes: &'static [Group<T>],
    ) -> Result<Self> {
        config.check::<D>()?;
        // SAFETY: The caller has not shared the disk. A tag set can reach it through its queue, but
        // accesses none of these fields, and the pattern borrows no others.
        let (raw_name, raw_fops, private_data, flags) = unsafe {
            let bindings::gendisk {
                ref mut disk_name,
                ref mut fops,
                ref mut private_data,
                ref mut flags,
                ..
            } = *disk.as_raw();
            (disk_name, fops, private_data, flags)
        };
        NullTerminatedFormatter::new(raw_name)
            .ok_or(EINVAL)?
            .write_fmt(name)?;
        sysfs::check_name(raw_name)?;
        *raw_fops = fops;
        *private_data = Arc::as_ptr(&private).cast_mut().cast();
        if private.head.is_some() {
            *flags |= bindings::GENHD_FL_HIDDEN;
        }
        let drvdata = Arc::as_ptr(&private.data).cast_mut().cast();
        // SAFETY: `disk` keeps its device, which nothing else is using yet.
        unsafe { bindings::dev_set_drvdata(as_raw(disk.device()), drvdata) };

        // INVARIANT: The caller leaves the disk to us, and has given it these limits. Its pointers
        // were set above, and its size is set below.
        let mut this = Self {
            disk: disk.into(),
            stage: Stage::New,
            config: *config,
            groups: Groups::new(attributes, &private.data)?,
            parent: None,
            private,
            _driver: PhantomData,
        };
        this.apply_size();
        Ok(this)
    }

    /// Gives the disk the capacity and the write protection of `self.config`.
    fn apply_size(&mut self) {
        // SAFETY: By the type invariants only we resize the disk. A zoned disk keeps the capacity
        // for which its tables were made, or gets none.
        unsafe { bindings::set_capacity_and_notify(self.disk.as_raw(), self.config.sectors) };
        // SAFETY: We hold a reference to the disk, whose parent is registered if it has one.
        unsafe { bindings::set_disk_ro(self.disk.as_raw(), self.config.read_only) };
    }

    /// Reads the zones, if there are any, and makes the disk visible below `parent`.
    ///
    /// If the zones cannot be read, this fails if it `needs_zones`, and otherwise adds an empty
    /// disk. Only the first call can succeed.
    pub(super) fn add(&mut self, parent: &RegisteredDevice, needs_zones: bool) -> Result {
        if self.stage != Stage::New {
            return Err(EINVAL);
        }
        let sectors = self.config.sectors;
        self.revalidate_zones();
        self.stage = Stage::Gone;
        if needs_zones && self.config.sectors != sectors {
            return Err(EIO);
        }
        let (disk, groups) = (self.disk.as_raw(), self.groups.as_ptr());
        // SAFETY: The disk is fully set up and was never added. Until it is deleted, `self` keeps
        // the parent registered, and the groups and the `T` in `drvdata` alive.
        to_result(unsafe { bindings::device_add_disk(as_raw(parent), disk, groups) })?;
        // INVARIANT: The disk was added above, so its release will call `free_disk`, which drops
        // this reference.
        core::mem::forget(self.private.clone());
        (self.stage, self.parent) = (Stage::Added, Some(parent.clone()));
        Ok(())
    }

    /// Returns whether the disk could not be added, or has been deleted.
    pub(super) fn is_gone(&self) -> bool {
        self.stage == Stage::Gone
    }

    /// Makes the block layer read and check all zones. If that fails, the capacity becomes zero.
    pub(super) fn revalidate_zones(&mut self) {
        if self.config.limits.zones.is_none() || self.is_gone() {
            return;
        }
        let disk = self.disk.as_raw();
        // SAFETY: By the type invariants the disk is set up, has zones that the block layer can
        // handle, and is changed only by us. The closure runs under the write lock of its tables,
        // so no other task's report is using them.
        let revalidate = || to_result(unsafe { bindings::blk_revalidate_disk_zones(disk) });
        if self.private.zones.revalidate(revalidate).is_err() {
            // The block layer has freed the write plugs that keep writes in order, so stop all I/O.
            self.config.sectors = 0;
            self.apply_size();
        }
    }

    /// Returns whether `config` has the zone size and the capacity that the disk has, or whether
    /// neither is zoned.
    pub(super) fn has_same_zones(&self, config: &DiskConfig) -> bool {
        ZoneLayout::of(config) == ZoneLayout::of(&self.config)
    }

    /// Applies `config` with the queue frozen, and calls `while_idle` during that freeze if the
    /// limits are accepted. `can_poll` is `None` to leave that feature to blk-mq.
    pub(super) fn update(
        &mut self,
        config: &DiskConfig,
        can_poll: Option<bool>,
        while_idle: impl FnOnce(),
    ) -> Result {
        config.check::<D>()?;
        if !self.has_same_zones(config) || self.is_gone() {
            return Err(EINVAL);
        }
        let queue = self.disk.queue();
        let mut limits = bindings::queue_limits::default();
        // SAFETY: The disk keeps its queue. The commit below releases the limits lock that this
        // takes.
        unsafe { bindings::queue_limits_start_update(queue, &mut limits) };
        config.limits.update(&self.config.limits, &mut limits);
        if let Some(can_poll) = can_poll {
            limits.features &= !bindings::BLK_FEAT_POLL;
            limits.features |= if can_poll { bindings::BLK_FEAT_POLL } else { 0 };
        }
        // SAFETY: The disk has not been deleted, so its queue is live. This task unfreezes it
        // below.
        let flags = unsafe { bindings::blk_mq_freeze_queue(queue) };
        // SAFETY: We hold a reference to the disk, whose queue was frozen above.
        unsafe { bindings::disk_flush_integrity(self.disk.as_raw()) };
        // SAFETY: This task has started the update, and has frozen the queue.
        let result = to_result(unsafe { bindings::queue_limits_commit_update(queue, &mut limits) });
        if result.is_ok() {
            while_idle();
            // INVARIANT: It was checked above, its limits are applied, and its size follows.
            self.config = *config;
            self.apply_size();
        }
        // SAFETY: This task froze the queue above, which returned `flags`.
        unsafe { bindings::blk_mq_unfreeze_queue(queue, flags) };
        result
    }
}

impl<T: DiskOperations, D> DiskOwner<T, D> {
    pub(super) fn disk(&self) -> &Disk {
        &self.disk
    }

    pub(super) fn private(&self) -> &DiskData<T> {
        &self.private
    }

    pub(super) fn config(&self) -> &DiskConfig {
        &self.config
    }

    pub(super) fn is_added(&self) -> bool {
        self.stage == Stage::Added
    }

    /// Returns whether `group` is in sysfs. That would take a file of this name for a directory.
    pub(super) fn has_directory(&self, group: &CStr) -> bool {
        self.is_added() && self.groups.has(group)
    }

    /// Sends a `change` uevent for the disk and for each partition, if it has been added.
    pub(super) fn send_change_uevent(&self) {
        let action = bindings::kobject_action_KOBJ_CHANGE;
        if self.is_added() {
            // SAFETY: By the type invariants the disk is in sysfs while `self` is borrowed.
            unsafe { bindings::disk_uevent(self.disk.as_raw(), action) }
        }
    }

    /// Fails all new I/O, and tells file systems that their device is gone.
    pub(super) fn mark_dead(&self) {
        if self.is_added() {
            // SAFETY: By the type invariants the disk is not deleted while `self` is borrowed.
            unsafe { bindings::blk_mark_disk_dead(self.disk.as_raw()) }
        }
    }

    /// Deletes the disk, if it has been added. This writes back dirty data and waits for I/O.
    pub(super) fn delete(&mut self) {
        if self.is_added() {
            // SAFETY: By the type invariants the disk has been added, only we delete it, and its
            // tag set is alive if it has one.
            unsafe { bindings::del_gendisk(self.disk.as_raw()) };
            self.stage = Stage::Gone;
        }
    }
}

impl<T: DiskOperations, D> Drop for DiskOwner<T, D> {
    fn drop(&mut self) {
        self.delete();
        // SAFETY: We still hold a reference to the disk.
        if self.parent.is_some() && unsafe { bindings::disk_has_other_users(self.disk.as_raw()) } {
            DiskCount::expect_late_release();
        }
    }
}
