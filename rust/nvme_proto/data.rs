// SPDX-License-Identifier: GPL-2.0

//! Describing a buffer to the controller.
//!
//! A command points at its data through Physical Region Pages ([`prp`]), which every controller
//! understands, or through a Scatter Gather List ([`sgl`]). [`SglPolicy`] chooses between them.
//! Either may need lists in DMA memory. The device can write there, so they are never read back.

pub mod prp;
pub mod sgl;

/// The longest transfer, in bytes.
pub const MAX_TRANSFER: u32 = 8 << 20;

/// Part of a buffer that is contiguous on the bus.
///
/// It may span many pages. It may end at the very top of the address space, as an IOMMU can place
/// it, but it does not run past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The bus address of the first byte.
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
    /// Takes the next segment if it is `len` bytes long, and returns its address.
    ///
    /// This is a short cut, which may decline at any time.
    fn next_of_len(&mut self, len: u32) -> Option<u64>;
}

/// The Data Pointer (DPTR) of a command: two PRP entries or one SGL descriptor.
///
/// The default is that of a command with no data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DataPointer {
    /// In the CPU's byte order.
    pub(crate) words: [u64; 2],
    /// PSDT, as it stands in dword 0: a whole word is cheaper to pass around than a flag.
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
            // An SGL descriptor, with a plain address in MPTR.
            psdt: 0b01 << 14,
        }
    }
}

/// The Metadata Pointer (MPTR) of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MetadataPointer {
    pub(crate) address: u64,
    /// Whether the address is that of an SGL descriptor, and not of the metadata.
    pub(crate) is_sgl: bool,
}

impl MetadataPointer {
    /// Points at `segments`, through an SGL if there are several or if `wants_length` is set.
    ///
    /// A plain pointer has no length that the controller could check.
    pub fn describe(
        segments: &[Segment],
        wants_length: bool,
        pool: &mut impl ListPool,
    ) -> Result<Self, DescribeError> {
        if !segments.iter().all(|segment| segment.is_dword_aligned()) {
            return Err(DescribeError::Misaligned);
        }
        let (address, is_sgl) = match segments {
            [] => return Err(DescribeError::Short),
            [only] if !wants_length => (only.address, false),
            _ => (sgl::describe_metadata(segments, pool)?, true),
        };
        Ok(Self { address, is_sgl })
    }
}

/// The sizes in which lists come. Each is aligned to its size.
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

    /// Returns the size for the first list of a description that takes `slots` slots.
    #[inline]
    fn for_slots(slots: usize) -> Self {
        if slots <= Self::Small.slots() {
            Self::Small
        } else {
            Self::Page
        }
    }
}

/// Write access to an array of 64-bit slots that the controller can read.
pub trait List {
    /// Returns the bus address of slot 0.
    fn address(&self) -> u64;

    /// Stores `word`, which is already little endian. Returns false if there is no such slot.
    fn put(&mut self, slot: usize, word: u64) -> bool;
}

/// Where the lists of one command come from.
///
/// A [`List`] is dropped as soon as it has been filled, so its memory must belong to the pool. The
/// pool's owner frees it when the command has completed, or when describing has failed.
pub trait ListPool {
    /// Access to a list while it is being filled.
    type List: List;

    /// Returns a new list, or `None` if memory is short. It need not be zeroed.
    fn alloc(&mut self, size: ListSize) -> Option<Self::List>;
}

/// Stores `word`, given in the CPU's byte order.
#[inline]
fn put(list: &mut impl List, slot: usize, word: u64) -> Result<(), DescribeError> {
    if list.put(slot, word.to_le()) {
        Ok(())
    } else {
        Err(DescribeError::ListFull)
    }
}

/// Takes the segment that a description starts with.
#[inline]
fn first_of(segments: &mut impl Iterator<Item = Segment>) -> Result<Segment, DescribeError> {
    match segments.next() {
        None | Some(Segment { len: 0, .. }) => Err(DescribeError::Short),
        Some(first) if !first.is_dword_aligned() => Err(DescribeError::Misaligned),
        Some(first) => Ok(first),
    }
}

/// Why a buffer could not be described.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DescribeError {
    /// The pool had no list to give. This is the only error that trying again later can cure.
    NoMemory,
    /// The buffer breaks off or resumes inside a page, which PRPs cannot express.
    Gap,
    /// An address that the controller would be given is not a multiple of four.
    Misaligned,
    /// The segments end before the transfer does, or the first of them is empty.
    Short,
    /// The segments go on after the end of the transfer.
    Long,
    /// There are more segments than the list has room for.
    ListFull,
}

/// When a queue describes data with an SGL rather than with PRPs.
///
/// In both methods, `forced` says that the request needs an SGL if the queue has them: it has a gap
/// inside a page, or its length comes from user space and the controller should check it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SglPolicy {
    supported: bool,
    threshold: u32,
}

impl SglPolicy {
    /// Makes the policy of an I/O queue.
    ///
    /// SGLs are preferred from an average segment of `threshold` bytes; if it is zero, never.
    #[inline]
    pub const fn new(supported: bool, threshold: u32) -> Self {
        Self {
            supported,
            threshold,
        }
    }

    /// Describes a buffer of one segment without a list, if that can be done.
    ///
    /// Beyond two pages this takes an SGL whatever the threshold is, to save the allocation.
    #[inline]
    pub fn single(self, segment: Segment, forced: bool) -> Option<DataPointer> {
        if forced && self.supported {
            return sgl::single(segment);
        }
        prp::single(segment).or_else(|| sgl::single(segment).filter(|_| self.supported))
    }

    /// Returns whether `total_len` bytes in `segments` segments, at least one, go by SGL.
    #[inline]
    pub fn wants_sgl(self, total_len: u32, segments: u16, forced: bool) -> bool {
        // Compares the average, rounded up, without dividing. Zero wraps to a limit that no
        // segment exceeds.
        let most = u64::from(self.threshold.wrapping_sub(1)).saturating_mul(segments.into());
        self.supported && (forced || u64::from(total_len) > most)
    }
}
