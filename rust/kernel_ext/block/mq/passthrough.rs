// SPDX-License-Identifier: GPL-2.0

//! Requests that carry a command of the driver's or a user's own making.

use super::{
    request::Private,
    Member,
    Operations, //
};
use crate::{
    bindings,
    time::timeout_jiffies, //
};
use core::{
    marker::PhantomData,
    mem::ManuallyDrop,
    num::NonZeroU32,
    ops::Deref,
    ptr, //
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

/// Memory that a user names. Nothing about it is trusted.
#[derive(Clone, Copy)]
pub struct UserBuffer {
    /// Where it starts, or where its `iovec`s are.
    pub address: u64,
    /// Its length in bytes, or the number of its `iovec`s.
    pub len: u32,
    /// Whether it is given as `iovec`s.
    pub is_vectored: bool,
}

/// Where a user has the metadata that goes with a [`UserBuffer`]. Nothing about it is trusted.
#[derive(Clone, Copy)]
pub struct UserMetadata {
    /// Where it starts.
    pub address: u64,
    /// Its length in bytes.
    pub len: NonZeroU32,
}

/// A command from user space.
pub struct UserCommand<P> {
    /// What the driver will find in the request.
    pub pdu: P,
    /// Whether data goes to the device.
    pub is_write: bool,
    /// The data, if there is any.
    pub buffer: Option<UserBuffer>,
    /// It is ignored without data, and is refused unless the disk has an integrity profile.
    pub metadata: Option<UserMetadata>,
    /// How long it may take, or zero for the queue's timeout.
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
/// queue data is null or a `T::Disk`.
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

    /// Allocates a request. `op` is `REQ_OP_DRV_IN` or `REQ_OP_DRV_OUT`, with flags.
    #[inline(always)]
    pub(super) fn alloc(
        &self,
        op: bindings::blk_opf_t,
        flags: bindings::blk_mq_req_flags_t,
        pdu: T::Pdu,
        timeout: Msecs,
    ) -> Result<Passthrough<T>> {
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
        // INVARIANT: Allocated above.
        Ok(Passthrough {
            raw,
            user_bio: ptr::null_mut(),
            _driver: PhantomData,
        })
    }

    /// Runs a command of the driver's own, with the queue's timeout.
    pub fn execute(&self, pdu: T::Pdu, buffer: Buffer<'_>) -> Result<Ended<T::Pdu>> {
        let (is_write, data, len) = match buffer {
            Buffer::None => (false, ptr::null_mut(), 0),
            Buffer::In(data) => (false, data.as_mut_ptr(), data.len()),
            Buffer::Out(data) => (true, data.as_ptr().cast_mut(), data.len()),
        };
        let request = self.alloc(direction(is_write), 0, pdu, 0)?;
        if len != 0 {
            let (len, flags) = (len.try_into()?, bindings::GFP_KERNEL);
            // SAFETY: The request is ours. The buffer is from `kmalloc`, stays borrowed until the
            // request has ended, and is written only if the borrow is exclusive.
            to_result(unsafe { bindings::blk_rq_map_kern(request.raw, data.cast(), len, flags) })?;
        }
        Ok(request.execute(|| ()))
    }

    /// Makes a request for a user's command, and pins or copies its buffer.
    pub fn prepare(&self, command: UserCommand<T::Pdu>) -> Result<Passthrough<T>> {
        let mut request =
            self.alloc(direction(command.is_write), 0, command.pdu, command.timeout)?;
        if let Some(buffer) = command.buffer {
            // Pinning takes an address space for granted, and a kernel thread has none.
            current!().mm().ok_or(EFAULT)?;
            request.map_user(buffer, command.is_write)?;
            request.map_user_metadata(command.metadata)?;
        }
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
/// - `user_bio` is null, or the start of the bios that map the current task's memory for it.
pub struct Passthrough<T> {
    raw: *mut bindings::request,
    user_bio: *mut bindings::bio,
    _driver: PhantomData<fn(T) -> T>,
}

impl<T: Operations> Passthrough<T> {
    #[inline]
    pub(super) fn map_user(&mut self, buffer: UserBuffer, is_write: bool) -> Result {
        let address = ptr::without_provenance_mut(crate::user::address(buffer.address) as usize);
        // SAFETY: The request is ours, and the function checks the address.
        to_result(unsafe {
            bindings::blk_rq_map_user_io(
                self.raw,
                ptr::null_mut(),
                address,
                buffer.len as usize,
                bindings::GFP_KERNEL,
                buffer.is_vectored,
                0,
                false,
                is_write.into(),
            )
        })?;
        // INVARIANT: Completing the request will clear its own pointer.
        // SAFETY: The request is ours.
        self.user_bio = unsafe { (*self.raw).bio };
        Ok(())
    }

    /// # Safety
    ///
    /// `iter` must be valid and in the request's direction, and its pages must stay until the
    /// request has been unmapped.
    #[inline(always)]
    pub(super) unsafe fn map_iter(&mut self, iter: *const bindings::iov_iter) -> Result {
        let (raw, no_pages) = (self.raw, ptr::null_mut());
        // INVARIANT: As in `map_user`.
        // SAFETY: The request is ours, and the caller vouches for `iter`.
        unsafe {
            to_result(bindings::blk_rq_map_user_iov(
                (*raw).q,
                raw,
                no_pages,
                iter,
                bindings::GFP_KERNEL,
            ))?;
            self.user_bio = (*raw).bio;
        }
        Ok(())
    }

    /// Adds `metadata` to data that has been mapped. Unmapping the data undoes that too.
    #[inline(always)]
    pub(super) fn map_user_metadata(&mut self, metadata: Option<UserMetadata>) -> Result {
        let Some(UserMetadata { address, len }) = metadata else {
            return Ok(());
        };
        let address = crate::user::address(address) as usize;
        // SAFETY: The request is ours. It has a bio, which on a queue with a profile has a device.
        // The function checks the address.
        unsafe {
            if self.user_bio.is_null() || !bindings::blk_queue_has_integrity((*self.raw).q) {
                return Err(EINVAL);
            }
            to_result(bindings::blk_rq_integrity_map_user(
                self.raw,
                address,
                len.get(),
            ))
        }
    }

    /// Gives up the request, and the duty to unmap the bios.
    #[inline]
    pub(super) fn into_raw(self) -> (*mut bindings::request, *mut bindings::bio) {
        let this = ManuallyDrop::new(self);
        (this.raw, this.user_bio)
    }

    /// Runs the command and waits for it. No signal cuts that short, since the device has the
    /// buffer.
    ///
    /// `finished` is called before the data is copied to the user, which may cause I/O.
    pub fn execute(self, finished: impl FnOnce()) -> Ended<T::Pdu> {
        // SAFETY: The request is ours, before and after it has been executed.
        unsafe {
            let status = bindings::blk_execute_rq(self.raw, false);
            finished();
            Ended {
                pdu: (*Private::<T>::of(self.raw)).pdu,
                result: to_result(bindings::blk_status_to_errno(status)),
            }
        }
    }
}

impl<T> Drop for Passthrough<T> {
    fn drop(&mut self) {
        // SAFETY: Both are ours by the type invariants, and `Self` cannot leave its task.
        unsafe {
            bindings::blk_rq_unmap_user(self.user_bio);
            bindings::blk_mq_free_request(self.raw);
        }
    }
}
