// SPDX-License-Identifier: GPL-2.0

//! Creating the I/O queues.

use super::{
    irq_types,
    max_io_queues,
    Hardware, //
};
use crate::{
    admin::{
        answer,
        Admin, //
    },
    controller::{
        Controller,
        Facts, //
    },
    io::{
        ByClass,
        Nvme,
        QueueInfo,
        Sender,
        Unsorted, //
    },
    log::Shown,
    params,
    queue::{
        Addresses,
        Layout,
        Rings,
        Shadows,
        Site, //
    },
};
use kernel::{
    prelude::*,
    sync::Arc, //
};
use kernel_ext::{
    block::mq::{
        CpuMap,
        HwQueueRef,
        QueueCounts,
        TagSet,
        TagSetConfig, //
    },
    numa::Node,
    pci::Vectors,
};
use nvme_proto::{
    command::Command,
    data::prp,
    doorbell::Doorbells,
    identify::{
        ControllerInfo,
        ControllerType, //
    },
    limits::QueueLimits,
    plan::{
        Budget,
        Demand,
        Plan,
        Sets, //
    },
    priority::{
        Fan,
        Numbering, //
    },
    quirks::Quirks,
    regs::{
        Cap,
        Cmb, //
    },
    ring::Depth,
};

/// The I/O queues that a bring-up has set running.
pub(crate) struct IoQueues {
    pub(crate) count: u16,
    pub(crate) depth: Depth,
    /// The map that the disks have to move to, if it is not the one they have.
    pub(crate) changed_map: Option<CpuMap>,
    demand: Demand,
}

/// One bring-up's work on the I/O queues. It holds the engine's lock only between commands.
struct Builder<'a> {
    hardware: &'a Hardware,
    controller: &'a Arc<Controller>,
    admin: &'a Admin<'a>,
    info: &'a ControllerInfo,
    demand: Demand,
    fan: Fan,
    doorbells: Doorbells,
    depth: Depth,
    /// The controller's memory, if submission queues are to go there.
    cmb: Option<Cmb>,
}

impl Hardware {
    /// Creates as many I/O queues as can be had.
    ///
    /// Getting none is no error: the admin queue is how a sick drive gets new firmware. If memory
    /// `is_short`, the numbers from before count instead of the parameters, since those queues have
    /// their memory already.
    pub(crate) fn create_io_queues(
        &self,
        controller: &Arc<Controller>,
        admin: &Admin<'_>,
        cap: Cap,
        facts: &Facts,
        is_short: bool,
    ) -> Result<Option<IoQueues>> {
        let info = &facts.info;
        if info.controller_type == ControllerType::Admin {
            return Ok(None);
        }
        let dev = controller.device();
        // A tag set keeps its depth.
        let fixed = self.io_tag_set().map(|set| set.tags().saturating_add(1));
        let wanted = fixed.unwrap_or(params::IO_QUEUE_DEPTH.get());
        let depth = match cap.io_queue_depth(wanted, info.quirks) {
            Ok(depth) if fixed.is_none_or(|slots| slots as usize == depth.slots()) => depth,
            Err(reason) if fixed.is_none() => {
                dev_warn!(dev, "no I/O queues: {}\n", Shown(reason));
                return Ok(None);
            }
            _ => {
                dev_err!(dev, "the I/O queues have become shorter\n");
                return Err(ENODEV);
            }
        };
        let cmb = self.running_engine().map(|_engine| {
            let open = |&cmb: &Cmb| self.registers().open_memory_buffer(cap, cmb);
            facts
                .memory_buffer
                .filter(|cmb| params::USE_CMB_SQES.get() && open(cmb))
        })?;
        let before = self.running_engine()?.demand.filter(|_| is_short);
        let mut builder = Builder {
            hardware: self,
            controller,
            admin,
            info,
            demand: before.unwrap_or(Demand {
                cpus: params::queue_cpus(),
                write_queues: params::WRITE_QUEUES.get(),
                poll_queues: params::POLL_QUEUES.get(),
                quirks: info.quirks,
            }),
            fan: params::fan(info.quirks),
            doorbells: self.doorbells(controller, cap)?,
            depth,
            cmb,
        };
        let queues = builder.build()?;
        if queues.is_none() {
            dev_warn!(dev, "no I/O queues: the controller refused them\n");
        }
        Ok(queues)
    }

    /// Takes note that blk-mq has the map for `queues`.
    pub(crate) fn keep_demand(&self, queues: &IoQueues) {
        self.engine.lock().demand = Some(queues.demand);
    }
}

