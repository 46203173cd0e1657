// SPDX-License-Identifier: GPL-2.0

//! Building the Data Pointer and the Metadata Pointer of a command from a DMA-mapped buffer.
//!
//! A command points at its data through Physical Region Pages ([`prp`]), which every controller
//! supports, or through a Scatter Gather List ([`sgl`]). [`SglPolicy`] chooses between them. Either
//! may need lists in DMA memory. The device can write to that memory, so the host never reads a
//! list back.

pub mod prp;
pub mod sgl;

/// The largest transfer that the driver makes with one command, in bytes.
pub const MAX_TRANSFER: u32 = 8 << 20;

/// A part of a buffer that is contiguous in DMA address space.
///
/// This is the block layer's meaning of "segment", and not the specification's "SGL segment". A
/// segment may span many pages. An IOMMU can place it so that it ends at the very top of the
/// address space, but it never wraps around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The DMA address of the first byte.
    pub address: u64,
    /// The length in bytes.
    pub len: u32,
}

impl Segment {
    #[inline]
    fn is_dword_aligned(self) -> bool {
        self.address & 3 == 0
    }
}

/// The segments of a buffer, in order.
pub trait Segments: Iterator<Item = Segment> {
    /// Takes the next segment if it is exactly `len` bytes long, and returns its address.
    ///
    /// This is a fast path. An implementation may return `None` at any time without taking a
    /// segment, and the caller then uses [`Iterator::next`].
    fn next_of_len(&mut self, len: u32) -> Option<u64>;
}

/// The Data Pointer (DPTR) of a command: two PRP entries or one SGL descriptor.
///
/// The default value is all zeroes, for a command with no data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DataPointer {
    /// The two 64-bit halves of the field, in the CPU's byte order.
    pub(crate) words: [u64; 2],
    /// The PSDT field, already shifted to its position in dword 0. A whole word is cheaper to pass
    /// around than a flag.
    pub(crate) psdt: u64,
}

impl DataPointer {
    #[inline]
    pub(crate) const fn prp(first: u64, second: u64) -> Self {
        Self {
            words: [first, second],
            psdt: 0,
        }
    }

    #[inline]
    const fn sgl(descriptor: [u64; 2]) -> Self {
        Self {
            words: descriptor,
            // PSDT 01b: the data uses an SGL, and MPTR holds the address of a contiguous buffer.
            psdt: 0b01 << 14,
        }
    }
}

/// The Metadata Pointer (MPTR) of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetadataPointer {
    /// The DMA address that goes in MPTR.
    pub(crate) address: u64,
    /// Whether `address` points at an SGL descriptor instead of at the metadata itself.
    pub(crate) is_sgl: bool,
}

impl MetadataPointer {
    /// Builds the pointer for the metadata in `segments`.
    ///
    /// It uses an SGL if there are several segments or if `wants_length` is set. A plain address
    /// carries no length, so only an SGL lets the controller check the size of the buffer.
    pub fn build(
        segments: &[Segment],
        wants_length: bool,
        pool: &mut impl ListPool,
    ) -> Result<Self, BuildError> {
        if !segments.iter().all(|segment| segment.is_dword_aligned()) {
            return Err(BuildError::Misaligned);
        }
        let (address, is_sgl) = match segments {
            [] => return Err(BuildError::TooShort),
            [only] if !wants_length => (only.address, false),
            _ => (sgl::build_metadata(segments, pool)?, true),
        };
        Ok(Self { address, is_sgl })
    }
}

/// The two sizes of a PRP list or a list of SGL descriptors. A list is aligned to its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListSize {
    /// 256 bytes: 32 PRP entries or 16 SGL descriptors.
    Small,
    /// 4096 bytes: 512 PRP entries or 256 SGL descriptors.
    Page,
}

impl ListSize {
    /// Returns the size in bytes.
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Self::Small => 256,
            Self::Page => crate::PAGE_SIZE as usize,
        }
    }

    /// Returns the number of 64-bit slots.
    #[inline]
    pub const fn slots(self) -> usize {
        self.bytes() / 8
    }

    /// Returns the size of the first list of a command that needs `slots` slots in all.
    #[inline]
    fn for_slots(slots: usize) -> Self {
        if slots <= Self::Small.slots() {
            Self::Small
        } else {
            Self::Page
        }
    }
}

