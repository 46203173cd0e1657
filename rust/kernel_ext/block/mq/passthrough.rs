// SPDX-License-Identifier: GPL-2.0

//! Requests that carry a command of the driver's or a user's own making.

use super::{
    request::Private,
    Bounce,
    Member,
    Operations,
    UserMemory, //
};
use crate::{
    bindings,
    time::{
        timeout_jiffies,
        to_msecs, //
    },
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

/// The data of a command. It is a `KVec` because DMA cannot reach every kind of memory.
pub enum Buffer<'a> {
    /// There is none.
    None,
    /// The device fills it.
    In(&'a mut KVec<u8>),
    /// The device reads it.
    Out(&'a KVec<u8>),
}

/// Which tags a command of the driver's own waits for.
#[derive(Clone, Copy)]
pub enum Tag {
    /// Those that all other requests use.
    Shared,
    /// The [reserved ones](super::TagSetConfig::reserved_tags), which no user can hold.
    Reserved,
}

/// A command from user space.
#[derive(Clone, Copy)]
pub struct UserCommand<P> {
    /// What the driver will find in the request.
    pub pdu: P,
    /// After how long [`Operations::timeout`] is called, or zero for the queue's timeout.
    pub timeout: Msecs,
}

/// How a command ended.
pub struct Ended<P> {
    /// Its PDU as the driver left it.
    pub pdu: P,
    /// The status with which the driver ended the request.
    pub result: Result,
}

/// A queue of a `TagSet<T>`, which may have been destroyed.
///
/// Its requests have [`Op::Passthrough`](super::Op::Passthrough) and may not be retried. A wait for
/// one ends only when the driver ends it, so the timeout handler must see to that.
///
/// # Invariants
///
/// The queue is marked dying, and its requests are waited for, before it leaves its tag set. Its
/// queue data is null or a `T::Disk`. Its `blk_mq_tag_set` stays allocated as long as it does.
#[repr(transparent)]
pub struct RequestQueue<T>(Opaque<bindings::request_queue>, PhantomData<fn(T) -> T>);

// SAFETY: A queue has its own locks.
unsafe impl<T> Sync for RequestQueue<T> {}

impl<T: Operations> RequestQueue<T> {
    /// # Safety
    ///
    /// `raw` must meet the type invariants, and stay allocated throughout `'a`.
    pub(in crate::block) unsafe fn from_raw<'a>(raw: *mut bindings::request_queue) -> &'a Self {
        // SAFETY: By the caller's promise, and `Self` is transparent.
        unsafe { &*raw.cast() }
    }

    pub(super) fn as_raw(&self) -> *mut bindings::request_queue {
        self.0.get()
    }

    /// Sets how long requests may take that do not say so themselves.
    pub fn set_timeout(&self, timeout: Msecs) {
        // SAFETY: The queue is allocated.
        unsafe { bindings::blk_queue_rq_timeout(self.as_raw(), timeout_jiffies(timeout)) }
    }

    /// Returns how long requests may take that do not say so themselves.
    pub fn timeout(&self) -> Msecs {
        // SAFETY: The queue is allocated.
        to_msecs(unsafe { bindings::blk_queue_timeout(self.as_raw()) } as usize)
    }

    /// Tells whether a freeze has left the queue without a request.
    pub fn is_drained(&self) -> bool {
        // SAFETY: The queue is allocated.
        unsafe { bindings::blk_queue_is_drained(self.as_raw()) }
    }

    /// Tells whether a task is waiting for a freeze to end, or to be complete.
    pub fn has_waiters(&self) -> bool {
        // SAFETY: The queue is allocated.
        unsafe { bindings::blk_queue_has_waiters(self.as_raw()) }
    }

    #[inline(always)]
    pub(super) fn max_transfer(&self) -> usize {
        // SAFETY: The queue is allocated.
        unsafe { bindings::blk_queue_max_bytes(self.as_raw()) as usize }
    }

    /// Returns the flag that asks for `tag`. blk-mq would warn if the set had none such.
    pub(super) fn flag_for(&self, tag: Tag) -> Result<bindings::blk_mq_req_flags_t> {
        // SAFETY: The tag set is allocated by the type invariants, and the field never changes.
        match (tag, unsafe { (*(*self.as_raw()).tag_set).reserved_tags }) {
            (Tag::Shared, _) => Ok(0),
            (Tag::Reserved, 0) => Err(EINVAL),
            (Tag::Reserved, _) => Ok(bindings::BLK_MQ_REQ_RESERVED),
        }
    }

    /// Allocates a request. `op` is `REQ_OP_DRV_IN` or `REQ_OP_DRV_OUT`, with flags.
    #[inline(always)]
    pub(super) fn alloc<'a>(
        &self,
        op: bindings::blk_opf_t,
        flags: bindings::blk_mq_req_flags_t,
        pdu: T::Pdu,
        timeout: Msecs,
    ) -> Result<Passthrough<'a, T>> {
        let op = op | bindings::REQ_FAILFAST_DRIVER;
        // SAFETY: The queue is allocated, and by the type invariants refuses if its set is gone.
        let raw = unsafe { bindings::blk_mq_alloc_request(self.as_raw(), op, flags) };
        let raw = from_err_ptr(raw)?;
        // SAFETY: The request is ours, and of a `TagSet<T>`.
        unsafe {
            if timeout != 0 {
                (*raw).timeout = timeout_jiffies(timeout);
            }
            (*Private::<T>::of(raw)).pdu = pdu;
        }
        // INVARIANT: Allocated above, with no bio.
        Ok(Passthrough {
            raw,
            _driver: PhantomData,
            _buffers: PhantomData,
        })
    }

    /// Runs a command of the driver's own, with the queue's timeout.
    pub fn execute(&self, pdu: T::Pdu, buffer: Buffer<'_>, tag: Tag) -> Result<Ended<T::Pdu>> {
        let is_write = matches!(buffer, Buffer::Out(_));
        let mut request = self.alloc(direction(is_write), self.flag_for(tag)?, pdu, 0)?;
        let (data, len) = match buffer {
            Buffer::None => (core::ptr::null_mut(), 0),
            Buffer::In(data) => (data.as_mut_ptr(), data.len()),
            Buffer::Out(data) => (data.as_ptr().cast_mut(), data.len()),
        };
        // SAFETY: The buffer is from `kmalloc` and stays borrowed until the request has ended. The
        // request is a write unless the borrow is exclusive.
        unsafe { request.map_buffer(data, len) }?;
        Ok(request.execute())
    }

    /// Runs a user's command. It causes no page fault.
    pub fn execute_user(
        &self,
        command: UserCommand<T::Pdu>,
        memory: &UserMemory<'_>,
    ) -> Result<Ended<T::Pdu>> {
        let mut bounce = Bounce::default();
        let op = direction(memory.is_write);
        let ended = self.prepare(op, 0, command, memory, &mut bounce)?.execute();
        memory.copy_back(&bounce);
        Ok(ended)
    }

    /// Runs a user's command on a copy of the user's memory.
    ///
    /// Getting a tag can take long. It fails with [`ECANCELED`] unless `is_wanted` says yes then.
    pub fn execute_bounced(
        &self,
        command: UserCommand<T::Pdu>,
        bounce: &mut Bounce,
        is_wanted: impl FnOnce() -> bool,
    ) -> Result<Ended<T::Pdu>> {
        let mut request =
            self.alloc(direction(bounce.is_write), 0, command.pdu, command.timeout)?;
        if !is_wanted() {
            return Err(ECANCELED);
        }
        request.map_bounce(bounce)?;
        Ok(request.execute())
    }

    /// Makes a request for a user's command. What the device cannot use in place goes in `bounce`.
    ///
    /// `op` must have the direction of `memory`.
    pub(super) fn prepare<'a>(
        &self,
        op: bindings::blk_opf_t,
        flags: bindings::blk_mq_req_flags_t,
        command: UserCommand<T::Pdu>,
        memory: &'a UserMemory<'_>,
        bounce: &'a mut Bounce,
    ) -> Result<Passthrough<'a, T>> {
        // Copies are made without a request, as allocating them may wait for I/O to this queue.
        *bounce = memory.bounce_metadata()?;
        if let Some(data) = memory.data.as_ref().filter(|_| !memory.must_bounce) {
            let mut request = self.alloc(op, flags, command.pdu, command.timeout)?;
            // SAFETY: The pages are borrowed for `'a`, and are pinned for the request's direction.
            if unsafe { request.map_pages(data.iter()) } {
                return request.map_bounce(bounce).map(|()| request);
            }
        }
        memory.bounce_data(bounce)?;
        let mut request = self.alloc(op, flags, command.pdu, command.timeout)?;
        request.map_bounce(bounce)?;
        Ok(request)
    }
}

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
pub struct Handle<T>(Arc<Member>, PhantomData<fn(T) -> T>);

