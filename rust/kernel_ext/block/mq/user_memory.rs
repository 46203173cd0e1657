// SPDX-License-Identifier: GPL-2.0

//! The user memory of a passthrough command.
//!
//! The memory is pinned before the command gets a tag, and unpinned after the tag has been freed. A
//! user can make a page fault take arbitrarily long, so none may happen while a request exists: it
//! would block queue freezes.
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

/// How much of a [`UserBuffer`] the command transfers. No more than that is mapped for the device.
#[derive(Clone, Copy)]
pub enum TransferLength {
    /// The whole buffer, because the driver does not know the length.
    Whole,
    /// This many bytes. The buffer may be longer.
    First(u32),
    /// This many bytes. The buffer must have exactly that length.
    Exactly(u32),
}

/// A data buffer as user space describes it. Its address and length are not trusted.
#[derive(Clone, Copy)]
pub struct UserBuffer {
    /// The address of the buffer, or of its array of `iovec`s.
    pub address: u64,
    /// The length in bytes, or the number of `iovec`s.
    pub len: u32,
    /// Whether the buffer is given as `iovec`s.
    pub is_vectored: bool,
    /// How much of the buffer the command transfers.
    pub transfer: TransferLength,
}

/// The metadata buffer that goes with a [`UserBuffer`]. Its address and length are not trusted.
#[derive(Clone, Copy)]
pub struct UserMetadata {
    /// The address of the buffer.
    pub address: u64,
    /// The length in bytes.
    pub len: NonZeroU32,
}

/// The buffers of a command from user space.
#[derive(Clone, Copy)]
pub struct UserBuffers {
    /// Whether data goes to the device.
    pub is_write: bool,
    /// The data, if there is any.
    pub data: Option<UserBuffer>,
    /// The metadata. It is ignored without data, and refused if the disk has no integrity profile.
    pub metadata: Option<UserMetadata>,
    /// Whether to always use a [`BounceBuffer`], because the device may access the rest of the last
    /// page.
    pub must_bounce: bool,
}

fn count(iter: &bindings::iov_iter) -> usize {
    // SAFETY: `iter` is a valid reference, and the function only reads its count.
    unsafe { bindings::iov_iter_count(iter) }
}

/// Truncates `iter` to the length of `transfer`.
///
/// Fails if that is zero, if `iter` does not have it, or if `iter` is longer than `max_bytes`
/// bytes.
#[inline(always)]
fn truncate(iter: &mut bindings::iov_iter, transfer: TransferLength, max_bytes: usize) -> Result {
    let has = count(iter);
    let needs = match transfer {
        TransferLength::Whole => has,
        TransferLength::First(bytes) => bytes as usize,
        TransferLength::Exactly(bytes) if bytes as usize == has => has,
        TransferLength::Exactly(_) => return Err(EINVAL),
    };
    if needs == 0 || needs > has || has > max_bytes {
        return Err(EINVAL);
    }
    // SAFETY: `iter` is a valid reference, and the function only lowers its count.
    unsafe { bindings::iov_iter_truncate(iter, needs as u64) };
    Ok(())
}

/// Allocates a vector of `len` zeroed elements with `capacity`, charged to the current cgroup.
///
/// `Vec`'s own constructors contain overflow checks, which would put a panic on the I/O path.
fn zeroed<T: Zeroable, A: Allocator>(len: usize, capacity: usize) -> Result<Vec<T, A>> {
    let layout = Layout::array::<T>(capacity).map_err(|_| ENOMEM)?;
    let flags = GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN;
    let memory = A::alloc(layout, flags, NumaNode::NO_NODE)?;
    // SAFETY: `A` allocated the memory with the layout of `capacity` elements. It is zeroed, which
    // is a valid `T` because `T` is `Zeroable`.
    Ok(unsafe { Vec::from_raw_parts(memory.as_ptr().cast(), len.min(capacity), capacity) })
}

/// What a queue allows of a user's buffer.
#[derive(Clone, Copy)]
struct PinLimits {
    max_bytes: usize,
    /// Says whether the buffer may be in peer-to-peer memory.
    #[cfg(CONFIG_PCI_P2PDMA)]
    flags: bindings::iov_iter_extraction_t,
}

impl PinLimits {
    #[inline(always)]
    fn of<T: Operations>(queue: &RequestQueue<T>) -> Self {
        Self {
            max_bytes: queue.max_transfer(),
            #[cfg(CONFIG_PCI_P2PDMA)]
            // SAFETY: `queue` is a reference to the queue, so it is allocated.
            flags: unsafe { bindings::blk_queue_extraction_flags(queue.as_raw()) },
        }
    }

    #[inline(always)]
    fn flags(self) -> bindings::iov_iter_extraction_t {
        #[cfg(CONFIG_PCI_P2PDMA)]
        return self.flags;
        #[cfg(not(CONFIG_PCI_P2PDMA))]
        0
    }
}

