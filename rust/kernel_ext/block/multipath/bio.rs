// SPDX-License-Identifier: GPL-2.0

//! The bios of a head disk, as owned values.

use crate::{
    bindings,
    block::Status, //
};
use core::{
    mem::ManuallyDrop,
    ptr, //
};

/// A bio that was submitted to a [`HeadDisk`](super::HeadDisk). Dropping it ends it with an I/O
/// error.
///
/// # Invariants
///
/// - This value is the only owner of `raw`, which has not ended and is in no list.
/// - Its `bi_bdev` belongs to a head disk, which its submitter keeps until the bio has ended.
pub struct Bio {
    raw: *mut bindings::bio,
}

// SAFETY: Any thread may submit or end a bio.
unsafe impl Send for Bio {}

impl Bio {
    /// # Safety
    ///
    /// `raw` must meet the type invariants. The caller transfers its ownership to the result.
    #[inline(always)]
    pub(super) unsafe fn from_raw(raw: *mut bindings::bio) -> Self {
        Self { raw }
    }

    #[inline(always)]
    pub(super) fn as_raw(&self) -> *mut bindings::bio {
        self.raw
    }

    #[inline(always)]
    pub(super) fn into_raw(self) -> *mut bindings::bio {
        ManuallyDrop::new(self).raw
    }

    /// Returns the operation and the flags.
    #[inline(always)]
    pub(super) fn opf(&self) -> bindings::blk_opf_t {
        // SAFETY: `self` owns the bio, so it is valid and nothing else changes it.
        unsafe { (*self.raw).bi_opf }
    }

    /// Returns the length in sectors.
    #[inline(always)]
    pub fn sectors(&self) -> u32 {
        // SAFETY: `self` owns the bio, so it is valid and nothing else changes it.
        unsafe { (*self.raw).bi_iter.bi_size >> bindings::SECTOR_SHIFT }
    }

    /// Returns whether the operation is anything but a read.
    #[inline(always)]
    pub fn changes_media(&self) -> bool {
        self.opf() & bindings::REQ_OP_MASK != bindings::req_op_REQ_OP_READ
    }

    /// Returns whether the write cache must be flushed first (`REQ_PREFLUSH`).
    #[inline(always)]
    pub fn is_flush(&self) -> bool {
        self.opf() & bindings::REQ_PREFLUSH != 0
    }

    /// Returns whether the submitter may be made to wait, which `REQ_NOWAIT` forbids.
    pub fn may_block(&self) -> bool {
        self.opf() & bindings::REQ_NOWAIT == 0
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

    pub(super) fn end(self, status: bindings::blk_status_t) {
        // SAFETY: We own the bio, and do not use it again.
        unsafe { end(self.into_raw(), status) }
    }
}

impl Drop for Bio {
    fn drop(&mut self) {
        // SAFETY: `self` owns the bio, and is being dropped.
        unsafe { end(self.raw, Status::IoError.as_raw()) }
    }
}

/// Ends `bio` with `status`. Success does not replace the error of a bio that is chained to it.
///
/// # Safety
///
/// The caller must own the bio, and must not use it again.
pub(super) unsafe fn end(bio: *mut bindings::bio, status: bindings::blk_status_t) {
    if status != bindings::BLK_STS_OK {
        // SAFETY: The caller owns the bio.
        unsafe { (*bio).bi_status = status };
    }
    // SAFETY: The caller owns the bio and gives it up.
    unsafe { bindings::bio_endio(bio) }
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
    /// Returns the number of bios.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn raw_bios(&self) -> impl Iterator<Item = *mut bindings::bio> + '_ {
        let valid = |bio: *mut bindings::bio| (!bio.is_null()).then_some(bio);
        // SAFETY: Each item is one of the list's bios, which it keeps while it is borrowed.
        let next = move |&bio: &*mut bindings::bio| valid(unsafe { (*bio).bi_next });
        core::iter::successors(valid(self.first), next)
    }

    /// Returns the first sector of each bio.
    pub fn sectors(&self) -> impl Iterator<Item = u64> + '_ {
        // SAFETY: Each item is one of the list's bios, which it keeps while it is borrowed.
        let sector = |bio: *mut bindings::bio| unsafe { (*bio).bi_iter.bi_sector };
        self.raw_bios().map(sector)
    }

    /// Adds `bio` at the end. It can no longer be polled for, and no longer fails with `EAGAIN`.
    pub fn push(&mut self, mut bio: Bio) {
        bio.make_async();
        let bio = bio.into_raw();
        // INVARIANT: The list takes one more bio, whose link is null since it was in no list.
        match core::mem::replace(&mut self.last, bio) {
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
        let bio = self.raw_bios().next()?;
        // SAFETY: The bio is the list's, and the list is borrowed exclusively.
        self.first = core::mem::replace(unsafe { &mut (*bio).bi_next }, ptr::null_mut());
        // INVARIANT: The list has given up its first bio.
        if self.first.is_null() {
            self.last = ptr::null_mut();
        }
        self.len = self.len.wrapping_sub(1);
        // SAFETY: The bio has been unlinked, so by the type invariants it is fit to be a `Bio`.
        Some(unsafe { Bio::from_raw(bio) })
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
