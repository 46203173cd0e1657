// SPDX-License-Identifier: GPL-2.0

//! The bios of a head disk and of its paths.
//!
//! Each is freed when it ends, so that any later use is found. None is split or merged.

use super::{constant_functions, gendisk::Disk};
use crate::bindings::{self, bio, blk_status_t, block_device};
use kernel::{prelude::*, types::Opaque};
use smp::Atomic;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::{cell::Cell, ptr};

/// The length of each write.
pub(crate) const SECTORS: u64 = 8;

/// A bio from [`Bio::alloc`], which the user of this value owns or keeps from ending.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Bio(pub(super) *mut bio);

impl Bio {
    fn alloc(mut fields: bio) -> Self {
        fields.__bi_remaining.counter = 1;
        Self(KBox::into_raw(KBox::new(Opaque::new(fields), GFP_KERNEL).unwrap()).cast())
    }

    fn field<'a, T>(self, offset: usize) -> &'a T {
        // SAFETY: The bio is valid, and the callers give a field's offset and an equivalent type.
        unsafe { &*self.0.byte_add(offset).cast() }
    }

    fn remaining<'a>(self) -> &'a Atomic<u32> {
        self.field(std::mem::offset_of!(bio, __bi_remaining))
    }

    /// Only the owner of the bio may call this.
    pub(super) fn get<'a>(self) -> &'a mut bio {
        // SAFETY: The bio is valid, and loom reports any race on a field.
        unsafe { &mut *self.0 }
    }

    pub(super) fn end(self, status: blk_status_t) {
        if status != bindings::BLK_STS_OK {
            self.get().bi_status = status;
        }
        bio_endio(self);
    }
}

/// A write or a flush, as its submitter sees it.
#[derive(Default)]
pub(crate) struct Write(Cell<Option<bool>>);

// SAFETY: Only the thread that ends the bio writes to it. Loom reports any race with that.
unsafe impl Sync for Write {}

impl Write {
    /// Submits a write at `sector`, or a flush for `None`. `self` must outlive the bio.
    pub(crate) fn submit(&self, head: &Disk, sector: Option<u64>) {
        let flush = bindings::REQ_PREFLUSH * u32::from(sector.is_none());
        submit_bio_noacct(Bio::alloc(bio {
            bi_bdev: head.part0(),
            bi_opf: bindings::req_op_REQ_OP_WRITE | flush,
            bi_iter: bindings::bvec_iter {
                bi_sector: sector.unwrap_or(0),
                bi_size: sector.map_or(0, |_| SECTORS as u32 * 512),
                ..Default::default()
            },
            bi_end_io: Some(Self::end),
            bi_private: ptr::from_ref(self).cast_mut().cast(),
            ..Default::default()
        }));
    }

    extern "C" fn end(bio: *mut bio) {
        let bio = Bio(bio);
        // SAFETY: `submit` has stored a `Write` that outlives the bio.
        let this: &Self = unsafe { &*bio.get().bi_private.cast() };
        let has_succeeded = bio.get().bi_status == bindings::BLK_STS_OK;
        assert_eq!(
            this.0.replace(Some(has_succeeded)),
            None,
            "a bio ends twice"
        );
        bio_put(bio);
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        self.0.get().expect("a bio is stranded")
    }
}

#[no_mangle]
extern "C" fn bio_put(bio: Bio) {
    // SAFETY: The caller gives up a bio from `Bio::alloc`.
    unsafe { smp::free(bio.0.cast()) }
}

#[no_mangle]
extern "C" fn bio_endio(bio: Bio) {
    if bio.remaining().update(AcqRel, &|count| count - 1) == 1 {
        // SAFETY: The bio has ended, and so has each that was chained to it.
        unsafe { bio.get().bi_end_io.unwrap()(bio.0) };
    }
}

#[no_mangle]
extern "C" fn bio_chain(child: Bio, parent: Bio) {
    extern "C" fn end_child(child: *mut bio) {
        let child = Bio(child);
        let (parent, status) = (Bio(child.get().bi_private.cast()), child.get().bi_status);
        bio_put(child);
        parent.end(status);
    }
    parent.remaining().update(Relaxed, &|count| count + 1);
    child.get().bi_private = parent.0.cast();
    child.get().bi_end_io = Some(end_child);
}

#[no_mangle]
extern "C" fn bio_alloc_clone(
    bi_bdev: *mut block_device,
    origin: Bio,
    _flags: u32,
    bi_pool: *mut bindings::bio_set,
) -> Bio {
    Bio::alloc(bio {
        bi_bdev,
        bi_pool,
        bi_opf: origin.get().bi_opf,
        bi_iter: origin.get().bi_iter,
        ..Default::default()
    })
}

#[export_name = "kernel_ext_bio_alloc_flush"]
extern "C" fn alloc_flush(disk: &Disk, _origin: Bio, bi_pool: *mut bindings::bio_set) -> Bio {
    Bio::alloc(bio {
        bi_bdev: disk.part0(),
        bi_pool,
        bi_opf: bindings::req_op_REQ_OP_FLUSH,
        ..Default::default()
    })
}

#[export_name = "kernel_ext_bio_set_dev"]
extern "C" fn set_dev(bio: Bio, bdev: *mut block_device) {
    bio.get().bi_bdev = bdev;
}

#[export_name = "kernel_ext_bio_remap"]
extern "C" fn remap(bio: Bio, _head: &Disk, path: &Disk) {
    set_dev(bio, path.part0());
}

#[export_name = "kernel_ext_bio_split_for_head"]
extern "C" fn split(bio: Bio) -> Bio {
    bio
}

/// As in the kernel, a disk that has been deleted fails the bio.
#[no_mangle]
extern "C" fn submit_bio_noacct(bio: Bio) {
    assert!(bio.get().bi_next.is_null(), "the bio is in a list");
    let disk = Disk::of(bio.get().bi_bdev);
    let is_taken = match disk.queue() {
        Some(queue) => queue.insert(bio),
        None => disk.submit(bio.0),
    };
    if !is_taken {
        bio.end(bindings::BLK_STS_IOERR);
    }
}

#[export_name = "kernel_ext_submit_bio_now"]
extern "C" fn submit_now(bio: Bio) {
    submit_bio_noacct(bio);
}

#[export_name = "kernel_ext_blk_rq_can_steal_bios"]
extern "C" fn can_steal_bios(request: &bindings::request) -> bool {
    request.cmd_flags != bindings::req_op_REQ_OP_FLUSH
}

#[no_mangle]
extern "C" fn blk_steal_bios(list: &mut bindings::bio_list, request: &mut bindings::request) {
    let bio = std::mem::replace(&mut request.bio, ptr::null_mut());
    (list.head, list.tail) = (bio, bio);
}

constant_functions! {
    "bioset_init" "bioset_exit" "kernel_ext_bio_make_async" "kernel_ext_blk_rq_set_quiet" => 0;
    "kernel_ext_bio_fits_disk" => 1;
}
