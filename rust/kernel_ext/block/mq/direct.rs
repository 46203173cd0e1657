// SPDX-License-Identifier: GPL-2.0

//! Direct commands: io_uring commands on a registered buffer that get no request and no bio.
//!
//! A direct command takes from blk-mq only what keeps the rest of the driver right:
//!
//! - **A tag**, by way of [`tags`]. It thus shares the in-flight table and the device's queues with
//!   requests, and whatever cancels or counts those finds it too.
//! - **A usage count** of its request queue, so that a freeze or a removal waits for it.
//!
//! blk-mq does not time it out, and does not wait for it before a CPU goes offline. The
//! [`watchdog`] makes up for both.
//!
//! Nothing here waits or requeues. Whenever a command cannot be direct, the driver makes a request.

mod submit;
mod tags;
mod watchdog;

use super::{
    mapping::RegisteredMapping,
    uring,
    Batch,
    CommandId,
    HwQueue,
    Operations,
    PassthroughResult, //
};
use crate::{
    bindings,
    block::release::DiskCount,
    memalloc, //
};
use core::{
    cell::UnsafeCell,
    marker::PhantomData,
    mem::{
        ManuallyDrop,
        MaybeUninit, //
    },
    ops::Deref,
    ptr::{
        self,
        NonNull, //
    }, //
};
use kernel::prelude::*;
pub use submit::StartDirect;
use tags::BorrowedTags;
pub(super) use watchdog::Watchdog;

/// A usage count of a request queue. It keeps the queue from being frozen, and so keeps its disk's
/// data, its tag set and its hardware queues alive and unchanged.
///
/// # Invariants
///
/// This value owns one count of the queue of this `hctx`.
struct Usage(NonNull<bindings::blk_mq_hw_ctx>);

impl Usage {
    #[inline(always)]
    fn hctx(&self) -> *mut bindings::blk_mq_hw_ctx {
        self.0.as_ptr()
    }

    #[inline(always)]
    fn queue(&self) -> *mut bindings::request_queue {
        // SAFETY: The count keeps the `hctx` alive, whose queue never changes.
        unsafe { (*self.hctx()).queue }
    }
}

impl Clone for Usage {
    fn clone(&self) -> Self {
        // SAFETY: By the type invariant we own a count.
        unsafe { bindings::blk_queue_get_usage(self.queue()) };
        // INVARIANT: The count was taken above.
        Self(self.0)
    }
}

impl Drop for Usage {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own a count.
        unsafe { bindings::blk_queue_put_usage(self.queue()) }
    }
}

/// What a direct command has in place of a request. Its address leaves the low bits of a slot free.
#[repr(C, align(32))]
pub(super) struct Entry<T: Operations> {
    pub(super) pdu: T::Pdu,
    mapping: RegisteredMapping,
    command: *mut bindings::io_uring_cmd,
    table: *const DirectTable<T>,
    usage: Usage,
    /// The low bits of `jiffies` when the command's timer last started.
    timer_start: u32,
    tag: u32,
}

/// A hardware queue's direct commands. The first of them allocates it.
///
/// # Invariants
///
/// Only the [`DirectCommand`] or the slot that owns a tag accesses the entry with that index.
pub(super) struct DirectTable<T: Operations> {
    pub(super) watchdog: Watchdog<T>,
    entries: KVVec<UnsafeCell<MaybeUninit<Entry<T>>>>,
    tags: BorrowedTags,
}

// SAFETY: An entry holds a PDU, which is `Send`, and pointers that any thread may use.
unsafe impl<T: Operations> Send for DirectTable<T> {}
// SAFETY: By the type invariant an entry has one owner at a time. The queue's locks guard the tags.
unsafe impl<T: Operations> Sync for DirectTable<T> {}

