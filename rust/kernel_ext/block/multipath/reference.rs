// SPDX-License-Identifier: GPL-2.0

//! Counted references to a head disk and to its paths. Dropping one may sleep.

use super::Bio;
use crate::{
    bindings,
    block::{
        mq::{
            Operations,
            OwnedRequest,
            RawQueueRef, //
        },
        Status, //
    },
};
use core::ptr::NonNull;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc,
    types::Opaque, //
};

/// Where the bios of a head disk go when they come back from a path. Neither method may sleep.
pub trait Requeue: Send + Sync {
    /// Takes a bio that has to be [submitted again](Bio::resubmit).
    fn requeue(self: Arc<Self>, bio: Bio);

    /// Sees the end of the clone that [`Bio::submit_clone`] has made of `bio`.
    ///
    /// `failure` is [`Status::Transport`] if the path has failed, [`Status::IoError`] if that was
    /// the clone's status, and otherwise `None`. Returning the bio ends it as the clone has ended.
    fn clone_ended(self: Arc<Self>, bio: Bio, failure: Option<Status>) -> Option<Bio>;
}

/// A counted reference to a disk, which may have been deleted or not yet added.
///
/// # Invariants
///
/// This value holds one reference count of the disk, which holds one of its queue.
pub(super) struct DiskRef(NonNull<bindings::gendisk>);

// SAFETY: Any thread may put a reference to a disk.
unsafe impl Send for DiskRef {}
// SAFETY: A shared reference gives only a raw pointer, and the disk has its own locks.
unsafe impl Sync for DiskRef {}

impl DiskRef {
    /// # Safety
    ///
    /// The caller transfers one reference count of `disk`.
    pub(super) unsafe fn from_raw(disk: NonNull<bindings::gendisk>) -> Self {
        Self(disk)
    }

    /// # Safety
    ///
    /// The caller must hold a reference to `disk`.
    unsafe fn get(disk: NonNull<bindings::gendisk>) -> Self {
        // SAFETY: The caller's reference keeps the disk, and so its device, alive.
        unsafe { bindings::get_device(bindings::disk_to_dev(disk.as_ptr())) };
        // INVARIANT: The count was taken above.
        Self(disk)
    }

    #[inline(always)]
    pub(super) fn as_raw(&self) -> *mut bindings::gendisk {
        self.0.as_ptr()
    }

    fn queue(&self) -> *mut bindings::request_queue {
        // SAFETY: By the type invariant the disk is allocated, and its `queue` never changes.
        unsafe { (*self.as_raw()).queue }
    }
}

impl Clone for DiskRef {
    fn clone(&self) -> Self {
        // SAFETY: By the type invariant `self` holds a reference.
        unsafe { Self::get(self.0) }
    }
}

impl Drop for DiskRef {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we hold a reference count, and this is its last use.
        unsafe { bindings::put_disk(self.as_raw()) }
    }
}

/// What a head disk has in common with its paths.
///
/// # Invariants
///
/// `clones` is initialised. Each bio from it is freed while a path of the disk is alive.
#[repr(C)]
#[pin_data(PinnedDrop)]
pub(super) struct Head {
    /// This comes first, so that a clone's `bi_pool` can be cast to `Self`.
    #[pin]
    pub(super) clones: Opaque<bindings::bio_set>,
    pub(super) disk: DiskRef,
    pub(super) requeue: Arc<dyn Requeue>,
}

// SAFETY: Any thread may free a `bio_set`, and the other fields are `Send`.
unsafe impl Send for Head {}
// SAFETY: A `bio_set` has its own locks, and the other fields are `Sync`.
unsafe impl Sync for Head {}

#[pinned_drop]
impl PinnedDrop for Head {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the type invariants the set is initialised, and has no bios, since each path
        // holds a reference to `self`.
        unsafe { bindings::bioset_exit(self.clones.get()) }
    }
}

/// The time at which a request was counted in the statistics of a head disk, if it was.
#[derive(Clone, Copy, Default)]
pub struct Accounting(u32);

/// A reference to a [`HeadDisk`](super::HeadDisk), which may have been deleted or not yet added.
#[derive(Clone)]
pub struct HeadRef(pub(super) Arc<Head>);

impl HeadRef {
    pub(super) fn new(disk: DiskRef, requeue: Arc<dyn Requeue>) -> Result<Self> {
        // INVARIANT: The set is initialised here, and has no bios yet.
        let init = try_pin_init!(Head {
            clones <- Opaque::try_ffi_init(|set: *mut bindings::bio_set| {
                // SAFETY: `set` is pinned and valid for writes.
                unsafe { set.write_bytes(0, 1) };
                // SAFETY: The set is zeroed. The function frees what it has allocated if it fails.
                to_result(unsafe { bindings::bioset_init(set, bindings::BIO_POOL_SIZE, 0, 0) })
            }),
            disk,
            requeue,
        });
        Ok(Self(Arc::pin_init(init, GFP_KERNEL)?))
    }

    /// Returns whether the head disk's statistics include passthrough commands.
    #[inline(always)]
    pub fn counts_passthrough(&self) -> bool {
        // SAFETY: `self` holds a reference to the disk.
        unsafe { bindings::disk_has_passthrough_stat(self.0.disk.as_raw()) }
    }

