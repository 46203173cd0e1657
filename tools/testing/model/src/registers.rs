// SPDX-License-Identifier: GPL-2.0

//! The controller registers in BAR 0, and the rules for accessing them.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    command::little_endian,
    controller::Controller,
    lifecycle::Shutdown,
    pci::{IrqType, CMB_BAR},
};

const CAP: u64 = 0x00;
const CAP_HIGH: u64 = 0x04;
const VS: u64 = 0x08;
const INTMS: u64 = 0x0c;
const INTMC: u64 = 0x10;
const CC: u64 = 0x14;
const CSTS: u64 = 0x1c;
const NSSR: u64 = 0x20;
const AQA: u64 = 0x24;
const ASQ: u64 = 0x28;
const ASQ_HIGH: u64 = 0x2c;
const ACQ: u64 = 0x30;
const ACQ_HIGH: u64 = 0x34;
const CMBLOC: u64 = 0x38;
const CMBSZ: u64 = 0x3c;
const CMBMSC: u64 = 0x50;
const CMBMSC_HIGH: u64 = 0x54;
const CRTO: u64 = 0x68;
pub const DOORBELLS: u64 = 0x1000;

// CMBMSC.CRE and CMBMSC.CMSE.
const CMB_REGISTERS_ENABLED: u64 = 1;
const CMB_SPACE_ENABLED: u64 = 2;

// A host that reads CSTS this many times in this little time does not sleep between reads.
const SPIN_READS: u32 = 200;
const SPIN_TIME: Duration = Duration::from_millis(50);

/// The registers' contents, and what the checks remember of earlier accesses.
#[derive(Default)]
pub struct Registers {
    pub cc: u32,
    pub aqa: u32,
    pub asq: u64,
    pub acq: u64,
    pub cmbmsc: u64,
    /// The vectors that INTMS has masked.
    pub interrupt_mask: u32,
    /// CSTS.RDY.
    pub ready: bool,
    /// CSTS.CFS.
    pub fatal: bool,
    /// CSTS.NSSRO: a subsystem reset has occurred.
    pub nssro: bool,
    pub shutdown: Shutdown,
    /// The driver found the controller enabled, as after boot firmware, and has not yet disabled
    /// it.
    pub left_enabled: bool,
    /// Clearing CC.EN does not clear CSTS.RDY.
    pub rdy_stuck: bool,
    /// Writes to CC are lost.
    pub cc_stuck: bool,
    /// A function level or subsystem reset has happened since CC.EN was last set. The driver may
    /// not have noticed, so its doorbell writes and its shutdown notice are no violations.
    pub reset_unannounced: bool,
    /// When CC.EN was cleared, until CSTS is next read.
    pub disabled_at: Option<Instant>,
    /// Both halves of CAP were read after the last write to CC.
    pub cap_read_since_cc: bool,
    /// The low half of CAP was read, and the high half not yet.
    cap_half_read: bool,
    /// The offset of the last write, other than to a doorbell.
    previous_write: Option<u64>,
    /// When the host began to poll CSTS for a pending change, and the number of reads since.
    polling: Option<(Instant, u32)>,
}

impl Registers {
    pub fn enabled(&self) -> bool {
        self.cc & 1 != 0
    }

    pub fn operating(&self) -> bool {
        self.enabled() && self.ready && !self.fatal
    }
}

/// Stores the half of a 64-bit register that `offset` addresses.
fn set_half(register: &mut u64, offset: u64, value: u32) {
    let shift = (offset & 4) * 8;
    *register = *register & !(0xffff_ffff << shift) | (u64::from(value) << shift);
}

impl Controller {
    pub fn csts(&self) -> u32 {
        let regs = &self.registers;
        let shutdown = match regs.shutdown {
            Shutdown::None => 0,
            Shutdown::Since(_) => 1,
            Shutdown::Complete => 2,
        };
        u32::from(regs.ready)
            | (u32::from(regs.fatal) << 1)
            | (shutdown << 2)
            | (u32::from(regs.nssro) << 4)
            | (u32::from(self.runtime.paused) << 5)
    }

    /// Checks that an access is one aligned dword, and returns whether it is.
    fn check_dword_access(&mut self, offset: u64, len: usize) -> bool {
        let fine = len == 4 && offset % 4 == 0;
        check!(self, fine, rule 1: "an access of {len} bytes at {offset:#x}");
        fine
    }

    pub fn read_register(&mut self, offset: u64, data: &mut [u8]) {
        if !self.check_dword_access(offset, data.len()) {
            data.fill(0xff);
            return;
        }
        if self.removed {
            self.journal
                .record("read", || json!({"offset": offset, "value": u32::MAX}));
            data.fill(0xff);
            return;
        }
        match offset {
            CAP => self.registers.cap_half_read = true,
            CAP_HIGH => {
                check!(self, std::mem::take(&mut self.registers.cap_half_read),
                    rule 1: "CAP's high half was read first");
                self.registers.cap_read_since_cc = true;
            }
            CSTS => self.check_polling(),
            _ => check!(self, offset < DOORBELLS, rule 2: "a doorbell was read, at {offset:#x}"),
        }
        let value = self.corrupt_register(self.register(offset));
        self.journal
            .record("read", || json!({"offset": offset, "value": value}));
        data.copy_from_slice(&value.to_le_bytes());
    }

