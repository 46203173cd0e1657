// SPDX-License-Identifier: GPL-2.0

//! A hardware queue, and the table that owns its requests while the device has them.

use super::{
    device::sealed::Device,
    direct::{
        DirectTable,
        Entry, //
    },
    mapping::Mapper,
    CompletedDirect,
    CompletedRequest,
    CqGuard,
    CqReader,
    DmaOperations,
    Operations,
    OwnedRequest,
    TagSetConfig, //
};
use crate::{
    atomic::InlineAccess,
    bindings,
    compat::{
        self,
        new_spinlock_irq,
        IrqsOffBackend,
        LocalInterruptDisabled,
        SpinLockIrq, //
    },
    numa::Node,
    pci::DmaOff, //
};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        atomic::Atomic,
        SetOnce,
        SpinLock,
        SpinLockGuard, //
    },
};

/// The command id of one attempt at a request, by which the device names it in its completion.
///
/// The low bits are the request's tag. The upper [`Operations::ID_GENERATION_BITS`] count the uses
/// of that tag, so that a late or repeated completion does not match the tag's next request.
///
/// Any number is a valid `CommandId`. One that is not in flight finds no request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CommandId(pub u16);

/// What a running [`HwQueue`] holds: the driver's two queues, and the reader of the completion
/// ring.
pub type Queues<T> = (<T as Operations>::Sq, <T as Operations>::Cq, CqReader);

/// An occupied slot of the in-flight table, and its decoded contents.
pub(super) struct InFlight<'a, O> {
    pub(super) slot: &'a Atomic<usize>,
    pub(super) generation: usize,
    pub(super) owned: *mut O,
}

/// One hardware queue of a [`TagSet`](super::TagSet), shared by all of the set's disks.
///
/// The queue is *running* while it holds the driver's submission and completion queues, and is
/// *stopped* otherwise. Its in-flight table has one slot for each tag. A slot holds the address of
/// the request that is in flight, or zero, with the tag's generation in the low bits. For a
/// [direct command](super::DirectCommand) it holds the address of an entry, and a flag as well.
///
/// # Invariants
///
/// - A slot that holds an address owns that request or entry, which is started and belongs to this
///   queue.
/// - Only the owner of a tag fills its slot, with `sq` locked. Only the holder of `cq` empties a
///   slot or touches its request. The two therefore never write the same slot at the same time.
#[pin_data]
#[repr(C, align(64))]
pub struct HwQueue<T: Operations> {
    /// The in-flight table, indexed by tag.
    slots: KBox<[Atomic<usize>]>,
    /// What each use of a slot adds to its generation: 1, or 0 if generations are off.
    generation_step: usize,
    data: T::Queue,
    /// The SQ lock. It is taken before `cq`, and never in an interrupt handler.
    #[pin]
    sq: SpinLock<Option<T::Sq>>,
    /// The CQ lock.
    #[pin]
    cq: SpinLockIrq<Option<(T::Cq, CqReader)>>,
    /// The queue's `Mapper`, if the driver does DMA.
    per_queue: <T::Device as Device>::PerQueue,
    pub(super) direct: SetOnce<KBox<DirectTable<T>>>,
}

impl<T: Operations> HwQueue<T> {
    /// The bit of a slot that marks a direct command.
    pub(super) const DIRECT: usize = 1 << 4;

    /// The bits of a slot that are not part of the address.
    const LOW_BITS: usize = 2 * Self::DIRECT - 1;

    /// The number of bits of a [`CommandId`] that hold the tag.
    const TAG_BITS: u32 = {
        // blk-mq aligns requests to a cache line, which this takes to have at least 32 bytes.
        // `init_request` checks each address all the same.
        assert!(
            1 << T::ID_GENERATION_BITS <= Self::DIRECT,
            "a generation must fit in the low bits of a request's address"
        );
        u16::BITS - T::ID_GENERATION_BITS
    };

    /// The number of tags that fit in a [`CommandId`].
    pub(super) const MAX_TAGS: u32 = 1 << Self::TAG_BITS;

    /// The bits of a slot that hold the generation.
    const GENERATION_MASK: usize = (1 << (u16::BITS - Self::TAG_BITS)) - 1;

    /// Returns the id of `tag`, whose slot holds `word`.
    #[inline(always)]
    fn make_id(tag: usize, word: usize) -> CommandId {
        CommandId((((word & Self::GENERATION_MASK) << Self::TAG_BITS) | tag) as u16)
    }

    /// Creates a stopped queue, with its memory on `node`.
    pub(super) fn new(
        device: &T::Device,
        node: Node,
        config: &TagSetConfig,
        data: T::Queue,
    ) -> Result<Pin<KBox<Self>>> {
        node.alloc()?.write_pin_init(try_pin_init!(Self {
            // INVARIANT: Every slot is empty.
            slots: node.alloc_slice(config.tags as usize, || Atomic::new(0))?,
            generation_step: config.uses_generations.into(),
            data,
            sq <- new_spinlock!(None),
            cq <- new_spinlock_irq!(None),
            per_queue: device.per_queue::<T>(node, config.reserved_descriptors)?,
            direct: SetOnce::new(),
        }))
    }