/// A user's buffer as an iterator over pinned pages.
///
/// # Invariants
///
/// - The iterator is not empty. It is over `bio_vec`s that stay valid for `'a`, as do their pages.
/// - The pages are writable, unless the iterator is a source of data.
/// - If one of the pages is peer-to-peer memory, then all are, and of the same device.
#[repr(transparent)]
pub(super) struct PageIter<'a>(bindings::iov_iter, PhantomData<&'a ()>);

impl PageIter<'_> {
    #[inline(always)]
    pub(super) fn as_raw(&self) -> &bindings::iov_iter {
        &self.0
    }

    /// Returns whether the pages are for a write, and so may be read-only.
    #[inline(always)]
    pub(super) fn is_write(&self) -> bool {
        self.0.data_source
    }

    pub(super) fn is_empty(&self) -> bool {
        count(&self.0) == 0
    }

    /// See [`truncate`].
    pub(super) fn truncate(&mut self, transfer: TransferLength, max_bytes: usize) -> Result {
        // INVARIANT: This fails before it makes the iterator empty.
        truncate(&mut self.0, transfer, max_bytes)
    }
}

/// Pinned user pages. Any task can access them without a page fault.
///
/// # Invariants
///
/// `iter` is over an io_uring registered buffer, or over all of `pins`.
pub(super) struct Pages<'a> {
    iter: PageIter<'a>,
    pins: Pins,
}

/// # Invariants
///
/// This value owns the pins of the first `count` of `vecs`, which are for writing if `is_written`.
#[derive(Default)]
struct Pins {
    vecs: KVVec<bindings::bio_vec>,
    count: u16,
    is_written: bool,
}

impl Pins {
    fn as_slice(&self) -> &[bindings::bio_vec] {
        self.vecs.get(..self.count.into()).unwrap_or_default()
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        for vec in self.as_slice() {
            // SAFETY: By the type invariant `self` owns these pins, and it is being dropped.
            unsafe { bindings::bvec_unpin(vec, self.is_written) };
        }
    }
}

impl<'a> Pages<'a> {
    /// Wraps part of an io_uring registered buffer.
    pub(super) fn registered(iter: PageIter<'a>) -> Self {
        let pins = Pins::default();
        Self { iter, pins }
    }

    /// Pins `buffer` in the current task's address space. Fails if it is beyond `limits`.
    fn pin(buffer: UserBuffer, is_write: bool, limits: PinLimits) -> Result<Self> {
        // Pinning dereferences the task's `mm`, which a kernel thread does not have.
        current!().mm().ok_or(EFAULT)?;
        let UserBuffer {
            address,
            len,
            is_vectored,
            transfer,
        } = buffer;
        let address = user::address(address) as usize;
        let (mut source, mut vectors) = (MaybeUninit::uninit(), ptr::null_mut());
        // SAFETY: The shim validates the user address, and both outputs point to locals.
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
        // SAFETY: `import_user` left `vectors` null or allocated with `kmalloc`. Only `source`
        // refers to it, which is not used after this function.
        let _vectors = ScopeGuard::new(|| unsafe { bindings::kfree(vectors.cast()) });
        // SAFETY: `import_user` succeeded, so it initialised `source`.
        let source = unsafe { source.assume_init_mut() };
        truncate(source, transfer, limits.max_bytes)?;

        // SAFETY: `source` is an initialised iterator, whose `iovec`s `_vectors` keeps allocated.
        let capacity = unsafe { bindings::iov_iter_npages(source, u16::MAX.into()) } as u16;
        let bytes = count(source);
        // INVARIANT: No page is pinned yet.
        let mut pins = Pins {
            vecs: zeroed(capacity.into(), capacity.into())?,
            count: 0,
            is_written: !is_write,
        };
        let (vecs, count, mut left) = (pins.vecs.as_mut_ptr(), &mut pins.count, bytes);
        let flags = limits.flags();
        while left != 0 {
            // SAFETY: `source` is over the memory of the current task, which has an `mm`. `vecs`
            // has `capacity` entries, of which the first `count` are in use.
            let got = unsafe {
                bindings::iov_iter_extract_bvecs(source, vecs, left, count, capacity, 0, flags)
            };
            left = match usize::try_from(got) {
                // INVARIANT: This also happens at a page of another device, or of the host.
                Ok(0) => return Err(EFAULT),
                Ok(got) => left.saturating_sub(got),
                Err(_) => return Err(Error::from_errno(got as c_int)),
            };
        }
        let (mut iter, count) = (bindings::iov_iter::default(), usize::from(pins.count));
        // SAFETY: The first `count` entries cover exactly `bytes`. They are on the heap, so they
        // stay in place when `pins` moves.
        unsafe { bindings::iov_iter_bvec(&mut iter, is_write.into(), vecs, count, bytes) };
        // INVARIANT: `truncate` has refused an empty buffer. `pins` keeps the pages, and `iter`
        // lends the iterator only for as long as the result is borrowed.
        let iter = PageIter(iter, PhantomData);
        Ok(Self { iter, pins })
    }

