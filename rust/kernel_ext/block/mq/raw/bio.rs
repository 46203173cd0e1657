// SPDX-License-Identifier: GPL-2.0

//! References to the bios of a request, and to their buffers.

use super::Bvecs;
use crate::{
    bindings,
    block::mq::Extent,
    compat::bi_offset, //
};
use core::{
    marker::PhantomData,
    ptr::NonNull, //
};

/// An iterator over the bios of a request.
///
/// # Invariants
///
/// The pointer is null, or is to a bio of a request that the driver has throughout `'a`.
#[derive(Clone, Copy)]
pub(in crate::block::mq) struct Bios<'a>(*mut bindings::bio, PhantomData<&'a ()>);

impl Bios<'_> {
    /// # Safety
    ///
    /// `first` must meet the type invariant.
    #[inline(always)]
    pub(super) unsafe fn from_raw(first: *mut bindings::bio) -> Self {
        // INVARIANT: The caller keeps the request.
        Self(first, PhantomData)
    }
}

impl<'a> Iterator for Bios<'a> {
    type Item = BioRef<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<BioRef<'a>> {
        // INVARIANT: By the invariant of `Bios`, the bio belongs to such a request.
        let bio = BioRef(NonNull::new(self.0)?.as_ptr(), PhantomData);
        *self = bio.rest();
        Some(bio)
    }
}

/// # Invariants
///
/// The bio belongs to a request that the driver has throughout `'a`. Only its status and its
/// counts can change meanwhile.
#[derive(Clone, Copy)]
pub(in crate::block::mq) struct BioRef<'a>(*mut bindings::bio, PhantomData<&'a ()>);

impl<'a> BioRef<'a> {
    pub(in crate::block::mq) fn as_raw(self) -> *mut bindings::bio {
        self.0
    }

    /// Returns the bios that follow this one.
    #[inline(always)]
    fn rest(self) -> Bios<'a> {
        // INVARIANT: The next bio belongs to the same request.
        // SAFETY: By the type invariant the bio is valid, and the request's list does not change.
        Bios(unsafe { (*self.0).bi_next }, PhantomData)
    }

    #[inline(always)]
    fn iter(self) -> bindings::bvec_iter {
        // SAFETY: By the type invariant the bio is valid, and its iterator does not change.
        unsafe { (*self.0).bi_iter }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn extent(self) -> Extent {
        let iter = self.iter();
        Extent {
            sector: iter.bi_sector,
            bytes: iter.bi_size,
        }
    }

    #[inline(always)]
    pub(in crate::block::mq) fn priority_class(self) -> i32 {
        // SAFETY: By the type invariant the bio is valid, and its priority does not change.
        i32::from(unsafe { (*self.0).bi_ioprio }) >> bindings::IOPRIO_CLASS_SHIFT
    }

    #[inline(always)]
    pub(in crate::block::mq) fn write_stream(self) -> u8 {
        // SAFETY: By the type invariant the bio is valid, and its stream does not change.
        unsafe { (*self.0).bi_write_stream }
    }

    /// Returns the `BIP_*` flags of the metadata, and its application tag.
    #[inline(always)]
    pub(in crate::block::mq) fn integrity_checks(self) -> (u16, u16) {
        let mut tag = 0;
        // SAFETY: By the type invariant the bio and its integrity payload are valid.
        let flags = unsafe { bindings::bio_integrity_checks(self.0, &mut tag) };
        (flags, tag)
    }

    /// # Safety
    ///
    /// The bio must have data.
    #[inline(always)]
    unsafe fn data(self) -> Bvecs<'a> {
        // SAFETY: By the type invariant the bio is valid, and its vectors do not change.
        let (vectors, iter) = (unsafe { (*self.0).bi_io_vec }, self.iter());
        let first = vectors.wrapping_add(iter.bi_idx as usize);
        // SAFETY: The bio has data, so its iterator points into its vectors. Unlike `bi_vcnt`, that
        // holds for a cloned bio too. By the type invariant the vectors outlive `'a`.
        unsafe { Bvecs::new(first, bi_offset(&iter), iter.bi_size) }
    }

    /// Returns the bio's metadata, if it has any.
    pub(in crate::block::mq) fn metadata(self) -> Option<Bvecs<'a>> {
        // This stays empty if the bio has no metadata.
        let mut iter = bindings::bvec_iter::default();
        // SAFETY: By the type invariant the bio and its integrity payload are valid.
        let vectors = unsafe { bindings::bio_integrity_vectors(self.0, &mut iter) };
        let first = vectors.wrapping_add(iter.bi_idx as usize);
        // SAFETY: An iterator that is not empty points into the payload's vectors, which by the
        // type invariant outlive `'a`.
        (iter.bi_size != 0).then(|| unsafe { Bvecs::new(first, bi_offset(&iter), iter.bi_size) })
    }
}

/// An iterator over a buffer, bio by bio.
///
/// # Invariants
///
/// `bios` are those of a request that has data.
#[derive(Clone, Copy)]
pub(in crate::block::mq) struct Buffers<'a> {
    bios: Bios<'a>,
}

impl<'a> Buffers<'a> {
    /// The rest of a buffer that has no bios.
    pub(in crate::block::mq) const EMPTY: Self = Self {
        bios: Bios(core::ptr::null_mut(), PhantomData),
    };

    /// Returns the data of a request's first bio, and that of the others.
    ///
    /// # Safety
    ///
    /// `bios` must be all bios of a request that has data.
    #[inline(always)]
    pub(super) unsafe fn split_first(bios: Bios<'a>) -> (Bvecs<'a>, Self) {
        // INVARIANT: A request that has data has a bio.
        let first = BioRef(bios.0, PhantomData);
        let bios = first.rest();
        // INVARIANT: The caller's request has data.
        // SAFETY: The first bio of such a request has data, because blk-mq drops finished bios.
        (unsafe { first.data() }, Self { bios })
    }
}

impl<'a> Iterator for Buffers<'a> {
    type Item = Bvecs<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Bvecs<'a>> {
        loop {
            let bio = self.bios.next()?;
            if bio.extent().bytes != 0 {
                // SAFETY: By the type invariant the bio's request has data, so the bio's bytes are.
                return Some(unsafe { bio.data() });
            }
        }
    }
}