    /// Returns whether the low bits of `request`'s address are free for a generation.
    pub(super) fn is_aligned(request: *mut bindings::request) -> bool {
        request.addr() & Self::LOW_BITS == 0
    }

    /// Returns the driver's data for this queue.
    #[inline(always)]
    pub fn data(&self) -> &T::Queue {
        &self.data
    }

    #[inline(always)]
    pub(super) fn mapper_if_any(&self) -> Option<&Mapper> {
        T::Device::mapper(&self.per_queue)
    }

    #[inline(always)]
    pub(super) fn sq_guard(&self) -> SpinLockGuard<'_, Option<T::Sq>> {
        self.sq.lock()
    }

    /// Calls `f` with the SQ lock and the CQ lock held, even if the queue is stopped.
    pub(super) fn with_both_locks(&self, f: impl FnOnce()) {
        let _sq = self.sq.lock();
        let _cq = self.cq.lock();
        f();
    }

    pub(super) fn tags(&self) -> usize {
        self.slots.len()
    }

    #[inline(always)]
    pub(super) fn direct_table(&self) -> Option<&DirectTable<T>> {
        self.direct.as_ref().map(|table| &**table)
    }

    #[inline(always)]
    pub(super) fn slot(&self, tag: usize) -> Option<&Atomic<usize>> {
        self.slots.get(tag)
    }

    /// Returns the id and the generation for the next use of `tag`, whose `slot` must be empty.
    #[inline(always)]
    pub(super) fn next_id(&self, slot: &Atomic<usize>, tag: usize) -> (CommandId, usize) {
        let generation =
            slot.read_once().wrapping_add(self.generation_step) & Self::GENERATION_MASK;
        (Self::make_id(tag, generation), generation)
    }

    /// Starts `request`, calls `write` with its id, and moves it into the in-flight table.
    ///
    /// # Safety
    ///
    /// `request` must be dispatched to this queue and not started yet. The caller must hold `sq`.
    #[inline(always)]
    pub(super) unsafe fn start(
        &self,
        request: OwnedRequest<T>,
        write: impl FnOnce(CommandId, &OwnedRequest<T>),
    ) {
        let (raw, tag) = (request.as_raw(), request.request().tag() as usize);
        // Every tag has a slot. If one did not, dropping the request here would fail it.
        let Some(slot) = self.slots.get(tag) else {
            return;
        };
        // The slot is empty, because blk-mq gives a tag to one request at a time.
        let (id, generation) = self.next_id(slot, tag);
        // SAFETY: We own the request, and the caller guarantees that it is not started yet.
        unsafe { bindings::blk_mq_start_request(raw) };
        write(id, &request);
        // INVARIANT: The slot takes ownership of the started request. The release store pairs with
        // the acquire load in `find`.
        slot.store_release(request.into_raw().expose_provenance() | generation);
    }

    /// Returns the id of `request`, if it is in flight under `tag`.
    pub(super) fn id_of(&self, request: *mut bindings::request, tag: c_int) -> Option<CommandId> {
        let tag = usize::try_from(tag).ok()?;
        let word = self.slots.get(tag)?.read_once();
        (word & !Self::GENERATION_MASK == request.addr()).then(|| Self::make_id(tag, word))
    }

    /// Returns the id under which `tag` was last started.
    pub(super) fn last_id(&self, tag: c_int) -> Option<CommandId> {
        let tag = usize::try_from(tag).ok()?;
        Some(Self::make_id(tag, self.slots.get(tag)?.read_once()))
    }

    /// Returns the ids that are in flight. Any of them may complete before the caller uses it.
    pub fn in_flight(&self) -> impl Iterator<Item = CommandId> + '_ {
        (self.slots.iter().zip(0..usize::MAX)).filter_map(|(slot, tag)| {
            let word = slot.read_once();
            (word & !Self::GENERATION_MASK != 0).then(|| Self::make_id(tag, word))
        })
    }

    /// As [`Self::in_flight`], for the direct commands alone.
    pub(super) fn direct_in_flight(&self) -> impl Iterator<Item = CommandId> + '_ {
        (self.in_flight()).filter(|&id| self.find_direct(id).is_some())
    }

    /// Looks up the request that `id` names. The result is valid only while the caller holds `cq`.
    #[inline(always)]
    pub(super) fn find_request(&self, id: CommandId) -> Option<InFlight<'_, bindings::request>> {
        self.find(id, 0)
    }

    /// As [`Self::find_request`], for a direct command.
    #[inline(always)]
    pub(super) fn find_direct(&self, id: CommandId) -> Option<InFlight<'_, Entry<T>>> {
        self.find(id, Self::DIRECT)
    }

    #[inline(always)]
    fn find<O>(&self, id: CommandId, flag: usize) -> Option<InFlight<'_, O>> {
        let tag = usize::from(id.0) & const { Self::MAX_TAGS as usize - 1 };
        let generation = usize::from(id.0) >> Self::TAG_BITS;
        let slot = self.slots.get(tag)?;
        // The XOR clears the low bits exactly if the generation and the flag match.
        let address = slot.load_acquire() ^ generation ^ flag;
        if address & Self::LOW_BITS != 0 || address == 0 {
            return None;
        }
        Some(InFlight {
            slot,
            generation,
            owned: core::ptr::with_exposed_provenance_mut(address),
        })
    }

    /// Starts a stopped queue. Returns `queues` as the error if it is not stopped, or if the ring
    /// is that of another device.
    pub fn install(&self, queues: Queues<T>) -> Result<(), Queues<T>> {
        if !(self.mapper_if_any()).is_some_and(|mapper| queues.2.is_for(mapper.binding())) {
            return Err(queues);
        }
        let mut sq_guard = self.sq.lock();
        let mut cq_guard = self.cq.lock();
        if sq_guard.is_some() || cq_guard.is_some() {
            return Err(queues);
        }
        let (sq, cq, reader) = queues;
        reader.publish();
        *cq_guard = Some((cq, reader));
        *sq_guard = Some(sq);
        Ok(())
    }

    /// Stops the queue and returns what it held, unless it is stopped or has a request in flight.
    pub fn stop_if_idle(&self) -> Option<Queues<T>> {
        let mut sq = self.sq.lock();
        let mut cq = self.cq.lock();
        if sq.is_none() || cq.is_none() || self.in_flight().next().is_some() {
            return None;
        }
        let (sq, (cq, reader)) = sq.take().zip(cq.take())?;
        Some((sq, cq, reader))
    }

    /// Calls `f` with the SQ lock held, to submit a command that has no request. Returns `None` if
    /// the queue is stopped. Do not call this from an interrupt handler.
    pub fn with_sq<R>(&self, f: impl FnOnce(&mut T::Sq) -> R) -> Option<R> {
        self.sq.lock().as_mut().get_mut().as_mut().map(f)
    }

    /// Takes the CQ lock, or returns `None` if the queue is stopped.
    #[inline(always)]
    pub fn lock_cq(&self) -> Option<CqGuard<'_, T>> {
        CqGuard::new(self, self.cq.lock())
    }

    /// Like [`Self::lock_cq`], but cheaper, for callers that already have interrupts disabled.
    #[inline(always)]
    pub fn lock_cq_with<'a>(
        &'a self,
        context: &'a LocalInterruptDisabled,
    ) -> Option<CqGuard<'a, T, IrqsOffBackend>> {
        CqGuard::new(self, compat::lock_with(&self.cq, context))
    }

    /// Like [`Self::lock_cq`], but also returns `None` if the lock is contended.
    #[inline(always)]
    pub fn try_lock_cq(&self) -> Option<CqGuard<'_, T>> {
        CqGuard::new(self, self.cq.try_lock()?)
    }
}

