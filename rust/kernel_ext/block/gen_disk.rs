// SPDX-License-Identifier: GPL-2.0

//! Disks.

use super::{
    disk::Disk,
    disk_operations::{
        Callbacks,
        DiskData, //
    },
    disk_owner::DiskOwner,
    mq::{
        Operations,
        QueueRef,
        TagSet, //
    },
    multipath::{
        HeadRef,
        PathRef, //
    },
    DiskConfig,
    DiskOperations, //
};
use crate::{
    bindings,
    device::RegisteredDevice,
    sysfs::Group, //
};
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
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
/// - The disk of `owner` has been added. Its queue is `queue_ref`, which belongs to `set`, and
///   whose `queuedata` is borrowed from the disk's `T`.
/// - This value holds one freeze count of the queue exactly while `frozen` is set.
pub struct GenDisk<T: MqDiskOperations> {
    // This is dropped first, because the tag set must outlive it.
    owner: DiskOwner<T, T::Driver>,
    queue_ref: QueueRef<T::Driver>,
    frozen: bool,
    set: Arc<TagSet<T::Driver>>,
}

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
        // INVARIANT: This is borrowed from `data`, which stays shared until the disk is released.
        let queue_data = ptr::from_ref(data.queue_data()).cast_mut().cast();
        let mut limits = config.raw_limits::<T::Driver>()?;
        let head = data.head().cloned();
        // SAFETY: The tag set is allocated, and is kept until the disk has been deleted or
        // abandoned.
        let raw = from_err_ptr(set.without_remap(|| unsafe {
            bindings::blk_mq_alloc_disk(set.as_raw(), &mut limits, queue_data)
        }))?;
        // SAFETY: We hold the first reference to the new disk.
        let disk: ARef<Disk> = unsafe { ARef::from_raw(NonNull::new(raw).ok_or(ENOMEM)?.cast()) };
        let release = ScopeGuard::new(|| {
            let disk = ARef::into_raw(disk.clone()).as_ptr().cast();
            // SAFETY: We transfer a reference. The guard is dismissed if the disk is added.
            set.without_remap(|| unsafe { bindings::blk_mq_abandon_disk(disk) });
        });

        // SAFETY: The disk's queue was allocated above, on this set.
        let raw_queue = unsafe { set.queues().add(disk.queue()) }?;
        // SAFETY: The disk owns its queue, so deleting or abandoning the disk marks that dying and
        // drains it. `queuedata` points to the driver's `Disk`.
        let queue_ref = unsafe { QueueRef::new(raw_queue) };
        let remove = ScopeGuard::new(|| set.queues().remove(queue_ref.raw_queue()));
        if head.is_some() {
            set.queues().mark_path(queue_ref.raw_queue());
        }
        // Set the timeout before the uevent is sent, because udev rules may override it.
        queue_ref.set_timeout(timeout);

        let private = DiskData::new(head, data.clone(), queue_ref.clone(), config)?;
        // SAFETY: The disk and its data were made above for `config`, and only `owner` changes the
        // disk. The result keeps `set` for longer than that. `FOPS` is for `T`.
        let owner = unsafe { DiskOwner::new(&disk, name, Self::FOPS, config, private, attributes) };
        let mut owner = owner?;
        owner.add(parent, false)?;

        release.dismiss();
        remove.dismiss();
        // INVARIANT: The disk was added above, with this queue.
        Ok(Self {
            owner,
            queue_ref,
            frozen: false,
            set: set.clone(),
        })
    }

    /// Returns the reference through which commands are sent. Its clones may outlive the disk.
    pub fn queue_ref(&self) -> &QueueRef<T::Driver> {
        &self.queue_ref
    }

    /// Returns the reference through which the head disk sends bios, if this disk is a path.
    pub fn path_ref(&self) -> Option<PathRef> {
        let head = self.owner.private().head.clone()?;
        let queue = self.queue_ref.raw_queue().clone();
        // SAFETY: `add` added the disk as a path of that head, and by the type invariants this is
        // its queue.
        Some(unsafe { PathRef::new(self.owner.disk(), head, queue) })
    }

    /// Returns whether the zones of `config` are those that the disk has, as [`Self::update`]
    /// requires.
    ///
    /// A disk cannot gain or lose zones, and their size cannot change. A disk whose zones could not
    /// be read counts as having a capacity of zero.
    pub fn has_same_zones(&self, config: &DiskConfig) -> bool {
        self.owner.has_same_zones(config)
    }

    /// Applies `config` with the queue frozen, and calls `while_idle` during that freeze.
    ///
    /// On success this also undoes [`Self::start_freeze`], and revalidates the zones of a zoned
    /// disk.
    pub fn update(&mut self, config: &DiskConfig, while_idle: impl FnOnce()) -> Result {
        self.owner.update(config, None, while_idle)?;
        self.unfreeze();
        self.owner.revalidate_zones();
        Ok(())
    }

    /// Fails all new I/O, and tells file systems that their device is gone.
    pub fn mark_dead(&self) {
        self.owner.mark_dead();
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
        self.owner.delete();
        self.set.queues().remove(self.queue_ref.raw_queue());
    }
}
