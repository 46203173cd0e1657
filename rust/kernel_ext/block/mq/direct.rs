// SPDX-License-Identifier: GPL-2.0

//! Direct commands: io_uring commands on a registered buffer that get no request and no bio.
//!
//! A direct command takes from blk-mq only what keeps the rest of the driver right:
//!
//! - **A tag.** It thus shares the in-flight table and the device's queues with requests, and
//!   whatever cancels or counts those finds it too.
//! - **A usage count** of its request queue, so that a freeze or a removal waits for it.
//!
//! blk-mq does not time it out, and does not wait for it before a CPU goes offline. The
//! [`watchdog`] makes up for both.
//!
//! Nothing here waits or requeues. Whenever a command cannot be direct, the driver makes a request.

mod watchdog;

use super::{
    mapping::RegisteredMapping,
    uring,
    Batch,
    CommandId,
    Describe,
    DmaOperations,
    HwQueue,
    Operations,
    PassthroughResult,
    RequestQueue,
    UringCmd,
    UserBuffer, //
};
use crate::{
    atomic::InlineAccess,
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
    ptr, //
};
use kernel::{
    prelude::*,
    sync::atomic::Atomic, //
};
pub(super) use watchdog::Watchdog;

/// What a direct command has in place of a request. Its address leaves the low bits of a slot free.
#[repr(C, align(32))]
pub(super) struct Entry<T: Operations> {
    pub(super) pdu: T::Pdu,
    mapping: RegisteredMapping,
    command: *mut bindings::io_uring_cmd,
    pub(super) hctx: *mut bindings::blk_mq_hw_ctx,
    /// The low bits of `jiffies` when the command's timer last started.
    pub(super) timer_start: u32,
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
    /// How many commands have been started. The SQ lock guards writes.
    started: Atomic<u32>,
    /// How many have been taken out of the in-flight table. The CQ lock guards writes.
    taken: Atomic<u32>,
    /// Half of the tags. blk-mq shares tags fairly between disks, but does not count these.
    limit: u32,
}

// SAFETY: An entry holds a PDU, which is `Send`, and pointers that any thread may use.
unsafe impl<T: Operations> Send for DirectTable<T> {}
// SAFETY: By the type invariant an entry has one owner at a time. The other fields are `Sync`.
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
                started: Atomic::new(0),
                taken: Atomic::new(0),
                limit: (hw.tags() / 2) as u32,
            };
            Ok(KBox::new(table, flags)?)
        };
        DiskCount::expect_late_release();
        // The caller holds a usage count, so reclaim must not wait for I/O to the disk.
        hw.direct.populate(memalloc::noio(new).ok()?);
        hw.direct_table()
    }

    /// Returns how many commands are in flight, or more. The caller must hold the SQ lock.
    #[inline(always)]
    fn in_flight(&self) -> u32 {
        (self.started.read_once()).wrapping_sub(self.taken.read_once())
    }
}

/// A direct command that the driver owns. [`NewDirect`] and [`CompletedDirect`] dereference to it.
///
/// # Invariants
///
/// - `entry` is initialised, and is the entry for its `tag` in the table of its `hctx`, which is
///   from a `TagSet<T>`. This value is its only owner.
/// - The entry owns that tag and a usage count of the request queue, from `blk_mq_get_direct_tag`.
///   The count keeps the `hctx`, the disk's data and the tag set alive.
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

    #[inline(always)]
    fn queue(&self) -> *mut bindings::request_queue {
        // SAFETY: By the type invariants the `hctx` is alive. Its queue never changes.
        unsafe { (*self.entry().hctx).queue }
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
        unsafe { HwQueue::of(self.entry().hctx) }
    }

    /// As [`OwnedRequest::disk`](super::OwnedRequest::disk).
    #[inline(always)]
    pub fn disk(&self) -> Option<&T::Disk> {
        // SAFETY: `GenDisk` sets `queuedata` to a `T::Disk` and `PassthroughQueue` leaves it null.
        // By the type invariants the data outlives `self`.
        unsafe { (*self.queue()).queuedata.cast::<T::Disk>().as_ref() }
    }

    /// As [`OwnedRequest::disk_name`](super::OwnedRequest::disk_name).
    pub fn disk_name(&self) -> [u8; bindings::DISK_NAME_LEN as usize] {
        // SAFETY: By the type invariants the entry owns a usage count of the queue.
        unsafe { super::request::disk_name(self.queue()) }
    }

    /// Unmaps the command, and gives back its tag and its usage count.
    ///
    /// # Safety
    ///
    /// `self` must not be used afterwards, and the device must not be using the buffer.
    #[inline(always)]
    unsafe fn release(&mut self) {
        let (hctx, tag) = (self.entry().hctx, self.entry().tag);
        // SAFETY: By the type invariants the `hctx` is from a `TagSet<T>` that is alive until the
        // tag is put below.
        if let Some(mapper) = unsafe { HwQueue::<T>::of(hctx) }.mapper_if_any() {
            // SAFETY: By the type invariants this mapper made the mapping.
            unsafe { self.entry_mut().mapping.release(mapper) };
        }
        // SAFETY: The entry owns the tag and the usage count, and the caller does not use it again.
        unsafe { bindings::blk_mq_put_direct_tag(hctx, tag) }
    }
}

