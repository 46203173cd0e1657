// SPDX-License-Identifier: GPL-2.0

//! References to a request queue that is in use, and to one of its hardware contexts.

use crate::{
    bindings,
    block::mq::{
        HwQueue,
        Operations, //
    },
};
use core::marker::PhantomData;

/// A request queue that cannot be frozen during `'a`.
///
/// # Invariants
///
/// The queue is from a `TagSet<T>`, and has a usage count throughout `'a`. That keeps its disk and
/// the disk's data alive.
pub(in crate::block::mq) struct UsedQueue<'a, T>(
    *mut bindings::request_queue,
    PhantomData<&'a fn(T) -> T>,
);

impl<'a, T: Operations> UsedQueue<'a, T> {
    /// # Safety
    ///
    /// `raw` must meet the type invariant.
    #[inline(always)]
    pub(in crate::block::mq) unsafe fn from_raw(raw: *mut bindings::request_queue) -> Self {
        // INVARIANT: The caller keeps a usage count for `'a`.
        Self(raw, PhantomData)
    }

    #[inline(always)]
    pub(in crate::block::mq) fn as_raw(&self) -> *mut bindings::request_queue {
        self.0
    }

    /// Returns the queue's disk, or null.
    #[inline(always)]
    pub(in crate::block::mq) fn raw_disk(&self) -> *mut bindings::gendisk {
        // SAFETY: By the type invariant the queue is valid. It gets its disk before it is used.
        unsafe { (*self.0).disk }
    }

    /// Returns the driver's data for the queue's disk, if it has one.
    #[inline(always)]
    pub(in crate::block::mq) fn disk(&self) -> Option<&'a T::Disk> {
        // SAFETY: By the type invariant the queue is valid. The field is set when it is allocated.
        let data = unsafe { (*self.0).queuedata };
        // SAFETY: `GenDisk` sets `queuedata` to a `T::Disk` and `PassthroughQueue` leaves it null.
        // By the type invariant the data outlives `'a`.
        unsafe { data.cast::<T::Disk>().as_ref() }
    }

    /// Returns the name of the queue's disk, padded with NUL. It is empty if there is no disk.
    pub(in crate::block::mq) fn disk_name(&self) -> [u8; bindings::DISK_NAME_LEN as usize] {
        let disk = self.raw_disk();
        if disk.is_null() {
            return Default::default();
        }
        // SAFETY: By the type invariant the disk is alive. It gets its name before it has I/O.
        unsafe { (*disk).disk_name }
    }

    /// Returns the size of a zone in sectors, if the queue has a zoned disk.
    pub(in crate::block::mq) fn zone_sectors(&self) -> u32 {
        if self.raw_disk().is_null() {
            return 0;
        }
        // SAFETY: By the type invariant the queue is not frozen, as a disk's is for new limits.
        unsafe { (*self.0).limits.chunk_sectors }
    }

    /// Returns the largest atomic write in bytes, and the boundary for those in sectors.
    #[inline(always)]
    pub(in crate::block::mq) fn atomic_limits(&self) -> (u32, u32) {
        if self.raw_disk().is_null() {
            return (0, 0);
        }
        // SAFETY: By the type invariant the queue is not frozen, as a disk's is for new limits.
        // The pattern reads no other field.
        unsafe {
            let bindings::queue_limits {
                atomic_write_unit_max: max_bytes,
                atomic_write_boundary_sectors: boundary,
                ..
            } = (*self.0).limits;
            (max_bytes, boundary)
        }
    }

    pub(in crate::block::mq) fn is_dying(&self) -> bool {
        // SAFETY: By the type invariant the queue is valid, and the function only tests a flag.
        unsafe { bindings::blk_queue_dying(self.0) }
    }

    /// Returns whether fault injection wants a completion to be dropped.
    #[inline(always)]
    pub(in crate::block::mq) fn should_fake_timeout(&self) -> bool {
        // SAFETY: By the type invariant the queue is valid.
        cfg!(CONFIG_FAIL_IO_TIMEOUT) && unsafe { bindings::blk_should_fake_timeout(self.0) }
    }
}

/// A hardware context: what one request queue has of a [`HwQueue`].
///
/// # Invariants
///
/// The context is from a `TagSet<T>`. Neither it nor that set's hardware queues are freed or
/// changed during `'a`.
pub(in crate::block::mq) struct Hctx<'a, T>(
    *mut bindings::blk_mq_hw_ctx,
    PhantomData<&'a fn(T) -> T>,
);

impl<'a, T: Operations> Hctx<'a, T> {
    /// # Safety
    ///
    /// `raw` must meet the type invariant.
    #[inline(always)]
    pub(in crate::block::mq) unsafe fn from_raw(raw: *mut bindings::blk_mq_hw_ctx) -> Self {
        // INVARIANT: The caller keeps the context for `'a`.
        Self(raw, PhantomData)
    }

    #[inline(always)]
    pub(in crate::block::mq) fn as_raw(&self) -> *mut bindings::blk_mq_hw_ctx {
        self.0
    }

    #[inline(always)]
    pub(in crate::block::mq) fn hw_queue(&self) -> &'a HwQueue<T> {
        // SAFETY: By the type invariant the context is valid and does not change.
        let data = unsafe { (*self.0).driver_data };
        // SAFETY: By the type invariant the context is from a `TagSet<T>`, so `init_hctx` has
        // pointed `driver_data` to a `HwQueue<T>`, which outlives `'a`.
        unsafe { &*data.cast() }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn raw_queue(&self) -> *mut bindings::request_queue {
        // SAFETY: By the type invariant the context is valid. Its queue never changes.
        unsafe { (*self.0).queue }
    }

    /// Returns the index of the hardware queue, if that is a poll queue.
    #[inline(always)]
    pub(in crate::block::mq) fn poll_index(&self) -> Option<u32> {
        // SAFETY: By the type invariant the context is valid. Only a remap changes its type.
        let kind = u32::from(unsafe { (*self.0).type_ });
        // SAFETY: By the type invariant the context is valid. Only a remap changes its index.
        (kind == bindings::hctx_type_HCTX_TYPE_POLL).then(|| unsafe { (*self.0).queue_num })
    }
}
