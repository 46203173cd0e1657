// SPDX-License-Identifier: GPL-2.0

//! Having an IOMMU link the vectors of a request into one range of bus addresses.

use super::{
    Mapper,
    Piece,
    Undo,
    Vectors, //
};
use crate::{
    bindings,
    dma::Segment, //
};

/// Returns the next run of neighbours, which starts with `ahead`, and leaves there what follows it.
///
/// Neighbours may meet inside a page, where the IOMMU could not join them.
#[inline(always)]
fn next_run(ahead: &mut Option<Piece>, vectors: &mut Vectors) -> Option<Piece> {
    let mut run = (*ahead)?;
    loop {
        *ahead = vectors.next();
        // A piece is part of memory and of one request, so the sum does not wrap.
        match *ahead {
            Some(next) if run.is_followed_by(next) => {
                run.len = run.len.wrapping_add(next.len);
            }
            _ => return Some(run),
        }
    }
}

/// Maps the whole buffer as one segment. If that cannot be done, nothing is left mapped.
///
/// # Safety
///
/// The caller must own `request`, which must have data, in ordinary memory. `undo` must be its own
/// and empty, and `mapper` must be the one that will release it.
#[inline]
pub(super) unsafe fn map(
    undo: &mut Undo,
    mapper: &Mapper,
    request: *mut bindings::request,
) -> Option<Segment> {
    let (dev, mut state) = (mapper.dev, bindings::dma_iova_state::default());
    // SAFETY: The request is owned and the device is bound. The runs are the request's memory, and
    // are as long together as the range that is allocated for them. Without a gap, they meet where
    // the IOMMU's pages do.
    unsafe {
        if bindings::req_phys_gap_mask(request) & bindings::dma_get_merge_boundary(dev) != 0 {
            return None;
        }
        let (len, direction) = ((*request).__data_len, bindings::rq_dma_dir(request));
        let mut vectors = Vectors::new(request);
        let mut ahead = vectors.next();
        if !bindings::dma_iova_try_alloc(dev, &mut state, ahead?.phys, len as usize) {
            return None;
        }

        let mut linked: usize = 0;
        while let Some(Piece { phys, len }) = next_run(&mut ahead, &mut vectors) {
            let len = len as usize;
            if bindings::dma_iova_link(dev, &mut state, phys, linked, len, direction, 0) != 0 {
                break;
            }
            linked = linked.wrapping_add(len);
        }
        if linked != len as usize || bindings::dma_iova_sync(dev, &mut state, 0, linked) != 0 {
            bindings::dma_iova_destroy(dev, &mut state, linked, direction, 0);
            return None;
        }
        undo.record_range(state, len, false);
        let address = crate::dma::widen(state.addr);
        Some(Segment { address, len })
    }
}
