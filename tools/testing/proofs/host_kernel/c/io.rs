// SPDX-License-Identifier: GPL-2.0

//! A read as its submitter sees it: a bio, a buffer, and how it has ended.
//!
//! A physical address is the address in this process.

use super::{constant_functions, dma};
use crate::{bindings, drive};
use kernel::{alloc::flags::GFP_KERNEL, alloc::KBox, page::PAGE_SIZE, types::Opaque};
use std::{cell::Cell, ops::Range, ptr, slice};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Outcome {
    /// It has succeeded, and the drive has filled its buffer.
    Filled,
    /// It has succeeded, but the drive has not filled its buffer.
    Unfilled,
    Failed,
    /// The driver has not taken it, for want of a tag or of a queue.
    Refused,
}

#[repr(C)]
pub(crate) struct Io {
    /// This comes first, so that a pointer to it is one to the whole.
    bio: Opaque<bindings::bio>,
    buffer: *mut u8,
    data: Vec<bindings::bio_vec>,
    metadata: Vec<bindings::bio_vec>,
    outcome: Cell<Option<Outcome>>,
}

// SAFETY: Only the thread that ends the read writes to it. Loom reports any race with that.
unsafe impl Sync for Io {}

/// Returns the physical addresses of a vector, given an array of all pages that starts at zero.
pub(super) fn phys(vector: &bindings::bio_vec) -> Range<usize> {
    let page = vector.bv_page.addr() / bindings::STRUCT_PAGE_SIZE * PAGE_SIZE;
    let start = page + vector.bv_offset as usize;
    start..start + vector.bv_len as usize
}

fn iterator(vectors: &[bindings::bio_vec]) -> bindings::bvec_iter {
    bindings::bvec_iter {
        bi_size: vectors.iter().map(|vector| vector.bv_len).sum(),
        ..Default::default()
    }
}

impl Io {
    /// Creates a read into these offsets and lengths of a buffer that starts a page.
    pub(crate) fn new(data: &[(usize, u32)], metadata: &[(usize, u32)]) -> KBox<Self> {
        let ends = (data.iter().chain(metadata)).map(|&(offset, len)| offset + len as usize);
        let buffer = smp::alloc(ends.max().unwrap(), PAGE_SIZE);
        let vector = |&(offset, len): &(usize, u32)| bindings::bio_vec {
            bv_page: ptr::without_provenance_mut(
                (buffer.addr() + offset) / PAGE_SIZE * bindings::STRUCT_PAGE_SIZE,
            ),
            bv_offset: (offset % PAGE_SIZE) as u32,
            bv_len: len,
        };
        let data: Vec<_> = data.iter().map(vector).collect();
        let bio = bindings::bio {
            bi_io_vec: data.as_ptr().cast_mut(),
            bi_iter: iterator(&data),
            ..Default::default()
        };
        let this = Self {
            bio: Opaque::new(bio),
            buffer,
            data,
            metadata: metadata.iter().map(vector).collect(),
            outcome: Cell::new(None),
        };
        KBox::new(this, GFP_KERNEL).unwrap()
    }

    pub(super) fn data(&self) -> &[bindings::bio_vec] {
        &self.data
    }

    pub(super) fn len(&self) -> u32 {
        iterator(&self.data).bi_size
    }

    pub(super) fn has_metadata(&self) -> bool {
        !self.metadata.is_empty()
    }

    /// Returns the address bits that are set where the data has a gap.
    pub(super) fn gap_mask(&self) -> usize {
        let edges = (self.data.windows(2)).map(|pair| (phys(&pair[0]).end, phys(&pair[1]).start));
        let gaps = edges.filter(|(end, start)| end != start);
        gaps.fold(0, |mask, (end, start)| mask | end | start)
    }

    /// Ends the read, and looks at the buffer as its owner would.
    pub(super) fn end(&self, has_succeeded: bool) {
        let mut is_filled = true;
        for range in self.data.iter().chain(&self.metadata).map(phys) {
            assert!(!dma::is_mapped(&range), "a read ends while it is mapped");
            // SAFETY: The range is in the buffer, which the drive no longer uses.
            let bytes =
                unsafe { slice::from_raw_parts(self.buffer.with_addr(range.start), range.len()) };
            // Loom sees the copy, but would not see the comparison.
            let copy = bytes.to_vec();
            is_filled &= copy == vec![drive::DATA; range.len()];
        }
        self.set_outcome(match (has_succeeded, is_filled) {
            (true, true) => Outcome::Filled,
            (true, false) => Outcome::Unfilled,
            (false, _) => Outcome::Failed,
        });
    }

    pub(super) fn set_outcome(&self, outcome: Outcome) {
        assert_eq!(
            self.outcome.replace(Some(outcome)),
            None,
            "a read ends twice"
        );
    }

    pub(crate) fn outcome(&self) -> Outcome {
        self.outcome.get().expect("a read never ends")
    }
}

impl Drop for Io {
    fn drop(&mut self) {
        // SAFETY: This value owns the buffer.
        unsafe { smp::free(self.buffer) }
    }
}

#[export_name = "kernel_ext_bio_integrity_vectors"]
extern "C" fn integrity_vectors(
    io: &Io,
    iter: &mut bindings::bvec_iter,
) -> *const bindings::bio_vec {
    *iter = iterator(&io.metadata);
    io.metadata.as_ptr()
}

constant_functions! {
    "kernel_ext_page_array" => 0;
}
