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

/// How long to wait after a reset before reading CSTS, with the quirk `delay_before_chk_rdy`.
const DELAY_BEFORE_CHK_RDY_MS: Msecs = 2300;

#[derive(Clone, Copy)]
pub(super) struct Registers<'a>(&'a Binding);

impl<'a> Registers<'a> {
    pub(super) fn new(binding: &'a Binding) -> Self {
        Self(binding)
    }

    /// A register beyond the end of the BAR reads as all ones, like one of a device that is gone.
    fn read(self, offset: usize) -> u32 {
        self.0
            .bar()
            .and_then(|bar| bar.try_read32(offset))
            .unwrap_or(u32::MAX)
    }

    fn write(self, offset: usize, value: u32) -> Result {
        self.0.bar()?.try_write32(value, offset)
    }

    pub(super) fn capabilities(self) -> Cap {
        let low = self.read(regs::CAP_LOW);
        Cap::from_halves(low, self.read(regs::CAP_HIGH))
    }

    pub(super) fn version(self) -> Version {
        Version::from_raw(self.read(regs::VS))
    }

    /// Returns CSTS, or `None` if it reads as all ones because the device is gone.
    pub(super) fn status(self) -> Option<Csts> {
        Csts::from_raw(self.read(regs::CSTS))
    }

    pub(super) fn doorbells(self, cap: Cap) -> Result<Doorbells, CapError> {
        Doorbells::new(cap, self.0.bar_len())
    }

    /// Clears CSTS.NSSRO, which says that an NVM Subsystem Reset has occurred.
    pub(super) fn clear_subsystem_reset(self) -> Result {
        self.write(regs::CSTS, Csts::CLEAR_NSSRO)
    }

    pub(super) fn reset_subsystem(self) -> Result {
        self.write(regs::NSSR, regs::NSSR_RESET)?;
        // The write is posted, and a read is what makes some platforms notice the link go down.
        self.status();
        Ok(())
    }

    /// Returns the Controller Memory Buffer, if there is one. Since NVMe 1.4, the registers that
    /// describe it read as zero until the host has set CMBMSC.CRE.
    pub(super) fn find_cmb(self, cap: Cap) -> Result<Option<Cmb>> {
        if cap.has_cmbmsc() {
            self.write(regs::CMBMSC_LOW, regs::CMBMSC_CRE)?;
        }
        let size = self.read(regs::CMBSZ);
        Ok((size != 0).then(|| Cmb {
            location: self.read(regs::CMBLOC),
            size,
        }))
    }

    /// Lets commands refer to the Controller Memory Buffer at its bus `address`, and returns
    /// whether they can.
    pub(super) fn enable_cmb(self, cap: Cap, address: u64) -> bool {
        let enable = || {
            self.write(regs::CMBMSC_HIGH, (address >> 32) as u32)?;
            self.write(regs::CMBMSC_LOW, address as u32 | regs::CMBMSC_ENABLE)
        };
        // Before NVMe 1.4 the buffer is always enabled, at its bus address. Bit 0 of CMBSTS says
        // that the controller has rejected the address.
        !cap.has_cmbmsc() || (enable().is_ok() && self.read(regs::CMBSTS) & 1 == 0)
    }

    /// Masks or unmasks the pin-based interrupt.
    pub(super) fn mask_intx(self, masked: bool) -> Result {
        self.write(if masked { regs::INTMS } else { regs::INTMC }, 1)
    }

    /// Returns the address of the admin submission queue that the controller was last given.
    pub(super) fn admin_sq_address(self) -> u64 {
        let low = self.read(regs::ASQ_LOW);
        u64::from(low) | (u64::from(self.read(regs::ASQ_HIGH)) << 32)
    }

    pub(super) fn set_admin_queue(self, sq: u64, cq: u64) -> Result {
        self.write(regs::AQA, Aqa::DEFAULT.raw())?;
        self.write(regs::ASQ_LOW, sq as u32)?;
        self.write(regs::ASQ_HIGH, (sq >> 32) as u32)?;
        self.write(regs::ACQ_LOW, cq as u32)?;
        self.write(regs::ACQ_HIGH, (cq >> 32) as u32)
    }

    fn write_cc(self, cc: Cc) -> Result {
        self.write(regs::CC, cc.raw())
    }

    /// Polls CSTS until it `is_done`.
    fn wait(self, timeout: Msecs, is_done: impl Fn(Csts) -> bool) -> Result {
        Deadline::after(timeout).poll(|| match self.status() {
            None => Some(Err(ENODEV)),
            Some(status) => is_done(status).then_some(Ok(())),
        })?
    }

    /// Clears CC.EN, which deletes all queues and their commands, and waits until both it and
    /// CSTS.RDY read as clear.
    pub(super) fn disable(self, cc: Cc, quirks: Quirks) -> Result {
        let timeout = self.capabilities().ready_timeout_ms(None);
        self.write_cc(cc.disabled())?;
        if quirks.contains(Quirks::DELAY_BEFORE_CHK_RDY) {
            time::sleep(DELAY_BEFORE_CHK_RDY_MS);
        }
        // A controller that was still getting ready shows no CSTS.RDY, even if it loses the write.
        self.wait(timeout, |status| {
            !status.is_ready() && self.read(regs::CC) & Cc::EN == 0
        })
    }

    /// Sets CC.EN and waits for CSTS.RDY. Returns CAP, which may depend on the other fields of CC.
    pub(super) fn enable(self, cc: Cc) -> Result<Cap> {
        self.write_cc(cc.disabled())?;
        let cap = self.capabilities();
        let crto = cap
            .has_crto()
            .then(|| Crto::from_raw(self.read(regs::CRTO)));
        self.write_cc(cc.enabled())?;
        self.wait(cap.ready_timeout_ms(crto), Csts::is_ready)?;
        Ok(cap)
    }

    /// Requests a normal shutdown, after which power may be removed, and waits for it.
    pub(super) fn shut_down(self, cc: Cc, timeout: Msecs) -> Result {
        self.write_cc(cc.shutting_down())?;
        self.wait(timeout, Csts::is_shut_down)
    }
}
