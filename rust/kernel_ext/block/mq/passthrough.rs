// SPDX-License-Identifier: GPL-2.0

//! Passthrough requests, which carry a command that the driver or a user has built.

use super::{
    raw::RequestRef,
    request::RequestData,
    user_memory::PageIter,
    BounceBuffer,
    Operations,
    RawQueueRef,
    UserMemory, //
};
use crate::{
    bindings::{
        self,
        cfi, //
    },
    compat::ECANCELED,
    time::{
        timeout_jiffies,
        to_msecs, //
    }, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    ops::Deref, //
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::Arc,
    time::Msecs,
    types::Opaque,
};

/// The kernel buffer of a command. It must be a `KVec`, because not all memory is fit for DMA.
pub enum Buffer<'a> {
    /// The command has no data.
    None,
    /// The device writes the buffer.
    In(&'a mut KVec<u8>),
    /// The device reads the buffer.
    Out(&'a KVec<u8>),
}

/// The tags from which one of the driver's own commands is allocated.
#[derive(Clone, Copy)]
pub enum TagPool {
    /// The tags that all other requests use.
    Shared,
    /// The [reserved tags](super::TagSetConfig::reserved_tags), which users cannot exhaust.
    Reserved,
    /// A shared tag if one is free, and otherwise a reserved one.
    Either,
}

/// A command from user space.
#[derive(Clone, Copy)]
pub struct UserCommand<P> {
    /// The initial value of the request's PDU.
    pub pdu: P,
    /// The time after which [`Operations::timeout`] is called, or zero for the queue's timeout.
    pub timeout: Msecs,
}

/// The outcome of a passthrough command.
pub struct PassthroughResult<P> {
    /// The request's PDU, as the driver's completion path left it.
    pub pdu: P,
    /// The status with which the driver ended the request, as an errno.
    pub result: Result,
}

impl<P: Copy> PassthroughResult<P> {
    /// # Safety
    ///
    /// The caller must have `request`, which must be from a `TagSet<T>`.
    #[inline(always)]
    pub(super) unsafe fn of<T: Operations<Pdu = P>>(
        request: *mut bindings::request,
        status: bindings::blk_status_t,
    ) -> Self {
        Self {
            // SAFETY: The caller has the request, which a `RequestData<T>` follows.
            pdu: unsafe { (*RequestData::<T>::of(request)).pdu },
            result: match status {
                bindings::BLK_STS_OK => Ok(()),
                // SAFETY: The function only looks the status up in a table, with a bounds check.
                _ => to_result(unsafe { bindings::blk_status_to_errno(status) }),
            },
        }
    }
}

/// A request queue of a `TagSet<T>`. It may have been destroyed, in which case commands fail.
///
/// The requests that its methods make are [`Op::Passthrough`](super::Op::Passthrough), and are
/// marked as not to be retried. Waiting for one cannot be interrupted, so the driver's timeout
/// handler must make sure that it ends.
///
/// # Invariants
///
/// - The queue is marked dying and drained before it is removed from its tag set.
/// - Its `queuedata` is null or points to a `T::Disk`.
/// - The memory of its `blk_mq_tag_set` stays allocated for as long as the queue does.
#[repr(transparent)]
pub struct RequestQueue<T>(Opaque<bindings::request_queue>, PhantomData<fn(T) -> T>);

// SAFETY: The methods on `&self` call only functions that the block layer allows concurrently.
unsafe impl<T> Sync for RequestQueue<T> {}

impl<T: Operations> RequestQueue<T> {
    /// # Safety
    ///
    /// `raw` must meet the type invariants, and stay allocated throughout `'a`.
    pub(in crate::block) unsafe fn from_raw<'a>(raw: *mut bindings::request_queue) -> &'a Self {
        // SAFETY: `Self` is a transparent wrapper, and the caller keeps the queue allocated for
        // `'a`.
        unsafe { &*raw.cast() }
    }

    pub(super) fn as_raw(&self) -> *mut bindings::request_queue {
        self.0.get()
    }

    /// Sets the timeout of requests that have none of their own.
    pub fn set_timeout(&self, timeout: Msecs) {
        // SAFETY: `self` is a reference to the queue, so it is allocated. The function
        // stores the value with `WRITE_ONCE`.
        unsafe { bindings::blk_queue_rq_timeout(self.as_raw(), timeout_jiffies(timeout)) }
    }

    /// Returns the timeout of requests that have none of their own.
    pub fn timeout(&self) -> Msecs {
        // SAFETY: `self` is a reference to the queue, so it is allocated.
        to_msecs(unsafe { bindings::blk_queue_timeout(self.as_raw()) } as usize)
    }

    /// Returns whether a task is waiting for the queue to be unfrozen, or to be drained.
    pub fn has_waiters(&self) -> bool {
        // SAFETY: `self` is a reference to the queue, so it is allocated.
        unsafe { bindings::blk_queue_has_waiters(self.as_raw()) }
    }

    #[inline(always)]
    pub(super) fn is_quiesced(&self) -> bool {
        let offset = core::mem::offset_of!(bindings::request_queue, queue_flags);
        let flags = self.as_raw().wrapping_byte_add(offset).cast::<c_ulong>();
        // SAFETY: `self` is a reference to the queue, so it is allocated. C changes the flags with
        // atomic operations.
        unsafe { flags.read_volatile() & bindings::QUEUE_QUIESCED != 0 }
    }

    /// Returns `max_hw_sectors` in bytes.
    #[inline(always)]
    pub fn max_transfer(&self) -> usize {
        // SAFETY: `self` is a reference to the queue, so it is allocated.
        unsafe { bindings::blk_queue_max_bytes(self.as_raw()) as usize }
    }

    /// Returns the allocation flag for `tag`. Fails if the set has no reserved tags to ask for,
    /// about which blk-mq would warn.
    pub(super) fn flag_for(&self, tag: TagPool) -> Result<bindings::blk_mq_req_flags_t> {
        // SAFETY: `self` is a reference to the queue, so it is allocated. Its set never changes.
        let set = unsafe { (*self.as_raw()).tag_set };
        // SAFETY: By the type invariants the set's memory outlives the queue, and the field is
        // constant.
        match (tag, unsafe { (*set).reserved_tags }) {
            (TagPool::Shared, _) => Ok(0),
            (TagPool::Reserved | TagPool::Either, 0) => Err(EINVAL),
            (TagPool::Reserved | TagPool::Either, _) => Ok(bindings::BLK_MQ_REQ_RESERVED),
        }
    }

    /// Allocates a request. `op` is `REQ_OP_DRV_IN` or `REQ_OP_DRV_OUT`, and may include flags.
    #[inline(always)]
    pub(super) fn alloc<'a>(
        &self,
        op: bindings::blk_opf_t,
        flags: bindings::blk_mq_req_flags_t,
        pdu: T::Pdu,
        timeout: Msecs,
    ) -> Result<Passthrough<'a, T>> {
        let op = op | bindings::REQ_FAILFAST_DRIVER;
        // SAFETY: The queue is allocated. If its tag set is gone, then by the type invariants it is
        // dying, and the call fails without touching the set.
        let raw = unsafe { bindings::blk_mq_alloc_request(self.as_raw(), op, flags) };
        let raw = from_err_ptr(raw)?;
        if timeout != 0 {
            // SAFETY: We own the new request, which no timer looks at before it is started.
            unsafe { (*raw).timeout = timeout_jiffies(timeout) };
        }
        // SAFETY: We own the new request. It is from a `TagSet<T>`, so a `RequestData<T>` follows
        // it.
        unsafe { (*RequestData::<T>::of(raw)).pdu = pdu };
        // INVARIANT: The request was allocated above, and has no bio.
        Ok(Passthrough {
            raw,
            _driver: PhantomData,
            _buffers: PhantomData,
        })
    }

    /// Runs one of the driver's own commands with the queue's timeout, and waits for it.
    pub fn execute(
        &self,
        pdu: T::Pdu,
        buffer: Buffer<'_>,
        tag: TagPool,
    ) -> Result<PassthroughResult<T::Pdu>> {
        let is_write = matches!(buffer, Buffer::Out(_));
        let alloc = |flags| self.alloc(direction(is_write), flags, pdu, 0);
        let shared = matches!(tag, TagPool::Either).then(|| alloc(bindings::BLK_MQ_REQ_NOWAIT));
        let mut request = match shared {
            Some(Ok(request)) => request,
            _ => alloc(self.flag_for(tag)?)?,
        };
        let (data, len) = match buffer {
            Buffer::None => (core::ptr::null_mut(), 0),
            Buffer::In(data) => (data.as_mut_ptr(), data.len()),
            Buffer::Out(data) => (data.as_ptr().cast_mut(), data.len()),
        };
        // SAFETY: The buffer is a `KVec` that stays borrowed until the request has ended, and
        // exclusively so unless the request is a write.
        unsafe { request.map_buffer(data, len) }?;
        Ok(request.execute())
    }

    /// Runs a user's command on pinned memory, and waits for it. This takes no page fault.
    pub fn execute_user(
        &self,
        command: UserCommand<T::Pdu>,
        memory: &UserMemory<'_>,
    ) -> Result<PassthroughResult<T::Pdu>> {
        let mut bounce = BounceBuffer::default();
        let op = direction(memory.is_write);
        let ended = self.prepare(op, 0, command, memory, &mut bounce)?.execute();
        memory.copy_back(&bounce);
        Ok(ended)
    }

    /// Runs a user's command on a bounce buffer, and waits for it.
    ///
    /// Allocating the request can take long, so `is_wanted` is called afterwards. If it returns
    /// false, the command is not submitted and this fails with [`ECANCELED`].
    pub fn execute_bounced(
        &self,
        command: UserCommand<T::Pdu>,
        bounce: &mut BounceBuffer,
        is_wanted: impl FnOnce() -> bool,
    ) -> Result<PassthroughResult<T::Pdu>> {
        let mut request =
            self.alloc(direction(bounce.is_write), 0, command.pdu, command.timeout)?;
        if !is_wanted() {
            return Err(ECANCELED);
        }
        request.map_bounce(bounce)?;
        Ok(request.execute())
    }

    /// Builds the request for a user's command. The metadata, and data that the device cannot use
    /// in place, are copied to `bounce`.
    pub(super) fn prepare<'a>(
        &self,
        op: bindings::blk_opf_t,
        flags: bindings::blk_mq_req_flags_t,
        command: UserCommand<T::Pdu>,
        memory: &'a UserMemory<'_>,
        bounce: &'a mut BounceBuffer,
    ) -> Result<Passthrough<'a, T>> {
        #[cfg(CONFIG_PCI_P2PDMA)]
        if let Some(request) = self.prepare_peer_metadata(op, flags, command, memory)? {
            return Ok(request);
        }
        // Allocate bounce buffers while holding no request, because reclaim may wait for I/O to
        // this queue.
        *bounce = memory.bounce_metadata()?;
        if let Some(data) = memory.data.as_ref().filter(|_| !memory.must_bounce) {
            let mut request = self.alloc(op, flags, command.pdu, command.timeout)?;
            if request.map_pages(data.iter()) {
                request.map_bounce(bounce)?;
                return Ok(request);
            }
        }
        memory.bounce_data(bounce)?;
        let mut request = self.alloc(op, flags, command.pdu, command.timeout)?;
        request.map_bounce(bounce)?;
        Ok(request)
    }

    /// Builds a request that uses both buffers in place, if the metadata is in peer-to-peer memory
    /// and both are fit for that. A device may refuse data in its own memory with metadata outside.
    #[cfg(CONFIG_PCI_P2PDMA)]
    fn prepare_peer_metadata<'a>(
        &self,
        op: bindings::blk_opf_t,
        flags: bindings::blk_mq_req_flags_t,
        command: UserCommand<T::Pdu>,
        memory: &'a UserMemory<'_>,
    ) -> Result<Option<Passthrough<'a, T>>> {
        let metadata = memory.metadata.as_ref().and_then(|it| it.as_peer_memory());
        let (Some(data), Some((first, len))) = (&memory.data, metadata) else {
            return Ok(None);
        };
        // SAFETY: `self` is a reference to the queue, so it is allocated.
        let alignment = unsafe { bindings::queue_dma_alignment(self.as_raw()) } as usize;
        if memory.must_bounce || (first.addr().get() | len as usize) & alignment != 0 {
            return Ok(None);
        }
        let mut request = self.alloc(op, flags, command.pdu, command.timeout)?;
        if !request.map_pages(data.iter()) {
            return Ok(None);
        }
        // SAFETY: We own the request, which now has a bio. The buffer is contiguous in the linear
        // mapping, and `memory` keeps it pinned for `'a`, in the direction of the data.
        to_result(unsafe { bindings::blk_rq_map_integrity(request.raw, first.as_ptr(), len) })?;
        Ok(request
            .request()
            .metadata_fits_dma_iter()
            .then_some(request))
    }
}

