// SPDX-License-Identifier: GPL-2.0

//! BAR 0 below the doorbells, and how it may be accessed.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    command::little_endian,
    controller::Controller,
    lifecycle::Shutdown,
    pci::{Signalling, CMB_BAR},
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

const CMB_REGISTERS_ENABLED: u64 = 1;
const CMB_SPACE_ENABLED: u64 = 2;

/// No driver that sleeps between reads manages this many in this time.
const SPIN: (u32, Duration) = (200, Duration::from_millis(50));

#[derive(Default)]
pub struct Registers {
    pub cc: u32,
    pub aqa: u32,
    pub asq: u64,
    pub acq: u64,
    pub cmbmsc: u64,
    pub interrupt_mask: u32,
    pub ready: bool,
    pub fatal: bool,
    pub subsystem_was_reset: bool,
    pub shutdown: Shutdown,
    /// Enabled by someone other than the driver.
    pub inherited: bool,
    /// RDY does not clear.
    pub stuck: bool,
    /// Reset from below, which the driver may not know yet.
    pub surprised: bool,
    pub disabled_at: Option<Instant>,
    pub cap_read_since_cc: bool,
    cap_half_read: bool,
    previous_write: Option<u64>,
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

fn set_half(register: &mut u64, offset: u64, value: u32) {
    let shift = (offset & 4) * 8;
    *register = *register & !(0xffff_ffff << shift) | (u64::from(value) << shift);
}

impl Controller {
    pub fn csts(&self) -> u32 {
        let r = &self.registers;
        let shutdown = match r.shutdown {
            Shutdown::None => 0,
            Shutdown::Since(_) => 1,
            Shutdown::Complete => 2,
        };
        u32::from(r.ready)
            | (u32::from(r.fatal) << 1)
            | (shutdown << 2)
            | (u32::from(r.subsystem_was_reset) << 4)
            | (u32::from(self.session.paused) << 5)
    }

    fn is_dword(&mut self, offset: u64, len: usize) -> bool {
        let fine = len == 4 && offset % 4 == 0;
        check!(self, fine, 1, "an access of {len} bytes at {offset:#x}");
        fine
    }

    pub fn read_register(&mut self, offset: u64, data: &mut [u8]) {
        if !self.is_dword(offset, data.len()) {
            return data.fill(0xff);
        }
        if self.gone {
            self.journal
                .record("read", || json!({"offset": offset, "value": u32::MAX}));
            return data.fill(0xff);
        }
        match offset {
            CAP => self.registers.cap_half_read = true,
            CAP_HIGH => {
                check!(
                    self,
                    std::mem::take(&mut self.registers.cap_half_read),
                    1,
                    "CAP's high half was read first"
                );
                self.registers.cap_read_since_cc = true;
            }
            CSTS => self.check_polling(),
            _ => check!(
                self,
                offset < DOORBELLS,
                2,
                "a doorbell was read, at {offset:#x}"
            ),
        }
        let value = self.garble_register(self.register(offset));
        self.journal
            .record("read", || json!({"offset": offset, "value": value}));
        data.copy_from_slice(&value.to_le_bytes());
    }

    fn register(&self, offset: u64) -> u32 {
        let (r, spec) = (&self.registers, &self.spec);
        let half = |register: u64| (register >> ((offset & 4) * 8)) as u32;
        let cmb =
            spec.pci.cmb_size > 0 && (!spec.cap.cmbs || r.cmbmsc & CMB_REGISTERS_ENABLED != 0);
        match offset {
            CAP | CAP_HIGH => half(spec.cap.bits()),
            VS => spec.version,
            INTMS | INTMC => r.interrupt_mask,
            CC => r.cc,
            CSTS => self.csts(),
            AQA => r.aqa,
            ASQ | ASQ_HIGH => half(r.asq),
            ACQ | ACQ_HIGH => half(r.acq),
            CMBLOC if cmb => CMB_BAR,
            // In units of 4 KiB, and for submission queues only.
            CMBSZ if cmb => spec.pci.cmb_size as u32 | 1,
            CMBMSC | CMBMSC_HIGH => half(r.cmbmsc),
            CRTO => spec.crto,
            _ => 0,
        }
    }

