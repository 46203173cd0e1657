// SPDX-License-Identifier: GPL-2.0

//! A set of hardware queues and their tags.

use super::{
    device::sealed::Device as _,
    members::{
        Members,
        RawTagSet, //
    },
    request::Private,
    submit::Callbacks,
    CpuMap,
    Handle,
    HwQueue,
    Id,
    Operations,
    QueueCounts, //
    Submit,
};
use crate::{
    bindings,
    numa::Node,
    time::timeout_jiffies, //
};
use core::{
    ops::Deref,
    ptr::NonNull, //
};
use kernel::{
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex,
        SetOnce, //
    },
    time::Msecs,
    types::Opaque,
};

/// What stays the same for the life of a [`TagSet`].
pub struct TagSetConfig {
    /// The tags of each hardware queue, up to [`Id::MAX_TAGS`].
    pub tags: u32,
    /// How many of the first tags go only to commands that ask for [`Tag::Reserved`](super::Tag).
    pub reserved_tags: u32,
    /// Whether an [`Id`] tells one use of a tag from the next. Otherwise it is just the tag.
    pub counts_generations: bool,
    /// The most hardware queues that there will ever be.
    pub max_hw_queues: u32,
    /// How long a request may take, unless its queue or the request says otherwise.
    pub timeout: Msecs,
    /// The large lists that each hardware queue can supply without any free memory.
    pub reserved_lists: usize,
}

struct Layout {
    map: CpuMap,
    /// Whether blk-mq is using `map`.
    in_force: bool,
    /// The queues of the map that blk-mq is using.
    counts: QueueCounts,
    /// How many calls of [`TagSet::remap`] are under way.
    remaps: u32,
}

/// Hardware queues that the disks of one device share.
///
/// # Invariants
///
/// - `raw` is allocated, with all kinds of queue, `Callbacks::<T, _>::OPS`, room for a `Private<T>`
///   after each request, and this value as its driver data.
/// - Each hardware queue has a slot for each of its tags, and stays in place until the set is
///   dropped.
/// - `quiesced` is true while this value holds one quiesce of the set.
/// - Each of its request queues holds a reference until blk-mq has let go of the set for it.
#[pin_data(PinnedDrop)]
pub struct TagSet<T: Operations> {
    raw: Arc<RawTagSet>,
    hw_queues: KVec<SetOnce<Pin<KBox<HwQueue<T>>>>>,
    #[pin]
    layout: Mutex<Layout>,
    #[pin]
    members: Members,
    #[pin]
    quiesced: Mutex<bool>,
    config: TagSetConfig,
    device: T::Device,
}

// SAFETY: blk-mq locks its tag sets, which are tied to no thread. The associated types of `T` are
// `Send`, and either `Sync` or behind a lock.
unsafe impl<T: Operations> Send for TagSet<T> {}
// SAFETY: As above.
unsafe impl<T: Operations> Sync for TagSet<T> {}