/// Returns the passthrough operation for a direction.
#[inline]
pub(super) fn direction(is_write: bool) -> bindings::blk_opf_t {
    if is_write {
        bindings::req_op_REQ_OP_DRV_OUT
    } else {
        bindings::req_op_REQ_OP_DRV_IN
    }
}

/// A counted reference to a [`RequestQueue`]. It does not keep the device bound.
///
/// # Invariants
///
/// The queue meets the invariants of `RequestQueue<T>`.
pub struct QueueRef<T>(Arc<RawQueueRef>, PhantomData<fn(T) -> T>);

impl<T> QueueRef<T> {
    /// # Safety
    ///
    /// The queue must meet the invariants of `RequestQueue<T>`.
    pub(in crate::block) unsafe fn new(raw_queue: Arc<RawQueueRef>) -> Self {
        Self(raw_queue, PhantomData)
    }

    pub(in crate::block) fn raw_queue(&self) -> &Arc<RawQueueRef> {
        &self.0
    }

    /// Returns whether the queue is frozen and has no requests left. Call this only where a task
    /// may sleep.
    pub fn is_drained(&self) -> bool {
        self.0.is_drained()
    }
}

impl<T> Clone for QueueRef<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T: Operations> Deref for QueueRef<T> {
    type Target = RequestQueue<T>;