impl<T> Handle<T> {
    /// # Safety
    ///
    /// The queue must meet the type invariant.
    pub(in crate::block) unsafe fn new(member: Arc<Member>) -> Self {
        Self(member, PhantomData)
    }

    pub(in crate::block) fn member(&self) -> &Member {
        &self.0
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T: Operations> Deref for Handle<T> {
    type Target = RequestQueue<T>;

    #[inline]
    fn deref(&self) -> &RequestQueue<T> {
        // SAFETY: By the type invariant, and we hold a reference.
        unsafe { RequestQueue::from_raw(self.0.as_raw()) }
    }
}

/// A request that blk-mq has not been given yet. It keeps its queue from being frozen or destroyed.
///
/// # Invariants
///
/// - `raw` is a passthrough request of a `TagSet<T>` that this value owns.
/// - It has at most one bio, which frees itself when it ends. Its memory is valid throughout `'a`.
pub(super) struct Passthrough<'a, T> {
    raw: *mut bindings::request,
    _driver: PhantomData<fn(T) -> T>,
    _buffers: PhantomData<&'a mut ()>,
}

impl<'a, T: Operations> Passthrough<'a, T> {
    /// Makes the pages of `iter` the data, or returns false if the queue cannot take them in place.
    ///
    /// # Safety
    ///
    /// The request must have no data yet. `iter` must be over `bio_vec`s that are not empty and
    /// stay valid throughout `'a`, with pages that allow the request's direction.
    #[inline(always)]
    pub(super) unsafe fn map_pages(&mut self, iter: &bindings::iov_iter) -> bool {
        // INVARIANT: The shim adds one bio, which frees itself.
        // SAFETY: The request is ours, and the caller vouches for `iter`.
        unsafe { bindings::blk_rq_map_bvecs(self.raw, iter) }
    }

