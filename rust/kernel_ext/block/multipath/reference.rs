// SPDX-License-Identifier: GPL-2.0

//! Counted references to a head disk and to its paths. Dropping one may sleep.

use super::Bio;
use crate::{
    bindings,
    block::{
        disk::Disk,
        mq::{
            Operations,
            OwnedRequest,
            RawQueueRef, //
        },
        Status, //
    },
    numa::Node,
};
use core::ptr::NonNull;
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        aref::ARef,
        Arc, //
    },
    types::Opaque, //
};

/// Where the bios of a head disk go when they come back from a path. No method may sleep.
pub trait Requeue: Send + Sync {
    /// Takes a bio that has to be [submitted again](Bio::resubmit).
    fn requeue(self: Arc<Self>, bio: Bio);

    /// Takes back a bio of [`Bio::submit_clone`] whose clone has failed.
    ///
    /// `status` is [`Status::Transport`] if the path has failed, and otherwise [`Status::IoError`].
    fn clone_failed(self: Arc<Self>, bio: Bio, _status: Status) {
        self.requeue(bio);
    }

    /// Learns that a clone has ended with any other status, with which its bio then ends too.
    fn clone_ended(self: Arc<Self>) {}
}

/// What a head disk has in common with its paths.
///
/// # Invariants
///
/// - `disk` is bio-based.
/// - `clones` is zeroed or initialised, and initialised in a [`HeadRef`]. Each bio from it is freed
///   while a path of the disk is alive.
#[repr(C)]
#[pin_data(PinnedDrop)]
pub(super) struct Head {
    /// This comes first, so that a clone's `bi_pool` can be cast to `Self`.
    #[pin]
    pub(super) clones: Opaque<bindings::bio_set>,
    pub(super) disk: ARef<Disk>,
    pub(super) driver: Arc<dyn Requeue>,
}

impl Head {
    pub(super) fn requeue(&self, bio: Bio) {
        self.driver.clone().requeue(bio);
    }
}

// SAFETY: Any thread may free a `bio_set`, and the other fields are `Send`.
unsafe impl Send for Head {}
// SAFETY: A `bio_set` has its own locks, and the other fields are `Sync`.
unsafe impl Sync for Head {}

#[pinned_drop]
impl PinnedDrop for Head {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: By the type invariants the set is zeroed or initialised. It has no bios, since
        // each path holds a reference to `self`.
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
    /// Allocates a bio-based disk.
    pub(super) fn new(
        mut limits: bindings::queue_limits,
        node: Node,
        driver: Arc<dyn Requeue>,
    ) -> Result<Self> {
        // SAFETY: The limits are valid for reads and writes, and a `Node` is a valid node or none.
        let raw = from_err_ptr(unsafe { bindings::blk_alloc_disk(&mut limits, node.as_raw()) })?;
        // SAFETY: We hold the first reference to the new disk.
        let disk = unsafe { ARef::from_raw(NonNull::new(raw).ok_or(ENOMEM)?.cast()) };
        // INVARIANT: The disk was allocated above, and the set is initialised below.
        let init = try_pin_init!(Head {
            clones: Opaque::zeroed(),
            disk,
            driver,
        });
        let head: Arc<Head> = Arc::pin_init(init, GFP_KERNEL)?;
        let (clones, size) = (head.clones.get(), bindings::BIO_POOL_SIZE);
        // SAFETY: The set is pinned and zeroed, and not shared yet. If the function fails, it
        // leaves the set fit for `bioset_exit`.
        to_result(unsafe { bindings::bioset_init(clones, size, 0, 0) })?;
        Ok(Self(head))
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

    /// Counts `request` as done, `start` being from [`Self::start_accounting`]. A call that matches
    /// no such start only makes the statistics wrong.
    #[inline(always)]
    pub fn end_accounting<T: Operations>(&self, request: &OwnedRequest<T>, start: Accounting) {
        // SAFETY: `self` holds a reference to the disk, and the request is valid while borrowed.
        // `start` is used only as a time.
        unsafe { bindings::head_end_io_acct(self.0.disk.as_raw(), request.as_raw(), start.0) }
    }

    /// Reads the partition table, once after [`HeadDisk::add`](super::HeadDisk::add).
    ///
    /// This waits for as long as the driver holds the bios, so the task that looks for new paths
    /// must not call it.
    pub fn scan_partitions(&self) {
        // SAFETY: `self` holds a reference to the disk. The shim does nothing to a disk that has
        // not been added, or has been deleted.
        unsafe { bindings::disk_scan_suppressed_partitions(self.0.disk.as_raw()) }
    }

    /// Makes new bios wait. Those that have been sent along a path are not affected.
    pub fn start_freeze(&self) -> FreezeGuard {
        FreezeGuard::new(Frozen::Head(self.clone()))
    }
}

/// A reference to a path, which may have been deleted.
///
/// # Invariants
///
/// `disk` is a [`GenDisk`](crate::block::GenDisk) that has been added as a path of `head`, and
/// `_queue` is its queue.
#[derive(Clone)]
pub struct PathRef {
    pub(super) disk: ARef<Disk>,
    pub(super) head: HeadRef,
    /// Keeps the memory of the tag set, which is read even if the path is being deleted.
    _queue: Arc<RawQueueRef>,
}

impl PathRef {
    /// # Safety
    ///
    /// The arguments must meet the type invariants.
    pub(in crate::block) unsafe fn new(
        disk: &Disk,
        head: HeadRef,
        queue: Arc<RawQueueRef>,
    ) -> Self {
        Self {
            disk: disk.into(),
            head,
            _queue: queue,
        }
    }

    /// Returns the capacity in sectors, which is zero if the zones could not be read.
    pub fn sectors(&self) -> u64 {
        self.disk.sectors()
    }

    /// Returns whether the path has poll queues.
    pub fn can_poll(&self) -> bool {
        // SAFETY: `self` holds a reference to the disk, and keeps the memory of its tag set.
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
        FreezeGuard::new(Frozen::Path(self.clone()))
    }
}

enum Frozen {
    Head(HeadRef),
    Path(PathRef),
}

/// Keeps the queue of a head or of a path frozen.
///
/// # Invariants
///
/// This value holds one freeze count of that queue.
pub struct FreezeGuard(Frozen);

impl FreezeGuard {
    fn new(disk: Frozen) -> Self {
        // INVARIANT: The count is taken below.
        let this = Self(disk);
        // SAFETY: Either reference keeps the queue allocated. A head has no tag set, and a path
        // keeps the memory of its own. A deleted disk stays frozen, so this then only counts.
        unsafe { bindings::blk_freeze_queue_start_non_owner(this.queue()) };
        this
    }

    fn queue(&self) -> *mut bindings::request_queue {
        match &self.0 {
            Frozen::Head(head) => head.0.disk.queue(),
            Frozen::Path(path) => path.disk.queue(),
        }
    }

    /// Waits until the queue has no users.
    pub fn wait(&self) {
        // SAFETY: `self` keeps the queue allocated, and by the type invariant it is freezing.
        unsafe { bindings::blk_mq_freeze_queue_wait(self.queue()) }
    }
}

impl Drop for FreezeGuard {
    fn drop(&mut self) {
        // SAFETY: `self` keeps the queue allocated, and gives up the freeze count that it holds.
        unsafe { bindings::blk_mq_unfreeze_queue_non_owner(self.queue()) }
    }
}
