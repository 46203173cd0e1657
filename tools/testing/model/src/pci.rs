// SPDX-License-Identifier: GPL-2.0

//! PCI configuration space.
//!
//! QEMU emulates the BAR registers and the MSI-X table itself, and also forwards every write.

use crate::{command::little_endian, config::Pci};

pub const SIZE: usize = 4096;
/// BAR 0 holds the registers and, at the smallest stride, 3,072 doorbells.
pub const BAR0_SIZE: u64 = 16 << 10;
pub const CMB_BAR: u32 = 2;
/// The MSI-X table has a BAR of its own, so that all of BAR 0 is registers and doorbells.
pub const MSIX_BAR: u32 = 4;
pub const MSIX_BAR_SIZE: u64 = 0x1_0000;
const MSIX_PBA_OFFSET: u32 = 0x8000;

// Offsets of registers in the header, and of the capabilities.
const COMMAND: usize = 0x04;
const BARS: usize = 0x10;
const CAPABILITY_LIST: usize = 0x34;
const POWER: usize = 0x40;
const MSI: usize = 0x50;
const MSIX: usize = 0x70;
const EXPRESS: usize = 0x80;
const DEVICE_CONTROL: usize = EXPRESS + 8;

// Type bits of a BAR.
const BAR_64_BIT: u32 = 0x4;
const BAR_PREFETCHABLE: u32 = 0x8;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum IrqType {
    Intx,
    Msi,
    MsiX,
}

pub struct ConfigSpace {
    bytes: Vec<u8>,
    /// For each byte, the mask of the bits that the host can change.
    writable: Vec<u8>,
}

impl ConfigSpace {
    pub fn new(pci: &Pci) -> Self {
        let mut space = Self {
            bytes: vec![0; SIZE],
            writable: vec![0; SIZE],
        };
        space.set_ids(pci);
        // The Status register announces a capability list. The host can set Memory Space, Bus
        // Master, Parity Error Response, SERR# and Interrupt Disable.
        space.define(COMMAND, 1 << 20, 0x0546);
        // Cache Line Size.
        space.define(0x0c, 0, 0xff);
        space.define_bar(0, BAR0_SIZE, BAR_64_BIT);
        space.define_bar(CMB_BAR, pci.cmb_size, BAR_64_BIT | BAR_PREFETCHABLE);
        // Interrupt Pin and Interrupt Line.
        space.define(0x3c, u32::from(pci.intx) << 8, 0xff);

        // Power Management version 3, with No_Soft_Reset: leaving D3hot resets nothing.
        space.add_capability(POWER, 0x01, 3, 0);
        space.define(POWER + 4, 1 << 3, 3);
        if pci.msi > 0 {
            // MSI with 64-bit addresses and without per-vector masking.
            space.add_capability(MSI, 0x05, (1 << 7) | (pci.msi.ilog2() << 1), 0x71);
            space.define(MSI + 4, 0, !3);
            space.define(MSI + 8, 0, !0);
            space.define(MSI + 12, 0, 0xffff);
        }
        if pci.msix > 0 {
            space.define_bar(MSIX_BAR, MSIX_BAR_SIZE, 0);
            space.add_capability(MSIX, 0x11, u32::from(pci.msix) - 1, 0xc000);
            space.define(MSIX + 4, MSIX_BAR, 0);
            space.define(MSIX + 8, MSIX_PBA_OFFSET | MSIX_BAR, 0);
        }
        // A PCI Express version 2 endpoint with one lane. It supports ASPM L0s and L1, and accepts
        // any exit latency.
        space.add_capability(EXPRESS, 0x10, 2, 0);
        space.define(EXPRESS + 4, (u32::from(pci.flr) << 28) | 0x8fc0, 0);
        space.define(DEVICE_CONTROL, 0, 0x7fff);
        space.define(EXPRESS + 12, 0xc11, 0);
        space.define(EXPRESS + 16, 0x11 << 16, 0xcb);
        space
    }

    /// Sets the vendor, device and subsystem ids and the class, which a test may change at any
    /// time.
    pub fn set_ids(&mut self, pci: &Pci) {
        let pair = |low: u16, high: u16| u32::from(low) | (u32::from(high) << 16);
        self.define(0x00, pair(pci.vendor, pci.device), 0);
        self.define(0x08, (pci.class_code << 8) | 1, 0);
        self.define(0x2c, pair(pci.subsystem_vendor, pci.subsystem_device), 0);
    }

    /// Sets the initial value of a dword, and the mask of its writable bits.
    fn define(&mut self, offset: usize, value: u32, writable: u32) {
        self.bytes[offset..][..4].copy_from_slice(&value.to_le_bytes());
        self.writable[offset..][..4].copy_from_slice(&writable.to_le_bytes());
    }

    fn define_bar(&mut self, index: u32, size: u64, kind: u32) {
        if size > 0 {
            let offset = BARS + 4 * index as usize;
            let mask = !(size - 1);
            self.define(offset, kind, mask as u32);
            if kind & BAR_64_BIT != 0 {
                self.define(offset + 4, 0, (mask >> 32) as u32);
            }
        }
    }

    /// Puts a capability at the head of the list. `control` is the 16-bit register after its
    /// header.
    fn add_capability(&mut self, offset: usize, id: u32, control: u32, writable: u32) {
        let next = u32::from(self.bytes[CAPABILITY_LIST]);
        self.define(offset, (control << 16) | (next << 8) | id, writable << 16);
        self.bytes[CAPABILITY_LIST] = offset as u8;
    }

    fn word(&self, offset: usize) -> u16 {
        little_endian(&self.bytes[offset..][..2]) as u16
    }

    pub fn read(&self, offset: usize, data: &mut [u8]) {
        data.copy_from_slice(&self.bytes[offset..][..data.len()]);
    }

    /// Stores the writable bits, and returns whether the write sets Initiate Function Level Reset.
    pub fn write(&mut self, offset: usize, data: &[u8]) -> bool {
        let mut reset = false;
        for (at, &byte) in (offset..SIZE).zip(data) {
            self.bytes[at] = self.bytes[at] & !self.writable[at] | byte & self.writable[at];
            reset |= at == DEVICE_CONTROL + 1 && byte & 0x80 != 0;
        }
        reset
    }

    /// Clears every writable bit.
    pub fn reset(&mut self) {
        for (byte, writable) in self.bytes.iter_mut().zip(&self.writable) {
            *byte &= !writable;
        }
    }

    /// Whether the function may start DMA: bus mastering is on, and it is in D0.
    pub fn can_dma(&self) -> bool {
        self.word(COMMAND) & 4 != 0 && self.word(POWER + 4) & 3 == 0
    }

    pub fn intx_disabled(&self) -> bool {
        self.word(COMMAND) & (1 << 10) != 0
    }

    pub fn cmb_address(&self) -> u64 {
        little_endian(&self.bytes[BARS + 4 * CMB_BAR as usize..][..8]) & !0xf
    }

    /// Returns the type of interrupt that the host has enabled, and the number of vectors.
    pub fn irq_config(&self) -> (IrqType, u16) {
        let msix = self.word(MSIX + 2);
        let msi = self.word(MSI + 2);
        if msix & 0x8000 != 0 {
            (IrqType::MsiX, (msix & 0x7ff) + 1)
        } else if msi & 1 != 0 {
            (IrqType::Msi, 1 << ((msi >> 4) & 7))
        } else {
            (IrqType::Intx, 1)
        }
    }
}