impl<T: Operations> TagSet<T> {
    /// Creates a set. Add each hardware queue of `map` before the first disk or queue.
    pub fn new<S: Submit<T>>(
        device: T::Device,
        config: TagSetConfig,
        map: CpuMap,
    ) -> Result<Arc<Self>> {
        let nr_hw_queues = map.counts().total();
        if config.tags > Id::MAX_TAGS
            || config.reserved_tags >= config.tags
            || nr_hw_queues > config.max_hw_queues
        {
            return Err(EINVAL);
        }
        let mut hw_queues = KVec::with_capacity(config.max_hw_queues as usize, GFP_KERNEL)?;
        for _ in 0..config.max_hw_queues {
            hw_queues.push_within_capacity(SetOnce::new())?;
        }
        let template = bindings::blk_mq_tag_set {
            ops: Callbacks::<T, S>::OPS,
            nr_maps: bindings::hctx_type_HCTX_MAX_TYPES,
            nr_hw_queues,
            queue_depth: config.tags,
            reserved_tags: config.reserved_tags,
            cmd_size: size_of::<Private<T>>().try_into()?,
            numa_node: device.node().as_raw(),
            timeout: timeout_jiffies(config.timeout),
            ..Default::default()
        };
        let raw = pin_init!(RawTagSet { raw <- Opaque::zeroed() });
        let raw = Arc::pin_init(raw, GFP_KERNEL)?;
        let init = try_pin_init!(&this in Self {
            hw_queues,
            layout <- new_mutex!(Layout { counts: map.counts(), map, in_force: false, remaps: 0 }),
            members <- Members::new(raw.clone()),
            quiesced <- new_mutex!(false),
            config,
            device,
            // INVARIANT: Last, because allocating calls `fill_maps`.
            raw: {
                let set = raw.raw.get();
                // SAFETY: `set` is valid for writes and pinned, and the template is complete.
                unsafe {
                    set.write(template);
                    (*set).driver_data = this.as_ptr().cast();
                    to_result(bindings::blk_mq_alloc_tag_set(set))?;
                }
                raw
            },
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(in crate::block) fn as_raw(&self) -> *mut bindings::blk_mq_tag_set {
        self.raw.raw.get()
    }

    pub(in crate::block) fn members(&self) -> &Members {
        &self.members
    }

    /// # Safety
    ///
    /// blk-mq must be asking for the maps of `set`, which must be the `raw` of a `Self` whose
    /// `layout` is initialised.
    pub(super) unsafe fn fill_maps(set: *mut bindings::blk_mq_tag_set) {
        // SAFETY: By the caller's promise. No reference to the whole is made, as it may still be
        // under construction.
        let mut layout = unsafe { &(*(*set).driver_data.cast::<Self>()).layout }.lock();
        // SAFETY: By the caller's promise, and the set has all kinds of queue.
        layout.in_force = unsafe { layout.map.fill(set) };
        layout.counts = if layout.in_force {
            layout.map.counts()
        } else {
            QueueCounts::ONE
        };
    }

    /// Returns a copy of the map.
    pub fn map(&self) -> Result<CpuMap> {
        // Reclaim must not wait for I/O that waits for a remap, which needs the lock.
        crate::memalloc::without_io(|| self.layout.lock().map.try_clone())
    }

    /// Returns the number of tags of each hardware queue.
    pub fn tags(&self) -> u32 {
        self.config.tags
    }

    /// Creates hardware queue `index`, stopped, on `node`.
    pub fn add_hw_queue(&self, index: u32, node: Node, data: T::Queue) -> Result {
        let place = self.hw_queues.get(index as usize).ok_or(EINVAL)?;
        // INVARIANT: It gets a slot for each tag, and `SetOnce` never gives it up.
        let hw = HwQueue::new(&self.device, node, &self.config, data)?;
        place.populate(hw).then_some(()).ok_or(EEXIST)
    }

    /// Returns hardware queue `index`, if it has been added.
    pub fn hw_queue(&self, index: u32) -> Option<&HwQueue<T>> {
        self.hw_queues.get(index as usize)?.as_ref().map(|hw| &**hw)
    }

    /// Returns every hardware queue that has been added, in use or not.
    pub fn hw_queues(&self) -> impl Iterator<Item = &HwQueue<T>> {
        self.hw_queues
            .iter()
            .filter_map(SetOnce::as_ref)
            .map(|hw| &**hw)
    }

    /// Tells whether `map` is in force.
    pub fn has_map(&self, map: &CpuMap) -> bool {
        let layout = self.layout.lock();
        layout.in_force && layout.map == *map
    }

    /// Returns the queues that blk-mq is using.
    pub fn counts(&self) -> QueueCounts {
        self.layout.lock().counts
    }

    /// Switches to `map`, whose hardware queues must have been added.
    ///
    /// This waits for all I/O, so the set must not be quiesced. After [`ENOMEM`], blk-mq has kept the
    /// map that it had or sends everything to the first queue; [`Self::counts`] tells which.
    pub fn remap(&self, map: CpuMap) -> Result {
        let total = map.counts().total();
        if (0..total).any(|index| self.hw_queue(index).is_none()) {
            return Err(EINVAL);
        }
        let total = total.try_into()?;
        let mut layout = self.layout.lock();
        *layout = Layout {
            map,
            in_force: false,
            counts: layout.counts,
            remaps: layout.remaps.saturating_add(1),
        };
        drop(layout);
        // SAFETY: The set is valid. `fill_maps` copes with whatever number of queues results.
        unsafe { bindings::blk_mq_update_nr_hw_queues(self.as_raw(), total) };
        let mut layout = self.layout.lock();
        layout.remaps = layout.remaps.saturating_sub(1);
        layout.in_force.then_some(()).ok_or(ENOMEM)
    }

    /// Stops dispatching, and waits for dispatches that are running. Calls do not nest.
    pub fn quiesce(&self) {
        let mut quiesced = self.quiesced.lock();
        if !core::mem::replace(&mut *quiesced, true) {
            // SAFETY: The set is valid.
            unsafe { bindings::blk_mq_quiesce_tagset(self.as_raw()) };
        }
    }

    /// Undoes [`Self::quiesce`], if there is anything to undo.
    pub fn unquiesce(&self) {
        let mut quiesced = self.quiesced.lock();
        if core::mem::take(&mut *quiesced) {
            // SAFETY: The set is valid, and we hold a quiesce by the type invariant.
            unsafe { bindings::blk_mq_unquiesce_tagset(self.as_raw()) };
        }
    }

    /// Makes new I/O wait on each disk, and refuses new disks. Calls do not nest.
    pub fn start_freeze(&self) {
        self.members.set_frozen(true);
    }

    /// Undoes [`Self::start_freeze`], if there is anything to undo.
    pub fn unfreeze(&self) {
        self.members.set_frozen(false);
    }

    /// Undoes [`Self::start_freeze`] for one disk alone.
    pub fn unfreeze_one(&self, queue: &Handle<T>) {
        self.members.thaw(queue.member());
    }

    /// Tells whether the frozen disks have no request left.
    pub fn is_drained(&self) -> bool {
        let mut frozen = self.members.iter().filter(|&(_, frozen)| frozen);
        // SAFETY: The queue is valid.
        frozen.all(|(member, _)| unsafe { bindings::blk_queue_is_drained(member.as_raw()) })
    }

    /// Waits for requests that were steered to another CPU to end.
    ///
    /// It does nothing during a [`Self::remap`], which waits for them itself and may be waiting for
    /// the caller too.
    pub fn wait_completed(&self) {
        let layout = self.layout.lock();
        if layout.remaps == 0 {
            // SAFETY: The set is valid, and the lock keeps its array of tags from being replaced.
            unsafe { bindings::blk_mq_tagset_wait_completed_request(self.as_raw()) }
        }
    }

    /// Waits for timeout handlers, and stops the timers until a request is started.
    ///
    /// Call it only while no request is in flight, and never from a timeout handler.
    pub fn sync_timeouts(&self) {
        for (member, _) in self.members.iter() {
            // SAFETY: The queue is valid.
            unsafe { bindings::blk_sync_queue(member.as_raw()) };
        }
    }
}

#[pinned_drop]
impl<T: Operations> PinnedDrop for TagSet<T> {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The set is allocated and has no queues left, by the type invariants. A dispatch
        // can outlast its last request, so it is waited for before the hardware queues go.
        unsafe {
            bindings::blk_mq_wait_quiesce_done(self.as_raw());
            bindings::blk_mq_free_tag_set(self.as_raw());
        }
    }
}

/// A counted reference to one hardware queue of a set, as an interrupt handler needs.
///
/// # Invariants
///
/// `hw` is a hardware queue of `_set`.
pub struct HwQueueRef<T: Operations> {
    hw: NonNull<HwQueue<T>>,
    _set: Arc<TagSet<T>>,
}

// SAFETY: It gives no more than a reference to the set does.
unsafe impl<T: Operations> Send for HwQueueRef<T> {}
// SAFETY: As above.
unsafe impl<T: Operations> Sync for HwQueueRef<T> {}

impl<T: Operations> HwQueueRef<T> {
    /// Refers to hardware queue `index` of `set`, if it has been added.
    pub fn new(set: &Arc<TagSet<T>>, index: u32) -> Option<Self> {
        // INVARIANT: It comes from the set.
        Some(Self {
            hw: set.hw_queue(index)?.into(),
            _set: set.clone(),
        })
    }
}

impl<T: Operations> Deref for HwQueueRef<T> {
    type Target = HwQueue<T>;

    #[inline(always)]
    fn deref(&self) -> &HwQueue<T> {
        // SAFETY: By the type invariant, and a set keeps its hardware queues in place.
        unsafe { self.hw.as_ref() }
    }
}
