// SPDX-License-Identifier: GPL-2.0

//! A hardware queue, and the table that owns its requests while the device has them.

use super::{
    device::sealed::Device,
    mapping::Mapper,
    request::Private,
    DmaOperations,
    Done,
    Operations,
    Owned,
    TagSetConfig, //
};
use crate::{bindings, numa::Node, pci::DmaOff, time::to_msecs};
use core::{
    ops::{
        Deref,
        DerefMut, //
    },
    ptr::NonNull,
};
use kernel::{
    interrupt::LocalInterruptDisabled,
    new_spinlock, new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            Atomic,
            Relaxed,
            Release, //
        },
        lock::{
            spinlock::{
                SpinLockBackend,
                SpinLockIrqBackend, //
            },
            Backend,
            Guard, //
        },
        SpinLock,
        SpinLockGuard,
        SpinLockIrq, //
    },
    time::Msecs,
};

const TAG_BITS: u32 = 12;
/// The bits of a slot that count its uses. The others are the address of a request, or zero.
const GENERATION: usize = (1 << (u16::BITS - TAG_BITS)) - 1;

/// Names one attempt at a request: its tag in the low 12 bits, and a generation above them.
///
/// Any number is a valid `Id`. A wrong one finds nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Id(pub u16);

impl Id {
    /// The most tags that a queue can have.
    pub const MAX_TAGS: u32 = 1 << TAG_BITS;

    #[inline(always)]
    fn new(tag: usize, word: usize) -> Self {
        Self((((word & GENERATION) << TAG_BITS) | tag) as u16)
    }

    /// Returns the tag.
    #[inline(always)]
    pub fn tag(self) -> u16 {
        self.0 & ((1 << TAG_BITS) - 1)
    }

    #[inline(always)]
    fn generation(self) -> usize {
        usize::from(self.0) >> TAG_BITS
    }
}

/// Why [`Reaper::take`] gave no request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Miss {
    /// The id is not in flight.
    Unknown,
    /// Fault injection wants the request to time out, so it stays in flight.
    Injected,
}

/// The timer of a request, which starts again after each call of [`Operations::timeout`].
#[derive(Clone, Copy)]
pub struct Timer {
    /// How long ago it last started.
    pub age: Msecs,
    /// How long it runs.
    pub period: Msecs,
}

/// One hardware queue of a [`TagSet`](super::TagSet), shared by all of the set's disks.
///
/// # Invariants
///
/// - A slot that holds an address owns that request, which is started and of this queue.
/// - Only the owner of a tag fills its slot, with `sq` locked. Only the holder of `cq` empties one
///   or touches its request. So the two never write a slot at the same time.
#[pin_data]
#[repr(C, align(64))]
pub struct HwQueue<T: Operations> {
    slots: KBox<[Atomic<usize>]>,
    /// What each use of a slot adds to its generation.
    generation_step: usize,
    data: T::Queue,
    #[pin]
    sq: SpinLock<Option<T::Sq>>,
    #[pin]
    cq: SpinLockIrq<Option<T::Cq>>,
    per_queue: <T::Device as Device>::PerQueue,
}

impl<T: Operations> HwQueue<T> {
    /// Creates a stopped queue on `node`.
    pub(super) fn new(
        device: &T::Device,
        node: Node,
        config: &TagSetConfig,
        data: T::Queue,
    ) -> Result<Pin<KBox<Self>>> {
        node.alloc()?.write_pin_init(try_pin_init!(Self {
            // INVARIANT: Every slot is empty.
            slots: node.alloc_slice(config.tags as usize, || Atomic::new(0))?,
            generation_step: config.counts_generations.into(),
            data,
            sq <- new_spinlock!(None),
            cq <- new_spinlock_irq!(None),
            per_queue: device.per_queue(node, config.reserved_lists)?,
        }))
    }

    /// # Safety
    ///
    /// `hctx` must belong to a `TagSet<T>` whose queues stay alive throughout `'a`.
    #[inline(always)]
    pub(super) unsafe fn of<'a>(hctx: *mut bindings::blk_mq_hw_ctx) -> &'a Self {
        // SAFETY: By the caller's promise, `init_hctx` has stored a pointer to a `Self` there.
        unsafe { &*(*hctx).driver_data.cast() }
    }

    /// Tells whether `request` is aligned enough to share a word with a generation.
    pub(super) fn can_hold(request: *mut bindings::request) -> bool {
        request.addr() & GENERATION == 0
    }

    /// Returns the driver's data.
    #[inline(always)]
    pub fn data(&self) -> &T::Queue {
        &self.data
    }

    #[inline(always)]
    pub(super) fn mapper_if_any(&self) -> Option<&Mapper> {
        T::Device::mapper(&self.per_queue)
    }