    fn register(&self, offset: u64) -> u32 {
        let regs = &self.registers;
        let drive = &self.drive;
        let half = |register: u64| (register >> ((offset & 4) * 8)) as u32;
        // With CAP.CMBS, CMBLOC and CMBSZ read as zero until the host has set CMBMSC.CRE.
        let cmb =
            drive.pci.cmb_size > 0 && (!drive.cap.cmbs || regs.cmbmsc & CMB_REGISTERS_ENABLED != 0);
        match (offset, drive.cmb_registers) {
            (CMBLOC, Some((location, _))) => return location,
            (CMBSZ, Some((_, size))) => return size,
            _ => {}
        }
        match offset {
            CAP | CAP_HIGH => half(drive.cap.bits()),
            VS => drive.version,
            INTMS | INTMC => regs.interrupt_mask,
            CC => regs.cc,
            CSTS => self.csts(),
            AQA => regs.aqa,
            ASQ | ASQ_HIGH => half(regs.asq),
            ACQ | ACQ_HIGH => half(regs.acq),
            CMBLOC if cmb => CMB_BAR,
            // The size field starts at bit 12 and counts units of 4 KiB, so it equals the size in
            // bytes. Bit 0 says that the buffer can hold submission queues.
            CMBSZ if cmb => drive.pci.cmb_size as u32 | 1,
            CMBMSC | CMBMSC_HIGH => half(regs.cmbmsc),
            CRTO => drive.crto,
            _ => 0,
        }
    }

    /// Checks that a read of CSTS comes neither too soon after a disable nor from a busy loop.
    fn check_polling(&mut self) {
        let quiet = Duration::from_millis(self.drive.quirks.delay_before_chk_rdy_ms.into());
        let regs = &mut self.registers;
        if let Some(disabled_at) = regs.disabled_at.take() {
            let waited = disabled_at.elapsed();
            check!(self, waited >= quiet,
                rule 8: "CSTS was read {waited:?} after CC.EN was cleared");
        }
        let (since, reads) = regs.polling.take().unwrap_or((Instant::now(), 0));
        if reads == SPIN_READS {
            check!(self, since.elapsed() > SPIN_TIME, rule 7: "CSTS is polled without a sleep");
        } else if regs.enabled() != regs.ready || matches!(regs.shutdown, Shutdown::Since(_)) {
            regs.polling = Some((since, reads + 1));
        }
    }

    pub fn write_register(&mut self, offset: u64, data: &[u8]) {
        if !self.check_dword_access(offset, data.len()) {
            return;
        }
        let value = little_endian(data) as u32;
        if offset >= DOORBELLS {
            self.write_doorbell(offset - DOORBELLS, value);
            return;
        }
        self.journal
            .record("write", || json!({"offset": offset, "value": value}));
        if self.removed {
            return;
        }
        let previous = self.registers.previous_write.replace(offset);
        match offset {
            CC => self.write_cc(value),
            // Writing 1 to CSTS.NSSRO clears it.
            CSTS => self.registers.nssro &= value & (1 << 4) == 0,
            NSSR => self.write_nssr(value),
            INTMS => self.set_interrupt_mask(self.registers.interrupt_mask | value),
            INTMC => self.set_interrupt_mask(self.registers.interrupt_mask & !value),
            AQA..=ACQ_HIGH => self.write_admin_queue_register(offset, value, previous),
            CMBMSC | CMBMSC_HIGH if self.drive.cap.cmbs => {
                let enables = offset == CMBMSC && u64::from(value) & CMB_SPACE_ENABLED != 0;
                let in_order = !enables || previous == Some(CMBMSC_HIGH);
                check!(self, in_order,
                    rule 1: "CMBMSC was enabled before its high half was written");
                set_half(&mut self.registers.cmbmsc, offset, value);
            }
            _ => report!(self, rule 34: "a write to the read-only register at {offset:#x}"),
        }
    }

    fn set_interrupt_mask(&mut self, mask: u32) {
        let allowed = self.pci.irq_config().0 != IrqType::MsiX;
        check!(self, allowed, rule 16: "INTMS or INTMC was written with MSI-X on");
        self.registers.interrupt_mask = mask;
    }

    /// Handles a write to AQA, ASQ or ACQ. `previous` is the offset of the write before it.
    fn write_admin_queue_register(&mut self, offset: u64, value: u32, previous: Option<u64>) {
        let regs = &mut self.registers;
        let idle = !regs.enabled() && !regs.ready;
        check!(self, idle, rule 5: "{offset:#x} was written before the controller was disabled");
        if matches!(offset, ASQ_HIGH | ACQ_HIGH) {
            let in_order = previous == Some(offset - 4);
            check!(self, in_order, rule 1: "{offset:#x} was written before its low half");
        }
        match offset {
            AQA => regs.aqa = value,
            ASQ | ASQ_HIGH => set_half(&mut regs.asq, offset, value),
            _ => set_half(&mut regs.acq, offset, value),
        }
    }

    /// Returns the bus address of the controller memory buffer, if commands may refer to it.
    pub fn cmb_base(&self) -> Option<u64> {
        let control = self.registers.cmbmsc;
        if self.drive.cap.cmbs {
            (control & 3 == CMB_REGISTERS_ENABLED | CMB_SPACE_ENABLED).then_some(control & !0xfff)
        } else {
            Some(self.pci.cmb_address())
        }
    }
}
