// SPDX-License-Identifier: GPL-2.0

//! Disks.

use super::{
    disk_operations::{
        Callbacks,
        DiskData, //
    },
    mq::{
        Operations,
        QueueRef,
        TagSet, //
    },
    multipath::{
        HeadRef,
        PathRef, //
    },
    release::DiskCount,
    zone::ZoneLayout,
    DiskConfig,
    DiskOperations,
    Limits, //
};
use crate::{
    bindings,
    device::{
        as_raw,
        RegisteredDevice, //
    },
    sysfs::{
        Group,
        Groups, //
    },
};
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::Arc,
    time::Msecs,
    types::ScopeGuard,
};

/// The data of a [`GenDisk`]. Requests see only the part that [`Self::queue_data`] returns, so a
/// driver's I/O path need not know this type.
pub trait MqDiskOperations:
    DiskOperations<Queue = QueueRef<<Self as MqDiskOperations>::Driver>>
{
    /// The driver that serves the disk's requests.
    type Driver: Operations;

    /// Returns the `queuedata` of the disk's queue. It is called once, when the disk is added.
    fn queue_data(&self) -> &<Self::Driver as Operations>::Disk;

    /// Returns the head disk of which this disk is a path. It is called once, when the disk is
    /// added.
    ///
    /// A path is hidden. [`TagSet::quiesce`] and [`TagSet::start_freeze`] leave it out, so that a
    /// bio never waits on it for a reset. The driver has its requests fail over instead.
    fn head(&self) -> Option<&HeadRef> {
        None
    }
}

/// A disk that is visible to user space.
///
/// Dropping it deletes the disk. That writes back dirty data and waits for I/O, so the driver must
/// then either serve or fail requests. Files that stay open keep only the `T` alive.
///
/// # Invariants
///
/// - `raw` is a disk that this value added below `_parent`, and holds a reference to.
/// - Its queue is `queue_ref`, which belongs to `set`. This value holds one freeze count of the
///   queue exactly while `frozen` is set.
/// - `zone_layout` holds the disk's current capacity and zone size, if it is zoned.
/// - Its `private_data` is a raw, pinned `KBox<DiskData<T>>`, which `free_disk` drops. Its queue's
///   `queuedata` is borrowed from the `T` in that.
pub struct GenDisk<T: MqDiskOperations> {
    raw: NonNull<bindings::gendisk>,
    queue_ref: QueueRef<T::Driver>,
    frozen: bool,
    zone_layout: Option<ZoneLayout>,
    /// The limits that the driver last set. Users may have overridden some through sysfs.
    limits: Limits,
    _groups: Groups<T>,
    set: Arc<TagSet<T::Driver>>,
    _parent: RegisteredDevice,
}

// SAFETY: Any thread may change or delete a disk, and `T` is `Send` and `Sync`.
unsafe impl<T: MqDiskOperations> Send for GenDisk<T> {}
// SAFETY: The methods on `&self` call only functions that the block layer allows concurrently.
unsafe impl<T: MqDiskOperations> Sync for GenDisk<T> {}

impl<T: MqDiskOperations> GenDisk<T> {
    const FOPS: &'static bindings::block_device_operations = &Callbacks::<T>::OPS;

