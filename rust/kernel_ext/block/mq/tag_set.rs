// SPDX-License-Identifier: GPL-2.0

//! A set of hardware queues and their tags.

use super::{
    device::sealed::Device as _,
    direct::Watchdog,
    queue_list::{
        QueueList,
        RawTagSet, //
    },
    request::RequestData,
    submit::Callbacks,
    CpuMap,
    HwQueue,
    Operations,
    QueueCounts, //
    QueueRef,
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

/// The settings of a [`TagSet`], which are fixed for its lifetime.
pub struct TagSetConfig {
    /// The number of tags of each hardware queue. The largest tag must fit in an
    /// [`CommandId`](super::CommandId).
    pub tags: u32,
    /// How many of those are reserved for commands that ask for
    /// [`TagPool::Reserved`](super::TagPool).
    pub reserved_tags: u32,
    /// Whether the generation in a [`CommandId`](super::CommandId) changes with each use of a tag.
    /// If not, it stays zero.
    pub uses_generations: bool,
    /// The largest number of hardware queues that the set will ever have.
    pub max_hw_queues: u32,
    /// The default timeout of a request.
    pub timeout: Msecs,
    /// How many large descriptors each hardware queue preallocates, so that I/O makes progress when
    /// there is no free memory.
    pub reserved_descriptors: usize,
}

/// The CPU map that the driver has asked for, and what blk-mq has made of it.
struct MapState {
    map: CpuMap,
    /// Whether blk-mq is using `map`.
    is_applied: bool,
    /// The queue counts that blk-mq is using, which differ from `map`'s if it ran out of memory.
    counts: QueueCounts,
    /// The number of [`TagSet::remap`] calls in progress.
    remaps: u32,
}

/// The hardware queues and tags that all request queues of one device share (`blk_mq_tag_set`).
///
/// # Invariants
///
/// - `raw` is an allocated tag set. It has a map for every `hctx_type`, the operations
///   `Callbacks::<T, _>::OPS`, a `RequestData<T>` behind each request, and `self` as `driver_data`.
/// - Each hardware queue has a slot for each tag, and is neither moved nor freed until the set is
///   dropped.
/// - Each `GenDisk` and `PassthroughQueue` holds a reference until blk-mq has removed its queue
///   from the set.
#[pin_data(PinnedDrop)]
pub struct TagSet<T: Operations> {
    raw: Arc<RawTagSet>,
    /// One entry for each possible hardware queue, which [`Self::add_hw_queue`] fills.
    hw_queues: KVec<SetOnce<Pin<KBox<HwQueue<T>>>>>,
    #[pin]
    map_state: Mutex<MapState>,
    /// The request queues that use this set.
    #[pin]
    queues: QueueList,
    /// Whether the set is quiesced. The lock is held while waiting for dispatches to end.
    #[pin]
    quiesced: Mutex<bool>,
    /// Is held while blk-mq replaces the hardware queues. See [`Self::without_remap`].
    #[pin]
    remap_lock: Mutex<()>,
    config: TagSetConfig,
    device: T::Device,
}

// SAFETY: blk-mq has its own locks for a tag set, which any thread may use and free. `Operations`
// requires the driver's data in it to be `Send`.
unsafe impl<T: Operations> Send for TagSet<T> {}
// SAFETY: blk-mq has its own locks for a tag set. The driver's data in it is either `Sync`
// (`T::Device`, `T::Queue`), or `Send` and behind a lock (`T::Sq`, `T::Cq`, `T::Pdu`).
unsafe impl<T: Operations> Sync for TagSet<T> {}

impl<T: Operations> TagSet<T> {
    /// Creates a tag set. Add each hardware queue of `map` before creating a disk or a queue on it.
    pub fn new<S: Submit<T>>(
        device: T::Device,
        config: TagSetConfig,
        map: CpuMap,
    ) -> Result<Arc<Self>> {
        let nr_hw_queues = map.counts().total();
        if config.tags > HwQueue::<T>::MAX_TAGS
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
            cmd_size: size_of::<RequestData<T>>().try_into()?,
            numa_node: device.node().as_raw(),
            timeout: timeout_jiffies(config.timeout),
            ..Default::default()
        };
        let map_state = MapState {
            counts: map.counts(),
            map,
            is_applied: false,
            remaps: 0,
        };
        let raw = pin_init!(RawTagSet { raw <- Opaque::zeroed() });
        let raw = Arc::pin_init(raw, GFP_KERNEL)?;
        let init = try_pin_init!(&this in Self {
            hw_queues,
            map_state <- new_mutex!(map_state),
            queues <- QueueList::new(raw.clone()),
            quiesced <- new_mutex!(false),
            remap_lock <- new_mutex!(()),
            config,
            device,
            // INVARIANT: The template supplies what the invariant lists. This field is initialised
            // last, because `blk_mq_alloc_tag_set` calls `fill_maps`, which uses `map_state`.
            raw: {
                let (set, driver_data) = (raw.raw.get(), this.as_ptr().cast());
                // SAFETY: `set` is valid for writes, and blk-mq does not know it yet.
                unsafe { set.write(bindings::blk_mq_tag_set { driver_data, ..template }) };
                // SAFETY: `set` is pinned in an `Arc`. `this` is pinned too, and its `drop` frees
                // the set.
                to_result(unsafe { bindings::blk_mq_alloc_tag_set(set) })?;
                raw
            },
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    pub(in crate::block) fn as_raw(&self) -> *mut bindings::blk_mq_tag_set {
        self.raw.raw.get()
    }

    pub(in crate::block) fn queues(&self) -> &QueueList {
        &self.queues
    }

    /// Runs `f`, which allocates or destroys a request queue, while no [`Self::remap`] runs.
    ///
    /// Not every supported kernel serialises the two itself. I/O may be waiting for the remap, so
    /// `f` runs in a scope in which reclaim starts none.
    pub(in crate::block) fn without_remap<R>(&self, f: impl FnOnce() -> R) -> R {
        let _guard = self.remap_lock.lock();
        crate::memalloc::noio(f)
    }

    /// Implements the `map_queues` callback.
    ///
    /// # Safety
    ///
    /// The caller must be the `map_queues` callback of `set`, which must be the `raw` of a `Self`
    /// whose `map_state` is initialised.
    pub(super) unsafe fn fill_maps(set: *mut bindings::blk_mq_tag_set) {
        // SAFETY: blk-mq lets its `map_queues` callback change the set, and no other thread changes
        // this field.
        let this = unsafe { (*set).driver_data }.cast::<Self>();
        // SAFETY: `driver_data` points to a `Self`, and the caller guarantees that its `map_state`
        // is initialised. Only that field is borrowed, because `new` may still be building the
        // rest.
        let mut map_state = unsafe { &(*this).map_state }.lock();
        // SAFETY: We are in the `map_queues` callback, and `new` gave the set a map for every type.
        map_state.is_applied = unsafe { map_state.map.fill(set) };
        map_state.counts = if map_state.is_applied {
            map_state.map.counts()
        } else {
            QueueCounts::ONE
        };
    }

    /// Returns a copy of the CPU map.
    pub fn map(&self) -> Result<CpuMap> {
        // The copy is allocated under the lock. Reclaim must not start I/O there, because that I/O
        // could wait for a remap, which needs the lock.
        crate::memalloc::noio(|| self.map_state.lock().map.try_clone())
    }

    /// Returns the number of tags of each hardware queue.
    pub fn tags(&self) -> u32 {
        self.config.tags
    }

    /// Creates hardware queue `index`, stopped, on `node`.
    pub fn add_hw_queue(&self, index: u32, node: Node, data: T::Queue) -> Result {
        let place = self.hw_queues.get(index as usize).ok_or(EINVAL)?;
        // INVARIANT: `HwQueue::new` makes a slot for each tag, and `SetOnce` keeps the box for
        // good.
        let hw = HwQueue::new(&self.device, node, &self.config, data)?;
        if !place.populate(hw) {
            return Err(EEXIST);
        }
        Ok(())
    }

    /// Returns hardware queue `index`, if it has been added.
    pub fn hw_queue(&self, index: u32) -> Option<&HwQueue<T>> {
        self.hw_queues.get(index as usize)?.as_ref().map(|hw| &**hw)
    }

    /// Returns every hardware queue that has been added, whether or not blk-mq is using it.
    pub fn hw_queues(&self) -> impl Iterator<Item = &HwQueue<T>> {
        self.hw_queues
            .iter()
            .filter_map(SetOnce::as_ref)
            .map(|hw| &**hw)
    }

    /// Returns whether blk-mq is using `map`.
    pub fn has_map(&self, map: &CpuMap) -> bool {
        let map_state = self.map_state.lock();
        map_state.is_applied && map_state.map == *map
    }

    /// Returns the queue counts that blk-mq is using.
    pub fn counts(&self) -> QueueCounts {
        self.map_state.lock().counts
    }

    /// Switches to `map`, whose hardware queues must have been added.
    ///
    /// This freezes all queues and waits for their I/O, so the set must not be quiesced.
    ///
    /// After [`ENOMEM`], blk-mq either has kept its old map or sends all requests to the first
    /// hardware queue. [`Self::counts`] tells which.
    pub fn remap(&self, map: CpuMap) -> Result {
        let total = map.counts().total();
        if (0..total).any(|index| self.hw_queue(index).is_none()) {
            return Err(EINVAL);
        }
        let total = total.try_into()?;
        let mut map_state = self.map_state.lock();
        *map_state = MapState {
            map,
            is_applied: false,
            counts: map_state.counts,
            remaps: map_state.remaps.saturating_add(1),
        };
        drop(map_state);
        // blk-mq adds a scheduler's sysfs files while the next queue is still frozen. Lockdep
        // reports that unless the driver has frozen the queues first, as it has all but these.
        self.queues.set_paths_frozen(true);
        let remap_guard = self.remap_lock.lock();
        // SAFETY: The set is allocated by the type invariants. `fill_maps` writes a valid map for
        // whatever number of queues blk-mq manages to allocate.
        unsafe { bindings::blk_mq_update_nr_hw_queues(self.as_raw(), total) };
        // SAFETY: The set is allocated, and the lock keeps its queues from being destroyed.
        unsafe { bindings::blk_mq_finish_hw_queue_update(self.as_raw()) };
        drop(remap_guard);
        self.queues.set_paths_frozen(false);
        let mut map_state = self.map_state.lock();
        map_state.remaps = map_state.remaps.saturating_sub(1);
        if !map_state.is_applied {
            return Err(ENOMEM);
        }
        Ok(())
    }

    /// Quiesces the set: stops dispatching, and waits for running dispatches. Calls do not nest.
    ///
    /// The queues of [paths](crate::block::multipath) go on dispatching.
    pub fn quiesce(&self) {
        let mut quiesced = self.quiesced.lock();
        if !core::mem::replace(&mut *quiesced, true) {
            self.queues.set_quiesced(true);
            self.wait_for_dispatches();
        }
    }

    fn wait_for_dispatches(&self) {
        // SAFETY: The set is allocated by the type invariants.
        unsafe { bindings::blk_mq_wait_quiesce_done(self.as_raw()) };
    }

    /// Undoes [`Self::quiesce`]. Does nothing if the set is not quiesced.
    pub fn unquiesce(&self) {
        let mut quiesced = self.quiesced.lock();
        if core::mem::take(&mut *quiesced) {
            self.queues.set_quiesced(false);
        }
    }

    /// Starts to freeze every request queue, so that new I/O waits. No queue can be added until
    /// [`Self::unfreeze`]. Calls do not nest.
    ///
    /// The queues of [paths](crate::block::multipath) are left out.
    pub fn start_freeze(&self) {
        self.queues.set_frozen(true);
    }

    /// Undoes [`Self::start_freeze`]. Does nothing if the set is not frozen.
    pub fn unfreeze(&self) {
        self.queues.set_frozen(false);
    }

    /// Undoes [`Self::start_freeze`] for `queue` only.
    pub fn unfreeze_one(&self, queue: &QueueRef<T>) {
        self.queues.unfreeze(queue.raw_queue());
    }

    /// Returns whether the queues that [`Self::start_freeze`] has frozen have no requests left.
    pub fn is_drained(&self) -> bool {
        let mut frozen = self.queues.iter().filter(|&(_, frozen)| frozen);
        frozen.all(|(raw_queue, _)| raw_queue.is_drained())
    }

    /// Waits for the requests that
    /// [`SucceededRequest::complete_remote`](super::SucceededRequest::complete_remote) has sent to
    /// other CPUs.
    ///
    /// Does nothing during a [`Self::remap`], which waits for those requests itself and may also be
    /// waiting for the caller.
    pub fn wait_completed(&self) {
        let map_state = self.map_state.lock();
        if map_state.remaps == 0 {
            // SAFETY: The set is allocated by the type invariants. Only a remap replaces its array
            // of tags, and none can start while we hold the lock.
            unsafe { bindings::blk_mq_tagset_wait_completed_request(self.as_raw()) }
        }
    }

    /// Waits for running timeout handlers, and stops the queues' timers until a request is started.
    ///
    /// Call this only while no request is in flight, and never from a timeout handler.
    pub fn sync_timeouts(&self) {
        for (raw_queue, _) in self.queues.iter() {
            // SAFETY: `raw_queue` holds a reference to the queue.
            unsafe { bindings::blk_sync_queue(raw_queue.as_raw()) };
        }
        self.watchdogs().for_each(Watchdog::flush);
    }

    fn watchdogs(&self) -> impl Iterator<Item = &Watchdog<T>> {
        (self.hw_queues()).filter_map(|hw| Some(&hw.direct_table()?.watchdog))
    }
}

#[pinned_drop]
impl<T: Operations> PinnedDrop for TagSet<T> {
    fn drop(self: Pin<&mut Self>) {
        self.watchdogs().for_each(Watchdog::stop);
        // A dispatch can outlast its last request, and uses a hardware queue.
        self.wait_for_dispatches();
        // SAFETY: By the type invariants the set is allocated, and has no request queues once its
        // last reference is gone.
        unsafe { bindings::blk_mq_free_tag_set(self.as_raw()) };
    }
}

/// A counted reference to one hardware queue of a set, for an interrupt handler to hold.
///
/// # Invariants
///
/// `hw` is a hardware queue of `_set`.
pub struct HwQueueRef<T: Operations> {
    hw: NonNull<HwQueue<T>>,
    _set: Arc<TagSet<T>>,
}

// SAFETY: This is an `Arc<TagSet<T>>`, which is `Send`, and a pointer into that set.
unsafe impl<T: Operations> Send for HwQueueRef<T> {}
// SAFETY: A shared reference gives only a `&HwQueue<T>`, as the `Sync` `TagSet<T>` does too.
unsafe impl<T: Operations> Sync for HwQueueRef<T> {}

impl<T: Operations> HwQueueRef<T> {
    /// Returns a reference to hardware queue `index` of `set`, if that has been added.
    pub fn new(set: &Arc<TagSet<T>>, index: u32) -> Option<Self> {
        // INVARIANT: The queue is taken from the set that is stored with it.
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
        // SAFETY: By the type invariant `hw` belongs to `_set`, which neither moves nor frees its
        // hardware queues while we hold it.
        unsafe { self.hw.as_ref() }
    }
}
