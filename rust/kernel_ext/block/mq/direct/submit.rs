// SPDX-License-Identifier: GPL-2.0

//! Turning an io_uring command into a direct command, and starting it.

use super::{
    watchdog,
    DirectCommand,
    DirectTable,
    Entry,
    Usage, //
};
use crate::{
    atomic::InlineAccess,
    bindings,
    block::mq::{
        mapping::Mapping,
        raw::Hctx,
        CommandId,
        Describe,
        DmaOperations,
        HwQueue,
        Operations,
        RequestQueue,
        UringCmd, //
    },
};
use core::{
    marker::PhantomData,
    ptr::{
        self,
        NonNull, //
    },
};

/// The driver's part in starting a direct command.
///
/// The methods run under the SQ lock, so quiescing waits for them as it does for a dispatch.
pub trait StartDirect<T: Operations> {
    /// Decides whether the command is started.
    fn may_start(&self, pdu: &mut T::Pdu) -> bool;

    /// Writes the command, and does not ring the doorbell.
    fn write(&self, sq: &mut T::Sq, id: CommandId, command: &DirectCommand<T>);

    /// Rings the doorbell. This is not called if the task's plug is going to call
    /// [`Submit::commit_rqs`](crate::block::mq::Submit::commit_rqs).
    fn commit(&self, sq: &mut T::Sq);
}

impl<T: DmaOperations> RequestQueue<T> {
    /// Queues `uring` as a direct command, for `len` bytes at `address` in its registered buffer.
    ///
    /// Returns false, and leaves `uring` as it was, if the command needs a request. That is so if
    /// it has no registered buffer or one that is hard to map, and if the queue is frozen or
    /// quiesced, has no tag to spare or is being observed.
    #[inline(always)]
    pub fn submit_direct(
        &self,
        uring: &mut UringCmd<'_, T>,
        pdu: T::Pdu,
        is_write: bool,
        (address, len): (u64, u32),
        describer: impl Describe<T>,
        driver: impl StartDirect<T>,
    ) -> bool {
        let is_polled = uring.is_polled();
        let Some((command, buffer, vectors)) = uring.import_direct(self, address, len, is_write)
        else {
            return false;
        };
        // SAFETY: The queue is allocated. If its tag set is gone, then by the type invariants it is
        // frozen for good, and the call fails without touching the set.
        let entered = unsafe { bindings::blk_mq_enter_direct(self.as_raw(), is_polled) };
        // INVARIANT: The shim returns an `hctx` only with a usage count.
        let Some(usage) = NonNull::new(entered.hctx).map(|hctx| Usage(hctx, PhantomData)) else {
            return false;
        };
        // SAFETY: The queue is from a `TagSet<T>`, which `usage` keeps alive. Once that has been
        // dropped or passed on, we only finish an RCU read-side critical section, for which
        // `TagSet::drop` waits.
        let hw = unsafe { Hctx::<T>::from_raw(entered.hctx) }.hw_queue();
        // Mapping would refuse such a buffer, after much work.
        if vectors > 1 && !hw.mapper().needs_no_unmap() {
            return false;
        }
        let (table, is_plugged) = match hw.direct_table() {
            Some(table) => (table, entered.is_plugged),
            // This may sleep, and so flush the plug.
            None => match DirectTable::add_to(hw) {
                Some(table) => (table, false),
                None => return false,
            },
        };
        // Elsewhere the lock itself is such a section.
        #[cfg(CONFIG_PREEMPT_RT)]
        let _rcu = kernel::sync::rcu::read_lock();
        let mut guard = hw.sq_guard();
        let (Some(sq), false) = (guard.as_mut().get_mut(), self.is_quiesced()) else {
            return false;
        };
        // SAFETY: We hold the SQ lock until the function returns.
        let tags = unsafe { table.tags.borrower() };
        let borrow = || {
            // The watchdog runs for as long as any tag is borrowed.
            table.watchdog.arm();
            // SAFETY: The table is that of the hardware queue of `usage`.
            unsafe { tags.borrow(&usage) }
        };
        let Some(tag) = tags.reuse().or_else(borrow) else {
            return false;
        };
        let (Some(entry), Some(slot)) = (table.entries.get(tag as usize), hw.slot(tag as usize))
        else {
            // This does not happen, since every tag has both.
            return false;
        };
        let entry = entry.get().cast::<Entry<T>>();
        let value = Entry {
            pdu,
            mapping: Mapping::EMPTY,
            command,
            table,
            usage,
            timer_start: watchdog::now(),
            tag: tag as u16,
            is_write,
        };
        // SAFETY: We own the tag, so by the invariant of the table nothing else uses its entry.
        unsafe { entry.write(value) };
        // INVARIANT: The entry was initialised above, and its mapping is still empty.
        let mut new = DirectCommand { entry };
        let may_start = match new.split() {
            Some((mapping, pdu)) => {
                // SAFETY: The buffer is from the registered buffer of the entry's io_uring command.
                let is_mapped =
                    unsafe { mapping.map_registered((buffer, vectors), describer, pdu) };
                is_mapped && driver.may_start(pdu)
            }
            None => false,
        };
        if !may_start {
            let (tag, usage) = new.release();
            // SAFETY: The entry's usage count is for this queue, and its tag is from `tags`.
            unsafe { tags.give_back(&usage, tag) };
            return false;
        }
        let (id, generation) = hw.next_id(slot, tag as usize);
        driver.write(sq, id, &new);

        let poll_index = new.entry().usage.hctx().poll_index();
        // SAFETY: The entry has this command, which ending the entry completes.
        unsafe { uring.mark_queued(self.as_raw(), poll_index, ptr::null_mut()) };
        // INVARIANT: We own the tag and hold the SQ lock. The slot takes ownership of the entry.
        slot.store_release(entry.expose_provenance() | HwQueue::<T>::DIRECT | generation);
        if !is_plugged {
            driver.commit(sq);
        }
        true
    }
}
