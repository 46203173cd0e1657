// SPDX-License-Identifier: GPL-2.0

//! Sending bios along a path, and taking them back from it.

use super::{
    bio,
    reference::Head,
    Bio,
    HeadRef,
    PathRef, //
};
use crate::{
    bindings,
    block::Status, //
};
use core::ptr;

type EndIo = unsafe extern "C" fn(*mut bindings::bio);

impl Bio {
    /// Returns whether `path` belongs to the disk that the bio was submitted to.
    #[inline(always)]
    fn may_take(&self, path: &PathRef) -> bool {
        // SAFETY: `self` owns the bio, whose submitter keeps its block device.
        unsafe { (*(*self.as_raw()).bi_bdev).bd_disk == path.head.0.disk.as_raw() }
    }

    /// Sends the bio along `path`. It ends there, or comes back through
    /// [`Requeue::requeue`](super::Requeue::requeue).
    ///
    /// A [flush](Self::is_flush) goes to this path alone, and a zone write may come back out of
    /// order. Use [`Self::flush`] and [`Self::submit_clone`] for those.
    #[inline(always)]
    pub fn submit(self, path: &PathRef) {
        if !self.may_take(path) {
            return;
        }
        let (head, disk) = (path.head.0.disk.as_raw(), path.disk.as_raw());
        let uncommon = bindings::REQ_OP_MASK & !bindings::req_op_REQ_OP_WRITE;
        // The path must not split the bio, since the parts would be from a pool that goes with it.
        // SAFETY: We own the bio, and `path` holds a reference to its disk.
        let fits = unsafe { bindings::bio_fits_disk(self.as_raw(), disk) };
        if self.opf() & (uncommon | bindings::REQ_PREFLUSH) != 0 || !fits {
            return self.submit_other(path);
        }
        let raw = self.into_raw();
        // SAFETY: We own the bio, and `path` holds references to both disks.
        unsafe { bindings::bio_remap(raw, head, disk) };
        // SAFETY: We transfer the bio. `path` keeps its disk until the bio has failed or has
        // entered the queue, for which deleting the disk then waits.
        unsafe { bindings::submit_bio_now(raw) };
    }

    #[cold]
    fn submit_other(self, path: &PathRef) {
        let result = if self.may_block() {
            self.clone_to(path, end_clone)
        } else {
            Err(self)
        };
        if let Err(bio) = result {
            path.head.0.requeue.clone().requeue(bio);
        }
    }

    /// Sends a clone of the bio along `path`. The bio comes back through
    /// [`Requeue::clone_ended`](super::Requeue::clone_ended). This may wait for memory.
    pub fn submit_clone(self, path: &PathRef) {
        let result = if self.may_take(path) {
            self.clone_to(path, end_watched_clone)
        } else {
            Err(self)
        };
        if let Err(bio) = result {
            let requeue = path.head.0.requeue.clone();
            drop(requeue.clone_ended(bio, Some(Status::Transport)));
        }
    }

    /// Submits a clone that has this bio as its `bi_private`. Fails if there is no memory to clone
    /// its metadata.
    fn clone_to(mut self, path: &PathRef, end_io: EndIo) -> Result<(), Self> {
        self.make_async();
        let pool = path.head.0.clones.get();
        // SAFETY: `path` keeps its disk and the pool. We own the bio, whose pages the clone shares,
        // and it ends only after the clone.
        let clone = unsafe {
            let bdev = (*path.disk.as_raw()).part0;
            bindings::bio_alloc_clone(bdev, self.as_raw(), bindings::GFP_NOIO, pool)
        };
        if clone.is_null() {
            return Err(self);
        }
        // SAFETY: We own the new clone, and give it what `end_io` expects.
        unsafe {
            ((*clone).bi_private, (*clone).bi_end_io) = (self.into_raw().cast(), Some(end_io))
        };
        // SAFETY: We transfer the clone. `path` keeps its disk until the clone has failed or has
        // entered the queue, for which deleting the disk then waits.
        unsafe { bindings::submit_bio_now(clone) };
        Ok(())
    }