impl<T: Operations> DirectTable<T> {
    /// Gives `hw` its table, unless memory is short or another task has been faster.
    #[cold]
    #[inline(never)]
    fn add_to(hw: &HwQueue<T>) -> Option<&Self> {
        let new = || -> Result<_> {
            let flags = GFP_KERNEL | __GFP_NOWARN;
            let mut entries = KVVec::with_capacity(hw.tags(), flags)?;
            for _ in 0..hw.tags() {
                entries.push_within_capacity(UnsafeCell::new(MaybeUninit::uninit()))?;
            }
            let table = Self {
                // SAFETY: A hardware queue is pinned. The table is dropped here, or goes to `hw`,
                // whose tag set stops the watchdog before it drops the queue.
                watchdog: unsafe { Watchdog::new(hw) }?,
                entries,
                tags: BorrowedTags::new(hw.tags())?,
            };
            Ok(KBox::new(table, flags)?)
        };
        DiskCount::expect_late_release();
        // The caller holds a usage count, so reclaim must not wait for I/O to the disk.
        hw.direct.populate(memalloc::noio(new).ok()?);
        hw.direct_table()
    }

    /// # Safety
    ///
    /// As for [`BorrowedTags::borrow`].
    #[inline(always)]
    unsafe fn take_tag(&self, hctx: *mut bindings::blk_mq_hw_ctx) -> Option<u32> {
        // SAFETY: The caller holds the SQ lock.
        if let Some(tag) = unsafe { self.tags.reuse() } {
            return Some(tag);
        }
        // The watchdog runs for as long as any tag is borrowed.
        self.watchdog.arm();
        // SAFETY: The caller holds the SQ lock and a usage count.
        unsafe { self.tags.borrow(hctx) }
    }
}

/// A direct command that the driver owns. A [`CompletedDirect`] dereferences to it.
///
/// # Invariants
///
/// - `entry` is initialised, and this value is its only owner. It owns its `tag`, and is the entry
///   for that tag in its `table`.
/// - Its `usage` is for the hardware queue of that table, which is from a `TagSet<T>`.
/// - Its mapping holds only what the `Mapper` of that hardware queue has made.
pub struct DirectCommand<T: Operations> {
    entry: *mut Entry<T>,
}

impl<T: Operations> DirectCommand<T> {
    #[inline(always)]
    fn entry(&self) -> &Entry<T> {
        // SAFETY: By the type invariants the entry is initialised, and `self` is its only owner.
        unsafe { &*self.entry }
    }

    #[inline(always)]
    fn entry_mut(&mut self) -> &mut Entry<T> {
        // SAFETY: By the type invariants the entry is initialised. `self` is its only owner, and is
        // borrowed exclusively.
        unsafe { &mut *self.entry }
    }

    /// Returns the driver's data for this command.
    #[inline(always)]
    pub fn pdu(&self) -> &T::Pdu {
        &self.entry().pdu
    }

    /// Returns the command's hardware queue.
    #[inline(always)]
    pub fn hw_queue(&self) -> &HwQueue<T> {
        // SAFETY: By the type invariants the `hctx` is from a `TagSet<T>` that outlives `self`.
        unsafe { HwQueue::of(self.entry().usage.hctx()) }
    }

    /// As [`OwnedRequest::disk`](super::OwnedRequest::disk).
    #[inline(always)]
    pub fn disk(&self) -> Option<&T::Disk> {
        // SAFETY: `GenDisk` sets `queuedata` to a `T::Disk` and `PassthroughQueue` leaves it null.
        // By the type invariants the data outlives `self`.
        unsafe {
            (*self.entry().usage.queue())
                .queuedata
                .cast::<T::Disk>()
                .as_ref()
        }
    }

    /// As [`OwnedRequest::disk_name`](super::OwnedRequest::disk_name).
    pub fn disk_name(&self) -> [u8; bindings::DISK_NAME_LEN as usize] {
        // SAFETY: By the type invariants the entry owns a usage count of the queue.
        unsafe { super::request::disk_name(self.entry().usage.queue()) }
    }