    /// Counts `request`, which is about to be started, as in flight on the head disk.
    #[inline(always)]
    pub fn start_accounting<T: Operations>(&self, request: &OwnedRequest<T>) -> Accounting {
        let disk = self.0.disk.as_raw();
        // SAFETY: `self` holds a reference to the disk, and the request is valid while borrowed.
        Accounting(unsafe { bindings::head_start_io_acct(disk, request.as_raw()) })
    }

    /// Counts `request` as done. `start` is what [`Self::start_accounting`] has returned for it.
    #[inline(always)]
    pub fn end_accounting<T: Operations>(&self, request: &OwnedRequest<T>, start: Accounting) {
        // SAFETY: `self` holds a reference to the disk, and the request is valid while borrowed.
        unsafe { bindings::head_end_io_acct(self.0.disk.as_raw(), request.as_raw(), start.0) }
    }

    /// Reads the partition table, once after [`HeadDisk::add`](super::HeadDisk::add).
    ///
    /// This waits for as long as the driver holds the bios, so the task that looks for new paths
    /// must not call it.
    pub fn scan_partitions(&self) {
        // SAFETY: `self` holds a reference to the disk. The shim does nothing to a disk that has
        // not been added, and `bdev_disk_changed` nothing to one that has been deleted.
        unsafe { bindings::disk_scan_suppressed_partitions(self.0.disk.as_raw()) }
    }

    /// Makes new bios wait. Those that have been sent along a path are not affected.
    pub fn start_freeze(&self) -> FreezeGuard {
        FreezeGuard::new(&self.0.disk, None)
    }
}

/// A reference to a path, which may have been deleted.
///
/// # Invariants
///
/// `disk` is a [`GenDisk`](crate::block::GenDisk) that has been added as a path of `head`, and
/// `queue` is its queue.
pub struct PathRef {
    pub(super) disk: DiskRef,
    pub(super) head: HeadRef,
    queue: Arc<RawQueueRef>,
}

impl PathRef {
    /// # Safety
    ///
    /// The arguments must meet the type invariants, and the caller must hold a reference to `disk`.
    pub(in crate::block) unsafe fn new(
        disk: NonNull<bindings::gendisk>,
        head: HeadRef,
        queue: Arc<RawQueueRef>,
    ) -> Self {
        Self {
            // SAFETY: The caller holds a reference to the disk.
            disk: unsafe { DiskRef::get(disk) },
            head,
            queue,
        }
    }

    /// Returns the capacity in sectors, which is zero if the zones could not be read.
    pub fn sectors(&self) -> u64 {
        // SAFETY: `self` holds a reference to the disk.
        unsafe { bindings::get_capacity(self.disk.as_raw()) }
    }

    /// Returns whether the path has poll queues.
    pub fn can_poll(&self) -> bool {
        // SAFETY: `self` holds a reference to the disk, and `queue` keeps the memory of its tag
        // set.
        unsafe { bindings::disk_has_poll_queues(self.disk.as_raw()) }
    }

    /// Has the block layer read the write pointer of the zone at `sector`. It refuses to write to a
    /// zone in which a write has failed until it has done so.
    pub fn update_write_pointer(&self, sector: u64) -> Result {
        // SAFETY: `self` holds a reference to the disk, and the private data of a disk that has
        // been added lives as long. The block layer accepts a report without a callback.
        to_result(unsafe { bindings::disk_report_one_zone(self.disk.as_raw(), sector) })
    }

    /// Makes new requests wait.
    pub fn start_freeze(&self) -> FreezeGuard {
        FreezeGuard::new(&self.disk, Some(self.queue.clone()))
    }
}

/// Keeps the queue of a head or of a path frozen.
///
/// # Invariants
///
/// This value holds one freeze count of the queue of `disk`.
pub struct FreezeGuard {
    disk: DiskRef,
    /// Keeps the memory of a path's tag set, which freezing reads even if the path is being
    /// deleted.
    _queue: Option<Arc<RawQueueRef>>,
}

impl FreezeGuard {
    fn new(disk: &DiskRef, queue: Option<Arc<RawQueueRef>>) -> Self {
        // SAFETY: `disk` keeps the queue allocated, and for a path `queue` keeps the memory of the
        // tag set. A deleted disk stays frozen, so this then only counts.
        unsafe { bindings::blk_freeze_queue_start_non_owner(disk.queue()) };
        // INVARIANT: The count was taken above.
        Self {
            disk: disk.clone(),
            _queue: queue,
        }
    }

    /// Waits until the queue has no users.
    pub fn wait(&self) {
        // SAFETY: By the type invariant the queue is allocated, and we hold a freeze count.
        unsafe { bindings::blk_mq_freeze_queue_wait(self.disk.queue()) }
    }
}

impl Drop for FreezeGuard {
    fn drop(&mut self) {
        // SAFETY: By the type invariant the queue is allocated, and we hold a freeze count.
        unsafe { bindings::blk_mq_unfreeze_queue_non_owner(self.disk.queue()) }
    }
}
