// SPDX-License-Identifier: GPL-2.0

//! Taking a controller from any state to one with a working admin queue.

use super::{
    state::{
        irq_types,
        HwState, //
    },
    Hardware, //
};
use crate::{
    base::params,
    queue::{
        QueueAddresses,
        QueueIds,
        QueueLayout,
        QueueMemory,
        SqArea, //
    }, //
};
use kernel::prelude::*;
use kernel_ext::{
    compat::ECANCELED,
    pci::{
        DmaAllowed,
        IrqVectors, //
    },
};
use nvme_proto::{
    arbitration::SqsPerCq,
    regs::{
        Cap,
        Cc,
        Version, //
    }, //
};

const NO_RESPONSE: &str = "its registers read all ones";
const NOT_STOPPED: &str = "it cannot be stopped";

/// Enables the controller. After a failure, the caller has to disable it.
pub(crate) fn enable(hardware: &Hardware) -> Result<(Cap, Version)> {
    let (core, binding, registers) = (&hardware.core, &hardware.binding, hardware.registers());
    hardware.lock_hmb().mark_disabled();
    let mut state = hardware.state.lock();
    // Anyone who changes the state after this check goes on to disable, and so waits for the lock.
    if !core.state().may_enable() {
        return Err(ECANCELED);
    }
    binding.enable()?;
    state.is_enabled = true;

    let csts = registers
        .status()
        .ok_or_else(|| hardware.unusable(NO_RESPONSE))?;
    let cap = registers.capabilities();
    let mut cc = Cc::new(cap).map_err(|reason| hardware.unusable(reason))?;
    if params::sqs_per_cq(core.quirks()) == SqsPerCq::OnePerPriority {
        cc = cc.with_weighted_round_robin(cap);
    }
    let doorbells = hardware.doorbells(cap)?;
    if csts.subsystem_was_reset(cap) {
        registers.clear_subsystem_reset()?;
    }

    // Until it has been reset, the controller may act on addresses from firmware or from commands
    // that were cancelled. So bus mastering is turned on only afterwards.
    state.cc = state.cc.disabled();
    reset_controller(hardware, &mut state)
        .map_err(|error| wait_failed(hardware, error, NOT_STOPPED))?;
    DmaAllowed::after_reset(binding)
        .ok_or_else(|| hardware.unusable(NOT_STOPPED))?
        .set_master();
    state.vectors = Some(IrqVectors::single(binding, irq_types(core.quirks()))?);

    // The memory stays in the state until the queue runs, so that an early return cannot free it
    // while the controller has its address.
    let memory = match &mut state.pair(0)?.memory {
        Some(memory) => memory,
        none => none.insert(QueueMemory::new(
            0,
            binding,
            binding.node(),
            QueueLayout::ADMIN,
            &SqArea::Host,
        )?),
    };
    let QueueAddresses {
        sqs: [(_, sq), ..],
        cq,
    } = memory.addresses();
    registers.set_admin_queue(sq, cq)?;
    state.cc = cc.enabled();
    let cap = registers
        .enable(cc)
        .map_err(|error| wait_failed(hardware, error, "it did not become ready in time"))?;

    let hw = hardware.tag_sets.admin_hw_queue()?;
    let memory = state.pair(0)?.memory.take().ok_or(EINVAL)?;
    let queues = memory.start(binding, QueueIds::ADMIN, doorbells, None);
    hw.install(queues).map_err(|_| EBUSY)?;
    state.request_irq(hw, 0)?;
    if state.uses_intx() {
        registers.mask_intx(false)?;
    }
    Ok((cap, registers.version()))
}

/// Logs why a wait for CSTS.RDY has failed with `error`, and returns the error for the caller.
fn wait_failed(hardware: &Hardware, error: Error, on_timeout: &str) -> Error {
    hardware.unusable(if error == ETIMEDOUT {
        on_timeout
    } else {
        NO_RESPONSE
    })
}

/// Clears CC.EN and waits for the controller to stop, with stronger measures if it does not.
fn reset_controller(hardware: &Hardware, state: &mut HwState) -> Result {
    let (dev, cc) = (hardware.core.device(), state.cc);
    let disable = || hardware.registers().disable(cc, hardware.core.quirks());
    let Err(error) = disable() else {
        return Ok(());
    };
    dev_warn!(dev, "no answer to a reset: resetting the function\n");
    // This is read first, because a function reset may clear the register that it depends on.
    let was_enabled_by_others = was_enabled_by_others(hardware, state)?;
    let result = match hardware.binding.reset_function() {
        Ok(()) => disable(),
        Err(_) => Err(error),
    };
    // Some controllers cannot finish a reset without DMA. That is never allowed to one that has had
    // this driver's commands, whose buffers were freed when they were cancelled. The commands of
    // firmware or of another kernel are a risk too, which is why this is the last resort.
    if result != Err(ETIMEDOUT) || !was_enabled_by_others {
        return result;
    }
    let allowed = DmaAllowed::without_reset(&hardware.binding).ok_or(ETIMEDOUT)?;
    dev_warn!(dev, "no answer to a reset: allowing DMA\n");
    allowed.set_master();
    disable()
}

/// Returns whether firmware or another kernel was the last to enable the controller.
fn was_enabled_by_others(hardware: &Hardware, state: &mut HwState) -> Result<bool> {
    let Some(memory) = &mut state.pair(0)?.memory else {
        return Ok(true);
    };
    let [(_, ours), ..] = memory.addresses().sqs;
    // Half way through a reset, the register may read as zero or as all ones, which proves nothing.
    Ok(![ours, 0, u64::MAX].contains(&hardware.registers().admin_sq_address()))
}