impl<T: DmaOperations> HwQueue<T> {
    #[inline(always)]
    pub(super) fn mapper(&self) -> &Mapper {
        &self.per_queue
    }

    /// Stops the queue, passes each request in flight to `cancel` and each direct command to
    /// `cancel_direct`, and returns what it held, with the completion ring emptied.
    ///
    /// Both run with the CQ lock held and interrupts disabled.
    ///
    /// Returns `None` if the queue is already stopped, or if `off` is for another device.
    pub fn stop(
        &self,
        off: &DmaOff<'_>,
        mut cancel: impl FnMut(CompletedRequest<'_, T>),
        mut cancel_direct: impl FnMut(CompletedDirect<'_, T>),
    ) -> Option<Queues<T>> {
        if !off.is_for(self.mapper().binding()) {
            return None;
        }
        // No slot can be filled after this, because `install` fails until the CQ is gone too.
        let sq = self.sq.lock().take()?;
        for id in self.in_flight() {
            off.require_reset();
            // Take the lock for each request, so that interrupts are disabled only briefly.
            let mut cq = self.lock_cq()?;
            // SAFETY: The device cannot do DMA, and has to be reset before it can again.
            if let Some(done) = unsafe { cq.take(id) } {
                cancel(done);
            }
            // SAFETY: DMA is still off, since `off` is borrowed.
            if let Some(done) = unsafe { cq.take_direct(id) } {
                cancel_direct(done);
            };
        }
        let (cq, mut reader) = self.cq.lock().take()?;
        reader.clear();
        Some((sq, cq, reader))
    }
}
