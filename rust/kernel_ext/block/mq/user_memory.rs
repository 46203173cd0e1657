// SPDX-License-Identifier: GPL-2.0

//! The memory that a user names for a command.
//!
//! It is pinned before the command gets a tag, and unpinned after the tag has been freed. The user
//! decides how long a page fault takes, so none may happen while a request exists.
//!
//! C header: [`include/linux/uio.h`](srctree/include/linux/uio.h)

use super::{
    Operations,
    RequestQueue, //
};
use crate::{
    bindings,
    user, //
};
use core::{
    alloc::Layout,
    marker::PhantomData,
    mem::MaybeUninit,
    num::NonZeroU32,
    ptr, //
};
use kernel::{
    alloc::{
        Allocator,
        NumaNode,
        Vec, //
    },
    error::to_result,
    page::PAGE_SIZE,
    prelude::*,
    types::ScopeGuard,
};

/// How much of a [`UserBuffer`] the device is going to transfer. It is given no more than that.
#[derive(Clone, Copy)]
pub enum Transfer {
    /// All of it, as far as anyone knows.
    Whole,
    /// So many bytes, which the buffer must have.
    First(u32),
    /// So many bytes, which must be all that the buffer has.
    Exactly(u32),
}

/// Memory that a user names. Nothing about it is trusted.
#[derive(Clone, Copy)]
pub struct UserBuffer {
    /// Where it starts, or where its `iovec`s are.
    pub address: u64,
    /// Its length in bytes, or the number of its `iovec`s.
    pub len: u32,
    /// Whether it is given as `iovec`s.
    pub is_vectored: bool,
    /// What the command needs of it.
    pub transfer: Transfer,
}

/// Where a user has the metadata that goes with a [`UserBuffer`]. Nothing about it is trusted.
#[derive(Clone, Copy)]
pub struct UserMetadata {
    /// Where it starts.
    pub address: u64,
    /// Its length in bytes.
    pub len: NonZeroU32,
}

/// The buffers of a command from user space.
#[derive(Clone, Copy)]
pub struct UserBuffers {
    /// Whether data goes to the device.
    pub is_write: bool,
    /// The data, if there is any.
    pub data: Option<UserBuffer>,
    /// It is ignored without data, and is refused unless the disk has an integrity profile.
    pub metadata: Option<UserMetadata>,
    /// Whether the device must get a [`Bounce`], because it may read on to the end of a page.
    pub must_bounce: bool,
}

/// Shortens `iter` to what `transfer` needs, or refuses it if it does not fit that or `most` bytes.
#[inline(always)]
pub(super) fn trim(iter: &mut bindings::iov_iter, transfer: Transfer, most: usize) -> Result {
    // SAFETY: It only reads a field.
    let has = unsafe { bindings::iov_iter_count(iter) };
    let needs = match transfer {
        Transfer::Whole => has,
        Transfer::First(bytes) => bytes as usize,
        Transfer::Exactly(bytes) if bytes as usize == has => has,
        Transfer::Exactly(_) => return Err(EINVAL),
    };
    if needs == 0 || needs > has || has > most {
        return Err(EINVAL);
    }
    // SAFETY: It only lowers a field.
    unsafe { bindings::iov_iter_truncate(iter, needs as u64) };
    Ok(())
}

/// Returns `len` zeroed elements with room for `capacity`, which are charged to the current task.
///
/// The vector's own constructors have overflow checks, and the I/O path is to have none.
fn zeroed<T: Zeroable, A: Allocator>(len: usize, capacity: usize) -> Result<Vec<T, A>> {
    let layout = Layout::array::<T>(capacity).map_err(|_| ENOMEM)?;
    let flags = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;
    let memory = A::alloc(layout, flags, NumaNode::NO_NODE)?;
    // SAFETY: The memory is from `A`, with the layout of `capacity` elements, and zeroes are a `T`.
    Ok(unsafe { Vec::from_raw_parts(memory.as_ptr().cast(), len.min(capacity), capacity) })
}

/// A user's pages, which can be reached from any task and without a fault.
///
/// # Invariants
///
/// `iter` is over `bio_vec`s that stay valid, with their pages, throughout `'a`. They are those of
/// a registered buffer, or else the first `pinned` of `vecs`, whose pins this value owns.
pub(super) struct Pages<'a> {
    iter: bindings::iov_iter,
    vecs: KVVec<bindings::bio_vec>,
    pinned: u16,
    /// Whether the pages are pinned so that they can be written.
    is_writable: bool,
    _registered: PhantomData<&'a ()>,
}

