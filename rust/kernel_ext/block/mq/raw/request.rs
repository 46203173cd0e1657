// SPDX-License-Identifier: GPL-2.0

//! A reference to a `struct request`.

use super::{
    Bios,
    Buffers,
    Bvecs,
    Hctx,
    UsedQueue, //
};
use crate::{
    bindings,
    block::mq::{
        request::RequestData,
        Extent,
        Operations,
        Timer, //
    },
    time::to_msecs,
};
use core::marker::PhantomData;

/// A request that the driver has throughout `'a`.
///
/// # Invariants
///
/// `raw` is a request of a `TagSet<T>` that blk-mq has allocated, and does not get back during
/// `'a`. Such a request holds a usage count of its queue, and no other thread changes its
/// operation, flags, tag, position, timeout or bios.
pub(in crate::block::mq) struct RequestRef<'a, T> {
    raw: *mut bindings::request,
    _request: PhantomData<&'a fn(T) -> T>,
}

impl<T> Clone for RequestRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for RequestRef<'_, T> {}

impl<'a, T: Operations> RequestRef<'a, T> {
    /// # Safety
    ///
    /// `raw` must meet the type invariant throughout `'a`.
    #[inline(always)]
    pub(in crate::block::mq) unsafe fn from_raw(raw: *mut bindings::request) -> Self {
        // INVARIANT: The caller keeps the request for `'a`.
        Self {
            raw,
            _request: PhantomData,
        }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn as_raw(self) -> *mut bindings::request {
        self.raw
    }

    /// Returns a pointer to the data behind the request, which only its owner may use.
    #[inline(always)]
    pub(in crate::block::mq) fn data(self) -> *mut RequestData<T> {
        // Unlike `RequestData::of`, this tells the compiler that no field's address is null.
        // SAFETY: By the type invariant the request is from a `TagSet<T>`, whose `cmd_size` makes
        // the data follow it in the same allocation.
        unsafe { self.raw.add(1) }.cast()
    }

    #[inline(always)]
    pub(in crate::block::mq) fn flags(self) -> bindings::blk_opf_t {
        // SAFETY: By the type invariant the request is valid, and its flags do not change.
        unsafe { (*self.raw).cmd_flags }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn op(self) -> bindings::req_op {
        self.flags() & bindings::REQ_OP_MASK
    }

    /// Returns whether data goes to the device. The lowest bit of any operation says so.
    #[inline(always)]
    pub(in crate::block::mq) fn is_write(self) -> bool {
        self.flags() & bindings::req_op_REQ_OP_WRITE != 0
    }

    #[inline(always)]
    pub(in crate::block::mq) fn is_passthrough(self) -> bool {
        matches!(
            self.op(),
            bindings::req_op_REQ_OP_DRV_IN | bindings::req_op_REQ_OP_DRV_OUT
        )
    }

    #[inline(always)]
    pub(in crate::block::mq) fn tag(self) -> i32 {
        // SAFETY: By the type invariant the request is valid, and its tag does not change.
        unsafe { (*self.raw).tag }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn bytes(self) -> u32 {
        // SAFETY: By the type invariant the request is valid, and its length does not change.
        unsafe { (*self.raw).__data_len }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn extent(self) -> Extent {
        Extent {
            // SAFETY: By the type invariant the request is valid, and its position does not change.
            sector: unsafe { (*self.raw).__sector },
            bytes: self.bytes(),
        }
    }

    /// Returns an upper bound on the number of segments of the data.
    #[inline(always)]
    pub(in crate::block::mq) fn segments(self) -> u16 {
        // SAFETY: By the type invariant the request is valid. The count changes only with its bios.
        unsafe { (*self.raw).nr_phys_segments }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn integrity_segments(self) -> u16 {
        // SAFETY: By the type invariant the request is valid. The count changes only with its bios.
        unsafe { (*self.raw).nr_integrity_segments }
    }

    /// See [`BufferLayout::gap_mask`](crate::block::mq::BufferLayout::gap_mask).
    #[inline(always)]
    pub(in crate::block::mq) fn gap_mask(self) -> usize {
        // SAFETY: By the type invariant the request is valid. The mask changes only with its bios.
        unsafe { bindings::req_phys_gap_mask(self.raw) }
    }

    /// Returns the data of the first bio and that of the others, if the request has a buffer.
    #[inline(always)]
    pub(in crate::block::mq) fn buffers(self) -> Option<(Bvecs<'a>, Buffers<'a>)> {
        let has_data = match self.op() {
            // This saves the call.
            bindings::req_op_REQ_OP_READ | bindings::req_op_REQ_OP_WRITE => self.bytes() != 0,
            // SAFETY: By the type invariant the request is valid, and the function only reads its
            // operation and its length.
            _ => unsafe { bindings::blk_rq_has_data(self.raw) },
        };
        // SAFETY: These are the request's bios, and it has data.
        has_data.then(|| unsafe { Buffers::split_first(self.bios()) })
    }

    /// Returns whether the bios differ in which device provides their memory.
    #[inline(always)]
    pub(in crate::block::mq) fn mixes_peer_memory(self) -> bool {
        if !cfg!(CONFIG_PCI_P2PDMA) || self.buffers().is_none() {
            return false;
        }
        // SAFETY: By the type invariant the request is valid, and it has data.
        unsafe { bindings::blk_rq_mixes_p2pdma(self.raw) }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn bios(self) -> Bios<'a> {
        // SAFETY: By the type invariant the request is valid, and its bios do not change.
        let first = unsafe { (*self.raw).bio };
        // SAFETY: The bios belong to a request that does not end during `'a`.
        unsafe { Bios::from_raw(first) }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn queue(self) -> UsedQueue<'a, T> {
        // SAFETY: By the type invariant the request is valid. Its queue never changes.
        let queue = unsafe { (*self.raw).q };
        // SAFETY: By the type invariant the queue is from a `TagSet<T>`, and the request holds a
        // usage count of it throughout `'a`.
        unsafe { UsedQueue::from_raw(queue) }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn hctx(self) -> Hctx<'a, T> {
        // SAFETY: By the type invariant the request is valid. Only freeing it changes this field.
        let hctx = unsafe { (*self.raw).mq_hctx };
        // SAFETY: By the type invariant the request is from a `TagSet<T>`, whose hardware queues
        // its usage count keeps throughout `'a`.
        unsafe { Hctx::from_raw(hctx) }
    }

    /// Returns the link to the next request, which means something only while this is on an
    /// `rq_list`.
    #[inline(always)]
    pub(in crate::block::mq) fn next_in_list(self) -> *mut bindings::request {
        // The link is in an anonymous union, which has no stable name in the bindings.
        let link = self.raw.wrapping_byte_add(bindings::RQ_NEXT_OFFSET);
        // SAFETY: By the type invariant the request is valid, and only the driver can put it on a
        // list. blk-mq initialises the union when it allocates the request.
        unsafe { link.cast::<*mut bindings::request>().read() }
    }

    /// Returns whether any of the `RQF_*` flags in `mask` is set.
    pub(in crate::block::mq) fn has_state_flag(self, mask: bindings::req_flags_t) -> bool {
        // SAFETY: By the type invariant the request is valid. The timeout work may write these
        // flags at any time, so the shim uses `READ_ONCE`.
        unsafe { bindings::blk_rq_read_state_flags(self.raw) & mask != 0 }
    }

    /// Returns whether the request has the mark that `blk_mq_requeue_after` leaves.
    pub(in crate::block::mq) fn was_requeued(self) -> bool {
        self.has_state_flag(bindings::RQF_DONTPREP)
    }

    /// Returns the extents of a discard.
    pub(in crate::block::mq) fn extents(self) -> impl Iterator<Item = Extent> + 'a {
        // With one segment, the block layer has merged adjacent bios into a single range.
        let (mut whole, mut bios) = match self.segments() {
            ..=1 => (Some(self.extent()), None),
            _ => (None, Some(self.bios())),
        };
        core::iter::from_fn(move || {
            whole
                .take()
                .or_else(|| Some(bios.as_mut()?.next()?.extent()))
        })
    }

    /// Returns the request's timer, which means something only once it has been started.
    pub(in crate::block::mq) fn timer(self) -> Timer {
        Timer {
            // SAFETY: By the type invariant the request is valid. The timeout work may move its
            // deadline at any time, so the shim uses `READ_ONCE`.
            age: to_msecs(unsafe { bindings::blk_rq_timer_age(self.raw) }),
            // SAFETY: By the type invariant the request is valid, and its timeout does not change.
            period: to_msecs(unsafe { (*self.raw).timeout } as usize),
        }
    }

    /// Returns whether the metadata is fit for the block layer's DMA iterator.
    #[cfg(CONFIG_PCI_P2PDMA)]
    pub(in crate::block::mq) fn metadata_fits_dma_iter(self) -> bool {
        // SAFETY: By the type invariant the request, its queue and its bios are valid.
        unsafe { bindings::blk_rq_integrity_fits_dma_iter(self.raw) }
    }
}
