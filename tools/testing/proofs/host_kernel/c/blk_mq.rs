// SPDX-License-Identifier: GPL-2.0

//! A small blk-mq, with one hardware queue and no scheduler.
//!
//! It allocates each request anew and frees it at its end, so that any later use is found. What
//! the kernel leaves to a timer, a work item or another CPU happens when a test calls
//! [`Queue::time_out`] or [`Queue::run`].

use super::{
    bio::Bio,
    constant_functions,
    io::{Io, Outcome},
    workqueue,
};
use crate::bindings::{self, blk_mq_tag_set, io_comp_batch, request, rq_list};
use kernel::{prelude::*, types::Opaque};
use kernel_ext::block::mq::{Operations, RequestQueue};
use smp::Atomic;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::{cell::Cell, ptr};

/// The timeout of every queue, in jiffies.
pub(crate) const TIMEOUT: u32 = 100;

/// The bits of [`Tag::state`].
const IN_FLIGHT: u32 = 1;
const AWAITS_DISPATCH: u32 = 2;
const AWAITS_COMPLETION: u32 = 4;
/// One reference, in [`Tag::state`] and in [`Queue::usage`].
const ONE: u32 = 8;
/// The reference in [`Queue::usage`] that a queue has until it is destroyed.
const LIVE: u32 = 1;

struct Tag {
    /// Zero while the tag is free.
    state: Atomic<u32>,
    request: Cell<Request>,
}

/// A tag set that is allocated, or whose memory is all that is used.
#[repr(transparent)]
pub(super) struct TagSet(Opaque<blk_mq_tag_set>);

impl TagSet {
    fn raw(&self) -> &blk_mq_tag_set {
        // SAFETY: Only `blk_mq_alloc_tag_set` writes to the set, before anything else uses it.
        unsafe { &*self.0.get() }
    }

    fn ops(&self) -> &'static bindings::blk_mq_ops {
        // SAFETY: A driver's operations are constant and static.
        unsafe { &*self.raw().ops }
    }

    fn tags(&self) -> &KVec<Tag> {
        // SAFETY: `blk_mq_alloc_tag_set` has stored this, and the callers keep the set allocated.
        unsafe { &*self.raw().tags.cast() }
    }

    fn get_tag(&self) -> Option<usize> {
        let take = |tag: &Tag| tag.state.update(Acquire, &|old| old.max(ONE)) == 0;
        self.tags().iter().position(take)
    }
}

#[no_mangle]
extern "C" fn blk_mq_alloc_tag_set(set: &mut blk_mq_tag_set) -> i32 {
    let mut tags = KVec::with_capacity(set.queue_depth as usize, GFP_KERNEL).unwrap();
    for _ in 0..set.queue_depth {
        let (state, request) = (Atomic::new(0), Cell::new(Request(ptr::null_mut())));
        tags.push(Tag { state, request }, GFP_KERNEL).unwrap();
    }
    set.tags = KBox::into_raw(KBox::new(tags, GFP_KERNEL).unwrap()).cast();
    0
}

#[no_mangle]
unsafe extern "C" fn blk_mq_free_tag_set(set: &TagSet) {
    let is_free = |tag: &Tag| tag.state.load(Relaxed) == 0;
    assert!(set.tags().iter().all(is_free), "a tag is not given back");
    // SAFETY: `blk_mq_alloc_tag_set` has stored this box, and the caller frees the set once.
    drop(unsafe { KBox::<KVec<Tag>>::from_raw(set.raw().tags.cast()) });
}

#[no_mangle]
extern "C" fn blk_mq_wait_quiesce_done() {
    smp::synchronize_rcu();
}

#[repr(C)]
pub(crate) struct Queue {
    raw: Opaque<bindings::request_queue>,
    hctx: Opaque<bindings::blk_mq_hw_ctx>,
    set: *const TagSet,
    references: Atomic<u32>,
    usage: Atomic<u32>,
    /// Whether requests end on another CPU than their interrupt's.
    pub(crate) completes_remotely: Cell<bool>,
}

// SAFETY: A test sets `completes_remotely` before it has threads, and the rest is for any thread.
unsafe impl Sync for Queue {}

impl Queue {
    pub(crate) fn of<T: Operations>(queue: &RequestQueue<T>) -> &Self {
        // SAFETY: `RequestQueue` is transparent, and `blk_mq_alloc_queue` has made the queue.
        unsafe { &*ptr::from_ref(queue).cast() }
    }

    fn set(&self) -> &TagSet {
        // SAFETY: `kernel_ext` keeps the memory of a tag set for as long as its queues.
        unsafe { &*self.set }
    }