impl Pages<'_> {
    /// # Safety
    ///
    /// `iter` must be over `bio_vec`s that stay valid, with their pages, for the result's lifetime.
    /// Unless `is_write`, the pages must be writable.
    pub(super) unsafe fn registered(iter: bindings::iov_iter, is_write: bool) -> Self {
        // INVARIANT: By the caller's promise.
        Self {
            iter,
            vecs: KVVec::new(),
            pinned: 0,
            is_writable: !is_write,
            _registered: PhantomData,
        }
    }

    /// Pins `buffer` in the current task's memory, unless it has more than `most` bytes.
    pub(super) fn pin(buffer: UserBuffer, is_write: bool, most: usize) -> Result<Self> {
        // Pinning takes an address space for granted, and a kernel thread has none.
        current!().mm().ok_or(EFAULT)?;
        let UserBuffer {
            address,
            len,
            is_vectored,
            transfer,
        } = buffer;
        let address = user::address(address) as usize;
        let (mut source, mut vectors) = (MaybeUninit::uninit(), ptr::null_mut());
        // SAFETY: The function checks the address, and both results are valid for writes.
        to_result(unsafe {
            bindings::import_user(
                address,
                len,
                is_vectored,
                is_write,
                source.as_mut_ptr(),
                &mut vectors,
            )
        })?;
        // SAFETY: It is null or from `kmalloc`, and the iterator does not outlive this function.
        let _vectors = ScopeGuard::new(|| unsafe { bindings::kfree(vectors.cast()) });
        // SAFETY: Importing has filled it in.
        let source = unsafe { source.assume_init_mut() };
        trim(source, transfer, most)?;

        // SAFETY: The iterator is valid.
        let room = unsafe { bindings::iov_iter_npages(source, u16::MAX.into()) } as u16;
        // SAFETY: The iterator is valid.
        let bytes = unsafe { bindings::iov_iter_count(source) };
        // INVARIANT: An iterator of zeroes is empty. It is set below, before anyone else has it.
        let mut this = Self {
            iter: bindings::iov_iter::default(),
            vecs: zeroed(room.into(), room.into())?,
            pinned: 0,
            is_writable: !is_write,
            _registered: PhantomData,
        };
        let (vecs, count, mut left) = (this.vecs.as_mut_ptr(), &mut this.pinned, bytes);
        while left != 0 {
            // SAFETY: The iterator is over the current task's memory. `vecs` has `room` entries,
            // of which `count` are in use.
            let got =
                unsafe { bindings::iov_iter_extract_bvecs(source, vecs, left, count, room, 0, 0) };
            left = match usize::try_from(got) {
                Ok(0) => return Err(EFAULT),
                Ok(got) => left.saturating_sub(got),
                Err(_) => return Err(Error::from_errno(got as c_int)),
            };
        }
        let count = usize::from(this.pinned);
        // SAFETY: The entries hold `bytes` together, and stay in place when `this` moves.
        unsafe { bindings::iov_iter_bvec(&mut this.iter, is_write.into(), vecs, count, bytes) };
        Ok(this)
    }

    pub(super) fn iter(&self) -> &bindings::iov_iter {
        &self.iter
    }

    fn len(&self) -> usize {
        // SAFETY: It only reads a field.
        unsafe { bindings::iov_iter_count(&self.iter) }
    }

    /// Returns a copy.
    ///
    /// It has whole pages to itself, since an IOMMU cannot give a device less. A copy is made for
    /// a read too, so that the bytes which the device leaves alone stay as they are.
    fn copy<A: Allocator>(&self) -> Result<Vec<u8, A>> {
        let len = self.len();
        let room = len.checked_next_multiple_of(PAGE_SIZE).ok_or(ENOMEM)?;
        let mut copy = zeroed::<u8, A>(len, room)?;
        // SAFETY: The pages are valid by the type invariant, and `copy` has room for all of them.
        unsafe { bindings::copy_from_bvecs(copy.as_mut_ptr().cast(), len, &self.iter) };
        Ok(copy)
    }

    /// Overwrites the pages with `copy`, unless the device was only to read them.
    fn copy_back(&self, copy: &[u8]) {
        if self.is_writable {
            // SAFETY: The pages are valid by the type invariant and writable, and the function
            // stops at the end of either.
            unsafe { bindings::copy_to_bvecs(copy.as_ptr().cast(), copy.len(), &self.iter) };
        }
    }

    fn pinned(&self) -> &[bindings::bio_vec] {
        self.vecs.get(..self.pinned.into()).unwrap_or_default()
    }

    fn may_wait_for_a_file(&self) -> bool {
        // SAFETY: The pages are pinned.
        let is_clean = |vec: &bindings::bio_vec| unsafe { bindings::bvec_is_clean_file(vec) };
        self.is_writable && self.pinned().iter().any(is_clean)
    }
}