    #[inline]
    fn deref(&self) -> &RequestQueue<T> {
        // SAFETY: By the type invariant the queue is a valid `RequestQueue<T>`, and `self` holds a
        // reference that keeps it allocated.
        unsafe { RequestQueue::from_raw(self.0.as_raw()) }
    }
}

/// A passthrough request that has not been submitted. Freezing or destroying its queue waits for
/// it.
///
/// # Invariants
///
/// - `raw` is a passthrough request of a `TagSet<T>` that this value owns.
/// - It has at most one bio, which frees itself when it ends, and whose memory is valid for `'a`.
pub(super) struct Passthrough<'a, T: Operations> {
    raw: *mut bindings::request,
    _driver: PhantomData<fn(T) -> T>,
    _buffers: PhantomData<&'a mut ()>,
}

impl<'a, T: Operations> Passthrough<'a, T> {
    #[inline(always)]
    pub(super) fn request(&self) -> RequestRef<'_, T> {
        // SAFETY: By the type invariants `self` owns the request, and frees or submits it only by
        // value.
        unsafe { RequestRef::from_raw(self.raw) }
    }

    #[inline(always)]
    fn has_data(&self) -> bool {
        self.request().bios().next().is_some()
    }

    /// Adds `pages` as the data. Returns false if the request has data or the other direction, or
    /// if the queue's limits do not allow them.
    #[inline(always)]
    pub(super) fn map_pages(&mut self, pages: &PageIter<'a>) -> bool {
        if self.has_data() || pages.is_write() != self.request().is_write() {
            return false;
        }
        // INVARIANT: The shim adds one bio, which frees itself.
        // SAFETY: `self` owns the request, which has no bio. The pages outlive it, are not empty,
        // and allow its direction.
        unsafe { bindings::blk_rq_map_bvecs(self.raw, pages.as_raw()) }
    }

    /// Adds `len` bytes of kernel memory as the data, unless that is zero or the request has data.
    ///
    /// # Safety
    ///
    /// The memory must be from `kvmalloc` and stay valid throughout `'a`. Unless the request is a
    /// write, it must not be shared.
    unsafe fn map_buffer(&mut self, data: *mut u8, len: usize) -> Result {
        if len == 0 || self.has_data() {
            return Ok(());
        }
        // INVARIANT: The shim adds one bio, which frees itself.
        // SAFETY: `self` owns the request, which has no bio. The caller guarantees that the
        // memory outlives it and may be used for DMA.
        to_result(unsafe { bindings::blk_rq_map_buffer(self.raw, data.cast(), len.try_into()?) })
    }

    /// Adds the data of `bounce` unless the request already has data, and then its metadata.
    fn map_bounce(&mut self, bounce: &'a mut BounceBuffer) -> Result {
        let BounceBuffer { data, metadata, .. } = bounce;
        // SAFETY: The buffer is a `KVVec` that is borrowed exclusively for `'a`.
        unsafe { self.map_buffer(data.as_mut_ptr(), data.len()) }?;
        if metadata.is_empty() || !self.has_data() {
            return Ok(());
        }
        let (first, len) = (metadata.as_mut_ptr().cast(), metadata.len().try_into()?);
        // SAFETY: `self` owns the request, which has a bio as checked above. The buffer is from
        // `kmalloc`, and is borrowed exclusively for `'a`.
        to_result(unsafe { bindings::blk_rq_map_integrity(self.raw, first, len) })
    }

    /// Lets the request outlive `'a`.
    ///
    /// # Safety
    ///
    /// The request's memory must stay valid until it has ended or has been dropped.
    #[inline(always)]
    pub(super) unsafe fn detach<'b>(self) -> Passthrough<'b, T> {
        // INVARIANT: The caller keeps the memory valid.
        Passthrough {
            raw: ManuallyDrop::new(self).raw,
            _driver: PhantomData,
            _buffers: PhantomData,
        }
    }

    /// Submits the request and waits for it. Signals do not interrupt the wait, because the device
    /// may be using the buffer.
    fn execute(self) -> PassthroughResult<T::Pdu> {
        // SAFETY: We own the request, and its memory is valid for `'a`, which outlasts this wait.
        let status = unsafe { bindings::blk_execute_rq(self.raw, false) };
        // SAFETY: `blk_execute_rq` has returned the request to us, and it is from a `TagSet<T>`.
        let result = unsafe { PassthroughResult::of::<T>(self.raw, status) };
        // SAFETY: We own the request, its bio has ended, and it is not used again.
        unsafe { bindings::blk_mq_free_request(ManuallyDrop::new(self).raw) };
        result
    }
}