    fn flags(&self) -> &Atomic<i64> {
        // SAFETY: The field is a word of this queue that is only accessed atomically.
        unsafe { &*(&raw const (*self.raw.get()).queue_flags).cast() }
    }

    /// Takes a usage count, if any of the bits in `mask` is set.
    fn try_enter(&self, mask: u32) -> bool {
        let enter = |old| if old & mask != 0 { old + ONE } else { old };
        self.usage.update(Relaxed, &enter) & mask != 0
    }

    /// Allocates a request for `io`, without waiting.
    fn new_request(&self, io: &Io) -> Option<Request> {
        self.alloc(request {
            bio: ptr::from_ref(io).cast_mut().cast(),
            __data_len: io.len(),
            nr_phys_segments: io.data().len() as u16,
            cmd_flags: bindings::REQ_INTEGRITY * u32::from(io.has_metadata()),
            ..Default::default()
        })
    }

    /// Makes a request of a bio of this queue's disk, and leaves it for [`Self::run`].
    pub(super) fn insert(&self, bio: Bio) -> bool {
        let request = self.alloc(request {
            bio: bio.0,
            cmd_flags: bio.get().bi_opf,
            __sector: bio.get().bi_iter.bi_sector,
            __data_len: bio.get().bi_iter.bi_size,
            ..Default::default()
        });
        request
            .map(|it| it.change_state(0, AWAITS_DISPATCH))
            .is_some()
    }

    fn alloc(&self, fields: request) -> Option<Request> {
        if !self.try_enter(LIVE) {
            return None;
        }
        let set = self.set();
        let Some(tag) = set.get_tag() else {
            put_usage(self);
            return None;
        };
        let size = size_of::<request>() + set.raw().cmd_size as usize;
        let raw = smp::alloc(size, 64).cast::<request>();
        let fields = request {
            q: self.raw.get(),
            mq_hctx: self.hctx.get(),
            tag: tag as i32,
            timeout: TIMEOUT,
            ..fields
        };
        // SAFETY: The memory is new, and has room for a request and the driver's data.
        unsafe {
            raw.write(fields);
            assert_eq!(set.ops().init_request.unwrap()(set.0.get(), raw, 0, 0), 0);
        }
        set.tags()[tag].request.set(Request(raw));
        Some(Request(raw))
    }

    /// Submits reads, as a plug list if there are several. They must outlive their requests.
    pub(crate) fn submit(&self, reads: &[&Io]) {
        let mut list = rq_list::default();
        for io in reads {
            match self.new_request(io) {
                Some(request) => rq_list_add_tail(&mut list, request),
                None => io.set_outcome(Outcome::Refused),
            }
        }
        if list.head != list.tail {
            // SAFETY: The list has requests of this set that are not started.
            self.unless_quiesced(|| unsafe { self.set().ops().queue_rqs.unwrap()(&mut list) });
        }
        drain(&list, |request| self.dispatch(request));
    }

    fn unless_quiesced(&self, mut dispatch: impl FnMut()) {
        smp::rcu(&mut || {
            if self.flags().load(Relaxed) == 0 {
                dispatch();
            }
        });
    }

    fn dispatch(&self, request: Request) {
        let (rq, last) = (request.0, true);
        let data = bindings::blk_mq_queue_data { rq, last };
        let mut status = bindings::BLK_STS_RESOURCE;
        let queue_rq = self.set().ops().queue_rq.unwrap();
        // SAFETY: The request is for this hardware queue, and is not started.
        self.unless_quiesced(|| status = unsafe { queue_rq(self.hctx.get(), &data) });
        if status != bindings::BLK_STS_OK {
            request.change_state(0, AWAITS_DISPATCH);
        }
    }

    /// Calls `each` for the tags that have one of `bits`, after it has changed their state.
    fn for_tags(&self, bits: u32, change: fn(u32) -> u32, each: impl Fn(Request, u32)) {
        if !self.try_enter(u32::MAX) {
            return;
        }
        for tag in self.set().tags() {
            let change = |old| if old & bits != 0 { change(old) } else { old };
            let old = tag.state.update(Acquire, &change);
            if old & bits != 0 {
                each(tag.request.get(), old);
            }
        }
        put_usage(self);
    }

    /// Calls the timeout handler for each request that is in flight.
    pub(crate) fn time_out(&self) {
        let get = |state| state + ONE;
        self.for_tags(IN_FLIGHT, get, |request, _| {
            // SAFETY: We hold a reference to the request, and a usage count of the queue.
            unsafe { self.set().ops().timeout.unwrap()(request.0) };
            request.put();
        });
    }