    /// Makes `len` bytes of the kernel's memory the data, unless that is zero.
    ///
    /// # Safety
    ///
    /// The request must have no data yet, or `len` must be zero. The memory must be from `kvmalloc`
    /// and stay valid throughout `'a`. Unless the request is a write, it must not be shared.
    unsafe fn map_buffer(&mut self, data: *mut u8, len: usize) -> Result {
        if len == 0 {
            return Ok(());
        }
        // INVARIANT: The shim adds one bio, which frees itself.
        // SAFETY: The request is ours, and the caller vouches for the memory.
        to_result(unsafe { bindings::blk_rq_map_buffer(self.raw, data.cast(), len.try_into()?) })
    }

    /// Adds the parts that `bounce` has.
    fn map_bounce(&mut self, bounce: &'a mut Bounce) -> Result {
        // SAFETY: The request is ours.
        let has_data = |request: &Self| unsafe { !(*request.raw).bio.is_null() };
        let Bounce { data, metadata, .. } = bounce;
        if !has_data(self) {
            // SAFETY: There is no data yet, and the vector is borrowed exclusively for `'a`.
            unsafe { self.map_buffer(data.as_mut_ptr(), data.len()) }?;
        }
        if metadata.is_empty() || !has_data(self) {
            return Ok(());
        }
        let (first, len) = (metadata.as_mut_ptr().cast(), metadata.len().try_into()?);
        // SAFETY: The request is ours and has a bio. The vector is from `kmalloc`, and is borrowed
        // exclusively for `'a`.
        to_result(unsafe { bindings::blk_rq_map_integrity(self.raw, first, len) })
    }

    /// Gives the request up. Its memory has to stay valid until it has ended.
    #[inline]
    pub(super) fn into_raw(self) -> *mut bindings::request {
        ManuallyDrop::new(self).raw
    }

    /// Runs the command and waits for it. No signal cuts that short, since the device has the
    /// buffer.
    fn execute(self) -> Ended<T::Pdu> {
        let raw = self.into_raw();
        // SAFETY: The request is ours, and its memory is valid until this function returns.
        let status = unsafe { bindings::blk_execute_rq(raw, false) };
        // SAFETY: The request is ours again, and of a `TagSet<T>`.
        let pdu = unsafe { (*Private::<T>::of(raw)).pdu };
        // SAFETY: The request is ours, and its bio has ended.
        unsafe { bindings::blk_mq_free_request(raw) };
        // SAFETY: Always safe to call.
        let result = to_result(unsafe { bindings::blk_status_to_errno(status) });
        Ended { pdu, result }
    }
}

impl<T> Drop for Passthrough<'_, T> {
    fn drop(&mut self) {
        // SAFETY: The request is ours by the type invariants.
        let bio = unsafe { (*self.raw).bio };
        if !bio.is_null() {
            // SAFETY: The bio is the request's, was never submitted, and frees itself.
            unsafe { bindings::bio_endio(bio) };
        }
        // SAFETY: The request is ours, and this is its last use.
        unsafe { bindings::blk_mq_free_request(self.raw) };
    }
}
