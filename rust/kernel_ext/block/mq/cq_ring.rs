// SPDX-License-Identifier: GPL-2.0

//! The ring in which a device posts its completions.
//!
//! The driver can neither write an entry nor move the head back. So each entry that
//! [`CqGuard::pop`](super::CqGuard::pop) acts on comes from the device, and is used only once.

mod head;

use super::CommandId;
use crate::{
    atomic::InlineAccess,
    dma::{
        self,
        SharedArray, //
    },
    numa::Node,
    pci::Binding, //
};
pub use head::CqHead;
use kernel::{
    prelude::*,
    sync::{
        atomic::Atomic,
        Arc, //
    }, //
};

/// The bits in the last word of a device's completion entries.
///
/// An entry is four little-endian words of 32 bits. The low half of the last is a [`CommandId`].
#[derive(Clone, Copy)]
pub struct EntryFormat {
    /// The phase tag, which the device inverts on each pass through the ring. It starts as 1.
    pub phase_mask: u32,
    /// The bits that are all zero exactly if the command has succeeded.
    pub error_mask: u32,
}

impl EntryFormat {
    /// The format of a driver that has no completion ring.
    pub const NONE: Self = Self {
        phase_mask: 0,
        error_mask: 0,
    };

    /// Returns whether there is one phase bit and a status, neither of which overlaps anything.
    pub(super) const fn is_valid(self) -> bool {
        let id_mask = u16::MAX as u32;
        self.phase_mask.is_power_of_two()
            && self.error_mask != 0
            && self.phase_mask & self.error_mask == 0
            && (self.phase_mask | self.error_mask) & id_mask == 0
    }
}

/// A copy of a completion entry, in the CPU's byte order.
#[derive(Clone, Copy)]
pub struct CqEntry {
    /// The first two words.
    pub result: u64,
    /// The last word, which [`EntryFormat`] describes.
    pub status: u32,
}

impl CqEntry {
    /// Returns the id of the command that the entry is for.
    #[inline(always)]
    pub fn id(self) -> CommandId {
        CommandId(self.status as u16)
    }
}

/// The memory of a completion ring. A poller can look at it without the queue's lock.
pub struct CqRing {
    entries: SharedArray<u32, 4>,
    /// The head as of the last [`CqReader::publish`], or [`Self::STOPPED`].
    head: Atomic<u32>,
    binding: Arc<Binding>,
}

impl CqRing {
    /// A packed head whose slot no ring has.
    const STOPPED: u32 = u32::MAX;

    /// Returns the DMA address of the first entry.
    pub fn address(&self) -> u64 {
        self.entries.address()
    }

    /// Returns whether the ring is in use and has no new entry.
    ///
    /// This can miss an entry only while another CPU is processing the ring.
    #[inline(always)]
    pub fn is_idle(&self, format: EntryFormat) -> bool {
        let (slot, phase) = CqHead::unpack(self.head.read_once());
        let entry = self.entries.entries().get(slot);
        entry.is_some_and(|[.., last]| (u32::from_le(last.get()) & format.phase_mask != 0) != phase)
    }
}

/// The only reader of a [`CqRing`]. A running [`HwQueue`](super::HwQueue) keeps it under its CQ
/// lock.
///
/// # Examples
///
/// ```
/// use kernel_ext::{
///     block::mq::{CqReader, EntryFormat},
///     dma::SharedArray,
///     pci::DmaAllowed,
/// };
///
/// const FORMAT: EntryFormat = EntryFormat { phase_mask: 1 << 16, error_mask: 1 << 17 };
///
/// # let function = examples::Function::edu()?;
/// # let binding = function.binding();
/// binding.enable()?;
/// DmaAllowed::without_reset(binding).ok_or(EBUSY)?.set_master();
/// let reader = CqReader::new(binding, binding.node(), 2)?;
/// assert_eq!(reader.publish(), 0);
/// assert!(reader.ring().is_idle(FORMAT) && !reader.has_new_entry(FORMAT));
///
/// // Only the device can post an entry.
/// let entry = SharedArray::<u32, 4>::new(binding, binding.node(), 1)?;
/// entry.entries()[0][3].set(FORMAT.phase_mask.to_le());
/// examples::edu::copy(binding, entry.address(), reader.ring().address(), 16)?;
/// assert!(!reader.ring().is_idle(FORMAT) && reader.has_new_entry(FORMAT));
/// # Ok::<(), Error>(())
/// ```
pub struct CqReader {
    ring: Arc<CqRing>,
    head: CqHead,
}

impl CqReader {
    /// Allocates an empty ring, preferably on `node`. Fails unless `slots` is from 2 to 65536.
    pub fn new(binding: &Arc<Binding>, node: Node, slots: usize) -> Result<Self> {
        let head = CqHead::new(slots).ok_or(EINVAL)?;
        let ring = CqRing {
            entries: SharedArray::new(binding, node, slots)?,
            head: Atomic::new(CqRing::STOPPED),
            binding: binding.clone(),
        };
        let ring = Arc::new(ring, GFP_KERNEL)?;
        Ok(Self { ring, head })
    }

    /// Returns the ring.
    pub fn ring(&self) -> &Arc<CqRing> {
        &self.ring
    }

    /// Returns whether the ring is in the memory of the device of `binding`.
    pub(super) fn is_for(&self, binding: &Binding) -> bool {
        core::ptr::eq(&*self.ring.binding, binding)
    }

    /// Returns the head.
    #[inline(always)]
    pub fn head(&self) -> &CqHead {
        &self.head
    }

    /// Shows the head to [`CqRing::is_idle`], and returns its slot.
    #[inline(always)]
    pub fn publish(&self) -> u16 {
        self.ring.head.write_once(self.head.pack());
        self.head.slot()
    }

    /// Returns whether there is a new entry.
    pub fn has_new_entry(&self, format: EntryFormat) -> bool {
        let entry = (self.ring.entries.entries()).get(usize::from(self.head.slot()));
        entry.is_some_and(|[.., last]| {
            (self.head).is_new(u32::from_le(last.get()), format.phase_mask)
        })
    }

    /// Takes the next entry.
    #[inline(always)]
    pub(super) fn pop(&mut self, format: EntryFormat) -> Option<CqEntry> {
        let entries = self.ring.entries.entries();
        let [low, high, _, last] = entries.get(usize::from(self.head.slot()))?;
        let status = u32::from_le(last.get());
        if !self.head.is_new(status, format.phase_mask) {
            return None;
        }
        // The rest of the entry, and the command's data, are valid only once the phase tag is new.
        dma::read_barrier();
        self.head.advance();
        let [low, high] = [low, high].map(|word| u64::from(u32::from_le(word.get())));
        let result = (high << 32) | low;
        Some(CqEntry { result, status })
    }

    /// Makes the ring as it was when it was new.
    pub(super) fn clear(&mut self) {
        self.ring.head.write_once(CqRing::STOPPED);
        // An old phase tag would otherwise look like a new completion.
        for word in self.ring.entries.entries().iter().flatten() {
            word.set(0);
        }
        self.head.rewind();
    }
}