    /// Dispatches the requests that are waiting, and completes those that were sent to this CPU.
    pub(crate) fn run(&self) {
        const AWAITS: u32 = AWAITS_DISPATCH | AWAITS_COMPLETION;
        let take = |state| state & !AWAITS;
        self.for_tags(AWAITS, take, |request, state| match state & AWAITS {
            AWAITS_DISPATCH => self.dispatch(request),
            // SAFETY: `blk_mq_complete_request_remote` has taken the request, and we pass it on.
            _ => unsafe { self.set().ops().complete.unwrap()(request.0) },
        });
    }
}

#[no_mangle]
pub(super) extern "C" fn blk_mq_alloc_queue(set: &TagSet) -> *mut Queue {
    let queue = Queue {
        raw: Opaque::zeroed(),
        hctx: Opaque::zeroed(),
        set,
        references: Atomic::new(1),
        usage: Atomic::new(LIVE),
        completes_remotely: Cell::new(false),
    };
    let queue = KBox::new(queue, GFP_KERNEL).unwrap();
    let (hctx, init_hctx) = (queue.hctx.get(), set.ops().init_hctx.unwrap());
    // SAFETY: The hardware context is new, and is the first of a queue of this set.
    unsafe {
        (*hctx).queue = queue.raw.get();
        assert_eq!(init_hctx(hctx, set.raw().driver_data, 0), 0);
    }
    KBox::into_raw(queue)
}

#[no_mangle]
extern "C" fn blk_get_queue(queue: &Queue) -> bool {
    queue.references.update(Relaxed, &|count| count + 1) != 0
}

#[no_mangle]
pub(super) unsafe extern "C" fn blk_put_queue(queue: *mut Queue) {
    // SAFETY: The caller holds a reference.
    if unsafe { &*queue }
        .references
        .update(AcqRel, &|count| count - 1)
        == 1
    {
        // SAFETY: The queue is a box from `blk_mq_alloc_queue`, and this was the last reference.
        drop(unsafe { KBox::from_raw(queue) });
    }
}

#[no_mangle]
pub(super) extern "C" fn blk_mq_destroy_queue(queue: &Queue) {
    queue.usage.update(Relaxed, &|usage| usage - LIVE);
    smp::wait_until(&mut || {
        queue.usage.load(Acquire) == 0 || {
            queue.run();
            workqueue::run();
            false
        }
    });
}

#[no_mangle]
extern "C" fn blk_mq_quiesce_queue_nowait(queue: &Queue) {
    queue
        .flags()
        .store(bindings::QUEUE_QUIESCED as i64, Relaxed);
}

#[no_mangle]
extern "C" fn blk_mq_unquiesce_queue(queue: &Queue) {
    queue.flags().store(0, Relaxed);
}

#[export_name = "kernel_ext_blk_queue_get_usage"]
extern "C" fn get_usage(queue: &Queue) {
    assert!(queue.try_enter(!LIVE), "the caller has no usage count");
}

#[export_name = "kernel_ext_blk_queue_put_usage"]
extern "C" fn put_usage(queue: &Queue) {
    queue.usage.update(Release, &|usage| usage - ONE);
}

/// A request from [`Queue::new_request`], to which the user of this value holds a reference.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Request(*mut request);

impl Request {
    fn queue<'a>(self) -> &'a Queue {
        // SAFETY: The request is valid, and a test keeps the queue for as long as it has threads.
        unsafe { &*(*self.0).q.cast() }
    }

    pub(super) fn io<'a>(self) -> &'a Io {
        // SAFETY: The request is valid, and its bio is the start of an `Io` that outlives it.
        unsafe { &*(*self.0).bio.cast() }
    }

    #[export_name = "kernel_ext_blk_rq_read_tag"]
    extern "C" fn tag(self) -> i32 {
        // SAFETY: The request is valid, and here its tag never changes.
        unsafe { (*self.0).tag }
    }

    fn state<'a>(self) -> &'a Atomic<u32> {
        &self.queue().set().tags()[self.tag() as usize].state
    }

    fn next(self) -> *mut *mut request {
        self.0.wrapping_byte_add(bindings::RQ_NEXT_OFFSET).cast()
    }

    fn change_state(self, from: u32, to: u32) {
        let old = self.state().update(Release, &|old| old - from + to);
        assert_eq!(old % ONE, from, "a request is in the wrong state");
    }

    fn put(self) {
        let queue = self.queue();
        if self.state().update(AcqRel, &|state| state - ONE) == ONE {
            // SAFETY: This was the last reference.
            unsafe { smp::free(self.0.cast()) };
            put_usage(queue);
        }
    }
}