/// A PRP list or a list of SGL descriptors: an array of 64-bit slots in DMA memory that the host
/// can only write.
pub trait List {
    /// Returns the DMA address of slot 0.
    fn address(&self) -> u64;

    /// Stores `word`, which is already little endian. Returns false if there is no such slot.
    fn put(&mut self, slot: usize, word: u64) -> bool;
}

/// The allocator of the lists for one command.
///
/// A [`List`] is dropped as soon as it has been filled, so its memory must belong to the pool. The
/// pool's owner frees that memory when the command has completed, or when building the pointer has
/// failed.
pub trait ListPool {
    /// Access to a list while it is being filled.
    type List: List;

    /// Returns a new list, or `None` if memory is short. It need not be zeroed.
    fn alloc(&mut self, size: ListSize) -> Option<Self::List>;
}

/// Converts `word` to little endian and stores it in `slot`.
#[inline]
fn put(list: &mut impl List, slot: usize, word: u64) -> Result<(), BuildError> {
    if list.put(slot, word.to_le()) {
        Ok(())
    } else {
        Err(BuildError::ListFull)
    }
}

/// Takes the first segment of a buffer, and checks that it is not empty and is dword aligned.
#[inline]
fn first_segment(segments: &mut impl Iterator<Item = Segment>) -> Result<Segment, BuildError> {
    match segments.next() {
        None | Some(Segment { len: 0, .. }) => Err(BuildError::TooShort),
        Some(first) if !first.is_dword_aligned() => Err(BuildError::Misaligned),
        Some(first) => Ok(first),
    }
}

/// Why a data or metadata pointer could not be built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildError {
    /// A list could not be allocated. This is the only error after which a retry can succeed.
    NoMemory,
    /// The buffer has a gap inside a page, which PRPs cannot express.
    Gap,
    /// An address that the controller would be given is not a multiple of four.
    Misaligned,
    /// The segments add up to less than the length of the transfer, or the first one is empty.
    TooShort,
    /// The segments add up to more than the length of the transfer.
    TooLong,
    /// There are more segments than the list has room for.
    ListFull,
}

/// The rule by which a queue chooses between an SGL and PRPs.
///
/// The `forced` argument of the methods asks for an SGL whenever the queue supports them. Set it if
/// the buffer has a gap inside a page, or if its length comes from user space and the controller
/// should check it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SglPolicy {
    /// Whether the controller accepts SGLs on this queue.
    supported: bool,
    /// The smallest average segment size, in bytes, for which an SGL is preferred.
    threshold: u32,
}

impl SglPolicy {
    /// Makes the policy of an I/O queue.
    ///
    /// SGLs are preferred when the average segment has at least `threshold` bytes. A threshold of
    /// zero means that they are used only where they are forced or save a list.
    #[inline]
    pub const fn new(supported: bool, threshold: u32) -> Self {
        Self {
            supported,
            threshold,
        }
    }

    /// Builds the pointer for a buffer of one segment. Returns `None` if that would need a list, or
    /// if the segment is not dword aligned.
    ///
    /// A segment that touches more than two pages gets an SGL whatever the threshold is, because
    /// that saves allocating a PRP list.
    #[inline]
    pub fn single(self, segment: Segment, forced: bool) -> Option<DataPointer> {
        if forced && self.supported {
            return sgl::single(segment);
        }
        prp::single(segment).or_else(|| sgl::single(segment).filter(|_| self.supported))
    }

    /// Returns whether to use an SGL for `total_len` bytes in `segments` segments. There must be at
    /// least one segment.
    #[inline]
    pub fn wants_sgl(self, total_len: u32, segments: u16, forced: bool) -> bool {
        // The average, rounded up, reaches the threshold exactly if the total exceeds
        // `(threshold - 1) * segments`, so no division is needed. A threshold of zero wraps to a
        // limit that no transfer exceeds.
        let limit = u64::from(self.threshold.wrapping_sub(1)).saturating_mul(segments.into());
        self.supported && (forced || u64::from(total_len) > limit)
    }
}
