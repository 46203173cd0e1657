// SPDX-License-Identifier: GPL-2.0

//! The disk that user space sees in front of the paths.

use super::{
    Bio,
    HeadRef,
    PathRef,
    Requeue, //
};
use crate::{
    bindings,
    block::{
        disk::Disk,
        disk_operations::{
            Callbacks,
            DiskData, //
        },
        disk_owner::DiskOwner,
        mq::Operations,
        DiskConfig,
        DiskOperations, //
    },
    device::{
        kobject_of,
        RegisteredDevice, //
    },
    numa::Node,
    sysfs::Group,
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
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

/// A disk whose bios the driver sends along paths.
///
/// It exists before its first path, and is added later. Dropping it deletes it. That writes back
/// dirty data, so the driver must then either serve or fail bios.
pub struct HeadDisk<T: HeadOperations> {
    owner: DiskOwner<T, T::Driver>,
    head: HeadRef,
    can_poll: bool,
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
        let HeadConfig {
            disk: config,
            can_poll,
        } = *config;
        let private = DiskData::new(None, data.clone(), (), &config)?;
        let mut limits = config.raw_limits::<T::Driver>()?;
        limits.features |= bindings::BLK_FEAT_IO_STAT | bindings::BLK_FEAT_NOWAIT;
        if can_poll {
            limits.features |= bindings::BLK_FEAT_POLL;
        }
        let head = HeadRef::new(limits, node, data)?;
        let disk = &head.0.disk;
        // SAFETY: The disk and its data were made above for `config`, and are not shared yet. It
        // has no tag set, and a `HeadRef` does not add, resize or delete it. `FOPS` is for `T`.
        let owner = unsafe { DiskOwner::new(disk, name, Self::FOPS, &config, private, attributes) };
        let owner = owner?;
        // SAFETY: `head` holds a reference to the disk.
        unsafe { bindings::disk_suppress_partition_scan(disk.as_raw()) };
        Ok(Self {
            owner,
            head,
            can_poll,
        })
    }

    /// Returns the reference that a path needs.
    pub fn head_ref(&self) -> &HeadRef {
        &self.head
    }

    /// Returns whether [`Self::add`] has succeeded.
    pub fn is_added(&self) -> bool {
        self.owner.is_added()
    }

    /// Reads the zones, if there are any, and makes the disk visible below `parent`.
    ///
    /// Only the first call can succeed. It leaves the partitions to [`HeadRef::scan_partitions`].
    pub fn add(&mut self, parent: &RegisteredDevice) -> Result {
        self.owner.add(parent, true)
    }

    /// Applies `config` with the queue frozen, unless the disk has it already or could not be
    /// added.
    ///
    /// Fails with [`EINVAL`] if its zones are not those that the disk has.
    pub fn update(&mut self, config: &HeadConfig) -> Result {
        let is_new = config.disk != *self.owner.config() || config.can_poll != self.can_poll;
        if is_new && !self.owner.is_gone() {
            self.owner
                .update(&config.disk, Some(config.can_poll), || ())?;
            self.can_poll = config.can_poll;
        }
        Ok(())
    }

    /// Adds a link to `path` to the attribute group `group`. It dangles once the path is deleted.
    ///
    /// Fails if the disk has not been added, has no such group, or has the link already.
    pub fn add_link(&self, group: &CStr, path: &PathRef) -> Result {
        if !self.owner.has_directory(group) {
            return Err(ENODEV);
        }
        let (own, target) = (kobject_of(self.owner.disk().device()), path.disk.device());
        let (group, name) = (group.as_char_ptr(), target.name().as_char_ptr());
        // SAFETY: The group is a directory in sysfs, and `path` keeps the target and its name. The
        // function fails cleanly if the path has been deleted.
        to_result(unsafe {
            bindings::sysfs_add_link_to_group(own, group, kobject_of(target), name)
        })
    }

    /// Undoes [`Self::add_link`], if that has succeeded.
    pub fn remove_link(&self, group: &CStr, path: &PathRef) {
        if self.owner.has_directory(group) {
            let own = kobject_of(self.owner.disk().device());
            let name = path.disk.device().name().as_char_ptr();
            // SAFETY: The group is a directory in sysfs, and `path` keeps the name.
            unsafe { bindings::sysfs_remove_link_from_group(own, group.as_char_ptr(), name) };
        }
    }

    /// Sends a `change` uevent for the disk and for each partition, if it has been added.
    pub fn send_change_uevent(&self) {
        self.owner.send_change_uevent();
    }

    /// Fails all new I/O, and tells file systems that their device is gone.
    pub fn mark_dead(&self) {
        self.owner.mark_dead();
    }

    /// # Safety
    ///
    /// Only the block layer may call this, for a bio of a disk that has [`Self::FOPS`].
    unsafe extern "C" fn submit_bio(bio: *mut bindings::bio) {
        // SAFETY: The block layer hands us a bio that is in no list, and whose submitter keeps its
        // disk.
        let bio = unsafe { Bio::from_raw(bio) };
        // SAFETY: A disk with `FOPS` has a `DiskData<T>`. The block layer holds a usage count of
        // its queue during this call, for which deleting it waits, even if the bio ends.
        let disk = unsafe { Disk::<DiskData<T>>::of_bdev(bio.fields().bdev) };
        let data = &disk.private().data;
        // SAFETY: We own the bio, and are in the `submit_bio` of its disk.
        let raw = unsafe { bindings::bio_split_for_head(bio.into_raw(), disk.as_raw()) };
        if !raw.is_null() {
            // INVARIANT: Unless it has ended the bio, the function returns it or its first part.
            T::submit_bio(data, Bio { raw });
        }
    }
}
