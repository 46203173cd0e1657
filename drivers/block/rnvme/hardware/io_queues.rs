// SPDX-License-Identifier: GPL-2.0

//! Creating the I/O queues during a bring-up.
//!
//! The number of queues is limited in turn by the module parameters, by what the controller grants,
//! by the doorbells that fit in the BAR, by the interrupt vectors, and by the Create commands that
//! succeed. If the last of those falls short, all queues are deleted and the vectors are spread
//! again.

use super::{
    cmb,
    state::irq_types,
    Hardware, //
};
use crate::{
    admin::{
        split_status,
        CommandSender, //
    },
    base::{
        params,
        AsDisplay, //
    },
    common::ControllerIdentity,
    io::{
        ByPriority,
        Nvme,
        QueueInfo,
        SingleSq,
        SubmitOps, //
    },
    queue::{
        QueueAddresses,
        QueueIds,
        QueueLayout,
        QueueMemory,
        ShadowDoorbells,
        SqArea, //
    }, //
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::{
        self,
        CpuMap,
        HwQueueRef,
        TagSet,
        TagSetConfig, //
    },
    numa::Node,
    pci::IrqVectors, //
};
use nvme_proto::{
    arbitration::{
        SqNumbering,
        SqsPerCq, //
    },
    command::Command,
    data::prp,
    doorbell::Doorbells,
    identify::{
        ControllerInfo,
        ControllerType, //
    },
    limits::QueueLimits,
    queue_count::{
        AvailableQueues,
        IoQueueLayout,
        IrqSets,
        WantedQueues, //
    },
    quirks::Quirks,
    regs::Cap,
    ring::QueueDepth, //
};

/// The I/O queues that a bring-up has started.
pub(crate) struct IoQueues {
    pub(crate) count: u16,
    pub(crate) depth: QueueDepth,
    /// The map of CPUs to queues, if it differs from the one that blk-mq has.
    pub(crate) changed_map: Option<CpuMap>,
    wanted: WantedQueues,
}

impl IoQueues {
    /// Saves what was asked for, so that a reset can fall back on it. Call this once blk-mq has the
    /// map for these queues.
    pub(crate) fn save_wanted_queues(&self, hardware: &Hardware) {
        hardware.state.lock().wanted_queues = Some(self.wanted);
    }
}

/// Creates as many I/O queues as the parameters ask for and the controller and the host allow.
///
/// Getting none is not an error, because a faulty drive can get new firmware through the admin
/// queue. With `reuse_old_queues`, this ignores changes to the parameters and asks for the queues
/// from before the reset, whose memory is still allocated.
pub(crate) fn create_io_queues(
    hardware: &Hardware,
    cap: Cap,
    identity: &ControllerIdentity,
    reuse_old_queues: bool,
) -> Result<Option<IoQueues>> {
    let info = &identity.info;
    // This comes first, because peers can use the buffer of a controller that has no I/O queues.
    let sq_area = cmb::set_up(hardware, cap, identity)?;
    if info.controller_type == ControllerType::Admin {
        return Ok(None);
    }
    let Some(depth) = choose_depth(hardware, cap, info.quirks)? else {
        return Ok(None);
    };

    let state = hardware.lock_enabled()?;
    let wanted = match state.wanted_queues {
        Some(before) if reuse_old_queues => before,
        _ => params::wanted_queues(info.quirks),
    };
    drop(state);

    let mut builder = Builder {
        hardware,
        sender: CommandSender::reserved(hardware.tag_sets.admin_queue_ref()),
        info,
        wanted,
        sqs_per_cq: params::sqs_per_cq(info.quirks),
        doorbells: hardware.doorbells(cap)?,
        depth,
        sq_area,
    };
    let queues = builder.build()?;
    if queues.is_none() {
        dev_warn!(
            hardware.core.device(),
            "no I/O queues: the controller refused them\n"
        );
    }
    Ok(queues)
}

