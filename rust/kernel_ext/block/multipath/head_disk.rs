// SPDX-License-Identifier: GPL-2.0

//! The disk that user space sees in front of the paths.

use super::{
    reference::DiskRef,
    Bio,
    HeadRef,
    PathRef,
    Requeue, //
};
use crate::{
    bindings,
    block::{
        disk_operations::{
            Callbacks,
            DiskData, //
        },
        mq::Operations,
        release::DiskCount,
        zone::ZoneLayout,
        DiskConfig,
        DiskOperations, //
    },
    device::{
        as_raw,
        RegisteredDevice, //
    },
    numa::Node,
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
};

/// The data of a [`HeadDisk`].
pub trait HeadOperations: DiskOperations<Queue = ()> + Requeue {
    /// The driver of the paths.
    type Driver: Operations;

    /// Takes a bio, which is within the disk's limits. This may sleep.
    fn submit_bio(this: &Arc<Self>, bio: Bio);
}

/// The properties of a head disk that can change while it exists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HeadConfig {
    /// Its size, and limits that every path can serve.
    pub disk: DiskConfig,
    /// Whether its paths have poll queues.
    pub can_poll: bool,
}

impl HeadConfig {
    fn set_features(&self, limits: &mut bindings::queue_limits) {
        limits.features &= !bindings::BLK_FEAT_POLL;
        if self.can_poll {
            limits.features |= bindings::BLK_FEAT_POLL;
        }
    }
}

/// How far a disk has got.
enum Stage<T: DiskOperations> {
    /// It has not been added, so its private data are still ours.
    New(Pin<KBox<DiskData<T>>>),
    /// Adding it has failed, which cannot be tried again.
    Failed { _private: Pin<KBox<DiskData<T>>> },
    /// It has been added, so its release frees the private data.
    Added { _parent: RegisteredDevice },
}

/// A disk whose bios the driver sends along paths.
///
/// It exists before its first path, and is added later. Dropping it deletes it. That writes back
/// dirty data, so the driver must then either serve or fail bios.
///
/// # Invariants
///
/// - The disk of `head` has a pinned `DiskData<T>` as its `private_data`, whose `T` is its
///   `drvdata`.
/// - `config` has been applied to it last, and `zone_layout` is that of `config`.
pub struct HeadDisk<T: HeadOperations> {
    head: HeadRef,
    stage: Stage<T>,
    config: HeadConfig,
    zone_layout: Option<ZoneLayout>,
    groups: Groups<T>,
}