    /// Flushes the write cache behind `first` and behind each of `others`.
    ///
    /// The bio comes back through [`Requeue::requeue`](super::Requeue::requeue) if a path fails. It
    /// also does so if it has data to write, and is then no longer a [flush](Self::is_flush).
    pub fn flush<'a>(mut self, first: &'a PathRef, others: impl Iterator<Item = &'a PathRef>) {
        let head = &first.head.0;
        if !self.may_take(first) {
            return;
        }
        if !self.may_block() {
            return head.requeue.clone().requeue(self);
        }
        self.make_async();
        let origin = self.into_raw();
        // This bio is never submitted. It only counts the flushes that are chained to it.
        // SAFETY: `head` keeps its disk and its pool, and we own `origin`. The allocation waits for
        // the pool, and so does not fail.
        let parent =
            unsafe { bindings::bio_alloc_flush(head.disk.as_raw(), origin, head.clones.get()) };
        // SAFETY: We own the new bio, and give it what `end_flush` expects.
        unsafe {
            ((*parent).bi_private, (*parent).bi_end_io) = (origin.cast(), Some(end_flush as EndIo))
        };
        let others = others.filter(|path| ptr::eq(&*path.head.0, &**head));
        for path in Iterator::chain(core::iter::once(first), others) {
            let disk = path.disk.as_raw();
            // SAFETY: `path` keeps its disk and so the pool. An empty bio is never split, so it
            // does not wait for that pool while it holds a part of it. `origin` lasts as long as
            // `parent`.
            let bio =
                unsafe { bindings::bio_alloc_flush(disk, origin, &raw mut (*disk).bio_split) };
            // SAFETY: We own the new bio, and `parent` has not ended.
            unsafe { bindings::bio_chain(bio, parent) };
            // SAFETY: We transfer the bio. `path` keeps its disk until the bio has failed or has
            // entered the queue, for which deleting the disk then waits.
            unsafe { bindings::submit_bio_now(bio) };
        }
        // SAFETY: We own `parent`, and do not use it again. If it ends here, `first` is alive.
        unsafe { bio::end(parent, bindings::BLK_STS_OK) };
    }
}

/// Frees a clone, and returns its head, the bio that it was made of, and its status.
///
/// # Safety
///
/// `clone` must be ending, and be from [`Head::clones`] with a raw [`Bio`] as its `bi_private`. The
/// caller must not use the head after its `bi_end_io` callback has returned.
unsafe fn finish<'a>(clone: *mut bindings::bio) -> (&'a Head, Bio, bindings::blk_status_t) {
    // SAFETY: The pool is the first field of a `Head`. A clone ends either in the call that submits
    // it, or before the deletion of its path returns. The path keeps the head in both cases.
    let head = unsafe { &*(*clone).bi_pool.cast::<Head>() };
    // SAFETY: The clone ends once, so we take the bio back once.
    let (bio, status) = unsafe {
        (
            Bio::from_raw((*clone).bi_private.cast()),
            (*clone).bi_status,
        )
    };
    // SAFETY: We own the clone.
    let op = unsafe { (*clone).bi_opf } & bindings::REQ_OP_MASK;
    if op == bindings::req_op_REQ_OP_ZONE_APPEND && status == bindings::BLK_STS_OK {
        // SAFETY: We own both bios.
        unsafe { (*bio.as_raw()).bi_iter.bi_sector = (*clone).bi_iter.bi_sector };
    }
    // SAFETY: We own the clone, and do not use it again.
    unsafe { bindings::bio_put(clone) };
    (head, bio, status)
}

