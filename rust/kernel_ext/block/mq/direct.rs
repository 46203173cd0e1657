// SPDX-License-Identifier: GPL-2.0

//! Direct commands: io_uring commands on a registered buffer that get no request and no bio.
//!
//! A direct command takes from blk-mq only what keeps the rest of the driver right:
//!
//! - **A tag**, by way of [`tags`]. It thus shares the in-flight table and the device's queues with
//!   requests, and whatever cancels or counts those finds it too.
//! - **A usage count** of its request queue, so that a freeze or a removal waits for it.
//!
//! blk-mq does not time it out, and may not wait for it before a CPU goes offline. The
//! [`watchdog`] makes up for both.
//!
//! Nothing here waits or requeues. Whenever a command cannot be direct, the driver makes a request.

mod submit;
mod tags;
mod watchdog;

use super::{
    mapping::{
        Mapping,
        MappingMut, //
    },
    raw::{
        Hctx,
        UsedQueue, //
    },
    uring::EndedCmd,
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
/// This value owns one count of the queue of this `hctx`, which is from a `TagSet<T>`.
struct Usage<T: Operations>(NonNull<bindings::blk_mq_hw_ctx>, PhantomData<fn(T) -> T>);

impl<T: Operations> Usage<T> {
    #[inline(always)]
    fn hctx(&self) -> Hctx<'_, T> {
        // SAFETY: By the type invariant we own a count, which keeps the context and the tag set.
        unsafe { Hctx::from_raw(self.0.as_ptr()) }
    }

    #[inline(always)]
    fn queue(&self) -> UsedQueue<'_, T> {
        // SAFETY: By the type invariant we own a count of this queue of a `TagSet<T>`.
        unsafe { UsedQueue::from_raw(self.hctx().raw_queue()) }
    }
}

impl<T: Operations> Clone for Usage<T> {
    fn clone(&self) -> Self {
        // SAFETY: By the type invariant we own a count, so it cannot have reached zero.
        unsafe { bindings::blk_queue_get_usage(self.queue().as_raw()) };
        // INVARIANT: The count was taken above.
        Self(self.0, PhantomData)
    }
}

impl<T: Operations> Drop for Usage<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own a count, and this is its last use.
        unsafe { bindings::blk_queue_put_usage(self.queue().as_raw()) }
    }
}

/// What a direct command has in place of a request. Its address leaves the low bits of a slot free.
#[repr(C, align(32))]
pub(super) struct Entry<T: Operations> {
    pub(super) pdu: T::Pdu,
    mapping: Mapping,
    command: *mut bindings::io_uring_cmd,
    table: *const DirectTable<T>,
    usage: Usage<T>,
    /// The low bits of `jiffies` when the command's timer last started.
    timer_start: u32,
    tag: u16,
    is_write: bool,
}

/// A hardware queue's direct commands. The first of them allocates it.
///
/// # Invariants
///
/// Only the [`DirectCommand`] or the slot that owns a tag accesses the entry with that index.
pub(super) struct DirectTable<T: Operations> {
    pub(super) watchdog: Watchdog<T>,
    entries: KVVec<UnsafeCell<MaybeUninit<Entry<T>>>>,
    tags: BorrowedTags<T>,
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
        self.entry().usage.hctx().hw_queue()
    }

    /// As [`OwnedRequest::disk`](super::OwnedRequest::disk).
    #[inline(always)]
    pub fn disk(&self) -> Option<&T::Disk> {
        self.entry().usage.queue().disk()
    }

    /// As [`OwnedRequest::disk_name`](super::OwnedRequest::disk_name).
    pub fn disk_name(&self) -> [u8; bindings::DISK_NAME_LEN as usize] {
        self.entry().usage.queue().disk_name()
    }

    /// Returns the mapping and the PDU, unless the driver does no DMA.
    #[inline(always)]
    fn split(&mut self) -> Option<(MappingMut<'_, T>, &mut T::Pdu)> {
        let entry = self.entry_mut();
        let mapper = entry.usage.hctx().hw_queue().mapper_if_any()?;
        // SAFETY: The mapper and the direction are the entry's. The device does not have a
        // `DirectCommand`, and `release` unmaps it before its io_uring command is done.
        let mapping = unsafe { MappingMut::new(&mut entry.mapping, mapper, entry.is_write) };
        Some((mapping, &mut entry.pdu))
    }

    /// Unmaps the command, and returns its tag and its usage count.
    #[inline(always)]
    fn release(mut self) -> (u32, Usage<T>) {
        if !self.entry().mapping.is_empty() {
            if let Some((mut mapping, _)) = self.split() {
                mapping.release();
            }
        }
        // SAFETY: The entry is initialised. This consumes its only owner, so the count is not used
        // or dropped there again.
        (self.entry().tag.into(), unsafe {
            ptr::read(&self.entry().usage)
        })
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
        self.hw_queue().last_id(self.entry().tag.into())
    }

    /// Unmaps the command, and completes its io_uring command with [`Operations::uring_result`].
    ///
    /// A task that is polling passes its `batch`, and may then complete it without task work.
    #[inline(always)]
    pub fn end(self, result: Result, batch: Option<&Batch>) {
        // INVARIANT: `self` is not dropped, so the copy is the only owner.
        let entry = ManuallyDrop::new(self).owned.entry;
        let owned = DirectCommand { entry };
        let Entry {
            pdu,
            command,
            table,
            ..
        } = *owned.entry();
        let outcome = T::uring_result(&PassthroughResult { pdu, result });
        let (tag, usage) = owned.release();
        // SAFETY: By the type invariants we hold the CQ lock of the table's queue, which is thus
        // alive.
        let table = unsafe { &*table };
        // SAFETY: We hold the CQ lock, and the tag and the usage count were the entry's.
        unsafe { table.tags.keep(tag, usage) };
        // SAFETY: By the type invariants the command is queued, and only we complete it. Its buffer
        // was unmapped above.
        unsafe { EndedCmd::<T>::from_raw(command) }.complete(outcome, batch);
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
        // INVARIANT: `self` is not used again, so the copy is the only owner.
        let copy = Self {
            owned: DirectCommand {
                entry: self.owned.entry,
            },
            _guard: PhantomData,
        };
        copy.end(Err(EIO), None);
    }
}
