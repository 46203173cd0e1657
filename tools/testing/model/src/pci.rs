// SPDX-License-Identifier: GPL-2.0

//! Configuration space. QEMU emulates the BARs and the MSI-X table, and passes every write on.

use crate::{command::little_endian, spec::Pci};

pub const SIZE: usize = 4096;
pub const CMB_BAR: u32 = 2;
/// The MSI-X table has a BAR of its own, so that all of BAR 0 is registers and doorbells.
pub const MSIX_BAR: u32 = 4;
pub const MSIX_BAR_SIZE: u64 = 0x1_0000;
const PENDING_BITS: u32 = 0x8000;

const COMMAND: usize = 0x04;
const BARS: usize = 0x10;
const POWER: usize = 0x40;
const MSI: usize = 0x50;
const MSIX: usize = 0x70;
const EXPRESS: usize = 0x80;
const DEVICE_CONTROL: usize = EXPRESS + 8;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Signalling {
    Pin,
    Msi,
    MsiX,
}

pub struct ConfigSpace {
    bytes: Vec<u8>,
    writable: Vec<u8>,
}

impl ConfigSpace {
    pub fn new(pci: &Pci) -> Self {
        let mut space = Self {
            bytes: vec![0; SIZE],
            writable: vec![0; SIZE],
        };
        space.identify(pci);
        // The status register says that there are capabilities.
        space.define(COMMAND, 1 << 20, 0x0546);
        space.define(0x0c, 0, 0xff);
        space.define_bar(0, pci.bar_size, 0x4);
        space.define_bar(CMB_BAR, pci.cmb_size, 0xc);
        space.define(0x3c, u32::from(pci.intx) << 8, 0xff);

        // Version 3, with no reset on leaving D3hot.
        space.add_capability(POWER, 0x01, 3, 0);
        space.define(POWER + 4, 1 << 3, 3);
        if pci.msi > 0 {
            // 64-bit addresses, and no masking.
            space.add_capability(MSI, 0x05, (1 << 7) | (pci.msi.ilog2() << 1), 0x71);
            space.define(MSI + 4, 0, !3);
            space.define(MSI + 8, 0, !0);
            space.define(MSI + 12, 0, 0xffff);
        }
        if pci.msix > 0 {
            space.define_bar(MSIX_BAR, MSIX_BAR_SIZE, 0);
            space.add_capability(MSIX, 0x11, u32::from(pci.msix) - 1, 0xc000);
            space.define(MSIX + 4, MSIX_BAR, 0);
            space.define(MSIX + 8, PENDING_BITS | MSIX_BAR, 0);
        }
        // A version 2 endpoint with one lane, which offers L0s and L1 and bears any latency.
        space.add_capability(EXPRESS, 0x10, 2, 0);
        space.define(EXPRESS + 4, (u32::from(pci.flr) << 28) | 0x8fc0, 0);
        space.define(DEVICE_CONTROL, 0, 0x7fff);
        space.define(EXPRESS + 12, 0xc11, 0);
        space.define(EXPRESS + 16, 0x11 << 16, 0xcb);
        space
    }

    /// Sets all that may change while QEMU runs.
    pub fn identify(&mut self, pci: &Pci) {
        let pair = |low: u16, high: u16| u32::from(low) | (u32::from(high) << 16);
        self.define(0x00, pair(pci.vendor, pci.device), 0);
        self.define(0x08, (pci.class_code << 8) | 1, 0);
        self.define(0x2c, pair(pci.subsystem_vendor, pci.subsystem_device), 0);
    }

    fn define(&mut self, offset: usize, value: u32, writable: u32) {
        self.bytes[offset..][..4].copy_from_slice(&value.to_le_bytes());
        self.writable[offset..][..4].copy_from_slice(&writable.to_le_bytes());
    }

    fn define_bar(&mut self, index: u32, size: u64, kind: u32) {
        if size > 0 {
            let (offset, mask) = (BARS + 4 * index as usize, !(size - 1));
            self.define(offset, kind, mask as u32);
            if kind & 0x4 != 0 {
                self.define(offset + 4, 0, (mask >> 32) as u32);
            }
        }
    }

    fn add_capability(&mut self, offset: usize, id: u32, control: u32, writable: u32) {
        let next = u32::from(self.bytes[0x34]);
        self.define(offset, (control << 16) | (next << 8) | id, writable << 16);
        self.bytes[0x34] = offset as u8;
    }

    fn word(&self, offset: usize) -> u16 {
        little_endian(&self.bytes[offset..][..2]) as u16
    }

    pub fn read(&self, offset: usize, data: &mut [u8]) {
        data.copy_from_slice(&self.bytes[offset..][..data.len()]);
    }

    /// Returns whether the write starts a function level reset.
    pub fn write(&mut self, offset: usize, data: &[u8]) -> bool {
        let mut reset = false;
        for (at, &byte) in (offset..SIZE).zip(data) {
            self.bytes[at] = self.bytes[at] & !self.writable[at] | byte & self.writable[at];
            reset |= at == DEVICE_CONTROL + 1 && byte & 0x80 != 0;
        }
        reset
    }

    /// Clears all that the host has written.
    pub fn reset(&mut self) {
        for (byte, writable) in self.bytes.iter_mut().zip(&self.writable) {
            *byte &= !writable;
        }
    }

    /// Whether the function may start DMA: it is bus master, and in D0.
    pub fn is_master(&self) -> bool {
        self.word(COMMAND) & 4 != 0 && self.word(POWER + 4) & 3 == 0
    }

    pub fn pin_disabled(&self) -> bool {
        self.word(COMMAND) & (1 << 10) != 0
    }

    pub fn cmb_address(&self) -> u64 {
        little_endian(&self.bytes[BARS + 4 * CMB_BAR as usize..][..8]) & !0xf
    }

    /// Returns how the host wants to be interrupted, and how many vectors that gives.
    pub fn signalling(&self) -> (Signalling, u16) {
        let (msix, msi) = (self.word(MSIX + 2), self.word(MSI + 2));
        if msix & 0x8000 != 0 {
            (Signalling::MsiX, (msix & 0x7ff) + 1)
        } else if msi & 1 != 0 {
            (Signalling::Msi, 1 << ((msi >> 4) & 7))
        } else {
            (Signalling::Pin, 1)
        }
    }
}