impl<T: HeadOperations> HeadDisk<T> {
    const FOPS: &'static bindings::block_device_operations = &bindings::block_device_operations {
        submit_bio: Some(Self::submit_bio),
        ..Callbacks::<T>::OPS
    };

    /// Allocates a disk. Fails with [`ENODEV`] unless the module holds a
    /// [`ReleaseGuard`](crate::block::ReleaseGuard).
    pub fn new(
        name: kernel::fmt::Arguments<'_>,
        config: &HeadConfig,
        node: Node,
        data: Arc<T>,
        attributes: &'static [Group<T>],
    ) -> Result<Self> {
        let private = DiskData::new(None, data.clone(), (), DiskCount::new()?)?;
        let zone_layout = ZoneLayout::of(&config.disk)?;
        let groups = Groups::new(attributes, &data)?;
        let mut limits = config.disk.limits.to_raw::<T::Driver>()?;
        limits.features |= bindings::BLK_FEAT_IO_STAT | bindings::BLK_FEAT_NOWAIT;
        config.set_features(&mut limits);
        // SAFETY: The limits are valid for reads and writes, and a `Node` is a valid node or none.
        let raw = from_err_ptr(unsafe { bindings::blk_alloc_disk(&mut limits, node.as_raw()) })?;
        // SAFETY: We hold the first reference to the new disk.
        let disk = unsafe { DiskRef::from_raw(NonNull::new(raw).ok_or(ENOMEM)?) };
        // SAFETY: The disk is new, and nothing else can access it.
        unsafe {
            config.disk.set_up(raw, name, Self::FOPS, &*data)?;
            (*raw).private_data = ptr::from_ref(&*private).cast_mut().cast();
            bindings::disk_suppress_partition_scan(raw);
        }
        // INVARIANT: The private data and the configuration were set above.
        Ok(Self {
            head: HeadRef::new(disk, data)?,
            stage: Stage::New(private),
            config: *config,
            zone_layout,
            groups,
        })
    }

    fn as_raw(&self) -> *mut bindings::gendisk {
        self.head.0.disk.as_raw()
    }

    fn device(&self) -> *mut bindings::device {
        // SAFETY: `head` holds a reference to the disk.
        unsafe { bindings::disk_to_dev(self.as_raw()) }
    }

    /// Returns the reference that a path needs.
    pub fn head_ref(&self) -> &HeadRef {
        &self.head
    }

    /// Returns whether [`Self::add`] has succeeded.
    pub fn is_added(&self) -> bool {
        matches!(self.stage, Stage::Added { .. })
    }

    /// Reads the zones, if there are any, and makes the disk visible below `parent`.
    ///
    /// This can be called only once. It leaves the partitions to [`HeadRef::scan_partitions`].
    pub fn add(&mut self, parent: &RegisteredDevice) -> Result {
        let added = Stage::Added {
            _parent: parent.clone(),
        };
        let private = match core::mem::replace(&mut self.stage, added) {
            Stage::New(private) => private,
            other => {
                self.stage = other;
                return Err(EINVAL);
            }
        };
        let (disk, mut zone_layout) = (self.as_raw(), self.zone_layout);
        if let Some(zone_layout) = &mut zone_layout {
            // SAFETY: By the type invariants the disk has this layout and these private data. Only
            // this value changes it, and is borrowed exclusively.
            unsafe { zone_layout.revalidate(disk, &private.zones) };
        }
        let parent = as_raw(parent);
        let result = if zone_layout == self.zone_layout {
            // SAFETY: The disk is fully set up and was never added. Until it is deleted, `self`
            // keeps the parent registered, and the groups and the `T` in `drvdata` alive.
            to_result(unsafe { bindings::device_add_disk(parent, disk, self.groups.as_ptr()) })
        } else {
            Err(EIO)
        };
        match result {
            // The release of a disk that has been added calls `free_disk`, which drops the box.
            Ok(()) => core::mem::forget(private),
            Err(_) => self.stage = Stage::Failed { _private: private },
        }
        result
    }

    /// Applies `config` with the queue frozen, unless the disk has it already.
    ///
    /// Fails with [`EINVAL`] if its zones are not those that the disk has.
    pub fn update(&mut self, config: &HeadConfig) -> Result {
        if *config == self.config {
            return Ok(());
        }
        config.disk.limits.check::<T::Driver>()?;
        if ZoneLayout::of(&config.disk) != Ok(self.zone_layout) {
            return Err(EINVAL);
        }
        let (old, edit) = (&self.config.disk.limits, |raw: &mut _| {
            config.set_features(raw)
        });
        // SAFETY: The disk has not been deleted, and by the type invariants has the limits `old`.
        // Only this value changes it, and is borrowed exclusively.
        unsafe { config.disk.commit(self.as_raw(), old, edit, || ()) }?;
        // INVARIANT: The configuration was applied above, and has the same zones.
        self.config = *config;
        Ok(())
    }

    /// Returns whether `group` is in sysfs. That would take a file of this name for a directory.
    fn has_directory(&self, group: &CStr) -> bool {
        self.is_added() && self.groups.has(group)
    }

    /// Adds a link to `path` to the attribute group `group`. It dangles once the path is deleted.
    ///
    /// Fails if the disk has not been added, has no such group, or has the link already.
    pub fn add_link(&self, group: &CStr, path: &PathRef) -> Result {
        if !self.has_directory(group) {
            return Err(ENODEV);
        }
        // SAFETY: The group is a directory in sysfs, and `path` holds a reference to a disk that
        // has a name. The function fails cleanly if the path has been deleted.
        to_result(unsafe {
            let target = &raw mut (*bindings::disk_to_dev(path.disk.as_raw())).kobj;
            let (kobj, group) = (&raw mut (*self.device()).kobj, group.as_char_ptr());
            bindings::sysfs_add_link_to_group(kobj, group, target, (*target).name)
        })
    }

    /// Undoes [`Self::add_link`], if that has succeeded.
    pub fn remove_link(&self, group: &CStr, path: &PathRef) {
        if self.has_directory(group) {
            // SAFETY: The group is a directory in sysfs, and `path` holds a reference to a disk
            // that has a name.
            unsafe {
                let name = (*bindings::disk_to_dev(path.disk.as_raw())).kobj.name;
                let kobj = &raw mut (*self.device()).kobj;
                bindings::sysfs_remove_link_from_group(kobj, group.as_char_ptr(), name);
            }
        }
    }

    /// Sends a `change` uevent for the disk and for each partition, if it has been added.
    pub fn send_change_uevent(&self) {
        if self.is_added() {
            // SAFETY: The disk has been added, and is deleted only when `self` is dropped.
            unsafe { bindings::disk_uevent(self.as_raw(), bindings::kobject_action_KOBJ_CHANGE) }
        }
    }

    /// Fails all new I/O, and tells file systems that their device is gone.
    pub fn mark_dead(&self) {
        if self.is_added() {
            // SAFETY: The disk has been added, and is deleted only when `self` is dropped.
            unsafe { bindings::blk_mark_disk_dead(self.as_raw()) }
        }
    }

    /// # Safety
    ///
    /// Only the block layer may call this, for a bio of a disk that has [`Self::FOPS`].
    unsafe extern "C" fn submit_bio(bio: *mut bindings::bio) {
        // SAFETY: The block layer passes a valid bio, whose submitter keeps its block device.
        let disk = unsafe { (*(*bio).bi_bdev).bd_disk };
        // SAFETY: The block layer holds a usage count of the queue during this call. Deleting the
        // disk waits for that, so its private data outlive the call even if the bio ends.
        let private = unsafe { DiskData::<T>::of(disk) };
        // SAFETY: We own the bio, and are in `submit_bio`. The function returns a bio that we own,
        // or null if it has ended it.
        let bio = unsafe { bindings::bio_split_for_head(bio, disk) };
        if !bio.is_null() {
            // SAFETY: We own the bio, which is for this disk and in no list.
            T::submit_bio(&private.data, unsafe { Bio::from_raw(bio) });
        }
    }
}

impl<T: HeadOperations> Drop for HeadDisk<T> {
    fn drop(&mut self) {
        if self.is_added() {
            // SAFETY: We added the disk, and only this call deletes it.
            unsafe { bindings::del_gendisk(self.as_raw()) };
            // Its paths outlive it, so whoever has it open may hold the last reference.
            DiskCount::expect_late_release();
        }
    }
}
