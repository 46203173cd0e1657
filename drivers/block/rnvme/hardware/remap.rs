// SPDX-License-Identifier: GPL-2.0

//! Moving the disks to the queues that a reset has brought.
//!
//! blk-mq can do that only once it has no request, and a request cannot leave the hardware queue
//! whose tag it has. So the hardware queues that have lost their queue pair take turns at the first
//! one, until the requests from before the reset have ended.

use super::{
    Engine,
    Hardware, //
};
use crate::io::{
    self,
    Nvme, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::Msecs, //
};
use kernel_ext::{
    block::mq::{
        CpuMap,
        HwQueueRef,
        TagSet, //
    },
    time,
};

/// How long a hardware queue has the pair at least. blk-mq offers a request again within that.
const TURN: Msecs = 20;

impl Hardware {
    /// Moves the disks to the queues of `map`, which are running.
    ///
    /// After `ENOMEM`, [`Self::serves_old_map`] tells whether the disks work all the same.
    pub(crate) fn remap(&self, map: CpuMap) -> Result {
        let set = self.io_tag_set().ok_or(ENODEV)?;
        set.hw_queues().for_each(|hw| hw.data().hold_requests(true));
        let result = self.dispatch_io().and_then(|()| self.finish_requests(set));
        set.hw_queues()
            .for_each(|hw| hw.data().hold_requests(false));
        result?;
        set.remap(map)
    }

    /// Tells whether each queue that blk-mq uses is running, with an interrupt unless it is polled.
    pub(crate) fn serves_old_map(&self) -> bool {
        let Some(set) = self.io_tag_set() else {
            return false;
        };
        let counts = set.counts();
        (0..counts.total()).all(|index| {
            let cq = set.hw_queue(index).and_then(|hw| hw.reap());
            cq.is_some_and(|cq| cq.vector().is_some() || index >= counts.with_interrupt())
        })
    }

    /// Waits until the disks have no request. If one never ends, its timeout disables the engine.
    fn finish_requests(&self, set: &Arc<TagSet<Nvme>>) -> Result {
        let (count, mut holder) = (set.counts().total(), 0u32);
        loop {
            let mut engine = self.running_engine()?;
            // A queue that had an interrupt may be a polled one now.
            set.hw_queues().for_each(|hw| _ = io::reap(hw));
            let is_drained = set.is_drained();
            let is_waiting = |&index: &u32| {
                set.hw_queue(index)
                    .is_some_and(|hw| hw.data().has_held() && hw.reap().is_none())
            };
            let mut others = [holder.saturating_add(1)..count, 0..holder]
                .into_iter()
                .flatten();
            let next = if is_drained {
                Some(0)
            } else {
                others.find(is_waiting)
            };
            if let Some(next) = next.filter(|&next| next != holder) {
                if engine.move_pair(set, holder, next)? {
                    holder = next;
                }
            }
            if is_drained && holder == 0 {
                return Ok(());
            }
            drop(engine);
            time::sleep(TURN);
        }
    }
}

impl Engine {
    /// Gives the queue pair of hardware queue `from` to `to`, and returns whether it was idle.
    fn move_pair(&mut self, set: &Arc<TagSet<Nvme>>, from: u32, to: u32) -> Result<bool> {
        let (from, to) = (set.hw_queue(from), HwQueueRef::new(set, to));
        let (from, to) = from.zip(to).ok_or(EINVAL)?;
        let Some((sq, cq)) = from.stop_if_idle() else {
            return Ok(false);
        };
        self.pair(from.data().id)?.irq = None;
        let vector = cq.vector().ok_or(EINVAL);
        if let Err((sq, cq)) = to.install(sq, cq) {
            // The controller uses the rings until it has been disabled, so they must not be freed.
            let _ = from.install(sq, cq);
            return Err(EBUSY);
        }
        to.data().forget_held();
        self.request_irq(to, vector?)?;
        Ok(true)
    }
}
