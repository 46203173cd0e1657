// SPDX-License-Identifier: GPL-2.0

//! All of a controller that is tied to its PCI function.

mod disable;
mod enable;
mod host_memory;
mod inspect;
mod io_queues;
mod registers;
mod remap;

use crate::{
    controller::Controller,
    io::{
        Interrupt,
        Nvme,
        Pdu,
        QueueInfo,
        Sender,
        Unsorted, //
    },
    log::Shown,
    namespace::{
        block_limits,
        Namespace, //
    },
    params,
    queue::{
        Ring,
        Rings,
        Shadows, //
    },
};
pub(crate) use disable::Stop;
use host_memory::HostMemory;
pub(crate) use io_queues::IoQueues;
use kernel::{
    new_mutex,
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        Arc,
        Mutex,
        MutexGuard,
        SetOnce, //
    },
    time::Msecs,
};
use kernel_ext::{
    block::{
        self,
        mq::{
            CpuMap,
            Handle,
            HwQueueRef,
            Id,
            Outstanding,
            Queue,
            QueueCounts,
            TagSet,
            TagSetConfig, //
        },
    },
    cpu,
    pci::{
        Binding,
        Context,
        Irq,
        IrqTypes,
        Vectors, //
    },
    time::Deadline,
};
use nvme_proto::{
    command::Command,
    doorbell::Doorbells,
    identify::ControllerInfo,
    lifecycle::State,
    limits::{
        HostLimits,
        QueueLimits, //
    },
    plan::Demand,
    priority::{
        Class,
        Numbering, //
    },
    quirks::Quirks,
    regs::{
        Cap,
        Cc,
        Cmb,
        Csts, //
    },
    ring::{
        ADMIN_TAGS,
        RESERVED_ADMIN_TAGS, //
    },
    timeout::{
        Health,
        Link, //
    },
};
use registers::Registers;

/// How long commands get to finish before a stop that no fault called for. A request that is
/// cancelled uses up a retry, but users also ask for resets when a drive is stuck.
pub(crate) const GRACE: Msecs = 2000;

/// What a queue pair has while its hardware queue does not.
#[derive(Default)]
struct Pair {
    /// `None` before the first use, and while the queue runs.
    rings: Option<Rings>,
    irq: Option<Irq<Interrupt>>,
}

/// What enabling builds up and disabling takes down.
struct Engine {
    /// Whether the function is enabled. Bring-up checks it again after each command.
    enabled: bool,
    /// The last value written to CC.
    config: Cc,
    /// How many I/O queue pairs the controller has created.
    created: u16,
    numbering: Numbering,
    /// What the parameters asked for when blk-mq last took a map.
    demand: Option<Demand>,
    /// By queue id, with room for as many as there can be.
    pairs: KVec<Pair>,
    vectors: Option<Arc<Vectors>>,
    /// Kept for as long as the controller may write there.
    shadows: Option<Arc<Shadows>>,
}

impl Engine {
    fn pair(&mut self, id: u16) -> Result<&mut Pair> {
        self.pairs.get_mut(usize::from(id)).ok_or(EINVAL)
    }

    fn free_interrupts(&mut self) {
        // Polling may have got ahead of them.
        self.vectors.as_ref().inspect(|vectors| vectors.settle());
        self.pairs.iter_mut().for_each(|pair| pair.irq = None);
        self.vectors = None;
    }

    fn uses_pin(&self) -> bool {
        self.vectors
            .as_ref()
            .is_some_and(|vectors| vectors.is_pin())
    }

    /// Lets `vector` drive queue `id`, which is `hw`.
    fn request_irq(&mut self, hw: HwQueueRef<Nvme>, vector: u16) -> Result {
        let (id, instance) = (hw.data().id, hw.data().controller.instance());
        let vectors = self.vectors.as_ref().ok_or(ENODEV)?;
        let context = match params::USE_THREADED_INTERRUPTS.get() {
            0 => Context::Interrupt,
            _ => Context::Thread,
        };
        let irq = Irq::new(
            vectors,
            vector.into(),
            fmt!("nvme{}q{}", instance, id),
            context,
            Interrupt(hw),
        )?;
        self.pair(id)?.irq = Some(irq);
        Ok(())
    }
}

#[pin_data]
pub(crate) struct Hardware {
    #[pin]
    engine: Mutex<Engine>,
    #[pin]
    host_memory: Mutex<HostMemory>,
    admin: Queue<Nvme>,
    /// Made by the first bring-up that gets I/O queues.
    io: SetOnce<Arc<TagSet<Nvme>>>,
    aborts: Arc<Outstanding>,
    deletions: Arc<Outstanding>,
    binding: Arc<Binding>,
}

/// Returns the most I/O queues that the parameters allow: default, write and poll for each CPU.
fn max_io_queues() -> u32 {
    cpu::num_possible().saturating_mul(3)
}

