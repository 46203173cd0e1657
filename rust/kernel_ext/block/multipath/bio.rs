// SPDX-License-Identifier: GPL-2.0

//! The bios of a head disk, as owned values.

use crate::{
    bindings,
    block::{
        disk::Disk,
        Status, //
    },
};
use core::{
    mem::{
        replace,
        ManuallyDrop, //
    },
    ptr, //
};
use kernel::ffi::c_void;

/// A bio that was submitted to a [`HeadDisk`](super::HeadDisk). Dropping it ends it with an I/O
/// error.
///
/// # Invariants
///
/// - This value is the only owner of `raw`, which has not ended and is in no list.
/// - The disk of its `bi_bdev` is alive. For a head disk, the submitter sees to that until the bio
///   has ended.
pub struct Bio {
    pub(super) raw: *mut bindings::bio,
}

// SAFETY: Any thread may submit or end a bio.
unsafe impl Send for Bio {}

/// A copy of the fields of a bio that only its owner changes.
pub(super) struct Fields {
    pub(super) opf: bindings::blk_opf_t,
    pub(super) iter: bindings::bvec_iter,
    pub(super) bdev: *mut bindings::block_device,
    pub(super) pool: *mut bindings::bio_set,
}

/// The fields of a bio that only its owner accesses.
///
/// The whole bio cannot be borrowed, because a poller may read it, and a bio that is chained to it
/// may write it.
pub(super) struct FieldsMut<'a> {
    pub(super) opf: &'a mut bindings::blk_opf_t,
    pub(super) iter: &'a mut bindings::bvec_iter,
    pub(super) private: &'a mut *mut c_void,
    pub(super) end_io: &'a mut bindings::bio_end_io_t,
    next: &'a mut *mut bindings::bio,
}

impl Bio {
    /// # Safety
    ///
    /// `raw` must meet the type invariants. The caller transfers its ownership to the result.
    #[inline(always)]
    pub(super) unsafe fn from_raw(raw: *mut bindings::bio) -> Self {
        Self { raw }
    }

    #[inline(always)]
    pub(super) fn into_raw(self) -> *mut bindings::bio {
        ManuallyDrop::new(self).raw
    }

    #[inline(always)]
    pub(super) fn fields(&self) -> Fields {
        // SAFETY: `self` owns the bio, so it is valid and nothing else changes these fields. The
        // pattern reads no others.
        unsafe {
            let bindings::bio {
                bi_opf: opf,
                bi_iter: iter,
                bi_bdev: bdev,
                bi_pool: pool,
                ..
            } = *self.raw;
            Fields {
                opf,
                iter,
                bdev,
                pool,
            }
        }
    }

    #[inline(always)]
    pub(super) fn fields_mut(&mut self) -> FieldsMut<'_> {
        // SAFETY: `self` owns the bio and is borrowed exclusively, so nothing else accesses these
        // fields. The pattern borrows no others.
        unsafe {
            let bindings::bio {
                bi_opf: ref mut opf,
                bi_iter: ref mut iter,
                bi_private: ref mut private,
                bi_end_io: ref mut end_io,
                bi_next: ref mut next,
                ..
            } = *self.raw;
            FieldsMut {
                opf,
                iter,
                private,
                end_io,
                next,
            }
        }
    }

    /// Returns the disk that the bio is for.
    #[inline(always)]
    pub(super) fn disk(&self) -> &Disk {
        // SAFETY: By the type invariants the disk is alive while `self` is borrowed.
        unsafe { Disk::of_bdev(self.fields().bdev) }
    }

    /// Returns the length in sectors.
    #[inline(always)]
    pub fn sectors(&self) -> u32 {
        self.fields().iter.bi_size >> bindings::SECTOR_SHIFT
    }

    /// Returns whether the operation is anything but a read.
    #[inline(always)]
    pub fn changes_media(&self) -> bool {
        self.fields().opf & bindings::REQ_OP_MASK != bindings::req_op_REQ_OP_READ
    }

    /// Returns whether the write cache must be flushed first (`REQ_PREFLUSH`).
    #[inline(always)]
    pub fn is_flush(&self) -> bool {
        self.fields().opf & bindings::REQ_PREFLUSH != 0
    }

    /// Returns whether the submitter may be made to wait, which `REQ_NOWAIT` forbids.
    pub fn may_block(&self) -> bool {
        self.fields().opf & bindings::REQ_NOWAIT == 0
    }

    /// Lets the bio outlast the call that submitted it.
    pub(super) fn make_async(&mut self) {
        // SAFETY: `self` owns the bio, so it is valid.
        unsafe { bindings::bio_make_async(self.raw) }
    }

    /// Submits the bio to its head disk again.
    pub fn resubmit(self) {
        // SAFETY: We own the bio, which is in no list, and transfer it to the block layer.
        unsafe { bindings::submit_bio_noacct(self.into_raw()) }
    }

    /// Ends the bio with `status`. Success does not replace the error of a bio that is chained to
    /// it.
    pub(super) fn end(self, status: bindings::blk_status_t) {
        let raw = self.into_raw();
        if status != bindings::BLK_STS_OK {
            // SAFETY: We own the bio, so it is valid. A chained bio may store its own error here,
            // and the block layer accepts either.
            unsafe { (*raw).bi_status = status };
        }
        // SAFETY: We own the bio, and do not use it again.
        unsafe { bindings::bio_endio(raw) }
    }
}