#[no_mangle]
extern "C" fn blk_mq_start_request(request: Request) {
    request.change_state(0, IN_FLIGHT);
}

#[export_name = "kernel_ext_blk_mq_requeue_after"]
extern "C" fn requeue_after(request: Request) {
    request.change_state(IN_FLIGHT, AWAITS_DISPATCH);
}

#[no_mangle]
extern "C" fn blk_mq_complete_request_remote(request: Request) -> bool {
    let is_remote = request.queue().completes_remotely.get();
    if is_remote {
        request.change_state(IN_FLIGHT, AWAITS_COMPLETION);
    }
    is_remote
}

#[no_mangle]
extern "C" fn blk_mq_end_request(request: Request, status: bindings::blk_status_t) {
    // SAFETY: The caller owns the request, and a queue's disk is set before it has requests.
    let (bio, disk) = unsafe { ((*request.0).bio, (*(*request.0).q).disk) };
    if disk.is_null() {
        request.io().end(status == bindings::BLK_STS_OK);
    } else if !bio.is_null() {
        Bio(bio).end(status);
    }
    request.state().update(Relaxed, &|state| state & !IN_FLIGHT);
    request.put();
}

#[export_name = "kernel_ext_rq_list_add_tail"]
extern "C" fn rq_list_add_tail(list: &mut rq_list, request: Request) {
    let link = match list.tail.is_null() {
        true => &raw mut list.head,
        false => Request(list.tail).next(),
    };
    // SAFETY: The caller owns the list, the requests on it, and the new request.
    unsafe { (*link, *request.next()) = (request.0, ptr::null_mut()) };
    list.tail = request.0;
}

fn drain(list: &rq_list, mut each: impl FnMut(Request)) {
    let mut next = list.head;
    while !next.is_null() {
        let request = Request(next);
        // SAFETY: The caller owns the list, and so its requests until `each` gets them.
        next = unsafe { *request.next() };
        each(request);
    }
}

#[export_name = "kernel_ext_blk_mq_add_to_batch"]
extern "C" fn add_to_batch(
    request: Request,
    batch: Option<&mut io_comp_batch>,
    end: unsafe extern "C" fn(*mut io_comp_batch),
) -> bool {
    let Some(batch) = batch else { return false };
    let is_added = ptr::fn_addr_eq(*batch.complete.get_or_insert(end), end);
    if is_added {
        rq_list_add_tail(&mut batch.req_list, request);
    }
    is_added
}

#[no_mangle]
extern "C" fn blk_mq_end_request_batch(batch: &io_comp_batch) {
    drain(&batch.req_list, |request| {
        blk_mq_end_request(request, bindings::BLK_STS_OK)
    });
}

#[export_name = "kernel_ext_req_phys_gap_mask"]
extern "C" fn gap_mask(request: Request) -> usize {
    request.io().gap_mask()
}

#[export_name = "kernel_ext_blk_mq_enter_direct"]
extern "C" fn enter_direct(queue: &Queue) -> bindings::kernel_ext_direct_queue {
    let hctx = queue.try_enter(LIVE).then(|| queue.hctx.get());
    bindings::kernel_ext_direct_queue {
        hctx: hctx.unwrap_or(ptr::null_mut()),
        is_plugged: false,
    }
}

fn set_of(hctx: &bindings::blk_mq_hw_ctx) -> &TagSet {
    // SAFETY: A hardware context is part of the `Queue` that it points to.
    unsafe { &*hctx.queue.cast::<Queue>() }.set()
}

#[export_name = "kernel_ext_blk_mq_borrow_tag"]
extern "C" fn borrow_tag(hctx: &bindings::blk_mq_hw_ctx, held: u32) -> i32 {
    let set = set_of(hctx);
    let tag = (held < set.raw().queue_depth / 2).then(|| set.get_tag());
    tag.flatten().map_or(-1, |tag| tag as i32)
}

#[export_name = "kernel_ext_blk_mq_return_tag"]
extern "C" fn return_tag(hctx: &bindings::blk_mq_hw_ctx, tag: u32) {
    let old = set_of(hctx).tags()[tag as usize]
        .state
        .update(Release, &|_| 0);
    assert_eq!(old, ONE, "the tag is not borrowed");
}

constant_functions! {
    "kernel_ext_blk_queue_timeout" "kernel_ext_blk_rq_timer_age" => TIMEOUT as isize;
    "blk_mq_map_queues" "kernel_ext_blk_should_fake_timeout" => 0;
}