    /// Unmaps the command, and returns its tag and its usage count.
    ///
    /// # Safety
    ///
    /// `self` must not be used afterwards, and the device must not be using the buffer.
    #[inline(always)]
    unsafe fn release(&mut self) -> (u32, Usage) {
        // SAFETY: The entry is initialised, and the caller does not use it again.
        let usage = unsafe { ptr::read(&self.entry().usage) };
        // SAFETY: By the type invariants the `hctx` is from a `TagSet<T>`, which `usage` keeps.
        if let Some(mapper) = unsafe { HwQueue::<T>::of(usage.hctx()) }.mapper_if_any() {
            // SAFETY: By the type invariants this mapper made the mapping.
            unsafe { self.entry_mut().mapping.release(mapper) };
        }
        (self.entry().tag, usage)
    }
}

/// A direct command that the device no longer uses. Dropping it ends it with [`EIO`].
///
/// # Invariants
///
/// - The entry's io_uring command has been queued, and only this value completes it.
/// - The CQ lock of its hardware queue is held throughout `'a`.
pub struct CompletedDirect<'a, T: Operations> {
    owned: DirectCommand<T>,
    _guard: PhantomData<&'a mut ()>,
}

impl<T: Operations> CompletedDirect<'_, T> {
    /// # Safety
    ///
    /// The caller must just have taken `entry` out of its slot, and must hold the CQ lock for as
    /// long as the result exists.
    #[inline(always)]
    pub(super) unsafe fn new(entry: *mut Entry<T>) -> Self {
        // INVARIANT: The slot owned the entry, whose io_uring command `submit_direct` queued.
        Self {
            owned: DirectCommand { entry },
            _guard: PhantomData,
        }
    }

    /// Returns the driver's data for this command.
    #[inline(always)]
    pub fn pdu_mut(&mut self) -> &mut T::Pdu {
        &mut self.owned.entry_mut().pdu
    }

    /// Returns the id under which the command was in flight.
    pub fn id(&self) -> Option<CommandId> {
        self.hw_queue().last_id(self.entry().tag as c_int)
    }

    /// Unmaps the command, and completes its io_uring command with [`Operations::uring_result`].
    ///
    /// A task that is polling passes its `batch`, and may then complete it without task work.
    #[inline(always)]
    pub fn end(self, result: Result, batch: Option<&Batch>) {
        // SAFETY: The value is neither used again nor dropped.
        unsafe { ManuallyDrop::new(self).end_in_place(result, batch) }
    }

    /// # Safety
    ///
    /// `self` must not be used afterwards.
    #[inline(always)]
    unsafe fn end_in_place(&mut self, result: Result, batch: Option<&Batch>) {
        let Entry {
            pdu,
            command,
            table,
            ..
        } = *self.entry();
        let outcome = T::uring_result(&PassthroughResult { pdu, result });
        // SAFETY: The device has finished with the command, and the caller does not use it again.
        let (tag, usage) = unsafe { self.owned.release() };
        // SAFETY: By the type invariants we hold the CQ lock of the table's queue, which is thus
        // alive. The tag and the usage count were the entry's.
        unsafe { (*table).tags.keep(tag, usage) };
        let batch = batch.map_or(ptr::null(), Batch::as_raw);
        // SAFETY: By the type invariant the command is queued, and this is the only call for it.
        // Its buffer is unmapped. By the invariant of `Batch`, the batch is the current task's.
        unsafe { uring::complete::<T>(command, outcome, batch) }
    }
}

impl<T: Operations> Deref for CompletedDirect<'_, T> {
    type Target = DirectCommand<T>;

    #[inline(always)]
    fn deref(&self) -> &DirectCommand<T> {
        &self.owned
    }
}

impl<T: Operations> Drop for CompletedDirect<'_, T> {
    fn drop(&mut self) {
        // SAFETY: `self` is being dropped, so it is not used again.
        unsafe { self.end_in_place(Err(EIO), None) }
    }
}