impl Builder<'_> {
    fn build(&mut self) -> Result<Option<IoQueues>> {
        let asked = self.demand.queues();
        let Ok(result) = answer(self.admin.run(self.fan.request(asked)))? else {
            return Ok(None);
        };
        let with_doorbells = self.doorbells.max_io_queues();
        let room = |fan: Fan| {
            fan.granted(asked, result)
                .min(fan.completion_queues(with_doorbells))
        };
        if self.fan == Fan::Ranked {
            self.set_weights()?;
            if let Some(queues) = self.build_within(room(Fan::Ranked))? {
                return Ok(Some(queues));
            }
            dev_warn!(
                self.controller.device(),
                "no priorities: too few submission queues\n"
            );
            self.fan = Fan::Single;
        }
        self.build_within(room(Fan::Single))
    }

    fn set_weights(&self) -> Result {
        let command = Command::set_arbitration(self.info, params::weights());
        if let Err(status) = answer(self.admin.run(command))? {
            dev_warn!(
                self.controller.device(),
                "cannot set the weights: {}\n",
                Shown(status)
            );
        }
        Ok(())
    }

    fn build_within(&self, mut available: u16) -> Result<Option<IoQueues>> {
        // Each round has fewer queues than the one before.
        while let Some(budget) = self.demand.fit(available) {
            let (plan, map) = self.spread_vectors(&budget)?;
            available = self.create_all(&plan, &map)?;
            if available == plan.queues() {
                self.offer_shadows(self.fan.submission_queues(available))?;
                return self.start_all(&plan, map).map(Some);
            }
            self.delete_all(self.numbering(&plan), available)?;
        }
        Ok(None)
    }

    /// Trades the vectors in for a set that is spread over the CPUs.
    fn spread_vectors(&self, budget: &Budget) -> Result<(Plan, CpuMap)> {
        let mut engine = self.hardware.running_engine()?;
        engine.free_interrupts();
        let default_set = |vectors| Sets::split(vectors, self.demand.write_queues).default;
        let vectors = Vectors::spread(
            &self.hardware.binding,
            irq_types(self.info.quirks),
            budget.max_vectors(),
            default_set,
        )?;
        engine.vectors = Some(vectors.clone());
        engine.request_irq(self.hardware.admin_hw_queue()?, 0)?;

        let plan = budget.plan(vectors.count());
        let counts = QueueCounts {
            default: plan.default,
            read: plan.read,
            poll: plan.poll,
        };
        let map = CpuMap::new(counts, (!plan.shares_admin_vector).then_some(&*vectors));
        // Under the lock, so that a disable really frees them.
        drop(vectors);
        Ok((plan, map?))
    }

    fn numbering(&self, plan: &Plan) -> Numbering {
        Numbering {
            fan: self.fan,
            pairs: plan.queues(),
        }
    }

    fn site(&self, plan: &Plan, id: u16) -> Site {
        Site {
            id,
            numbering: self.numbering(plan),
            vector: plan.vector(id),
        }
    }

    /// Returns the node of the CPUs that submit to queue `id`.
    fn node(&self, map: &CpuMap, id: u16) -> Node {
        map.node(hw_index(id))
            .unwrap_or(self.hardware.binding.node())
    }

    /// Creates the queues of `plan` until one cannot be had, and returns how many there are.
    fn create_all(&self, plan: &Plan, map: &CpuMap) -> Result<u16> {
        self.hardware.running_engine()?.numbering = self.numbering(plan);
        let mut created = 0;
        for id in 1..=plan.queues() {
            let addresses = match self.rings(id, self.node(map, id)) {
                Err(ENOMEM) if created != 0 => break,
                result => result?,
            };
            if !self.create(self.site(plan, id), addresses)? {
                break;
            }
            created = id;
            self.hardware.running_engine()?.created = created;
        }
        Ok(created)
    }

    /// Returns the addresses of the rings for queue `id`, which are allocated on first use.
    fn rings(&self, id: u16, node: Node) -> Result<Addresses> {
        let mut engine = self.hardware.running_engine()?;
        let layout = Layout::io(id, self.depth, self.fan, self.info.quirks, self.cmb);
        let rings = &mut engine.pair(id)?.rings;
        Ok(match rings {
            Some(rings) if rings.layout() == layout => rings,
            _ => rings.insert(Rings::new(&self.hardware.binding, node, layout)?),
        }
        .addresses())
    }

    /// Creates a queue pair, and returns whether the controller agreed to all of it.
    fn create(&self, site: Site, addresses: Addresses) -> Result<bool> {
        let run = |command| answer(self.admin.run(command)).map(|answer| answer.is_ok());
        let Site {
            id,
            numbering,
            vector,
        } = site;
        if !run(Command::create_cq(
            id,
            self.depth,
            addresses.completions,
            vector,
        ))? {
            return Ok(false);
        }
        let quirks = self.info.quirks;
        let names_class =
            params::fan(quirks) == Fan::Ranked || quirks.contains(Quirks::MEDIUM_PRIO_SQ);
        let classes = self.fan.classes();
        for (class, address) in addresses.commands.into_iter().take(classes.len()) {
            let sq = numbering.sq(id, class);
            if !run(Command::create_sq(
                sq,
                id,
                self.depth,
                address,
                names_class.then_some(class),
            ))? {
                for &earlier in classes.iter().take_while(|&&it| it != class) {
                    run(Command::delete_sq(numbering.sq(id, earlier)))?;
                }
                return run(Command::delete_cq(id)).map(|_| false);
            }
        }
        Ok(true)
    }

    fn delete_all(&self, numbering: Numbering, count: u16) -> Result {
        let run = |command| self.admin.run(command).map(drop);
        numbering
            .sqs(count)
            .map(Command::delete_sq)
            .try_for_each(run)?;
        (1..=count).map(Command::delete_cq).try_for_each(run)?;
        self.hardware.running_engine()?.created = 0;
        Ok(())
    }

    /// Sets up shadow doorbells if it can. The queues work without them too.
    fn offer_shadows(&self, queues: u16) -> Result {
        let dwords = self.doorbells.shadow_dwords(queues);
        let make = || Shadows::new(&self.hardware.binding, dwords).ok();
        let Some(shadows) = self.info.has_shadow_doorbells.then(make).flatten() else {
            return Ok(());
        };
        let command = shadows.config_command();
        self.hardware.running_engine()?.shadows = Some(shadows);
        if answer(self.admin.run(command))?.is_err() {
            self.hardware.running_engine()?.shadows = None;
        }
        Ok(())
    }

    /// Hands the queues, which the controller has created, to blk-mq.
    fn start_all(&self, plan: &Plan, map: CpuMap) -> Result<IoQueues> {
        let Hardware { binding, io, .. } = self.hardware;
        let mut engine = self.hardware.running_engine()?;
        if io.as_ref().is_none() {
            io.populate(self.tag_set(map.try_clone()?)?);
        }
        let set = io.as_ref().ok_or(EINVAL)?;

        for id in 1..=plan.queues() {
            if set.hw_queue(hw_index(id)).is_none() {
                set.add_hw_queue(
                    hw_index(id),
                    self.node(&map, id),
                    QueueInfo::new(id, self.controller),
                )?;
            }
            let hw = HwQueueRef::new(set, hw_index(id)).ok_or(EINVAL)?;
            let rings = engine.pair(id)?.rings.take().ok_or(EINVAL)?;
            let (sq, cq) = rings.start(
                binding,
                self.site(plan, id),
                self.doorbells,
                engine.shadows.as_ref(),
            );
            hw.install(sq, cq).map_err(|_| EBUSY)?;
            if let Some(vector) = plan.vector(id) {
                engine.request_irq(hw, vector)?;
            }
        }

        let Plan {
            default,
            read,
            poll,
            ..
        } = plan;
        dev_info!(
            self.controller.device(),
            "{}/{}/{} default/read/poll queues\n",
            default,
            read,
            poll
        );
        Ok(IoQueues {
            count: plan.queues(),
            depth: self.depth,
            demand: self.demand,
            changed_map: (!set.has_map(&map)).then_some(map),
        })
    }

    fn tag_set(&self, map: CpuMap) -> Result<Arc<TagSet<Nvme>>> {
        let limits = QueueLimits::admin(Some(self.info), &self.hardware.host_limits());
        let config = TagSetConfig {
            tags: self.depth.capacity(),
            reserved_tags: self.info.quirks.reserved_tags(),
            counts_generations: !self.info.quirks.contains(Quirks::SKIP_CID_GEN),
            max_hw_queues: max_io_queues(),
            timeout: self.controller.io_timeout(),
            reserved_lists: limits.map_or(1, |limits| prp::lists_for(limits.max_hw_sectors)),
        };
        let binding = &self.hardware.binding;
        match params::fan(self.info.quirks) {
            Fan::Single => TagSet::new::<Sender<Unsorted>>(binding.clone(), config, map),
            Fan::Ranked => TagSet::new::<Sender<ByClass>>(binding.clone(), config, map),
        }
    }
}

/// Returns blk-mq's number for I/O queue `id`.
fn hw_index(id: u16) -> u32 {
    id.saturating_sub(1).into()
}
