// SPDX-License-Identifier: GPL-2.0

//! The controller's registers. Every access is 32 bits wide, as some bridges drop wider ones.

use kernel::{
    io::Io,
    prelude::*,
    time::Msecs, //
};
use kernel_ext::{
    pci::Binding,
    time::{
        self,
        Deadline, //
    },
};
use nvme_proto::{
    doorbell::Doorbells,
    quirks::Quirks,
    regs::{
        self,
        Aqa,
        Cap,
        CapError,
        Cc,
        Cmb,
        Crto,
        Csts,
        Version, //
    },
};

/// How long some drives must not be asked for their status after a reset.
const SETTLING_TIME: Msecs = 2300;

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

    pub(super) fn memory_buffer(self, cap: Cap) -> Result<Option<Cmb>> {
        if cap.has_cmbmsc() {
            self.write(regs::CMBMSC_LOW, regs::CMBMSC_REVEAL)?;
        }
        let size = self.read(regs::CMBSZ);
        Ok((size != 0).then(|| Cmb {
            location: self.read(regs::CMBLOC),
            size,
        }))
    }

    /// Lets commands refer to the memory buffer, and returns whether they can.
    pub(super) fn open_memory_buffer(self, cap: Cap, cmb: Cmb) -> bool {
        let (Some((bar, _)), Some(start)) = (self.0.memory_bar(cmb.bar()), cmb.start_for_queues())
        else {
            return false;
        };
        let address = bar.wrapping_add(start);
        let enable = || {
            self.write(regs::CMBMSC_HIGH, (address >> 32) as u32)?;
            self.write(regs::CMBMSC_LOW, address as u32 | regs::CMBMSC_ENABLE)
        };
        // Before revision 1.4 it is always open, at its place on the bus.
        !cap.has_cmbmsc() || (enable().is_ok() && self.read(regs::CMBSTS) & 1 == 0)
    }

    /// Keeps the controller from asserting its pin, or lets it again.
    pub(super) fn mask_pin(self, masked: bool) -> Result {
        self.write(if masked { regs::INTMS } else { regs::INTMC }, 1)
    }

    /// Returns the address of the admin submission queue that the controller was last given.
    pub(super) fn admin_queue(self) -> u64 {
        let low = self.read(regs::ASQ_LOW);
        u64::from(low) | (u64::from(self.read(regs::ASQ_HIGH)) << 32)
    }

    pub(super) fn set_admin_queue(self, (sq, cq): (u64, u64)) -> Result {
        self.write(regs::AQA, Aqa::DEFAULT.raw())?;
        self.write(regs::ASQ_LOW, sq as u32)?;
        self.write(regs::ASQ_HIGH, (sq >> 32) as u32)?;
        self.write(regs::ACQ_LOW, cq as u32)?;
        self.write(regs::ACQ_HIGH, (cq >> 32) as u32)
    }

    fn configure(self, config: Cc) -> Result {
        self.write(regs::CC, config.raw())
    }

    fn wait(self, timeout: Msecs, is_done: fn(Csts) -> bool) -> Result {
        Deadline::after(timeout).poll(|| match self.status() {
            None => Some(Err(ENODEV)),
            Some(status) => is_done(status).then_some(Ok(())),
        })?
    }

    /// Resets the controller, which makes it forget its queues and their commands.
    pub(super) fn disable(self, config: Cc, quirks: Quirks) -> Result {
        let timeout = self.capabilities().ready_timeout_ms(None);
        self.configure(config.disabled())?;
        if quirks.contains(Quirks::DELAY_BEFORE_CHK_RDY) {
            time::sleep(SETTLING_TIME);
        }
        self.wait(timeout, |status| !status.is_ready())
    }

    /// Starts the controller, and returns its capabilities under `config`.
    pub(super) fn enable(self, config: Cc) -> Result<Cap> {
        self.configure(config.disabled())?;
        let cap = self.capabilities();
        let crto = cap
            .has_crto()
            .then(|| Crto::from_raw(self.read(regs::CRTO)));
        self.configure(config.enabled())?;
        self.wait(cap.ready_timeout_ms(crto), Csts::is_ready)?;
        Ok(cap)
    }

    /// Has the controller make everything durable, so that power may go.
    pub(super) fn shut_down(self, config: Cc, timeout: Msecs) -> Result {
        self.configure(config.shutting_down())?;
        self.wait(timeout, Csts::is_shut_down)
    }
}
