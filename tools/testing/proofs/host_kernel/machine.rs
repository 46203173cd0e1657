// SPDX-License-Identifier: GPL-2.0

//! A drive with the driver on it, as each test starts with.

use crate::c::{blk_mq, dma, pci, uring, workqueue};
use crate::drive::Drive;
use crate::driver::{self, Generic, Hw, Nvme, QueueData};
use kernel::{prelude::*, sync::Arc};
use kernel_ext::block::{mq::*, Limits};
use kernel_ext::{numa::Node, pci::Registration};

/// What a removal drops.
pub(crate) struct Controller {
    _queue: PassthroughQueue<Nvme>,
    pub(crate) set: Arc<TagSet<Nvme>>,
}

impl Controller {
    pub(crate) fn hw(&self) -> &Hw {
        self.set.hw_queue(0).unwrap()
    }

    pub(crate) fn reset(&self, drive: &Drive) {
        self.set.quiesce();
        driver::disable(self.hw(), true);
        driver::enable(self.hw(), drive);
        self.set.unquiesce();
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        driver::disable(self.hw(), false);
    }
}

/// What outlives a removal.
pub(crate) struct Machine {
    pub(crate) file: uring::File<Generic>,
    queue: QueueRef<Nvme>,
    pub(crate) drive: Drive,
    pub(crate) registration: Pin<KBox<Registration<pci::Probe>>>,
}

impl Machine {
    /// Runs `test` with a queue of this many tags, and checks that nothing is left afterwards.
    pub(crate) fn run<R>(
        tags: u32,
        mode: dma::Mode,
        test: impl FnOnce(&Self, Controller) -> R,
    ) -> R {
        dma::start(mode);
        let (machine, controller) = Self::new(tags).unwrap();
        let result = test(&machine, controller);
        drop(machine);
        dma::assert_all_unmapped();
        assert_eq!(smp::allocations(), 0, "memory is leaked");
        result
    }

    fn new(tags: u32) -> Result<(Self, Controller)> {
        let registration = pci::Probe::register();
        let (bound, binding) = pci::Bound::new(&registration);
        let config = TagSetConfig {
            tags: tags.min(1 << 12),
            reserved_tags: 0,
            uses_generations: true,
            max_hw_queues: 1,
            timeout: blk_mq::TIMEOUT,
            reserved_descriptors: 0,
        };
        let data = QueueData::new(&binding, tags + 1)?;
        let set = TagSet::new::<Nvme>(binding, config, CpuMap::new(QueueCounts::ONE, None)?)?;
        set.add_hw_queue(0, Node::ANY, data)?;
        let limits = Limits {
            max_hw_sectors: 128,
            ..Limits::default()
        };
        let queue = PassthroughQueue::new(&set, &limits)?;
        let machine = Self {
            file: uring::File::open(Generic(queue.queue_ref().clone())),
            queue: queue.queue_ref().clone(),
            drive: Drive::new(bound),
            registration,
        };
        let controller = Controller { _queue: queue, set };
        driver::enable(controller.hw(), &machine.drive);
        Ok((machine, controller))
    }

    pub(crate) fn queue(&self) -> &blk_mq::Queue {
        blk_mq::Queue::of(&self.queue)
    }

    /// Lets the timeout pass, and runs the watchdog of the direct commands.
    pub(crate) fn time_out_direct(&self) {
        workqueue::pass_time(blk_mq::TIMEOUT);
        workqueue::run();
    }

    /// Lets everything that has been submitted run to its end.
    pub(crate) fn finish(&self, hw: &Hw) {
        for _ in 0..2 {
            self.queue().run();
            while self.drive.execute().is_some() {}
            driver::handle_interrupt(hw);
        }
        self.queue().run();
    }
}