impl Drop for Pages<'_> {
    fn drop(&mut self) {
        for vec in self.pinned() {
            // SAFETY: The pins are ours by the type invariant, and this is their last use.
            unsafe { bindings::bvec_unpin(vec, self.is_writable) };
        }
    }
}

/// The pages behind [`UserBuffers`]. Dropping this may wait for I/O to a file that they map.
pub struct UserMemory<'a> {
    pub(super) data: Option<Pages<'a>>,
    pub(super) metadata: Option<Pages<'a>>,
    pub(super) is_write: bool,
    pub(super) must_bounce: bool,
}

/// A copy of [`UserMemory`] that belongs to the kernel, and that the device can have in its place.
///
/// A part that is empty has not been copied.
#[derive(Default)]
pub struct Bounce {
    pub(super) is_write: bool,
    pub(super) data: KVVec<u8>,
    /// It is contiguous, as not every device can gather metadata.
    pub(super) metadata: KVec<u8>,
}

impl UserMemory<'_> {
    /// Copies all of it.
    pub fn bounce(&self) -> Result<Bounce> {
        let mut bounce = self.bounce_metadata()?;
        self.bounce_data(&mut bounce)?;
        Ok(bounce)
    }

    pub(super) fn bounce_metadata(&self) -> Result<Bounce> {
        let metadata = self.metadata.as_ref().map(Pages::copy);
        Ok(Bounce {
            is_write: self.is_write,
            data: KVVec::new(),
            metadata: metadata.transpose()?.unwrap_or_default(),
        })
    }

    pub(super) fn bounce_data(&self, bounce: &mut Bounce) -> Result {
        if let Some(data) = &self.data {
            bounce.data = data.copy()?;
        }
        Ok(())
    }

    /// Gives the user what the device has put in `bounce`.
    pub fn copy_back(&self, bounce: &Bounce) {
        if let Some(data) = &self.data {
            data.copy_back(&bounce.data);
        }
        if let Some(metadata) = &self.metadata {
            metadata.copy_back(&bounce.metadata);
        }
    }

    /// Tells whether dropping this has to lock a page of a file, in order to make it dirty.
    pub(super) fn may_wait_for_a_file(&self) -> bool {
        let mut parts = [&self.data, &self.metadata].into_iter().flatten();
        parts.any(Pages::may_wait_for_a_file)
    }
}

impl<T: Operations> RequestQueue<T> {
    /// Pins `buffers` in the current task's memory.
    pub fn pin(&self, buffers: UserBuffers) -> Result<UserMemory<'static>> {
        let pin = |data| Pages::pin(data, buffers.is_write, self.max_transfer());
        self.user_memory(buffers, buffers.data.map(pin).transpose()?)
    }

    /// Adds the metadata of `buffers` to the pages of their data.
    pub(super) fn user_memory<'a>(
        &self,
        buffers: UserBuffers,
        data: Option<Pages<'a>>,
    ) -> Result<UserMemory<'a>> {
        let pin = |UserMetadata { address, len }| {
            let buffer = UserBuffer {
                address,
                len: len.get(),
                is_vectored: false,
                transfer: Transfer::Whole,
            };
            Pages::pin(buffer, buffers.is_write, self.max_transfer())
        };
        let metadata = buffers.metadata.filter(|_| data.is_some());
        Ok(UserMemory {
            metadata: metadata.map(pin).transpose()?,
            data,
            is_write: buffers.is_write,
            must_bounce: buffers.must_bounce,
        })
    }
}
