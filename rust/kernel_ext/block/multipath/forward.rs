// SPDX-License-Identifier: GPL-2.0

//! Sending bios along a path, and taking them back from it.

use super::{
    reference::Head,
    Bio,
    BioList,
    HeadRef,
    PathRef, //
};
use crate::{
    bindings,
    block::Status, //
};
use core::ptr;

impl Bio {
    /// Returns whether `path` belongs to the disk that the bio was submitted to.
    #[inline(always)]
    fn may_take(&self, path: &PathRef) -> bool {
        ptr::eq(self.disk(), &*path.head.0.disk)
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
        let fits = unsafe { bindings::bio_fits_disk(self.raw, disk) };
        if self.fields().opf & (uncommon | bindings::REQ_PREFLUSH) != 0 || !fits {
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
            self.clone_to::<Plain>(path)
        } else {
            Err(self)
        };
        if let Err(bio) = result {
            path.head.0.requeue(bio);
        }
    }

    /// Sends a clone of the bio along `path`. This may wait for memory.
    ///
    /// Either [`Requeue::clone_failed`](super::Requeue::clone_failed) or
    /// [`Requeue::clone_ended`](super::Requeue::clone_ended) follows.
    pub fn submit_clone(self, path: &PathRef) {
        let result = if self.may_take(path) {
            self.clone_to::<Watched>(path)
        } else {
            Err(self)
        };
        if let Err(bio) = result {
            let driver = path.head.0.driver.clone();
            driver.clone_failed(bio, Status::Transport);
        }
    }

    /// Submits a clone that carries this bio. Fails if there is no memory to clone its metadata.
    fn clone_to<E: EndIo>(mut self, path: &PathRef) -> Result<(), Self> {
        self.make_async();
        let (bdev, pool) = (path.disk.part0(), path.head.0.clones.get());
        // SAFETY: `path` keeps its disk and the pool. We own the bio, whose pages the clone shares,
        // and it ends only after the clone.
        let raw = unsafe { bindings::bio_alloc_clone(bdev, self.raw, bindings::GFP_NOIO, pool) };
        if raw.is_null() {
            return Err(self);
        }
        // INVARIANT: We own the new bio, and `path` keeps its disk until it is submitted below.
        let mut clone = Bio { raw };
        let fields = clone.fields_mut();
        *fields.private = self.into_raw().cast();
        *fields.end_io = Some(end_io::<E>);
        // SAFETY: We transfer the clone, which has what `end_io` expects. `path` keeps its disk
        // until the clone has failed or has entered the queue, for which deleting the disk waits.
        unsafe { bindings::submit_bio_now(clone.into_raw()) };
        Ok(())
    }

    /// Flushes the write cache behind `first` and behind each of `others`.
    ///
    /// The bio comes back through [`Requeue::requeue`](super::Requeue::requeue) if a path fails. It
    /// also does so if it has data to write, and is then no longer a [flush](Self::is_flush). A bio
    /// that is no flush fails.
    ///
    /// # Examples
    ///
    /// A head that takes every bio for a flush cannot be read from.
    ///
    /// ```
    /// # use examples::disk::{self, Link, Plain, Zero};
    /// # use kernel::sync::{atomic::{AtomicFlag, Relaxed}, Arc};
    /// # use kernel_ext::block::{multipath::*, DiskOperations, ReleaseGuard};
    /// # use kernel_ext::{device::RegisteredDevice, numa::Node, srcu::SrcuList};
    /// #[pin_data]
    /// struct Head {
    ///     #[pin]
    ///     paths: SrcuList<PathRef>,
    ///     has_requeued: AtomicFlag,
    /// }
    ///
    /// impl HeadOperations for Head {
    ///     type Driver = Zero;
    ///
    ///     fn submit_bio(this: &Arc<Self>, bio: Bio) {
    ///         if let Some(path) = this.paths.read().iter().next() {
    ///             bio.flush(path, core::iter::empty());
    ///         }
    ///     }
    /// }
    ///
    /// impl Requeue for Head {
    ///     fn requeue(self: Arc<Self>, _bio: Bio) {
    ///         self.has_requeued.store(true, Relaxed);
    ///     }
    /// }
    /// # impl DiskOperations for Head {
    /// #     type Queue = ();
    /// #     const GEOMETRY: (u8, u8) = (64, 32);
    /// # }
    /// # let _release = ReleaseGuard::new()?;
    /// # let has_requeued = AtomicFlag::new(false);
    /// # let head = try_pin_init!(Head { paths <- SrcuList::new(), has_requeued });
    /// # let head = Arc::pin_init(head, GFP_KERNEL)?;
    /// # let config = HeadConfig { disk: disk::config(), can_poll: false };
    /// # let mut disk = HeadDisk::new(fmt!("head"), &config, Node::ANY, head.clone(), &[])?;
    /// # disk.add(&RegisteredDevice::faux(c"head")?)?;
    /// # let data = Plain { link: Link::Up, head: Some(disk.head_ref().clone()) };
    /// # let path = disk::add(c"path", &config.disk, data)?;
    ///
    /// head.paths.push(path.path_ref().ok_or(EINVAL)?)?;
    /// examples::sh(c"! dd if=/dev/head iflag=direct count=1 2>&1")?;
    /// assert!(!head.has_requeued.load(Relaxed));
    /// head.paths.remove(|_| true);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn flush<'a>(mut self, first: &'a PathRef, others: impl Iterator<Item = &'a PathRef>) {
        let head = &first.head.0;
        if !self.may_take(first) || !self.is_flush() {
            return;
        }
        if !self.may_block() {
            return head.requeue(self);
        }
        self.make_async();
        let origin = self.into_raw();
        // SAFETY: `head` keeps its disk and its pool, and we own `origin`. The allocation waits for
        // the pool, and so does not fail.
        let raw =
            unsafe { bindings::bio_alloc_flush(head.disk.as_raw(), origin, head.clones.get()) };
        // This bio is never submitted. It only counts the flushes that are chained to it.
        // INVARIANT: We own the new bio, and the submitter of `origin` keeps its disk.
        let mut parent = Bio { raw };
        let fields = parent.fields_mut();
        *fields.private = origin.cast();
        *fields.end_io = Some(end_io::<Flush>);