/// Returns the depth of the I/O queues, or `None` if the controller supports no usable depth.
fn choose_depth(hardware: &Hardware, cap: Cap, quirks: Quirks) -> Result<Option<QueueDepth>> {
    let dev = hardware.core.device();
    let Some(set) = hardware.tag_sets.io() else {
        return match cap.io_queue_depth(params::IO_QUEUE_DEPTH.get(), quirks) {
            Ok(depth) => Ok(Some(depth)),
            Err(reason) => {
                dev_warn!(dev, "no I/O queues: {}\n", AsDisplay(reason));
                Ok(None)
            }
        };
    };
    // A tag set cannot change its depth. A ring has one slot more than there are tags.
    let slots = set.tags().saturating_add(1);
    match cap.io_queue_depth(slots, quirks) {
        Ok(depth) if depth.slots() == slots as usize => Ok(Some(depth)),
        _ => {
            dev_err!(dev, "the I/O queues have become shorter\n");
            Err(ENODEV)
        }
    }
}

/// One bring-up's work on the I/O queues. It locks the hardware's state only between commands.
struct Builder<'a> {
    hardware: &'a Hardware,
    sender: CommandSender<'a>,
    info: &'a ControllerInfo,
    wanted: WantedQueues,
    /// This starts as `params::sqs_per_cq`, and drops to one if the controller has too few queues.
    /// The arbitration in CC and the tag set's callbacks follow the parameter either way.
    sqs_per_cq: SqsPerCq,
    doorbells: Doorbells,
    depth: QueueDepth,
    sq_area: SqArea,
}

