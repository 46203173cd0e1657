// SPDX-License-Identifier: GPL-2.0

//! The controller's registers. Every access is 32 bits wide, as some bridges drop wider ones.

use kernel::{
    io::Io,
    prelude::*,
    time::Msecs, //
};
use kernel_ext::{
    pci::Binding,
    time::Deadline, //
};
use nvme_proto::{
    doorbell::Doorbells,
    regs::{
        self,
        Aqa,
        Cap,
        CapError,
        Cc,
        Crto,
        Csts,
        Version, //
    },
};

#[derive(Clone, Copy)]
pub(super) struct Registers<'a>(&'a Binding);

impl<'a> Registers<'a> {
    pub(super) fn new(binding: &'a Binding) -> Self {
        Self(binding)
    }

    /// A register beyond a BAR that is too small reads like one of a device that is gone.
    fn read(self, offset: usize) -> u32 {
        self.0.bar().try_read32(offset).unwrap_or(u32::MAX)
    }

    fn write(self, offset: usize, value: u32) -> Result {
        self.0.bar().try_write32(value, offset)
    }

    pub(super) fn capabilities(self) -> Cap {
        let low = self.read(regs::CAP_LOW);
        Cap::from_halves(low, self.read(regs::CAP_HIGH))
    }

    pub(super) fn version(self) -> Version {
        Version::from_raw(self.read(regs::VS))
    }

    /// Returns `None` if the device does not answer.
    pub(super) fn status(self) -> Option<Csts> {
        Csts::from_raw(self.read(regs::CSTS))
    }

    pub(super) fn doorbells(self, cap: Cap) -> Result<Doorbells, CapError> {
        Doorbells::new(cap, self.0.bar().size())
    }

    pub(super) fn clear_subsystem_reset(self) -> Result {
        self.write(regs::CSTS, Csts::CLEAR_NSSRO)
    }

    pub(super) fn reset_subsystem(self) -> Result {
        self.write(regs::NSSR, regs::NSSR_RESET)?;
        // The write is posted, and a read is what makes some platforms notice the link go down.
        self.status();
        Ok(())
    }

    pub(super) fn memory_buffer(self, cap: Cap) -> Result<Option<(u32, u32)>> {
        if cap.has_cmbmsc() {
            self.write(regs::CMBMSC_LOW, regs::CMBMSC_REVEAL)?;
        }
        let size = self.read(regs::CMBSZ);
        Ok((size != 0).then(|| (self.read(regs::CMBLOC), size)))
    }

    pub(super) fn set_admin_queue(self, (sq, cq): (u64, u64)) -> Result {
        self.write(regs::AQA, Aqa::DEFAULT.raw())?;
        self.write(regs::ASQ_LOW, sq as u32)?;
        self.write(regs::ASQ_HIGH, (sq >> 32) as u32)?;
        self.write(regs::ACQ_LOW, cq as u32)?;
        self.write(regs::ACQ_HIGH, (cq >> 32) as u32)
    }

    /// Writes `config` and waits until `is_done`.
    fn configure(self, config: Cc, timeout: Msecs, is_done: fn(Csts) -> bool) -> Result {
        self.write(regs::CC, config.raw())?;
        Deadline::after(timeout).poll(|| match self.status() {
            None => Some(Err(ENODEV)),
            Some(status) => is_done(status).then_some(Ok(())),
        })?
    }

    /// Resets the controller, which makes it forget its queues and their commands.
    pub(super) fn disable(self, config: Cc) -> Result {
        let timeout = self.capabilities().ready_timeout_ms(None);
        self.configure(config.disabled(), timeout, |status| !status.is_ready())
    }

    /// Starts the controller, and returns its capabilities under `config`.
    pub(super) fn enable(self, config: Cc) -> Result<Cap> {
        self.write(regs::CC, config.disabled().raw())?;
        let cap = self.capabilities();
        let crto = cap
            .has_crto()
            .then(|| Crto::from_raw(self.read(regs::CRTO)));
        self.configure(config.enabled(), cap.ready_timeout_ms(crto), Csts::is_ready)?;
        Ok(cap)
    }

    /// Has the controller make everything durable, so that power may go.
    pub(super) fn shut_down(self, config: Cc, timeout: Msecs) -> Result {
        self.configure(
            config.enabled().shutting_down(),
            timeout,
            Csts::is_shut_down,
        )
    }
}