/// A direct command that has not been started. Dropping it leaves the io_uring command as it was.
///
/// # Invariants
///
/// The entry's `command` is the one that `uring` is issuing, and its mapping is of that command's
/// registered buffer. `table` contains the entry.
pub struct NewDirect<'a, 'u, T: Operations> {
    owned: DirectCommand<T>,
    table: *const DirectTable<T>,
    uring: &'a mut UringCmd<'u, T>,
    is_polled: bool,
}

impl<T: DmaOperations> RequestQueue<T> {
    /// Makes `uring` a direct command. Maps `len` bytes at `address` in its registered buffer, and
    /// has `describer` describe them in `pdu`.
    ///
    /// Returns `None` if the command needs a request: because it has no registered buffer or one
    /// that is hard to map, or because the queue is frozen, has no free tag or is being observed.
    #[inline(always)]
    pub fn alloc_direct<'a, 'u>(
        &self,
        uring: &'a mut UringCmd<'u, T>,
        pdu: T::Pdu,
        is_write: bool,
        (address, len): (u64, u32),
        describer: impl Describe<T>,
    ) -> Result<Option<NewDirect<'a, 'u, T>>> {
        let (command, mut iter) = (uring.as_raw()?, MaybeUninit::uninit());
        let buffer = UserBuffer::whole(address, len);
        let Some(iter) = uring.import_registered(buffer, is_write, &mut iter)? else {
            return Ok(None);
        };
        // SAFETY: The queue is allocated. If its tag set is gone, then by the type invariants it is
        // frozen for good, and the call fails without touching the set.
        let got = unsafe { bindings::blk_mq_get_direct_tag(self.as_raw(), uring.is_polled()) };
        let (hctx, tag) = (got.hctx, got.tag);
        if hctx.is_null() {
            return Ok(None);
        }
        // SAFETY: The queue is from a `TagSet<T>`. The usage count keeps that alive, and `hw` is
        // not used once it has been put.
        let hw = unsafe { HwQueue::<T>::of(hctx) };
        let table = hw.direct_table().or_else(|| DirectTable::add_to(hw));
        let entry = table.and_then(|table| table.entries.get(tag as usize));
        let (Some(table), Some(entry)) = (table, entry) else {
            // SAFETY: We got the tag and the usage count above, and have not passed them on.
            unsafe { bindings::blk_mq_put_direct_tag(hctx, tag) };
            return Ok(None);
        };
        let entry = entry.get().cast::<Entry<T>>();
        let value = Entry {
            pdu,
            mapping: RegisteredMapping::empty(is_write),
            command,
            hctx,
            timer_start: 0,
            tag,
        };
        // SAFETY: We own the tag, so by the invariant of the table nothing else uses its entry.
        unsafe { entry.write(value) };
        // INVARIANT: The entry was initialised above with the tag, and its mapping is still empty.
        let mut new = NewDirect {
            owned: DirectCommand { entry },
            table,
            uring,
            is_polled: got.is_polled,
        };
        let Entry { pdu, mapping, .. } = new.owned.entry_mut();
        // SAFETY: The mapping is empty, and the mapper is that of the entry's `HwQueue<T>`. We hold
        // a usage count. The iterator stays valid until the io_uring command is done, which is after
        // the mapping has been released, and io_uring has checked that it allows the direction.
        let is_mapped = unsafe { mapping.map(hw.mapper(), self.as_raw(), iter, describer, pdu) };
        Ok(is_mapped.then_some(new))
    }
}