        let others = others.filter(|path| ptr::eq(&*path.head.0, &**head));
        for PathRef { disk, .. } in Iterator::chain(core::iter::once(first), others) {
            let pool = disk.split_pool();
            // SAFETY: The path keeps its disk and so the pool. An empty bio is never split, so it
            // does not wait for that pool while it holds a part of it. `origin` lasts as long as
            // `parent`.
            let bio = unsafe { bindings::bio_alloc_flush(disk.as_raw(), origin, pool) };
            // SAFETY: We own both bios, and the new one has no `bi_end_io` yet.
            unsafe { bindings::bio_chain(bio, parent.raw) };
            // SAFETY: We transfer the flush. The path keeps its disk until the flush has failed or
            // has entered the queue, for which deleting the disk then waits.
            unsafe { bindings::submit_bio_now(bio) };
        }
        // If this calls `end_io`, then `first` keeps the head.
        parent.end(bindings::BLK_STS_OK);
    }
}

/// What becomes of a bio when the clone that has carried it ends with `status`.
trait EndIo {
    fn end(head: &Head, bio: Bio, status: bindings::blk_status_t);
}

/// The clone of [`Bio::submit`].
struct Plain;

impl EndIo for Plain {
    fn end(head: &Head, bio: Bio, status: bindings::blk_status_t) {
        match status {
            bindings::BLK_STS_TRANSPORT => head.requeue(bio),
            _ => bio.end(status),
        }
    }
}

/// The clone of [`Bio::submit_clone`].
struct Watched;

impl EndIo for Watched {
    fn end(head: &Head, bio: Bio, status: bindings::blk_status_t) {
        let driver = head.driver.clone();
        match status {
            bindings::BLK_STS_TRANSPORT => driver.clone_failed(bio, Status::Transport),
            bindings::BLK_STS_IOERR => driver.clone_failed(bio, Status::IoError),
            _ => {
                driver.clone_ended();
                bio.end(status);
            }
        }
    }
}

/// The parent of the flushes of [`Bio::flush`].
struct Flush;

impl EndIo for Flush {
    fn end(head: &Head, mut bio: Bio, status: bindings::blk_status_t) {
        if status == bindings::BLK_STS_OK && bio.sectors() != 0 {
            *bio.fields_mut().opf &= !bindings::REQ_PREFLUSH;
            return head.requeue(bio);
        }
        Plain::end(head, bio, status);
    }
}

/// Frees a clone, and hands the bio that it has carried to `E`.
///
/// # Safety
///
/// This must be called as the `bi_end_io` of a bio from [`Head::clones`], whose `bi_private` is a
/// raw [`Bio`].
unsafe extern "C" fn end_io<E: EndIo>(raw: *mut bindings::bio) {
    // SAFETY: The clone has ended, and so has every bio that was chained to it. Nobody polls for
    // it, so nothing else accesses it until it is freed below.
    let clone = unsafe { &*raw };
    // SAFETY: The pool is the first field of a `Head`. A clone ends either in the call that submits
    // it, or before the deletion of its path returns. The path keeps the head in both cases.
    let head = unsafe { &*clone.bi_pool.cast::<Head>() };
    // SAFETY: The clone carries a raw `Bio` and ends once, so we take that back once.
    let mut bio = unsafe { Bio::from_raw(clone.bi_private.cast()) };
    let (op, status) = (clone.bi_opf & bindings::REQ_OP_MASK, clone.bi_status);
    if op == bindings::req_op_REQ_OP_ZONE_APPEND && status == bindings::BLK_STS_OK {
        bio.fields_mut().iter.bi_sector = clone.bi_iter.bi_sector;
    }
    // SAFETY: We own the clone, and do not use it again.
    unsafe { bindings::bio_put(raw) };
    E::end(head, bio, status);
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
    HeadRef(head): &HeadRef,
) -> Result<(), Status> {
    // SAFETY: The caller owns the request, so it is valid.
    if !unsafe { bindings::blk_rq_can_steal_bios(request) } {
        // SAFETY: The caller owns the request, and so may change its flags.
        unsafe { bindings::blk_rq_set_quiet(request) };
        return Err(Status::Transport);
    }
    let mut list = bindings::bio_list::default();
    // SAFETY: The caller owns the request, and the check above shows that nothing else tracks its
    // bios.
    unsafe { bindings::blk_steal_bios(&mut list, request) };
    // SAFETY: We own the stolen bios. They are for the path, which the request keeps alive until
    // the loop below has ended them or pointed them to the head.
    let mut bios = unsafe { BioList::from_raw(list) };
    while let Some(bio) = bios.pop() {
        let pool = bio.fields().pool;
        if pool == bio.disk().split_pool() || pool == head.clones.get() {
            bio.end(bindings::BLK_STS_TRANSPORT);
            continue;
        }
        // SAFETY: We own the bio. A path is hidden, so a bio from any other pool has come through
        // `Bio::submit`, which checked that it was submitted to this head. Its submitter keeps
        // that disk.
        unsafe { bindings::bio_set_dev(bio.raw, head.disk.part0()) };
        head.requeue(bio);
    }
    Ok(())
}