    #[inline(always)]
    pub(super) fn lock_sq(&self) -> SpinLockGuard<'_, Option<T::Sq>> {
        self.sq.lock()
    }

    /// # Safety
    ///
    /// `request` must be idle and dispatched to this queue, and the caller must hold `sq`.
    #[inline(always)]
    pub(super) unsafe fn start(&self, request: Owned<T>, write: impl FnOnce(Id, &Owned<T>)) {
        let raw = request.as_raw();
        // SAFETY: The request is valid, and its tag does not change while it is ours.
        let tag = unsafe { (*raw).tag } as usize;
        // There is a slot for each tag. If there were none, dropping would fail the request.
        let Some(slot) = self.slots.get(tag) else {
            return;
        };
        // The slot is empty, since blk-mq gives a tag to one request at a time.
        let generation = slot.load(Relaxed).wrapping_add(self.generation_step) & GENERATION;
        // SAFETY: The request is idle, by the caller's promise.
        unsafe { bindings::blk_mq_start_request(raw) };
        write(Id::new(tag, generation), &request);
        // INVARIANT: The slot takes the request over. Pairs with the load in `find`.
        slot.store(request.into_raw().expose_provenance() | generation, Release);
    }

    /// Returns the id under which `request` is in flight, if it is so with `tag`.
    pub(super) fn id_of(&self, request: *mut bindings::request, tag: c_int) -> Option<Id> {
        let tag = usize::try_from(tag).ok()?;
        let word = self.slots.get(tag)?.load(Relaxed);
        (word & !GENERATION == request.addr()).then(|| Id::new(tag, word))
    }

    /// Returns the id under which `tag` was last started.
    pub(super) fn last_id(&self, tag: c_int) -> Option<Id> {
        let tag = usize::try_from(tag).ok()?;
        Some(Id::new(tag, self.slots.get(tag)?.load(Relaxed)))
    }

    /// Returns the ids that are in flight. Each may have completed by the time it is used.
    pub fn in_flight(&self) -> impl Iterator<Item = Id> + '_ {
        (self.slots.iter().zip(0..usize::MAX)).filter_map(|(slot, tag)| {
            let word = slot.load(Relaxed);
            (word & !GENERATION != 0).then(|| Id::new(tag, word))
        })
    }

    /// Returns the slot and the request that `id` names. They stay so only while `cq` is held.
    #[inline(always)]
    fn find(&self, id: Id) -> Option<(&Atomic<usize>, *mut bindings::request)> {
        let slot = self.slots.get(usize::from(id.tag()))?;
        // This leaves the bare address if the generation is right.
        let address = slot.load(Acquire) ^ id.generation();
        (address & GENERATION == 0 && address != 0)
            .then(|| (slot, core::ptr::with_exposed_provenance_mut(address)))
    }

    /// Sets a stopped queue running. If it is not stopped, the halves are handed back.
    pub fn install(&self, sq: T::Sq, cq: T::Cq) -> Result<(), (T::Sq, T::Cq)> {
        let mut sq_guard = self.sq.lock();
        let mut cq_guard = self.cq.lock();
        if sq_guard.is_some() || cq_guard.is_some() {
            return Err((sq, cq));
        }
        *cq_guard = Some(cq);
        *sq_guard = Some(sq);
        Ok(())
    }

    /// Stops the queue and returns its halves, unless it is stopped or has a request in flight.
    pub fn stop_if_idle(&self) -> Option<(T::Sq, T::Cq)> {
        let mut sq = self.sq.lock();
        let mut cq = self.cq.lock();
        if sq.is_none() || cq.is_none() || self.in_flight().next().is_some() {
            return None;
        }
        sq.take().zip(cq.take())
    }

    /// Calls `f` under the submit lock, for a command that is no request. Returns `None` if the
    /// queue is stopped. Do not call it from an interrupt handler.
    pub fn with_sq<R>(&self, f: impl FnOnce(&mut T::Sq) -> R) -> Option<R> {
        self.sq.lock().as_mut().get_mut().as_mut().map(f)
    }

    /// Takes the reap lock, or returns `None` if the queue is stopped.
    #[inline(always)]
    pub fn reap(&self) -> Option<Reaper<'_, T>> {
        Reaper::new(self, self.cq.lock())
    }

    /// As [`Self::reap`], but cheaper, since interrupts are off already.
    #[inline(always)]
    pub fn reap_with<'a>(
        &'a self,
        context: &'a LocalInterruptDisabled,
    ) -> Option<Reaper<'a, T, SpinLockBackend>> {
        Reaper::new(self, self.cq.lock_with(context))
    }

    /// As [`Self::reap`], but also returns `None` if someone else is reaping.
    #[inline(always)]
    pub fn try_reap(&self) -> Option<Reaper<'_, T>> {
        Reaper::new(self, self.cq.try_lock()?)
    }
}

impl<T: DmaOperations> HwQueue<T> {
    #[inline(always)]
    pub(super) fn mapper(&self) -> &Mapper {
        &self.per_queue
    }

