// SPDX-License-Identifier: GPL-2.0

//! Taking a controller from any state to one in which it has no commands and cannot access memory.

use super::{
    state::HwState,
    Hardware, //
};
use crate::{
    base::params,
    io::{
        self,
        Nvme, //
    },
    queue::SqSet, //
};
use kernel::prelude::*;
use kernel_ext::{
    block::mq::TagSet,
    time::Deadline, //
};
use nvme_proto::command::Command;

/// What [`disable`] asks of a controller that is still ready.
#[derive(Clone, Copy)]
pub(crate) enum StopMode {
    /// Delete the I/O queues and clear CC.EN. The controller is going to be enabled again.
    Reset,
    /// Only clear CC.EN, because admin commands would not complete.
    ForcedReset,
    /// Delete the I/O queues and shut down. The controller may lose power afterwards.
    Shutdown,
    /// Only shut down, because admin commands would not complete. The cache may yet be written
    /// back.
    ForcedShutdown,
}

/// Disables the controller and cancels its commands. The disks are left frozen and quiesced.
///
/// Timeout handlers call this, so it never waits for a request without a deadline.
pub(crate) fn disable(hardware: &Hardware, mode: StopMode) {
    let tag_sets = &hardware.tag_sets;
    let mut state = hardware.state.lock();
    if let Some(set) = tag_sets.io() {
        set.start_freeze();
        set.quiesce();
    }
    if !state.is_enabled {
        return;
    }
    state.is_enabled = false;
    // A controller that is ready although CC.EN was cleared has ignored a reset. It gets no
    // command.
    if state.cc.is_enabled() && hardware.is_ready() {
        stop_controller(hardware, &state, mode);
    }
    state.created_pairs = 0;
    state.free_interrupts();

    // This clears bus mastering. Whatever the controller did above, its buffers are now safe to
    // free.
    let dma_off = hardware.binding.disable();
    for hw in tag_sets.iter().flat_map(|set| set.hw_queues()) {
        let Some(memory) = io::cancel_all(hw, &dma_off) else {
            continue;
        };
        if let Ok(pair) = state.pair(memory.id()) {
            pair.memory = Some(memory);
        }
    }
    drop(dma_off);
    state.shadow_doorbells = None;
    if let Some(set) = tag_sets.io() {
        set.wait_completed();
    }
}

fn stop_controller(hardware: &Hardware, state: &HwState, mode: StopMode) {
    let (core, registers) = (&hardware.core, hardware.registers());
    // The pin stays asserted until an entry is acknowledged, which takes a doorbell that works.
    if state.uses_intx() {
        let _ = registers.mask_intx(true);
    }
    if matches!(mode, StopMode::Reset | StopMode::Shutdown) {
        if let Err(error) = delete_io_queues(hardware, state) {
            dev_warn!(core.device(), "cannot delete the I/O queues: {:?}\n", error);
        }
    }

    for set in hardware.tag_sets.iter() {
        disable_doorbells(set);
    }

    if matches!(mode, StopMode::Shutdown | StopMode::ForcedShutdown) {
        let min_seconds = params::SHUTDOWN_TIMEOUT.get();
        let timeout = match core.identity() {
            Some(identity) => identity.info.shutdown_timeout_ms(min_seconds),
            None => min_seconds.saturating_mul(1000),
        };
        if let Err(error) = registers.shut_down(state.cc, timeout) {
            dev_warn!(core.device(), "the shutdown did not finish: {:?}\n", error);
        }
    } else {
        // The next bring-up clears CC.EN again, and resets the PCI function if that fails too.
        let _ = registers.disable(state.cc, core.quirks());
    }
}

/// Keeps submitters, interrupts and pollers from ringing the doorbells of queues that are going
/// away.
///
/// Writing the doorbell of a queue that does not exist has undefined results.
fn disable_doorbells(set: &TagSet<Nvme>) {
    for hw in set.hw_queues() {
        hw.with_sq(SqSet::disable_doorbells);
        if let Some(mut cq) = hw.lock_cq() {
            cq.disable_doorbell();
        }
    }
}

fn delete_io_queues(hardware: &Hardware, state: &HwState) -> Result {
    let (count, deadline) = (
        state.created_pairs,
        Deadline::after(hardware.core.admin_timeout()),
    );
    delete_queues(
        hardware,
        state.numbering.sqs(count).map(Command::delete_sq),
        deadline,
    )?;
    // Only now, since deleting a submission queue posts a completion for each of its commands.
    if let Some(set) = hardware.tag_sets.io() {
        disable_doorbells(set);
    }
    delete_queues(hardware, (1..=count).map(Command::delete_cq), deadline)
}

/// Sends `commands`, as many at a time as there are free tags, and waits for them.
fn delete_queues(
    hardware: &Hardware,
    commands: impl Iterator<Item = Command>,
    deadline: Deadline,
) -> Result {
    let tag_sets = &hardware.tag_sets;
    let admin = tag_sets.admin_hw_queue()?;
    let mut commands = commands.peekable();
    deadline.poll(|| {
        if !hardware.is_ready() {
            return Some(Err(ENODEV));
        }
        while let Some(&command) = commands.peek() {
            if tag_sets.submit_deletion(command).is_err() {
                break;
            }
            commands.next();
        }
        // Lost interrupts may be the reason why the controller is being stopped.
        io::process_cq(&admin);
        let is_done = commands.peek().is_none() && !tag_sets.has_deletions_in_flight();
        is_done.then_some(Ok(()))
    })?
}