impl<T: Operations> NewDirect<'_, '_, T> {
    /// Starts the command and queues its io_uring command, or returns false.
    ///
    /// The closures run under the SQ lock, so quiescing waits for them as for a dispatch. If
    /// `may_start` agrees, `write` writes the command. `commit` then rings the doorbell, unless the
    /// task's plug is going to call [`Submit::commit_rqs`](super::Submit::commit_rqs).
    #[inline(always)]
    pub fn start(
        mut self,
        may_start: impl FnOnce(&mut T::Pdu) -> bool,
        write: impl FnOnce(&mut T::Sq, CommandId, &DirectCommand<T>),
        commit: impl FnOnce(&mut T::Sq),
    ) -> bool {
        let (hctx, tag, queue) = (self.entry().hctx, self.entry().tag, self.queue());
        // SAFETY: The entry owns a usage count, and nothing below sleeps.
        let is_plugged = unsafe { bindings::blk_mq_plug_direct(hctx) };
        // Elsewhere the lock itself is a read-side critical section.
        #[cfg(CONFIG_PREEMPT_RT)]
        let _rcu = kernel::sync::rcu::read_lock();
        // SAFETY: The entry keeps its `TagSet<T>` alive until it is in the table. From then on we
        // are in an RCU read-side critical section, for which `TagSet::drop` waits.
        let (hw, table) = unsafe { (HwQueue::<T>::of(hctx), &*self.table) };
        let mut guard = hw.sq_guard();
        let (Some(sq), Some(slot)) = (guard.as_mut().get_mut(), hw.slot(tag as usize)) else {
            return false;
        };
        // SAFETY: The entry owns a usage count. The flags are changed with atomic operations.
        let flags = unsafe { (&raw const (*queue).queue_flags).read_volatile() };
        if flags & bindings::QUEUE_QUIESCED != 0
            || table.in_flight() >= table.limit
            || !may_start(&mut self.owned.entry_mut().pdu)
        {
            return false;
        }
        self.owned.entry_mut().timer_start = watchdog::now();
        let (id, generation) = hw.next_id(slot, tag as usize);
        write(sq, id, &self.owned);

        let mut this = ManuallyDrop::new(self);
        // SAFETY: The `hctx` is alive, and its number changes only while its queue is frozen.
        let poll_index = this.is_polled.then(|| unsafe { (*hctx).queue_num });
        // SAFETY: By the type invariants the entry has this command, so ending it completes that.
        unsafe { this.uring.mark_queued(queue, poll_index, ptr::null_mut()) };
        (table.started).write_once(table.started.read_once().wrapping_add(1));
        table.watchdog.arm();
        // INVARIANT: We own the tag and hold the SQ lock. The slot takes ownership of the entry.
        slot.store_release(this.owned.entry.expose_provenance() | HwQueue::<T>::DIRECT | generation);
        if !is_plugged {
            commit(sq);
        }
        true
    }
}

impl<T: Operations> Deref for NewDirect<'_, '_, T> {
    type Target = DirectCommand<T>;

    #[inline(always)]
    fn deref(&self) -> &DirectCommand<T> {
        &self.owned
    }
}

impl<T: Operations> Drop for NewDirect<'_, '_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `self` is being dropped, and the command was never started.
        unsafe { self.owned.release() }
    }
}

/// A direct command that the device no longer uses. Dropping it ends it with [`EIO`].
///
/// # Invariants
///
/// The entry's io_uring command has been queued, and only this value completes it.
pub struct CompletedDirect<'q, T: Operations> {
    owned: DirectCommand<T>,
    _queue: PhantomData<&'q HwQueue<T>>,
}

impl<T: Operations> CompletedDirect<'_, T> {
    /// # Safety
    ///
    /// The caller must hold the CQ lock of `hw`, and must just have taken `entry` out of its slot.
    #[inline(always)]
    pub(super) unsafe fn new(hw: &HwQueue<T>, entry: *mut Entry<T>) -> Self {
        if let Some(table) = hw.direct_table() {
            (table.taken).write_once(table.taken.read_once().wrapping_add(1));
        }
        // INVARIANT: The slot owned the entry, whose io_uring command `NewDirect::start` queued.
        Self {
            owned: DirectCommand { entry },
            _queue: PhantomData,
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
        let (pdu, command) = (*self.pdu(), self.entry().command);
        let outcome = T::uring_result(&PassthroughResult { pdu, result });
        // SAFETY: The device has finished with the command, and the caller does not use it again.
        unsafe { self.owned.release() };
        let batch = batch.map_or(ptr::null(), Batch::as_raw);
        // SAFETY: By the type invariant the command is queued, and this is the only call for it. Its
        // buffer is unmapped. By the invariant of `Batch`, the batch is the current task's.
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
