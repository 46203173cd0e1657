// SPDX-License-Identifier: GPL-2.0

//! The driver's data for each hardware queue of blk-mq.

use crate::common::ControllerCore;
use kernel::sync::{
    atomic::{
        AtomicFlag,
        Relaxed, //
    },
    Arc, //
};
use kernel_ext::block::mq::{
    CommandId,
    CqRing,
    HwQueue, //
};
use nvme_proto::status::Status;

/// Names this driver in the types of blk-mq. Its callbacks are in `operations.rs`.
pub(crate) struct Nvme;

/// What a queue reports to the layer that manages the controller.
pub(crate) trait QueueEvents: Send + Sync {
    /// Handles the expiry of the timer of command `id`. This may sleep.
    fn timeout(&self, hw: &HwQueue<Nvme>, id: CommandId);

    /// Handles the completion of the Asynchronous Event Request. This must not sleep.
    fn async_event(self: Arc<Self>, status: Status, result: u32);

    /// Has the ANA log read again. This must not sleep.
    fn ana_change(self: Arc<Self>);
}

/// The data of a hardware queue that need no lock.
pub(crate) struct QueueInfo {
    /// The identifier of its queue pair, which is 0 for the admin queue.
    pub(crate) id: u16,
    pub(crate) core: Arc<ControllerCore>,
    pub(super) events: Arc<dyn QueueEvents>,
    /// The ring of the first queue pair that this has run. A reset reuses it unless the pair's
    /// layout changes, and then it is never idle again.
    pub(super) cq_ring: Option<Arc<CqRing>>,
    /// Normally a request fails if it finds the hardware queue stopped. While this is set, it goes
    /// back to blk-mq instead, because `hardware/remap.rs` is going to lend the queue a queue pair.
    is_remapping: AtomicFlag,
    /// Whether a request has gone back to blk-mq for that reason.
    has_deferred: AtomicFlag,
}

impl QueueInfo {
    pub(crate) fn new(
        id: u16,
        core: &Arc<ControllerCore>,
        events: &Arc<dyn QueueEvents>,
        cq_ring: Option<Arc<CqRing>>,
    ) -> Self {
        Self {
            id,
            core: core.clone(),
            events: events.clone(),
            cq_ring,
            is_remapping: AtomicFlag::new(false),
            has_deferred: AtomicFlag::new(false),
        }
    }

    pub(crate) fn set_remapping(&self, is_remapping: bool) {
        self.is_remapping.store(is_remapping, Relaxed);
        self.clear_deferred();
    }

    /// Returns whether a request that has found the queue stopped is to go back to blk-mq, and
    /// records that for [`Self::has_deferred`].
    pub(super) fn try_defer(&self) -> bool {
        let defers = self.is_remapping.load(Relaxed);
        self.has_deferred.store(defers, Relaxed);
        defers
    }

    pub(crate) fn has_deferred(&self) -> bool {
        self.has_deferred.load(Relaxed)
    }

    pub(crate) fn clear_deferred(&self) {
        self.has_deferred.store(false, Relaxed);
    }
}