impl<T: Operations> Passthrough<'static, T> {
    /// Submits the request. When it has ended, blk-mq calls `end_io`, which finds `data` in it.
    ///
    /// # Safety
    ///
    /// `end_io` must be safe to call for this request, with that `end_io_data`.
    #[inline(always)]
    pub(super) unsafe fn submit(self, end_io: cfi::EndIo, data: *mut c_void, at_head: bool) {
        let raw = ManuallyDrop::new(self).raw;
        // SAFETY: We own the request, whose callback is its submitter's to set.
        unsafe { (*raw).end_io = cfi::end_io(end_io) };
        // SAFETY: We own the request, and only its callback reads this field.
        unsafe { (*raw).end_io_data = data };
        // SAFETY: We transfer the request. Its memory is valid for good, or by the promise made to
        // `detach`.
        unsafe { bindings::blk_execute_rq_nowait(raw, at_head) };
    }
}

impl<T: Operations> Drop for Passthrough<'_, T> {
    fn drop(&mut self) {
        if let Some(bio) = self.request().bios().next() {
            // SAFETY: The bio was never submitted, so we must end it. By the type invariants it
            // then frees itself.
            unsafe { bindings::bio_endio(bio.as_raw()) };
        }
        // SAFETY: `self` owns the request, and is being dropped.
        unsafe { bindings::blk_mq_free_request(self.raw) };
    }
}