/// # Safety
///
/// This must be called as the `bi_end_io` of a bio from [`Bio::clone_to`].
unsafe extern "C" fn end_clone(clone: *mut bindings::bio) {
    // SAFETY: `clone_to` made the clone from that pool, and stored the bio in it.
    match unsafe { finish(clone) } {
        (head, bio, bindings::BLK_STS_TRANSPORT) => head.requeue.clone().requeue(bio),
        (_, bio, status) => bio.end(status),
    }
}

/// # Safety
///
/// This must be called as the `bi_end_io` of a bio from [`Bio::clone_to`].
unsafe extern "C" fn end_watched_clone(clone: *mut bindings::bio) {
    // SAFETY: `clone_to` made the clone from that pool, and stored the bio in it.
    let (head, bio, status) = unsafe { finish(clone) };
    let failure = match status {
        bindings::BLK_STS_TRANSPORT => Some(Status::Transport),
        bindings::BLK_STS_IOERR => Some(Status::IoError),
        _ => None,
    };
    if let Some(bio) = head.requeue.clone().clone_ended(bio, failure) {
        bio.end(status);
    }
}

/// # Safety
///
/// This must be called as the `bi_end_io` of the parent in [`Bio::flush`].
unsafe extern "C" fn end_flush(parent: *mut bindings::bio) {
    // SAFETY: `flush` made the parent from that pool, and stored the bio in it.
    match unsafe { finish(parent) } {
        (head, bio, bindings::BLK_STS_TRANSPORT) => head.requeue.clone().requeue(bio),
        (head, bio, bindings::BLK_STS_OK) if bio.sectors() != 0 => {
            // SAFETY: We own the bio.
            unsafe { (*bio.as_raw()).bi_opf &= !bindings::REQ_PREFLUSH };
            head.requeue.clone().requeue(bio);
        }
        (_, bio, status) => bio.end(status),
    }
}

/// Takes the bios of `request` for its head disk, and returns the status with which to end it.
///
/// A bio that cannot be taken ends with [`Status::Transport`]. If it is a clone or a part of one,
/// that brings the original back.
///
/// # Safety
///
/// The caller must own `request`, which must be unmapped and belong to a path of `head`.
pub(in crate::block) unsafe fn take_bios(
    request: *mut bindings::request,
    head: &HeadRef,
) -> Result<(), Status> {
    // SAFETY: The caller owns the request.
    if !unsafe { bindings::blk_rq_can_steal_bios(request) } {
        // SAFETY: The caller owns the request.
        unsafe { bindings::blk_rq_set_quiet(request) };
        return Err(Status::Transport);
    }
    let mut list = bindings::bio_list::default();
    // SAFETY: The caller owns the request, and the check above shows that nothing else tracks its
    // bios.
    unsafe { bindings::blk_steal_bios(&mut list, request) };
    // SAFETY: The request keeps its queue and its disk alive.
    let path_pool = unsafe { &raw mut (*(*(*request).q).disk).bio_split };
    let mut next = list.head;
    while !next.is_null() {
        let raw = next;
        // SAFETY: We own the bios that we have stolen.
        next = core::mem::replace(unsafe { &mut (*raw).bi_next }, ptr::null_mut());
        // SAFETY: We own the bio.
        let pool = unsafe { (*raw).bi_pool };
        if pool == path_pool || pool == head.0.clones.get() {
            // SAFETY: We own the bio, and do not use it again.
            unsafe { bio::end(raw, bindings::BLK_STS_TRANSPORT) };
            continue;
        }
        // SAFETY: We own the bio, and `head` keeps its disk.
        unsafe { bindings::bio_set_dev(raw, (*head.0.disk.as_raw()).part0) };
        // SAFETY: A path is hidden, so a bio from any other pool has come through `Bio::submit`,
        // which checked that it was submitted to this head. We own it, and have unlinked it.
        let bio = unsafe { Bio::from_raw(raw) };
        head.0.requeue.clone().requeue(bio);
    }
    Ok(())
}
