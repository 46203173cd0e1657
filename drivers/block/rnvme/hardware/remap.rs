// SPDX-License-Identifier: GPL-2.0

//! Moving the disks to a different set of I/O queues after a reset.
//!
//! blk-mq can change its hardware queues only while it has no requests, and a request cannot leave
//! the hardware queue whose tag it has. If there are fewer queue pairs than before, some hardware
//! queues thus have requests but no pair. They take turns at using the first pair, until all
//! requests from before the reset have ended.

use super::{
    state::HwState,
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
    time, //
};

/// The least time for which a hardware queue has the pair. blk-mq retries a request within that.
const TIME_SLICE: Msecs = 20;

/// Makes blk-mq use `map`, whose queues must be running.
///
/// After `ENOMEM`, [`can_serve_old_map`] says whether the disks can work all the same.
pub(crate) fn remap(hardware: &Hardware, map: CpuMap) -> Result {
    let set = hardware.tag_sets.io().ok_or(ENODEV)?;
    let set_remapping = |is_remapping| {
        for hw in set.hw_queues() {
            hw.data().set_remapping(is_remapping);
        }
    };
    set_remapping(true);
    let result = finish_old_requests(hardware, set);
    set_remapping(false);
    result?;
    set.remap(map)
}

/// Returns whether each queue in blk-mq's map is running, and has an interrupt unless it is polled.
pub(crate) fn can_serve_old_map(hardware: &Hardware) -> bool {
    let Some(set) = hardware.tag_sets.io() else {
        return false;
    };
    let counts = set.counts();
    (0..counts.total()).all(|index| {
        let cq = set.hw_queue(index).and_then(|hw| hw.lock_cq());
        cq.is_some_and(|cq| cq.vector().is_some() || index >= counts.with_interrupt())
    })
}

/// Waits until the disks have no requests and the first pair is back with the first hardware queue.
///
/// If a request never completes, its timeout disables the controller, which ends the wait.
fn finish_old_requests(hardware: &Hardware, set: &Arc<TagSet<Nvme>>) -> Result {
    hardware.unquiesce_io()?;
    let count = set.counts().total();
    let needs_pair = |&index: &u32| {
        let Some(hw) = set.hw_queue(index) else {
            return false;
        };
        // Only a stopped hardware queue has no completion queue to lock.
        hw.data().has_deferred() && hw.lock_cq().is_none()
    };
    // The index of the hardware queue that has the first pair.
    let mut owner = 0u32;
    loop {
        let mut state = hardware.lock_enabled()?;
        // A hardware queue that expects interrupts may have got a polled pair.
        for hw in set.hw_queues() {
            io::process_cq(hw);
        }
        let is_drained = set.is_drained();
        let next = if is_drained {
            Some(0)
        } else {
            let others = [owner.saturating_add(1)..count, 0..owner];
            others.into_iter().flatten().find(needs_pair)
        };
        if let Some(next) = next.filter(|&next| next != owner) {
            if move_pair(&mut state, set, owner, next)? {
                owner = next;
            }
        }
        if is_drained && owner == 0 {
            return Ok(());
        }
        drop(state);
        time::sleep(TIME_SLICE);
    }
}

/// Moves a queue pair from hardware queue `from` to `to` if it is idle, and returns whether it was.
fn move_pair(state: &mut HwState, set: &Arc<TagSet<Nvme>>, from: u32, to: u32) -> Result<bool> {
    let from = set.hw_queue(from).ok_or(EINVAL)?;
    let to = HwQueueRef::new(set, to).ok_or(EINVAL)?;
    let Some((sqs, cq, reader)) = from.stop_if_idle() else {
        return Ok(false);
    };
    state.pair(from.data().id)?.irq = None;
    let vector = cq.vector();
    if let Err(queues) = to.install((sqs, cq, reader)) {
        // The controller uses the rings until it has been disabled, so they must not be freed.
        let _ = from.install(queues);
        return Err(EBUSY);
    }
    to.data().clear_deferred();
    state.request_irq(to, vector.ok_or(EINVAL)?)?;
    Ok(true)
}
