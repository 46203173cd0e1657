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
        mapping::RegisteredMapping,
        CommandId,
        Describe,
        DmaOperations,
        HwQueue,
        Operations,
        RequestQueue,
        UringCmd, //
    },
};
use core::ptr::{
    self,
    NonNull, //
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
        let Some((command, buffer)) = uring.import_direct(self, address, len, is_write) else {
            return false;
        };
        // SAFETY: The queue is allocated. If its tag set is gone, then by the type invariants it is
        // frozen for good, and the call fails without touching the set.
        let entered = unsafe { bindings::blk_mq_enter_direct(self.as_raw(), uring.is_polled()) };
        // INVARIANT: The shim returns an `hctx` only with a usage count.
        let Some(usage) = NonNull::new(entered.hctx).map(Usage) else {
            return false;
        };
        let hctx = usage.hctx();
        // SAFETY: The queue is from a `TagSet<T>`, which `usage` keeps alive. Once that has been
        // dropped or passed on, we only finish an RCU read-side critical section, for which
        // `TagSet::drop` waits.
        let hw = unsafe { HwQueue::<T>::of(hctx) };
        if !RegisteredMapping::is_possible(hw.mapper(), &buffer) {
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
        // SAFETY: The queue is allocated. Its flags are changed with atomic operations.
        let flags = unsafe { (&raw const (*self.as_raw()).queue_flags).read_volatile() };
        let (Some(sq), 0) = (guard.as_mut().get_mut(), flags & bindings::QUEUE_QUIESCED) else {
            return false;
        };
        // SAFETY: We hold the SQ lock and a usage count of this queue's `hctx`.
        let Some(tag) = (unsafe { table.take_tag(hctx) }) else {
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
            mapping: RegisteredMapping::empty(is_write),
            command,
            table,
            usage,
            timer_start: watchdog::now(),
            tag,
        };
        // SAFETY: We own the tag, so by the invariant of the table nothing else uses its entry.
        unsafe { entry.write(value) };
        // INVARIANT: The entry was initialised above, and its mapping is still empty.
        let mut new = DirectCommand { entry };
        let Entry { pdu, mapping, .. } = new.entry_mut();
        // SAFETY: The mapping is empty, and the mapper is that of the entry's `HwQueue<T>`. The
        // buffer has `len` bytes that allow the direction, and stays valid until the io_uring
        // command is done, which is after the mapping has been released.
        let is_mapped = unsafe { mapping.map(hw.mapper(), buffer, len, describer, pdu) };
        if !is_mapped || !driver.may_start(pdu) {
            // SAFETY: The command was not started, and is not used again.
            let (tag, usage) = unsafe { new.release() };
            // SAFETY: We hold the SQ lock and a usage count, and have got the tag from this table.
            unsafe { table.tags.give_back(usage.hctx(), tag) };
            return false;
        }
        let (id, generation) = hw.next_id(slot, tag as usize);
        driver.write(sq, id, &new);

        // SAFETY: The entry's usage count keeps the `hctx` alive and unchanged.
        let (kind, index) = unsafe { ((*hctx).type_, (*hctx).queue_num) };
        let poll_index = (u32::from(kind) == bindings::hctx_type_HCTX_TYPE_POLL).then_some(index);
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
