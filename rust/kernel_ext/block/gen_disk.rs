// SPDX-License-Identifier: GPL-2.0

//! Disks.

use super::{
    disk_operations::{
        Callbacks,
        Private, //
    },
    mq::{
        Handle,
        TagSet, //
    },
    release::DiskCount,
    zone::{
        Division,
        Tables, //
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

/// What can change about a disk while it exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DiskConfig {
    /// What its queue accepts.
    pub limits: Limits,
    /// Its size in 512-byte sectors.
    pub sectors: u64,
    /// Whether it refuses writes.
    pub read_only: bool,
}

/// A disk that user space can see.
///
/// Dropping it writes back dirty data and waits for I/O, so the device must either work or fail
/// its requests then. Files that are still open keep only the `T` alive.
///
/// # Invariants
///
/// - `raw` is a disk that this value added and holds a reference to.
/// - Its queue is `handle`, of `set`. This value holds one freeze of it while `frozen` is set.
/// - `division` has its present size and that of its zones, if it has any.
/// - Its private data is a pinned `KBox<Private<T>>` in raw form, which `free_disk` drops. Its
///   queue's data is borrowed from the `T` in that.
pub struct GenDisk<T: DiskOperations> {
    raw: NonNull<bindings::gendisk>,
    handle: Handle<T::Driver>,
    frozen: bool,
    division: Option<Division>,
    /// What the driver has last asked for, which users may have overruled since.
    limits: Limits,
    _groups: Groups<T>,
    set: Arc<TagSet<T::Driver>>,
}

// SAFETY: A disk is tied to no thread, and `T` is `Send` and `Sync`.
unsafe impl<T: DiskOperations> Send for GenDisk<T> {}
// SAFETY: The block layer locks what the methods on `&self` touch.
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
        let mut division = Division::of(config)?;
        let groups = Groups::new(attributes, &data)?;
        let raw_data = Arc::as_ptr(&data).cast_mut().cast();
        // INVARIANT: This is borrowed from `data`, which stays shared until the disk is released.
        let queue_data = ptr::from_ref(data.queue_data()).cast_mut().cast();
        let mut limits = config.limits.to_raw()?;
        // SAFETY: The tag set is valid, and is kept until the disk has been deleted or abandoned.
        let raw = from_err_ptr(unsafe {
            bindings::blk_mq_alloc_disk(set.as_raw(), &mut limits, queue_data)
        })?;
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        let disk = raw.as_ptr();
        // SAFETY: The reference is ours, and this runs only if the disk has not been added.
        let release = ScopeGuard::new(move || unsafe { bindings::blk_mq_abandon_disk(disk) });

        // SAFETY: The disk is valid, and nothing else sees it before it is added.
        unsafe {
            NullTerminatedFormatter::new(&mut (*disk).disk_name)
                .ok_or(EINVAL)?
                .write_fmt(name)?;
            (*disk).fops = Callbacks::<T>::FOPS;
            bindings::dev_set_drvdata(bindings::disk_to_dev(disk), raw_data);
            bindings::set_capacity(disk, config.sectors);
            bindings::set_disk_ro(disk, config.read_only);
        }

        // SAFETY: The queue is new, and belongs to this set.
        let member = unsafe { set.members().join((*disk).queue) }?;
        // SAFETY: The disk owns its queue, so deleting it marks that dying and drains it.
        let handle = unsafe { Handle::new(member) };
        let leave = ScopeGuard::new(|| set.members().leave(handle.member()));
        // Before the uevent, since udev's rules may set a timeout of their own.
        handle.set_timeout(timeout);

        let (kept_data, kept_handle) = (data.clone(), handle.clone());
        let init = pin_init!(Private::<T> {
            data: kept_data,
            handle: kept_handle,
            zones <- Tables::new(),
            count,
        });
        let private = KBox::pin_init(init, GFP_KERNEL)?;
        // SAFETY: The disk is valid, and nothing else sees it yet.
        unsafe { (*disk).private_data = ptr::from_ref(&*private).cast_mut().cast() };
        if let Some(division) = &mut division {
            // SAFETY: The disk has been set up so, and nothing else sees it yet.
            unsafe { division.revalidate(disk, &private.zones) };
        }
        let parent = ptr::from_ref(parent).cast_mut().cast();
        // SAFETY: The disk is set up, and `parent` wraps a valid device. `groups` and `data` are
        // kept until the disk is deleted.
        to_result(unsafe { bindings::device_add_disk(parent, disk, groups.as_ptr()) })?;

        release.dismiss();
        leave.dismiss();
        // INVARIANT: `free_disk` is called for a disk that was added, and takes this over.
        core::mem::forget(private);
        Ok(Self {
            raw,
            handle,
            limits: config.limits,
            frozen: false,
            division,
            _groups: groups,
            set: set.clone(),
        })
    }

    /// Returns what commands are sent through. Clones of it outlive the disk.
    pub fn handle(&self) -> &Handle<T::Driver> {
        &self.handle
    }

    /// Tells whether [`Self::update`] can give the disk the zones of `config`.
    ///
    /// It cannot gain or lose zones, or change their size. That includes those that it has lost
    /// because they could not be read.
    pub fn has_zones_of(&self, config: &DiskConfig) -> bool {
        Division::of(config) == Ok(self.division)
    }

    /// Changes the disk, and calls `while_idle` when no request of either shape exists.
    ///
    /// It ends a [freeze](Self::start_freeze). A zoned disk then has its zones read again.
    pub fn update(&mut self, config: &DiskConfig, while_idle: impl FnOnce()) -> Result {
        config.limits.check()?;
        if !self.has_zones_of(config) {
            return Err(EINVAL);
        }
        let (disk, queue) = (self.raw.as_ptr(), self.handle.member().as_raw());
        let mut limits = bindings::queue_limits::default();
        // SAFETY: The disk and its queue are live by the type invariant. The commit releases the
        // lock that starting the update takes, and the queue is unfrozen by the task that froze
        // it. Nothing else changes the disk, as it is borrowed exclusively.
        unsafe {
            bindings::queue_limits_start_update(queue, &mut limits);
            config.limits.update(&self.limits, &mut limits);
            let flags = bindings::blk_mq_freeze_queue(queue);
            bindings::disk_flush_integrity(disk);
            let result = to_result(bindings::queue_limits_commit_update(queue, &mut limits));
            if result.is_ok() {
                self.limits = config.limits;
                while_idle();
                bindings::set_capacity_and_notify(disk, config.sectors);
                bindings::set_disk_ro(disk, config.read_only);
            }
            bindings::blk_mq_unfreeze_queue(queue, flags);
            result?;
            self.unfreeze();
            if let Some(division) = &mut self.division {
                division.revalidate(disk, &Private::<T>::of(disk).zones);
            }
            Ok(())
        }
    }

    /// Fails all new I/O, and tells file systems that their device is gone.
    pub fn mark_dead(&self) {
        // SAFETY: The disk is live by the type invariant.
        unsafe { bindings::blk_mark_disk_dead(self.raw.as_ptr()) }
    }

    /// Makes new I/O wait. Calls do not nest.
    pub fn start_freeze(&mut self) {
        if !core::mem::replace(&mut self.frozen, true) {
            // SAFETY: The queue is live by the type invariant.
            unsafe { bindings::blk_freeze_queue_start_non_owner(self.handle.member().as_raw()) };
        }
    }

    /// Waits for the I/O from before [`Self::start_freeze`].
    ///
    /// That takes an RCU grace period, which disks share if all are started first.
    pub fn wait_frozen(&self) {
        if self.frozen {
            // SAFETY: The queue is live by the type invariant.
            unsafe { bindings::blk_mq_freeze_queue_wait(self.handle.member().as_raw()) };
        }
    }

    /// Tells whether [`Self::start_freeze`] is in force.
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// Undoes [`Self::start_freeze`], if there is anything to undo.
    pub fn unfreeze(&mut self) {
        if core::mem::take(&mut self.frozen) {
            // SAFETY: The queue is live, and we hold a freeze, by the type invariant.
            unsafe { bindings::blk_mq_unfreeze_queue_non_owner(self.handle.member().as_raw()) };
        }
    }
}

impl<T: DiskOperations> Drop for GenDisk<T> {
    fn drop(&mut self) {
        self.unfreeze();
        // Deleting writes data while it holds a lock that `TagSet::remap` needs before a thaw.
        self.set.members().exempt(self.handle.member());
        // SAFETY: We added the disk, by the type invariant.
        unsafe { bindings::del_gendisk(self.raw.as_ptr()) };
        self.set.members().leave(self.handle.member());
        // SAFETY: The disk is valid, as we hold a reference.
        if unsafe { bindings::disk_has_other_users(self.raw.as_ptr()) } {
            DiskCount::expect_late_release();
        }
        // SAFETY: We hold a reference, by the type invariant.
        unsafe { bindings::put_disk(self.raw.as_ptr()) };
    }
}