    fn check_polling(&mut self) {
        let quiet = Duration::from_millis(self.spec.quirks.delay_before_chk_rdy_ms.into());
        let r = &mut self.registers;
        if let Some(waited) = r.disabled_at.take().map(|then| then.elapsed()) {
            check!(
                self,
                waited >= quiet,
                8,
                "CSTS was read {waited:?} after CC.EN was cleared"
            );
        }
        let (since, reads) = r.polling.take().unwrap_or((Instant::now(), 0));
        if reads == SPIN.0 {
            check!(
                self,
                since.elapsed() > SPIN.1,
                7,
                "CSTS is polled without a sleep"
            );
        } else if r.enabled() != r.ready || matches!(r.shutdown, Shutdown::Since(_)) {
            r.polling = Some((since, reads + 1));
        }
    }

    pub fn write_register(&mut self, offset: u64, data: &[u8]) {
        if !self.is_dword(offset, data.len()) {
            return;
        }
        let value = little_endian(data) as u32;
        if offset >= DOORBELLS {
            return self.ring(offset - DOORBELLS, value);
        }
        self.journal
            .record("write", || json!({"offset": offset, "value": value}));
        if self.gone {
            return;
        }
        let previous = self.registers.previous_write.replace(offset);
        match offset {
            CC => self.write_cc(value),
            CSTS => self.registers.subsystem_was_reset &= value & (1 << 4) == 0,
            NSSR => self.write_nssr(value),
            INTMS => self.set_interrupt_mask(self.registers.interrupt_mask | value),
            INTMC => self.set_interrupt_mask(self.registers.interrupt_mask & !value),
            AQA..=ACQ_HIGH => self.describe_admin_queue(offset, value, previous),
            CMBMSC | CMBMSC_HIGH if self.spec.cap.cmbs => {
                let enables = offset == CMBMSC && u64::from(value) & CMB_SPACE_ENABLED != 0;
                let in_order = !enables || previous == Some(CMBMSC_HIGH);
                check!(
                    self,
                    in_order,
                    1,
                    "CMBMSC was enabled before its high half was written"
                );
                set_half(&mut self.registers.cmbmsc, offset, value);
            }
            _ => check!(
                self,
                false,
                34,
                "a write to the read-only register at {offset:#x}"
            ),
        }
    }

    fn set_interrupt_mask(&mut self, mask: u32) {
        let allowed = self.config.signalling().0 != Signalling::MsiX;
        check!(
            self,
            allowed,
            16,
            "INTMS or INTMC was written with MSI-X on"
        );
        self.registers.interrupt_mask = mask;
    }

    fn describe_admin_queue(&mut self, offset: u64, value: u32, previous: Option<u64>) {
        let r = &mut self.registers;
        let idle = !r.enabled() && !r.ready;
        check!(
            self,
            idle,
            5,
            "{offset:#x} was written before the controller was disabled"
        );
        if matches!(offset, ASQ_HIGH | ACQ_HIGH) {
            let in_order = previous == Some(offset - 4);
            check!(
                self,
                in_order,
                1,
                "{offset:#x} was written before its low half"
            );
        }
        match offset {
            AQA => r.aqa = value,
            ASQ | ASQ_HIGH => set_half(&mut r.asq, offset, value),
            _ => set_half(&mut r.acq, offset, value),
        }
    }

    /// Returns the bus address of the controller memory buffer, if commands may name it.
    pub fn cmb_base(&self) -> Option<u64> {
        let control = self.registers.cmbmsc;
        if self.spec.cap.cmbs {
            (control & 3 == CMB_REGISTERS_ENABLED | CMB_SPACE_ENABLED).then_some(control & !0xfff)
        } else {
            Some(self.config.cmb_address())
        }
    }
}