/// Logs why a controller cannot be brought up, and returns the error for that.
fn refuse(controller: &Controller, reason: impl core::fmt::Display) -> Error {
    dev_err!(
        controller.device(),
        "unusable controller: {}\n",
        Shown(reason)
    );
    ENODEV
}

fn irq_types(quirks: Quirks) -> IrqTypes {
    if quirks.contains(Quirks::BROKEN_MSI) {
        IrqTypes::WithoutMsi
    } else {
        IrqTypes::All
    }
}

fn host_limits(binding: &Binding) -> HostLimits {
    HostLimits {
        dma_mapping_size: binding.optimal_mapping_size(),
        page_size: PAGE_SIZE as u32,
        max_block_size: block::MAX_BLOCK_SIZE,
        has_zones: cfg!(CONFIG_BLK_DEV_ZONED),
        has_metadata: cfg!(CONFIG_BLK_DEV_INTEGRITY),
        has_protection_offsets: !params::DISABLE_PI_OFFSETS.get(),
    }
}

impl Hardware {
    /// Creates the admin queue, stopped. The drive is not touched.
    pub(crate) fn new(controller: &Arc<Controller>, binding: Arc<Binding>) -> Result<Arc<Self>> {
        let config = TagSetConfig {
            tags: ADMIN_TAGS,
            reserved_tags: RESERVED_ADMIN_TAGS,
            counts_generations: !controller.quirks().contains(Quirks::SKIP_CID_GEN),
            max_hw_queues: 1,
            timeout: controller.admin_timeout(),
            reserved_lists: 0,
        };
        let set = TagSet::new::<Sender<Unsorted>>(
            binding.clone(),
            config,
            CpuMap::new(QueueCounts::ONE, None)?,
        )?;
        set.add_hw_queue(0, binding.node(), QueueInfo::new(0, controller))?;
        let limits = QueueLimits::admin(None, &host_limits(&binding)).map_err(|_| EINVAL)?;

        let mut pairs =
            KVec::with_capacity(max_io_queues().saturating_add(1) as usize, GFP_KERNEL)?;
        for _ in 0..=max_io_queues() {
            pairs.push_within_capacity(Pair::default())?;
        }
        let init = try_pin_init!(Self {
            engine <- new_mutex!(Engine {
                enabled: false,
                config: Cc::default(),
                created: 0,
                numbering: Numbering::default(),
                demand: None,
                pairs,
                vectors: None,
                shadows: None,
            }),
            host_memory <- new_mutex!(HostMemory::default()),
            admin: Queue::new(&set, &block_limits(&limits))?,
            io: SetOnce::new(),
            aborts: Outstanding::new()?,
            deletions: Outstanding::new()?,
            binding,
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Locks the engine for the next step of a bring-up, unless someone has disabled it meanwhile.
    fn running_engine(&self) -> Result<MutexGuard<'_, Engine>> {
        Some(self.engine.lock())
            .filter(|engine| engine.enabled)
            .ok_or(ECANCELED)
    }

    fn registers(&self) -> Registers<'_> {
        Registers::new(&self.binding)
    }

    fn doorbells(&self, controller: &Controller, cap: Cap) -> Result<Doorbells> {
        let doorbells = self.registers().doorbells(cap);
        doorbells.map_err(|reason| refuse(controller, reason))
    }

    fn admin_hw_queue(&self) -> Result<HwQueueRef<Nvme>> {
        HwQueueRef::new(self.admin.tag_set(), 0).ok_or(EINVAL)
    }

    fn tag_sets(&self) -> impl Iterator<Item = &Arc<TagSet<Nvme>>> {
        [self.io_tag_set(), Some(self.admin.tag_set())]
            .into_iter()
            .flatten()
    }

    pub(crate) fn binding(&self) -> &Binding {
        &self.binding
    }

    pub(crate) fn admin_queue(&self) -> &Handle<Nvme> {
        self.admin.handle()
    }

    /// Calls `f` with the admin submission queue, unless that is stopped.
    pub(crate) fn with_admin_sq(&self, f: impl FnOnce(&mut Ring)) {
        self.admin
            .tag_set()
            .hw_queue(0)
            .and_then(|hw| hw.with_sq(|sq| f(sq.ring(Class::Medium))));
    }

    pub(crate) fn memory_buffer(&self, cap: Cap) -> Result<Option<Cmb>> {
        self.running_engine()
            .and_then(|_engine| self.registers().memory_buffer(cap))
    }

    pub(crate) fn reset_subsystem(&self, controller: &Controller) -> Result {
        let _engine = self.running_engine().map_err(|_| EBUSY)?;
        if controller.state() != State::Live {
            return Err(EBUSY);
        }
        self.registers().reset_subsystem()
    }

    pub(crate) fn io_tag_set(&self) -> Option<&Arc<TagSet<Nvme>>> {
        self.io.as_ref()
    }

    /// Holds admin commands to the longest transfer that the controller takes.
    pub(crate) fn limit_admin_transfers(&self, info: &ControllerInfo) -> Result {
        // The block layer cannot enforce less than a page.
        QueueLimits::admin(Some(info), &self.host_limits()).map_or(Ok(()), |limits| {
            self.admin.set_limits(&block_limits(&limits))
        })
    }

    pub(crate) fn host_limits(&self) -> HostLimits {
        host_limits(&self.binding)
    }

    pub(crate) fn health(&self) -> Health {
        let registers = self.registers();
        Health::new(registers.status(), registers.capabilities())
    }

    /// Tells whether the controller is enabled and can be expected to serve a command.
    pub(crate) fn answers(&self) -> bool {
        let status = || self.registers().status();
        !self.binding.is_offline() && status().is_some_and(|s| s.is_ready() && !s.is_fatal())
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.registers().status().is_some_and(Csts::is_paused)
    }

    pub(crate) fn link(&self) -> Link {
        if self.binding.is_disconnected() {
            Link::Gone
        } else if self.binding.is_offline() {
            Link::Recovering
        } else {
            Link::Up
        }
    }

    /// Asks the controller to abort a command of submission queue `queue`, unless `limit` such
    /// requests are open.
    pub(crate) fn abort(&self, queue: u16, id: Id, limit: u32) -> Result {
        let pdu = Pdu::new(Command::abort(queue, id.0));
        self.admin.submit(pdu, &self.aborts, limit)
    }

    /// Returns how many commands the controller has from users, and how many requests from the
    /// block layer.
    fn count_in_flight(&self) -> (usize, usize) {
        let (mut from_users, mut from_block_layer) = (0usize, 0usize);
        for hw in self.tag_sets().flat_map(|set| set.hw_queues()) {
            for id in hw.in_flight() {
                let Some(mut cq) = hw.reap() else { break };
                let count = match cq.is_passthrough(id) {
                    Some(true) if cq.peek(id).is_some_and(|pdu| pdu.is_from_user()) => {
                        &mut from_users
                    }
                    Some(false) => &mut from_block_layer,
                    _ => continue,
                };
                *count = count.saturating_add(1);
            }
        }
        (from_users, from_block_layer)
    }

    /// Gives users' commands the [`GRACE`] to finish, and returns whether they did.
    pub(crate) fn wait_for_user_commands(&self) -> bool {
        let are_done = || matches!(self.count_in_flight(), (0, _)).then_some(());
        Deadline::after(GRACE).poll(are_done).is_ok()
    }

    /// Holds new I/O back, and gives the rest up to `timeout` to finish. Users' commands get no
    /// more than the [`GRACE`].
    pub(crate) fn drain(&self, timeout: Msecs) {
        let Some(io) = self.io_tag_set() else {
            return;
        };
        io.start_freeze();
        // It starts again whenever something else than a user's command keeps a disk busy.
        let mut grace = Deadline::after(GRACE);
        let _ = Deadline::after(timeout).poll(|| {
            if io.is_drained() {
                return Some(());
            }
            if !matches!(self.count_in_flight(), (1.., 0)) {
                grace = Deadline::after(GRACE);
            }
            grace.has_passed().then_some(())
        });
    }

    /// Sends the requests that exist to the controller. New I/O still waits.
    pub(crate) fn dispatch_io(&self) -> Result {
        let _engine = self.running_engine()?;
        if let Some(io) = self.io_tag_set() {
            io.unquiesce();
        }
        Ok(())
    }

    /// Lets new I/O into one disk, unless the controller has been disabled.
    pub(crate) fn release_disk(&self, namespace: &Namespace) -> Result {
        let _engine = self.running_engine()?;
        if let Some((io, queue)) = self.io_tag_set().zip(namespace.handle()) {
            io.unfreeze_one(queue);
        }
        Ok(())
    }

    /// Sends no more I/O to the controller until [`Self::resume_io`].
    pub(crate) fn hold_io(&self) -> Result {
        let _engine = self.running_engine()?;
        self.io_tag_set().inspect(|io| io.quiesce());
        Ok(())
    }

    /// Lets I/O flow again, unless the controller has been disabled.
    pub(crate) fn resume_io(&self) -> Result {
        self.running_engine().map(|_engine| self.release_io())
    }

    /// Stops holding I/O back. It fails if the controller is disabled.
    pub(crate) fn release_io(&self) {
        if let Some(io) = self.io_tag_set() {
            io.unquiesce();
            io.unfreeze();
        }
    }

    /// Fails the requests that disabling has cancelled. New I/O still waits.
    pub(crate) fn fail_cancelled_io(&self) {
        self.io_tag_set().inspect(|io| io.unquiesce());
    }

    /// Waits for timeout handlers. The controller must be disabled.
    pub(crate) fn sync_timeouts(&self) {
        self.tag_sets().for_each(|set| set.sync_timeouts());
    }

    /// Refuses admin commands for good, and waits for the admin queue's timeout handler.
    pub(crate) fn close(&self) {
        self.admin.close();
    }
}