impl Builder<'_> {
    fn build(&mut self) -> Result<Option<IoQueues>> {
        let requested = self.wanted.queues();
        let Ok(granted) = split_status(
            self.sender
                .run(self.sqs_per_cq.set_number_of_queues(requested)),
        )?
        else {
            return Ok(None);
        };
        let sqs_with_doorbells = self.doorbells.max_io_queues();
        let max_pairs = |sqs_per_cq: SqsPerCq| {
            sqs_per_cq
                .granted(requested, granted)
                .min(sqs_per_cq.completion_queues(sqs_with_doorbells))
        };
        if self.sqs_per_cq == SqsPerCq::OnePerPriority {
            self.set_arbitration()?;
            if let Some(queues) = self.build_at_most(max_pairs(SqsPerCq::OnePerPriority))? {
                return Ok(Some(queues));
            }
            dev_warn!(
                self.hardware.core.device(),
                "no priorities: too few submission queues\n"
            );
            self.sqs_per_cq = SqsPerCq::One;
        }
        self.build_at_most(max_pairs(SqsPerCq::One))
    }

    fn set_arbitration(&self) -> Result {
        let command = Command::set_arbitration(self.info, params::weights());
        if let Err(status) = split_status(self.sender.run(command))? {
            dev_warn!(
                self.hardware.core.device(),
                "cannot set the weights: {}\n",
                AsDisplay(status)
            );
        }
        Ok(())
    }

    fn build_at_most(&self, mut max_pairs: u16) -> Result<Option<IoQueues>> {
        // This ends, because each round has fewer pairs than the one before.
        while let Some(available) = self.wanted.limit_to(max_pairs) {
            let (counts, map) = self.allocate_vectors(&available)?;
            let created = self.create_pairs(&counts, &map)?;
            if created == counts.queues() {
                self.enable_shadow_doorbells(self.sqs_per_cq.submission_queues(created))?;
                return self.start_pairs(&counts, map).map(Some);
            }
            self.delete_pairs(self.numbering(&counts), created)?;
            max_pairs = created;
        }
        Ok(None)
    }

    /// Replaces the interrupt vectors with ones that are spread over the CPUs.
    ///
    /// Returns the numbers of queues that those vectors can serve, and the map of CPUs to them.
    fn allocate_vectors(&self, available: &AvailableQueues) -> Result<(IoQueueLayout, CpuMap)> {
        let mut state = self.hardware.lock_enabled()?;
        state.free_interrupts();
        let default_set_size = |vectors| IrqSets::split(vectors, self.wanted.write_queues).default;
        // The first vector is the admin queue's, which is not tied to a CPU.
        let pre_vectors = 1;
        let vectors = IrqVectors::spread(
            &self.hardware.binding,
            irq_types(self.info.quirks),
            pre_vectors,
            available.max_vectors(),
            default_set_size,
        )?;
        state.vectors = Some(vectors.clone());
        state.request_irq(self.hardware.tag_sets.admin_hw_queue()?, 0)?;

        let counts = available.with_vectors(vectors.count());
        let mq_counts = mq::QueueCounts {
            default: counts.default,
            read: counts.read,
            poll: counts.poll,
        };
        let map = CpuMap::new(
            mq_counts,
            (!counts.shares_admin_vector).then_some(&*vectors),
        );
        // This reference goes before the lock does, so that `disable` drops the last one.
        drop(vectors);
        Ok((counts, map?))
    }

    fn numbering(&self, counts: &IoQueueLayout) -> SqNumbering {
        SqNumbering {
            sqs_per_cq: self.sqs_per_cq,
            cq_count: counts.queues(),
        }
    }

    fn ids(&self, counts: &IoQueueLayout, id: u16) -> QueueIds {
        QueueIds {
            cq: id,
            numbering: self.numbering(counts),
            vector: counts.vector(id),
        }
    }

    /// Returns the NUMA node of the CPUs that submit to pair `id`.
    fn node(&self, map: &CpuMap, id: u16) -> Node {
        map.node(hw_index(id))
            .unwrap_or(self.hardware.binding.node())
    }

    /// Creates queue pairs until one cannot be created, and returns how many there are.
    fn create_pairs(&self, counts: &IoQueueLayout, map: &CpuMap) -> Result<u16> {
        self.hardware.lock_enabled()?.numbering = self.numbering(counts);
        let mut created = 0;
        for id in 1..=counts.queues() {
            let addresses = match self.allocate_pair(id, self.node(map, id)) {
                Err(ENOMEM) if created != 0 => break,
                result => result?,
            };
            if !self.create_pair(self.ids(counts, id), addresses)? {
                break;
            }
            created = id;
            self.hardware.lock_enabled()?.created_pairs = created;
        }
        Ok(created)
    }

    /// Allocates the memory of pair `id`, unless it has suitable memory, and returns the addresses.
    fn allocate_pair(&self, id: u16, node: Node) -> Result<QueueAddresses> {
        let mut state = self.hardware.lock_enabled()?;
        let area = &self.sq_area;
        let layout = QueueLayout::io(id, self.depth, self.sqs_per_cq, self.info.quirks, area);
        let memory = match &mut state.pair(id)?.memory {
            Some(memory) if memory.layout() == layout => memory,
            other => other.insert(QueueMemory::new(
                id,
                &self.hardware.binding,
                node,
                layout,
                area,
            )?),
        };
        Ok(memory.addresses())
    }

    /// Creates all queues of a pair, or else none of them, and returns whether it did.
    fn create_pair(&self, ids: QueueIds, addresses: QueueAddresses) -> Result<bool> {
        if !self.try_command(Command::create_cq(
            ids.cq,
            self.depth,
            addresses.cq,
            ids.vector,
        ))? {
            return Ok(false);
        }
        let quirks = self.info.quirks;
        // The Queue Priority field is ignored unless CC selects weighted round robin, or by a
        // quirk.
        let sets_priority = params::sqs_per_cq(quirks) == SqsPerCq::OnePerPriority
            || quirks.contains(Quirks::MEDIUM_PRIO_SQ);
        let classes = self.sqs_per_cq.priorities();
        for (class, address) in addresses.sqs.into_iter().take(classes.len()) {
            let (id, priority) = (
                ids.numbering.sq(ids.cq, class),
                sets_priority.then_some(class),
            );
            if !self.try_command(Command::create_sq(
                id, ids.cq, self.depth, address, priority,
            ))? {
                for &created in classes.iter().take_while(|&&other| other != class) {
                    self.try_command(Command::delete_sq(ids.numbering.sq(ids.cq, created)))?;
                }
                self.try_command(Command::delete_cq(ids.cq))?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Sends `command`, and returns whether the controller has accepted it.
    fn try_command(&self, command: Command) -> Result<bool> {
        Ok(split_status(self.sender.run(command))?.is_ok())
    }

    fn delete_pairs(&self, numbering: SqNumbering, count: u16) -> Result {
        for id in numbering.sqs(count) {
            self.sender.run(Command::delete_sq(id))?;
        }
        for id in 1..=count {
            self.sender.run(Command::delete_cq(id))?;
        }
        self.hardware.lock_enabled()?.created_pairs = 0;
        Ok(())
    }

    /// Sets up shadow doorbells for `sqs` submission queues, if possible. Queues work without them.
    fn enable_shadow_doorbells(&self, sqs: u16) -> Result {
        if !self.info.has_shadow_doorbells {
            return Ok(());
        }
        let dwords = self.doorbells.shadow_dwords(sqs);
        let Ok(shadows) = ShadowDoorbells::new(&self.hardware.binding, dwords) else {
            return Ok(());
        };
        let command = shadows.config_command();
        // They are stored first, so that they stay allocated if the command does not complete.
        self.hardware.lock_enabled()?.shadow_doorbells = Some(shadows);
        if !self.try_command(command)? {
            self.hardware.lock_enabled()?.shadow_doorbells = None;
        }
        Ok(())
    }

    /// Hands the pairs that the controller has created to their hardware queues in blk-mq.
    fn start_pairs(&self, counts: &IoQueueLayout, map: CpuMap) -> Result<IoQueues> {
        let Hardware {
            core,
            binding,
            tag_sets,
            ..
        } = self.hardware;
        let mut state = self.hardware.lock_enabled()?;
        if tag_sets.io().is_none() {
            tag_sets.set_io(self.new_tag_set(map.try_clone()?)?);
        }
        let set = tag_sets.io().ok_or(EINVAL)?;

        for id in 1..=counts.queues() {
            if set.hw_queue(hw_index(id)).is_none() {
                let cq_ring = state.pair(id)?.memory.as_ref().map(QueueMemory::cq_ring);
                let data = QueueInfo::new(id, core, &tag_sets.events, cq_ring);
                set.add_hw_queue(hw_index(id), self.node(&map, id), data)?;
            }
            let hw = HwQueueRef::new(set, hw_index(id)).ok_or(EINVAL)?;
            let memory = state.pair(id)?.memory.take().ok_or(EINVAL)?;
            let shadows = state.shadow_doorbells.as_ref();
            let queues = memory.start(binding, self.ids(counts, id), self.doorbells, shadows);
            hw.install(queues).map_err(|_| EBUSY)?;
            if let Some(vector) = counts.vector(id) {
                state.request_irq(hw, vector)?;
            }
        }

        dev_info!(
            core.device(),
            "{}/{}/{} default/read/poll queues\n",
            counts.default,
            counts.read,
            counts.poll
        );
        Ok(IoQueues {
            count: counts.queues(),
            depth: self.depth,
            wanted: self.wanted,
            changed_map: (!set.has_map(&map)).then_some(map),
        })
    }

    fn new_tag_set(&self, map: CpuMap) -> Result<Arc<TagSet<Nvme>>> {
        let limits = QueueLimits::admin(Some(self.info), &self.hardware.host_limits());
        let config = TagSetConfig {
            tags: self.depth.capacity(),
            reserved_tags: self.info.quirks.reserved_tags(),
            uses_generations: !self.info.quirks.contains(Quirks::SKIP_CID_GEN),
            max_hw_queues: params::max_io_queues(),
            timeout: self.hardware.core.io_timeout(),
            // The largest request must be able to get its PRP lists even if no memory is free.
            reserved_descriptors: limits.map_or(1, |limits| prp::lists_for(limits.max_hw_sectors)),
        };
        let binding = self.hardware.binding.clone();
        let has_paths = self.hardware.core.subsystem()?.may_have_heads;
        match (params::sqs_per_cq(self.info.quirks), has_paths) {
            (SqsPerCq::One, false) => {
                TagSet::new::<SubmitOps<SingleSq, false>>(binding, config, map)
            }
            (SqsPerCq::One, true) => TagSet::new::<SubmitOps<SingleSq, true>>(binding, config, map),
            (SqsPerCq::OnePerPriority, _) => {
                TagSet::new::<SubmitOps<ByPriority, true>>(binding, config, map)
            }
        }
    }
}

/// Returns the index of the hardware queue for I/O queue pair `id`.
fn hw_index(id: u16) -> u32 {
    id.saturating_sub(1).into()
}
