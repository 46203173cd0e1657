// SPDX-License-Identifier: GPL-2.0

//! A controller's two blk-mq tag sets: one for the admin queue, and one for all I/O queues.
//!
//! Two of the block layer's mechanisms hold I/O back. A *frozen* disk allocates no new requests. A
//! *quiesced* disk dispatches none of the requests that it has. A path of a head disk is neither,
//! and refuses its requests instead.

use crate::{
    common::ControllerCore,
    format::block_limits,
    io::{
        Nvme,
        Pdu,
        QueueEvents,
        QueueInfo,
        SingleSq,
        SubmitOps, //
    },
    queue::Sq, //
};
use kernel::{
    prelude::*,
    sync::{
        Arc,
        SetOnce, //
    },
    time::Msecs, //
};
use kernel_ext::{
    block::mq::{
        CommandId,
        CpuMap,
        HwQueueRef,
        InFlightCount,
        PassthroughQueue,
        QueueCounts,
        QueueRef,
        TagSet,
        TagSetConfig, //
    },
    pci::Binding,
    time::Deadline, //
};
use nvme_proto::{
    arbitration::SqPriority,
    command::Command,
    identify::ControllerInfo,
    limits::{
        HostLimits,
        QueueLimits, //
    },
    quirks::Quirks,
    ring::{
        ADMIN_TAGS,
        RESERVED_ADMIN_TAGS, //
    }, //
};

/// How long commands get to complete before a controller is stopped for some reason other than a
/// fault.
///
/// Waiting is worthwhile because a cancelled request uses up one of its retries. The wait is short
/// because users also ask for a reset when a drive is stuck.
pub(crate) const DRAIN_TIMEOUT: Msecs = 2000;

/// The numbers of commands that the controller has not completed. The driver's own are left out.
#[derive(Default)]
struct InFlight {
    user_commands: usize,
    block_requests: usize,
}

pub(crate) struct TagSets {
    admin: PassthroughQueue<Nvme>,
    /// Created by the first bring-up that gets any I/O queues.
    io: SetOnce<Arc<TagSet<Nvme>>>,
    /// Counts the Abort commands in flight.
    aborts: Arc<InFlightCount>,
    /// Counts the commands in flight that delete I/O queues.
    deletions: Arc<InFlightCount>,
    /// Each new hardware queue gets a reference to this.
    pub(crate) events: Arc<dyn QueueEvents>,
}

impl TagSets {
    pub(super) fn new(
        core: &Arc<ControllerCore>,
        events: Arc<dyn QueueEvents>,
        binding: &Arc<Binding>,
        host: &HostLimits,
    ) -> Result<Self> {
        let config = TagSetConfig {
            tags: ADMIN_TAGS,
            reserved_tags: RESERVED_ADMIN_TAGS,
            uses_generations: !core.quirks().contains(Quirks::SKIP_CID_GEN),
            max_hw_queues: 1,
            timeout: core.admin_timeout(),
            reserved_descriptors: 0,
        };
        let map = CpuMap::new(QueueCounts::ONE, None)?;
        let set = TagSet::new::<SubmitOps<SingleSq, false>>(binding.clone(), config, map)?;
        set.add_hw_queue(0, binding.node(), QueueInfo::new(0, core, &events, None))?;
        let limits = QueueLimits::admin(None, host).map_err(|_| EINVAL)?;
        Ok(Self {
            admin: PassthroughQueue::new(&set, &block_limits(&limits))?,
            io: SetOnce::new(),
            aborts: InFlightCount::new()?,
            deletions: InFlightCount::new()?,
            events,
        })
    }

    pub(super) fn admin(&self) -> &Arc<TagSet<Nvme>> {
        self.admin.tag_set()
    }

    pub(crate) fn io(&self) -> Option<&Arc<TagSet<Nvme>>> {
        self.io.as_ref()
    }

    pub(super) fn set_io(&self, set: Arc<TagSet<Nvme>>) {
        self.io.populate(set);
    }