impl Drop for Bio {
    fn drop(&mut self) {
        // INVARIANT: The new value takes the bio over from `self`, which is not used again.
        Self { raw: self.raw }.end(Status::IoError.as_raw());
    }
}

/// A queue of bios, which needs no memory of its own. Dropping it drops them.
///
/// # Invariants
///
/// The list owns `len` bios from `first` to `last`, which are linked through `bi_next` and
/// otherwise meet the invariants of [`Bio`]. Both pointers are null if there are none.
pub struct BioList {
    first: *mut bindings::bio,
    last: *mut bindings::bio,
    len: usize,
}

// SAFETY: The list owns its bios, and a `Bio` is `Send`.
unsafe impl Send for BioList {}

impl Default for BioList {
    fn default() -> Self {
        // INVARIANT: The list is empty.
        Self {
            first: ptr::null_mut(),
            last: ptr::null_mut(),
            len: 0,
        }
    }
}

impl BioList {
    /// # Safety
    ///
    /// The caller transfers the bios of `raw`. Apart from being in that list, they must meet the
    /// invariants of [`Bio`].
    pub(super) unsafe fn from_raw(raw: bindings::bio_list) -> Self {
        // INVARIANT: A `bio_list` is linked in the same way, and its length is counted below.
        let mut this = Self {
            first: raw.head,
            last: raw.tail,
            len: 0,
        };
        this.len = this.sectors().fold(0, |len, _| len.wrapping_add(1));
        this
    }

    /// Returns the number of bios.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the first sector of each bio.
    pub fn sectors(&self) -> impl Iterator<Item = u64> + '_ {
        let mut next = self.first;
        core::iter::from_fn(move || {
            let bio = ptr::NonNull::new(next)?.as_ptr();
            // SAFETY: This is one of the list's bios, which it keeps unchanged while it is
            // borrowed. The pattern reads only two fields.
            unsafe {
                let bindings::bio {
                    bi_next, bi_iter, ..
                } = *bio;
                next = bi_next;
                Some(bi_iter.bi_sector)
            }
        })
    }

    /// Adds `bio` at the end. It can no longer be polled for, and no longer fails with `EAGAIN`.
    pub fn push(&mut self, mut bio: Bio) {
        bio.make_async();
        let bio = bio.into_raw();
        // INVARIANT: The list takes one more bio, whose link is null since it was in no list.
        match replace(&mut self.last, bio) {
            last if last.is_null() => self.first = bio,
            // SAFETY: `last` is one of the list's bios, and the list is borrowed exclusively.
            last => unsafe { (*last).bi_next = bio },
        }
        self.len = self.len.wrapping_add(1);
    }

    /// Sorts the bios by sector. Those with the same sector keep their order.
    pub fn sort(&mut self) {
        if self.len < 2 {
            return;
        }
        let (mut front, mut back) = (Self::default(), core::mem::take(self));
        while front.len < back.len {
            front.extend(back.pop());
        }
        front.sort();
        back.sort();
        while !front.is_empty() || !back.is_empty() {
            let first = |list: &Self| (list.is_empty(), list.sectors().next());
            let is_front_next = first(&front) <= first(&back);
            self.extend(if is_front_next {
                front.pop()
            } else {
                back.pop()
            });
        }
    }

    /// Removes the first bio.
    pub fn pop(&mut self) -> Option<Bio> {
        if self.first.is_null() {
            return None;
        }
        // INVARIANT: The list gives up its first bio, and unlinks it.
        let mut bio = Bio { raw: self.first };
        self.first = replace(bio.fields_mut().next, ptr::null_mut());
        if self.first.is_null() {
            self.last = ptr::null_mut();
        }
        self.len = self.len.wrapping_sub(1);
        Some(bio)
    }
}

impl Extend<Bio> for BioList {
    fn extend<I: IntoIterator<Item = Bio>>(&mut self, bios: I) {
        bios.into_iter().for_each(|bio| self.push(bio));
    }
}

impl Drop for BioList {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