    /// Adds a disk below `parent`, and reads its partition table.
    ///
    /// Fails with [`ECANCELED`] between [`TagSet::start_freeze`] and [`TagSet::unfreeze`], and with
    /// [`ENODEV`] unless the module holds a [`ReleaseGuard`](super::ReleaseGuard).
    pub fn add(
        set: &Arc<TagSet<T::Driver>>,
        parent: &RegisteredDevice,
        name: kernel::fmt::Arguments<'_>,
        config: &DiskConfig,
        timeout: Msecs,
        data: Arc<T>,
        attributes: &'static [Group<T>],
    ) -> Result<Self> {
        let count = DiskCount::new()?;
        let mut zone_layout = ZoneLayout::of(config)?;
        let groups = Groups::new(attributes, &data)?;
        // INVARIANT: This is borrowed from `data`, which stays shared until the disk is released.
        let queue_data = ptr::from_ref(data.queue_data()).cast_mut().cast();
        let mut limits = config.limits.to_raw::<T::Driver>()?;
        let head = data.head().cloned();
        // SAFETY: The tag set is allocated, and is kept until the disk has been deleted or
        // abandoned.
        let raw = from_err_ptr(set.without_remap(|| unsafe {
            bindings::blk_mq_alloc_disk(set.as_raw(), &mut limits, queue_data)
        }))?;
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        let disk = raw.as_ptr();
        // SAFETY: We hold the disk's first reference, and the guard is dismissed if the disk is
        // added.
        let abandon = move || unsafe { bindings::blk_mq_abandon_disk(disk) };
        let release = ScopeGuard::new(move || set.without_remap(abandon));

        // SAFETY: The disk was allocated above, and nothing else can access it before it is added.
        unsafe { config.set_up(disk, name, Self::FOPS, &*data) }?;
        if head.is_some() {
            // SAFETY: The disk was allocated above, and has not been added.
            unsafe { (*disk).flags |= bindings::GENHD_FL_HIDDEN };
        }

        // SAFETY: The disk's queue was allocated above, on this set.
        let raw_queue = unsafe { set.queues().add((*disk).queue) }?;
        // SAFETY: The disk owns its queue, so deleting or abandoning the disk marks that dying and
        // drains it. `queuedata` points to the driver's `Disk`.
        let queue_ref = unsafe { QueueRef::new(raw_queue) };
        let remove = ScopeGuard::new(|| set.queues().remove(queue_ref.raw_queue()));
        if head.is_some() {
            set.queues().mark_path(queue_ref.raw_queue());
        }
        // Set the timeout before the uevent is sent, because udev rules may override it.
        queue_ref.set_timeout(timeout);

        let private = DiskData::new(head, data.clone(), queue_ref.clone(), count)?;
        // SAFETY: The disk was allocated above, and nothing else can access it before it is added.
        unsafe { (*disk).private_data = ptr::from_ref(&*private).cast_mut().cast() };
        if let Some(zone_layout) = &mut zone_layout {
            // SAFETY: The disk has this layout, its operations and its private data, and is not
            // added yet.
            unsafe { zone_layout.revalidate(disk, &private.zones) };
        }
        // SAFETY: The disk is fully set up. Until it is deleted, the result keeps the parent
        // registered, and `groups` and the `T` in `drvdata` alive.
        to_result(unsafe { bindings::device_add_disk(as_raw(parent), disk, groups.as_ptr()) })?;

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
            _parent: parent.clone(),
        })
    }

    /// Returns the reference through which commands are sent. Its clones may outlive the disk.
    pub fn queue_ref(&self) -> &QueueRef<T::Driver> {
        &self.queue_ref
    }

    /// Returns the reference through which the head disk sends bios, if this disk is a path.
    pub fn path_ref(&self) -> Option<PathRef> {
        // SAFETY: By the type invariants we hold a reference to the disk, which has this data.
        let head = unsafe { DiskData::<T>::of(self.raw.as_ptr()) }
            .head
            .clone()?;
        // SAFETY: `add` added the disk as a path of that head. By the type invariants we hold a
        // reference to it, and this is its queue.
        Some(unsafe { PathRef::new(self.raw, head, self.queue_ref.raw_queue().clone()) })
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
        let disk = self.raw.as_ptr();
        // SAFETY: By the type invariants the disk is live. Only this value changes it, is borrowed
        // exclusively, and keeps the limits that it last applied.
        unsafe { config.commit(disk, &self.limits, |_| (), while_idle) }?;
        self.limits = config.limits;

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

impl<T: MqDiskOperations> Drop for GenDisk<T> {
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