    /// Returns the I/O tag set, if there is one, and then the admin tag set.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<TagSet<Nvme>>> {
        Iterator::chain(self.io().into_iter(), Some(self.admin()))
    }

    pub(crate) fn admin_queue_ref(&self) -> &QueueRef<Nvme> {
        self.admin.queue_ref()
    }

    pub(super) fn admin_hw_queue(&self) -> Result<HwQueueRef<Nvme>> {
        HwQueueRef::new(self.admin(), 0).ok_or(EINVAL)
    }

    /// Calls `f` with the admin submission queue, under its lock, unless the queue is stopped.
    pub(crate) fn with_admin_sq(&self, f: impl FnOnce(&mut Sq)) {
        if let Some(hw) = self.admin().hw_queue(0) {
            hw.with_sq(|sqs| f(sqs.for_class(SqPriority::Medium)));
        }
    }

    /// Limits admin commands to the controller's Maximum Data Transfer Size.
    pub(crate) fn set_admin_limits(&self, info: &ControllerInfo, host: &HostLimits) -> Result {
        match QueueLimits::admin(Some(info), host) {
            Ok(limits) => self.admin.set_limits(&block_limits(&limits)),
            // The size is less than a page, which the block layer cannot enforce.
            Err(_) => Ok(()),
        }
    }

    /// Submits an Abort for command `id` of submission queue `sq`, unless `limit` are in flight.
    pub(crate) fn submit_abort(&self, sq: u16, id: CommandId, limit: u32) -> Result {
        self.admin
            .submit(Pdu::new(Command::abort(sq, id.0)), &self.aborts, limit)
    }

    /// Submits a command that deletes an I/O queue. This fails if no tag is free.
    pub(super) fn submit_deletion(&self, command: Command) -> Result {
        self.admin
            .submit(Pdu::new(command), &self.deletions, u32::MAX)
    }

    pub(super) fn has_deletions_in_flight(&self) -> bool {
        self.deletions.get() != 0
    }

    fn count_in_flight(&self) -> InFlight {
        let mut in_flight = InFlight::default();
        for hw in self.iter().flat_map(|set| set.hw_queues()) {
            for id in hw.in_flight() {
                let Some(mut cq) = hw.lock_cq() else { break };
                let count = match cq.is_passthrough(id) {
                    Some(true) if cq.pdu_mut(id).is_some_and(|pdu| pdu.is_from_user()) => {
                        &mut in_flight.user_commands
                    }
                    Some(false) => &mut in_flight.block_requests,
                    _ => continue,
                };
                *count = count.saturating_add(1);
            }
        }
        in_flight
    }

    /// Gives users' passthrough commands the [`DRAIN_TIMEOUT`], and returns whether all completed.
    pub(crate) fn wait_for_user_commands(&self) -> bool {
        let are_done = || (self.count_in_flight().user_commands == 0).then_some(());
        Deadline::after(DRAIN_TIMEOUT).poll(are_done).is_ok()
    }

    /// Freezes the disks, and waits for up to `timeout` until they have no requests.
    ///
    /// Users' passthrough commands may take any time, so the wait also ends once they alone have
    /// been in flight for the [`DRAIN_TIMEOUT`].
    pub(crate) fn drain(&self, timeout: Msecs) {
        let Some(set) = self.io() else {
            return;
        };
        set.start_freeze();
        let mut grace = Deadline::after(DRAIN_TIMEOUT);
        let _ = Deadline::after(timeout).poll(|| {
            // Paths are not frozen, but start no more commands.
            if set.is_drained() && set.hw_queues().all(|hw| hw.in_flight().next().is_none()) {
                return Some(());
            }
            let in_flight = self.count_in_flight();
            let has_only_user_commands =
                in_flight.user_commands != 0 && in_flight.block_requests == 0;
            if !has_only_user_commands {
                grace = Deadline::after(DRAIN_TIMEOUT);
            }
            grace.has_passed().then_some(())
        });
    }

    pub(super) fn quiesce(&self) {
        if let Some(set) = self.io() {
            set.quiesce();
        }
    }

    /// Dispatches the requests that exist. If the controller is disabled, they fail.
    pub(crate) fn unquiesce(&self) {
        if let Some(set) = self.io() {
            set.unquiesce();
        }
    }

    /// Unquiesces and unfreezes all disks. If the controller is disabled, their I/O fails.
    pub(crate) fn resume(&self) {
        if let Some(set) = self.io() {
            set.unquiesce();
            set.unfreeze();
        }
    }

    /// Waits for the timeout handlers that are running. The controller must be disabled.
    pub(crate) fn sync_timeouts(&self) {
        for set in self.iter() {
            set.sync_timeouts();
        }
    }

    /// Makes all admin commands fail from now on, and waits for the admin queue's timeout handler.
    pub(crate) fn close_admin_queue(&self) {
        self.admin.close();
    }
}
