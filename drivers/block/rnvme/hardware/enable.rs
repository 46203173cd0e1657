// SPDX-License-Identifier: GPL-2.0

//! From a controller in any state to one with a working admin queue.

use super::{
    irq_types,
    refuse,
    Engine,
    Hardware, //
};
use crate::{
    controller::Controller,
    params,
    queue::{
        Addresses,
        Layout,
        Rings,
        Site, //
    },
};
use kernel::prelude::*;
use kernel_ext::pci::Vectors;
use nvme_proto::{
    priority::Fan,
    regs::{
        Cap,
        Cc,
        Version, //
    },
};

const SILENT: &str = "its registers read all ones";

/// Names the cause of an `error` from waiting for the controller, which is `late` or silent.
fn explain(controller: &Controller, error: Error, late: &str) -> Error {
    refuse(controller, if error == ETIMEDOUT { late } else { SILENT })
}

impl Hardware {
    /// Enables the controller. After a failure it has to be disabled again.
    pub(crate) fn enable(&self, controller: &Controller) -> Result<(Cap, Version)> {
        self.host_memory().forget_loan();
        let mut engine = self.engine.lock();
        // Whoever ends that state takes the lock afterwards, and undoes what follows.
        if !controller.state().may_enable() {
            return Err(ECANCELED);
        }
        self.binding.enable()?;
        engine.enabled = true;

        let registers = self.registers();
        let status = registers
            .status()
            .ok_or_else(|| refuse(controller, SILENT))?;
        let cap = registers.capabilities();
        let config = Cc::new(cap).map_err(|reason| refuse(controller, reason))?;
        let config = match params::fan(controller.quirks()) {
            Fan::Single => config,
            Fan::Ranked => config.weighted(cap),
        };
        let doorbells = self.doorbells(controller, cap)?;
        if status.subsystem_was_reset(cap) {
            registers.clear_subsystem_reset()?;
        }

        // Until it has been reset, it may still act on addresses from firmware or from before.
        engine.config = engine.config.disabled();
        self.reset_controller(controller, &mut engine)
            .map_err(|error| explain(controller, error, "it cannot be stopped"))?;
        self.binding.allow_dma();
        engine.vectors = Some(Vectors::single(
            &self.binding,
            irq_types(controller.quirks()),
        )?);

        // The rings stay in the engine until they run, so a failure cannot free them too early.
        let rings = match &mut engine.pair(0)?.rings {
            Some(rings) => rings,
            none => none.insert(Rings::new(
                &self.binding,
                self.binding.node(),
                Layout::ADMIN,
            )?),
        };
        let Addresses {
            commands: [(_, commands), ..],
            completions,
        } = rings.addresses();
        registers.set_admin_queue((commands, completions))?;
        engine.config = config.enabled();
        let cap = registers
            .enable(config)
            .map_err(|error| explain(controller, error, "it did not become ready in time"))?;

        let hw = self.admin_hw_queue()?;
        let rings = engine.pair(0)?.rings.take().ok_or(EINVAL)?;
        let (sq, cq) = rings.start(&self.binding, Site::ADMIN, doorbells, None);
        hw.install(sq, cq).map_err(|_| EBUSY)?;
        engine.request_irq(hw, 0)?;
        if engine.uses_pin() {
            registers.mask_pin(false)?;
        }
        Ok((cap, registers.version()))
    }

    fn reset_controller(&self, controller: &Controller, engine: &mut Engine) -> Result {
        let (dev, config) = (controller.device(), engine.config);
        let disable = || self.registers().disable(config, controller.quirks());
        let Err(error) = disable() else {
            return Ok(());
        };
        dev_warn!(dev, "no answer to a reset: resetting the function\n");
        // A function reset may clear the register that tells.
        let is_inherited = self.is_inherited(engine)?;
        let result = match self.binding.reset_function() {
            Ok(()) => disable(),
            Err(_) => Err(error),
        };
        // With commands of ours, it could write to buffers that were given back when those were
        // cancelled. What others have left it with is a risk too, which is why this comes last.
        if result != Err(ETIMEDOUT) || !is_inherited {
            return result;
        }
        dev_warn!(dev, "no answer to a reset: allowing DMA\n");
        self.binding.allow_dma();
        disable()
    }

    /// Tells whether firmware or another kernel was the last to enable the controller.
    fn is_inherited(&self, engine: &mut Engine) -> Result<bool> {
        let Some(rings) = &mut engine.pair(0)?.rings else {
            return Ok(true);
        };
        let [(_, ours), ..] = rings.addresses().commands;
        // A controller that is half way through a reset may have cleared the register.
        Ok(![ours, 0, u64::MAX].contains(&self.registers().admin_queue()))
    }
}