    pub(super) fn iter(&self) -> &PageIter<'_> {
        &self.iter
    }

    fn len(&self) -> usize {
        count(&self.iter.0)
    }

    /// Returns the kernel address and the length, if this is one piece of peer-to-peer memory.
    #[cfg(CONFIG_PCI_P2PDMA)]
    pub(super) fn as_peer_memory(&self) -> Option<(ptr::NonNull<c_void>, u32)> {
        // SAFETY: By the type invariant the vectors and their pages are valid.
        let first = ptr::NonNull::new(unsafe { bindings::bvecs_p2pdma_address(&self.iter.0) })?;
        Some((first, self.len().try_into().ok()?))
    }

    /// Copies the pages into a new bounce buffer.
    ///
    /// The buffer shares no page with other data, because an IOMMU exposes whole pages. Reads are
    /// copied in too, so that bytes which the device does not write keep their value.
    fn copy<A: Allocator>(&self) -> Result<Vec<u8, A>> {
        let len = self.len();
        let capacity = len.checked_next_multiple_of(PAGE_SIZE).ok_or(ENOMEM)?;
        let mut copy = zeroed::<u8, A>(len, capacity)?;
        // SAFETY: The pages are valid by the type invariant, and `copy` has `len` bytes.
        unsafe { bindings::copy_from_bvecs(copy.as_mut_ptr().cast(), len, &self.iter.0) };
        Ok(copy)
    }

    /// Copies `copy` back to the pages, unless the command was a write.
    fn copy_back(&self, copy: &[u8]) {
        if !self.iter.is_write() {
            // SAFETY: The pages are valid by the type invariant, and were pinned for writing. The
            // shim stops at the end of the shorter side.
            unsafe { bindings::copy_to_bvecs(copy.as_ptr().cast(), copy.len(), &self.iter.0) };
        }
    }

    /// Returns whether unpinning has to lock a page cache page in order to dirty it.
    fn may_lock_page_cache(&self) -> bool {
        // SAFETY: `vec` is one of `self.pins`, so its pages are pinned.
        let is_clean = |vec: &bindings::bio_vec| unsafe { bindings::bvec_is_clean_file(vec) };
        self.pins.is_written && self.pins.as_slice().iter().any(is_clean)
    }
}

/// The pinned pages of [`UserBuffers`]. Dropping this may wait for I/O to a file that backs them.
pub struct UserMemory<'a> {
    pub(super) data: Option<Pages<'a>>,
    pub(super) metadata: Option<Pages<'a>>,
    pub(super) is_write: bool,
    pub(super) must_bounce: bool,
}

/// A kernel copy of [`UserMemory`], which the device can use in its place.
///
/// The data and the metadata are copied separately. Each is empty until then.
#[derive(Default)]
pub struct BounceBuffer {
    pub(super) is_write: bool,
    pub(super) data: KVVec<u8>,
    /// This is physically contiguous, because not every device can gather metadata.
    pub(super) metadata: KVec<u8>,
}

impl UserMemory<'_> {
    /// Copies the data and the metadata into a new bounce buffer.
    pub fn bounce(&self) -> Result<BounceBuffer> {
        let mut bounce = self.bounce_metadata()?;
        self.bounce_data(&mut bounce)?;
        Ok(bounce)
    }

    pub(super) fn bounce_metadata(&self) -> Result<BounceBuffer> {
        let metadata = self.metadata.as_ref().map(Pages::copy);
        Ok(BounceBuffer {
            is_write: self.is_write,
            data: KVVec::new(),
            metadata: metadata.transpose()?.unwrap_or_default(),
        })
    }

    pub(super) fn bounce_data(&self, bounce: &mut BounceBuffer) -> Result {
        if let Some(data) = &self.data {
            bounce.data = data.copy()?;
        }
        Ok(())
    }

    /// Copies what the device has written from `bounce` back to the user's pages.
    pub fn copy_back(&self, bounce: &BounceBuffer) {
        if let Some(data) = &self.data {
            data.copy_back(&bounce.data);
        }
        if let Some(metadata) = &self.metadata {
            metadata.copy_back(&bounce.metadata);
        }
    }

    /// Returns whether dropping this has to lock a page cache page in order to dirty it.
    pub(super) fn may_lock_page_cache(&self) -> bool {
        let mut parts = [&self.data, &self.metadata].into_iter().flatten();
        parts.any(Pages::may_lock_page_cache)
    }
}

impl<T: Operations> RequestQueue<T> {
    /// Pins `buffers` in the current task's address space.
    pub fn pin(&self, buffers: UserBuffers) -> Result<UserMemory<'static>> {
        let pin = |data| Pages::pin(data, buffers.is_write, PinLimits::of(self));
        self.user_memory(buffers, buffers.data.map(pin).transpose()?)
    }

    /// Pins the metadata of `buffers`, and combines it with the already pinned `data`.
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
                transfer: TransferLength::Whole,
            };
            Pages::pin(buffer, buffers.is_write, PinLimits::of(self))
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
