// SPDX-License-Identifier: GPL-2.0

//! Disks.

use super::{
    disk_operations::{
        Callbacks,
        DiskData, //
    },
    mq::{
        QueueRef,
        TagSet, //
    },
    release::DiskCount,
    zone::{
        ZoneLayout,
        ZoneTablesLock, //
    },
    DiskOperations,
    Limits, //
};
use crate::{
    bindings,
    sysfs::{
        Group,
        Groups, //
    },
};
use core::{
    fmt::Write,
    ptr::{
        self,
        NonNull, //
    },
};
use kernel::{
    device,
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    str::NullTerminatedFormatter,
    sync::Arc,
    time::Msecs,
    types::ScopeGuard,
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

/// A disk that is visible to user space.
///
/// Dropping it deletes the disk. That writes back dirty data and waits for I/O, so the driver must
/// then either serve or fail requests. Files that stay open keep only the `T` alive.
///
/// # Invariants
///
/// - `raw` is a disk that this value added and holds a reference to.
/// - Its queue is `queue_ref`, which belongs to `set`. This value holds one freeze count of the
///   queue exactly while `frozen` is set.
/// - `zone_layout` holds the disk's current capacity and zone size, if it is zoned.
/// - Its `private_data` is a raw, pinned `KBox<DiskData<T>>`, which `free_disk` drops. Its queue's
///   `queuedata` is borrowed from the `T` in that.
pub struct GenDisk<T: DiskOperations> {
    raw: NonNull<bindings::gendisk>,
    queue_ref: QueueRef<T::Driver>,
    frozen: bool,
    zone_layout: Option<ZoneLayout>,
    /// The limits that the driver last set. Users may have overridden some through sysfs.
    limits: Limits,
    _groups: Groups<T>,
    set: Arc<TagSet<T::Driver>>,
}

// SAFETY: Any thread may change or delete a disk, and `T` is `Send` and `Sync`.
unsafe impl<T: DiskOperations> Send for GenDisk<T> {}
// SAFETY: The methods on `&self` call only functions that the block layer allows concurrently.
unsafe impl<T: DiskOperations> Sync for GenDisk<T> {}

impl<T: DiskOperations> GenDisk<T> {
    /// Adds a disk below `parent`, and reads its partition table.
    ///
    /// Fails with [`ECANCELED`] between [`TagSet::start_freeze`] and [`TagSet::unfreeze`], and with
    /// [`ENODEV`] unless the module holds a [`ReleaseGuard`](super::ReleaseGuard).
    pub fn add(
        set: &Arc<TagSet<T::Driver>>,
        parent: &device::Device,
        name: kernel::fmt::Arguments<'_>,
        config: &DiskConfig,
        timeout: Msecs,
        data: Arc<T>,
        attributes: &'static [Group<T>],
    ) -> Result<Self> {
        let count = DiskCount::new()?;
        let mut zone_layout = ZoneLayout::of(config)?;
        let groups = Groups::new(attributes, &data)?;
        let raw_data = Arc::as_ptr(&data).cast_mut().cast();
        // INVARIANT: This is borrowed from `data`, which stays shared until the disk is released.
        let queue_data = ptr::from_ref(data.queue_data()).cast_mut().cast();
        let mut limits = config.limits.to_raw::<T::Driver>()?;
        // SAFETY: The tag set is allocated, and is kept until the disk has been deleted or
        // abandoned.
        let raw = from_err_ptr(unsafe {
            bindings::blk_mq_alloc_disk(set.as_raw(), &mut limits, queue_data)
        })?;
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        let disk = raw.as_ptr();
        // SAFETY: We hold the disk's first reference, and the guard is dismissed if the disk is
        // added.
        let release = ScopeGuard::new(move || unsafe { bindings::blk_mq_abandon_disk(disk) });

        // SAFETY: The disk was allocated above, and nothing else can access it before it is added.
        unsafe {
            NullTerminatedFormatter::new(&mut (*disk).disk_name)
                .ok_or(EINVAL)?
                .write_fmt(name)?;
            (*disk).fops = Callbacks::<T>::FOPS;
            bindings::dev_set_drvdata(bindings::disk_to_dev(disk), raw_data);
            bindings::set_capacity(disk, config.sectors);
            bindings::set_disk_ro(disk, config.read_only);
        }

        // SAFETY: The disk's queue was allocated above, on this set.
        let raw_queue = unsafe { set.queues().add((*disk).queue) }?;
        // SAFETY: The disk owns its queue, so deleting or abandoning the disk marks that dying and
        // drains it. `queuedata` points to the driver's `Disk`.
        let queue_ref = unsafe { QueueRef::new(raw_queue) };
        let remove = ScopeGuard::new(|| set.queues().remove(queue_ref.raw_queue()));
        // Set the timeout before the uevent is sent, because udev rules may override it.
        queue_ref.set_timeout(timeout);

        let (kept_data, kept_queue) = (data.clone(), queue_ref.clone());
        let init = pin_init!(DiskData::<T> {
            data: kept_data,
            queue_ref: kept_queue,
            zones <- ZoneTablesLock::new(),
            count,
        });
        let private = KBox::pin_init(init, GFP_KERNEL)?;
        // SAFETY: The disk was allocated above, and nothing else can access it before it is added.
        unsafe { (*disk).private_data = ptr::from_ref(&*private).cast_mut().cast() };
        if let Some(zone_layout) = &mut zone_layout {
            // SAFETY: The disk has this layout, its operations and its private data, and is not
            // added yet.
            unsafe { zone_layout.revalidate(disk, &private.zones) };
        }
        let parent = ptr::from_ref(parent).cast_mut().cast();
        // SAFETY: The disk is fully set up, and `parent` wraps a valid device. The result keeps
        // `groups`, and the `T` in `drvdata`, until the disk is deleted.
        to_result(unsafe { bindings::device_add_disk(parent, disk, groups.as_ptr()) })?;

        release.dismiss();
        remove.dismiss();
        // INVARIANT: The disk was added, so its release will call `free_disk`, which drops the box.
        core::mem::forget(private);
        Ok(Self {
            raw,
            queue_ref,
            limits: config.limits,
            frozen: false,
            zone_layout,
            _groups: groups,
            set: set.clone(),
        })
    }

    /// Returns the reference through which commands are sent. Its clones may outlive the disk.
    pub fn queue_ref(&self) -> &QueueRef<T::Driver> {
        &self.queue_ref
    }

    /// Returns whether the zones of `config` are those that the disk has, as [`Self::update`]
    /// requires.
    ///
    /// A disk cannot gain or lose zones, and their size cannot change. A disk whose zones could not
    /// be read counts as having a capacity of zero.
    pub fn has_same_zones(&self, config: &DiskConfig) -> bool {
        ZoneLayout::of(config) == Ok(self.zone_layout)
    }

    /// Applies `config` with the queue frozen, and calls `while_idle` during that freeze.
    ///
    /// On success this also undoes [`Self::start_freeze`], and revalidates the zones of a zoned
    /// disk.
    pub fn update(&mut self, config: &DiskConfig, while_idle: impl FnOnce()) -> Result {
        config.limits.check::<T::Driver>()?;
        if !self.has_same_zones(config) {
            return Err(EINVAL);
        }
        let (disk, queue) = (self.raw.as_ptr(), self.queue_ref.raw_queue().as_raw());
        let mut limits = bindings::queue_limits::default();
        // SAFETY: By the type invariants the queue is live. The commit below releases the limits
        // lock that this takes.
        unsafe { bindings::queue_limits_start_update(queue, &mut limits) };
        config.limits.update(&self.limits, &mut limits);
        // SAFETY: By the type invariants the queue is live. This task unfreezes it below.
        let flags = unsafe { bindings::blk_mq_freeze_queue(queue) };
        // SAFETY: By the type invariants the disk is live, and its queue was frozen above.
        unsafe { bindings::disk_flush_integrity(disk) };
        // SAFETY: This task has started the update, and has frozen the queue.
        let result = to_result(unsafe { bindings::queue_limits_commit_update(queue, &mut limits) });
        if result.is_ok() {
            self.limits = config.limits;
            while_idle();
            // SAFETY: By the type invariants the disk is live. Only this value changes it, and is
            // borrowed exclusively.
            unsafe {
                bindings::set_capacity_and_notify(disk, config.sectors);
                bindings::set_disk_ro(disk, config.read_only);
            }
        }
        // SAFETY: This task froze the queue above, which returned `flags`.
        unsafe { bindings::blk_mq_unfreeze_queue(queue, flags) };
        result?;

        self.unfreeze();
        if let Some(zone_layout) = &mut self.zone_layout {
            // SAFETY: By the type invariants the disk is live, and has this layout and this private
            // data. Only this value changes it, and is borrowed exclusively.
            unsafe { zone_layout.revalidate(disk, &DiskData::<T>::of(disk).zones) };
        }
        Ok(())
    }

    /// Fails all new I/O, and tells file systems that their device is gone.
    pub fn mark_dead(&self) {
        // SAFETY: By the type invariants we have added the disk and hold a reference to it.
        unsafe { bindings::blk_mark_disk_dead(self.raw.as_ptr()) }
    }

    /// Starts to freeze the disk's queue, so that new I/O waits. Calls do not nest.
    pub fn start_freeze(&mut self) {
        if !core::mem::replace(&mut self.frozen, true) {
            // SAFETY: By the type invariants the disk has not been deleted, so its queue is live.
            unsafe {
                bindings::blk_freeze_queue_start_non_owner(self.queue_ref.raw_queue().as_raw())
            };
        }
    }

    /// Waits for the I/O that was submitted before [`Self::start_freeze`].
    ///
    /// This takes an RCU grace period. To share one among several disks, start all freezes first.
    pub fn wait_frozen(&self) {
        if self.frozen {
            // SAFETY: By the type invariants the queue is live, and we hold a freeze count.
            unsafe { bindings::blk_mq_freeze_queue_wait(self.queue_ref.raw_queue().as_raw()) };
        }
    }

    /// Returns whether [`Self::start_freeze`] is in effect.
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// Undoes [`Self::start_freeze`]. Does nothing if the disk is not frozen.
    pub fn unfreeze(&mut self) {
        if core::mem::take(&mut self.frozen) {
            // SAFETY: By the type invariants the queue is live, and we hold a freeze count because
            // the flag was set.
            unsafe {
                bindings::blk_mq_unfreeze_queue_non_owner(self.queue_ref.raw_queue().as_raw())
            };
        }
    }
}

impl<T: DiskOperations> Drop for GenDisk<T> {
    fn drop(&mut self) {
        self.unfreeze();
        // `del_gendisk` writes back data while it holds a lock that `TagSet::remap` needs. The
        // driver unfreezes the set only after a remap, so this queue must not be left frozen.
        self.set.queues().exempt(self.queue_ref.raw_queue());
        // SAFETY: By the type invariants we added the disk, and only this call deletes it.
        unsafe { bindings::del_gendisk(self.raw.as_ptr()) };
        self.set.queues().remove(self.queue_ref.raw_queue());
        // SAFETY: By the type invariants we still hold a reference to the disk.
        if unsafe { bindings::disk_has_other_users(self.raw.as_ptr()) } {
            DiskCount::expect_late_release();
        }
        // SAFETY: By the type invariants we hold a reference to the disk, and this is its last use.
        unsafe { bindings::put_disk(self.raw.as_ptr()) };
    }
}