    /// Stops the queue, passes each request in flight to `cancel`, and returns the halves.
    ///
    /// It does nothing if the queue is stopped already, or if `off` is about another device.
    pub fn stop(
        &self,
        off: &DmaOff<'_>,
        mut cancel: impl FnMut(Done<'_, T>),
    ) -> Option<(T::Sq, T::Cq)> {
        if !off.covers(self.mapper().binding()) {
            return None;
        }
        // From here on no slot is filled: `install` refuses until the other half is gone too.
        let sq = self.sq.lock().take()?;
        for id in self.in_flight() {
            // One at a time, to keep interrupts off only briefly.
            if let Some(done) = self.reap()?.take_always(id) {
                cancel(done);
            }
        }
        let cq = self.cq.lock().take()?;
        Some((sq, cq))
    }
}

/// The reap lock of a running queue, which owns every request in flight there. It dereferences to
/// the driver's completing half. Interrupts are off while it is held.
///
/// # Invariants
///
/// `_guard` is that of `hw.cq`. `cq` points to its value, which is reached in no other way.
pub struct Reaper<'q, T: Operations, B: Backend = SpinLockIrqBackend> {
    cq: NonNull<T::Cq>,
    _guard: Guard<'q, Option<T::Cq>, B>,
    hw: &'q HwQueue<T>,
}

impl<'q, T: Operations, B: Backend> Reaper<'q, T, B> {
    #[inline(always)]
    fn new(hw: &'q HwQueue<T>, mut guard: Guard<'q, Option<T::Cq>, B>) -> Option<Self> {
        // INVARIANT: Each caller passes the guard of `hw.cq`.
        Some(Self {
            cq: NonNull::from(guard.as_mut().get_mut().as_mut()?),
            _guard: guard,
            hw,
        })
    }

    /// Takes the request that the device says it has completed.
    ///
    /// The device must have finished with the request's buffer: that is why `id` should come from
    /// nowhere but its completions.
    #[inline(always)]
    pub fn take(&mut self, id: Id) -> Result<Done<'q, T>, Miss> {
        let (slot, raw) = self.hw.find(id).ok_or(Miss::Unknown)?;
        // SAFETY: The table owns the request, and we hold the reap lock.
        if unsafe { bindings::blk_should_fake_timeout((*raw).q) } {
            return Err(Miss::Injected);
        }
        // SAFETY: Both are from `find`, under the lock that we still hold.
        Ok(unsafe { self.vacate(slot, raw, id) })
    }

    fn take_always(&mut self, id: Id) -> Option<Done<'q, T>> {
        let (slot, raw) = self.hw.find(id)?;
        // SAFETY: Both are from `find`, under the lock that we still hold.
        Some(unsafe { self.vacate(slot, raw, id) })
    }

    /// # Safety
    ///
    /// `slot` and `raw` must be what `find` returned for `id` while `self` existed.
    #[inline(always)]
    unsafe fn vacate(
        &mut self,
        slot: &Atomic<usize>,
        raw: *mut bindings::request,
        id: Id,
    ) -> Done<'q, T> {
        // A plain store will do: the tag cannot be used again before the request has ended.
        slot.store(id.generation(), Relaxed);
        // SAFETY: The slot owned this started request, and has given it up.
        unsafe { Done::new(Owned::from_raw(raw)) }
    }

    /// Returns the driver's data of a request that is in flight.
    pub fn peek(&mut self, id: Id) -> Option<&mut T::Pdu> {
        let (_, raw) = self.hw.find(id)?;
        // SAFETY: The table owns the request, and the borrow keeps the reap lock held and unused.
        Some(unsafe { &mut (*Private::<T>::of(raw)).pdu })
    }

    /// Tells whether a request that is in flight is a passthrough.
    pub fn is_passthrough(&self, id: Id) -> Option<bool> {
        let (_, raw) = self.hw.find(id)?;
        // SAFETY: The table owns the request, and we hold the reap lock.
        Some(unsafe { bindings::blk_rq_is_passthrough(raw) })
    }

    /// Returns the timer of a request that is in flight.
    pub fn timer(&self, id: Id) -> Option<Timer> {
        let (_, raw) = self.hw.find(id)?;
        // SAFETY: The table owns the request, which is started, and we hold the reap lock.
        let (age, period) = unsafe { (bindings::blk_rq_timer_age(raw), (*raw).timeout) };
        Some(Timer {
            age: to_msecs(age),
            period: to_msecs(period as usize),
        })
    }
}

impl<T: Operations, B: Backend> Deref for Reaper<'_, T, B> {
    type Target = T::Cq;

    #[inline(always)]
    fn deref(&self) -> &T::Cq {
        // SAFETY: By the type invariant.
        unsafe { self.cq.as_ref() }
    }
}

impl<T: Operations, B: Backend> DerefMut for Reaper<'_, T, B> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T::Cq {
        // SAFETY: By the type invariant.
        unsafe { self.cq.as_mut() }
    }
}
