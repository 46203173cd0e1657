// SPDX-License-Identifier: GPL-2.0

//! A request queue with no disk, for commands that the driver makes itself.

use super::{
    request::Private,
    Member,
    Operations,
    TagSet, //
};
use crate::{
    bindings::{
        self,
        cfi, //
    },
    block::Limits,
    time::timeout_jiffies, //
};
use core::{
    mem::transmute,
    ptr, //
};
use kernel::{
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            AtomicFlag,
            Full,
            Relaxed, //
        },
        Arc,
    },
    time::Msecs,
    types::{
        ForeignOwnable,
        ScopeGuard, //
    },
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

/// Counts commands from [`Queue::submit`] that have not ended.
pub struct Outstanding(Atomic<u32>);

impl Outstanding {
    /// Creates a count of zero.
    pub fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self(Atomic::new(0)), GFP_KERNEL)?)
    }

    /// Returns the count.
    pub fn get(&self) -> u32 {
        self.0.load(Acquire)
    }
}

/// A queue whose requests have [`Op::Passthrough`](super::Op::Passthrough) and are never retried.
///
/// # Invariants
///
/// `member` is a queue of `set` with no queue data. It has been destroyed, or is being destroyed,
/// exactly if `closed` is set.
pub struct Queue<T: Operations> {
    member: Arc<Member>,
    closed: AtomicFlag,
    set: Arc<TagSet<T>>,
}

impl<T: Operations> Queue<T> {
    /// Creates a queue.
    pub fn new(set: &Arc<TagSet<T>>, limits: &Limits) -> Result<Self> {
        let mut limits = limits.to_raw()?;
        // SAFETY: The tag set is valid, and is kept until the queue has been destroyed.
        let raw = from_err_ptr(unsafe {
            bindings::blk_mq_alloc_queue(set.as_raw(), &mut limits, ptr::null_mut())
        })?;
        // SAFETY: The queue is new and of this set. Joining takes a reference in place of ours.
        let member = unsafe {
            let member = set.members().join(raw);
            if member.is_err() {
                bindings::blk_mq_destroy_queue(raw);
            }
            bindings::blk_put_queue(raw);
            member?
        };
        // INVARIANT: Created above.
        Ok(Self {
            member,
            closed: AtomicFlag::new(false),
            set: set.clone(),
        })
    }

    /// Returns the tag set.
    pub fn tag_set(&self) -> &Arc<TagSet<T>> {
        &self.set
    }

    /// Returns a new request, which the caller owns.
    fn alloc(
        &self,
        op: bindings::req_op,
        flags: bindings::blk_mq_req_flags_t,
        pdu: T::Pdu,
        timeout: Msecs,
    ) -> Result<*mut bindings::request> {
        let op = op | bindings::REQ_FAILFAST_DRIVER;
        // SAFETY: The queue is valid, and refuses once it is being destroyed.
        let request = from_err_ptr(unsafe {
            bindings::blk_mq_alloc_request(self.member.as_raw(), op, flags)
        })?;
        // SAFETY: The request is ours, and of a `TagSet<T>`.
        unsafe {
            (*request).timeout = timeout_jiffies(timeout);
            (*Private::<T>::of(request)).pdu = pdu;
        }
        Ok(request)
    }

    /// Runs a command, and returns its PDU as the driver left it if it ended with success.
    ///
    /// The wait ends only when the driver ends the request, so its timeout handler must see to
    /// that.
    pub fn execute(&self, pdu: T::Pdu, buffer: Buffer<'_>, timeout: Msecs) -> Result<T::Pdu> {
        let (op, data, len) = match buffer {
            Buffer::None => (bindings::req_op_REQ_OP_DRV_IN, ptr::null_mut(), 0),
            Buffer::In(data) => (
                bindings::req_op_REQ_OP_DRV_IN,
                data.as_mut_ptr(),
                data.len(),
            ),
            Buffer::Out(data) => (
                bindings::req_op_REQ_OP_DRV_OUT,
                data.as_ptr().cast_mut(),
                data.len(),
            ),
        };
        let request = self.alloc(op, 0, pdu, timeout)?;
        // SAFETY: The request is ours before and after it has been executed.
        let _free = ScopeGuard::new(|| unsafe { bindings::blk_mq_free_request(request) });
        // SAFETY: The buffer is from `kmalloc`, stays borrowed until the request has ended, and
        // is written only if the borrow is exclusive. The request is then ours again.
        unsafe {
            if len != 0 {
                let len = len.try_into()?;
                to_result(bindings::blk_rq_map_kern(
                    request,
                    data.cast(),
                    len,
                    bindings::GFP_KERNEL,
                ))?;
            }
            to_result(bindings::blk_status_to_errno(bindings::blk_execute_rq(
                request, false,
            )))?;
            Ok((*Private::<T>::of(request)).pdu)
        }
    }

    /// Sends a command with no data, and waits neither for it nor for a tag.
    ///
    /// It counts in `outstanding` until it ends, and fails with `EAGAIN` if that would make more
    /// than `limit`, or if no tag is free.
    pub fn submit(
        &self,
        pdu: T::Pdu,
        timeout: Msecs,
        outstanding: &Arc<Outstanding>,
        limit: u32,
    ) -> Result {
        let uncount = ScopeGuard::new(|| _ = outstanding.0.fetch_sub(1, Relaxed));
        if outstanding.0.fetch_add(1, Relaxed) >= limit {
            return Err(EAGAIN);
        }
        let op = bindings::req_op_REQ_OP_DRV_IN;
        let request = self.alloc(op, bindings::BLK_MQ_REQ_NOWAIT, pdu, timeout)?;
        uncount.dismiss();
        // SAFETY: The function has the C prototype, of which the field's type is a translation.
        let end_io = unsafe {
            transmute::<unsafe extern "C" fn(_, _, _) -> cfi::rq_end_io_ret, bindings::rq_end_io_fn>(
                Self::end_callback,
            )
        };
        // SAFETY: The request is ours to give up. Going to the head keeps it off the task's plug.
        unsafe {
            (*request).end_io = end_io;
            (*request).end_io_data = outstanding.clone().into_foreign();
            bindings::blk_execute_rq_nowait(request, true);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// blk-mq must be ending a request from [`Self::submit`].
    unsafe extern "C" fn end_callback(
        request: *mut bindings::request,
        _status: bindings::blk_status_t,
        _batch: *const bindings::io_comp_batch,
    ) -> cfi::rq_end_io_ret {
        // SAFETY: `submit` stored this reference, and a request ends once.
        let outstanding = unsafe { Arc::<Outstanding>::from_foreign((*request).end_io_data) };
        outstanding.0.fetch_sub(1, Full);
        cfi::rq_end_io_ret::Free
    }

    /// Refuses new commands, and waits for the others and for the queue's timeout handler.
    pub fn close(&self) {
        if !self.closed.xchg(true, Full) {
            // SAFETY: By the type invariant the queue is valid, and no one else destroys it.
            unsafe { bindings::blk_mq_destroy_queue(self.member.as_raw()) };
            self.set.members().leave(&self.member);
        }
    }
}

impl<T: Operations> Drop for Queue<T> {
    fn drop(&mut self) {
        self.close();
    }
}
