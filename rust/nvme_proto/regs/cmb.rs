// SPDX-License-Identifier: GPL-2.0

//! The Controller Memory Buffer (CMB): memory on the drive that the host accesses through a BAR.
//! It can hold I/O submission queues, and the data of peer-to-peer transfers.

use crate::{
    bit,
    PAGE_SIZE, //
};

/// The registers that describe a Controller Memory Buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cmb {
    /// The Controller Memory Buffer Location register (CMBLOC).
    pub location: u32,
    /// The Controller Memory Buffer Size register (CMBSZ).
    pub size: u32,
}

impl Cmb {
    /// Returns the number of the BAR that holds the buffer (BIR).
    pub fn bar(self) -> u8 {
        self.location as u8 & 0b111
    }

    /// Converts bits 31:12 of either register, which count in Size Units (SZU), to bytes.
    /// Returns `None` if SZU has a reserved value.
    fn bytes(self, register: u32) -> Option<u64> {
        let szu = (self.size >> 8) & 0xf;
        if szu > 6 {
            return None;
        }
        let shift = szu.saturating_mul(4).saturating_add(12);
        Some(u64::from(register >> 12).wrapping_shl(shift))
    }

    /// Returns the part of the buffer that the host can use, if there is any.
    ///
    /// `bar_len` is the size of the BAR that [`Self::bar`] names. The first `registers_len` bytes
    /// of BAR 0 are registers and doorbells.
    pub fn region(self, bar_len: u64, registers_len: u64) -> Option<CmbRegion> {
        // The C driver uses only buffers whose size is a multiple of this. Drives with other sizes
        // are therefore untested under Linux.
        const SIZE_MULTIPLE: u64 = 2 << 20;

        let (offset, full_size) = (self.bytes(self.location)?, self.bytes(self.size)?);
        // Behind some bridges, the BAR is shorter than the controller thinks.
        let size = full_size.min(bar_len.checked_sub(offset)?);
        let is_usual_size = full_size % SIZE_MULTIPLE == 0 || size % SIZE_MULTIPLE == 0;
        let overlaps_registers = self.bar() == 0 && offset < registers_len;
        if size < PAGE_SIZE.into() || !is_usual_size || overlaps_registers {
            return None;
        }
        Some(CmbRegion {
            bar: self.bar(),
            offset,
            size,
            holds_sqs: bit(self.size, 0),
            holds_data: bit(self.size, 3) && bit(self.size, 4),
        })
    }
}

/// A Controller Memory Buffer that lies within its BAR, and clear of the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CmbRegion {
    /// The number of the BAR.
    pub bar: u8,
    /// The offset in the BAR, which is a multiple of 4 KiB.
    pub offset: u64,
    /// The size in bytes.
    pub size: u64,
    /// Whether submission queues may be placed here (SQS).
    pub holds_sqs: bool,
    /// Whether the data and metadata of both reads and writes may be placed here (RDS and WDS).
    pub holds_data: bool,
}

impl CmbRegion {
    /// Returns whether all of `other` lies within this region.
    pub fn contains(self, other: Self) -> bool {
        let end = |region: Self| region.offset.saturating_add(region.size);
        self.bar == other.bar && self.offset <= other.offset && end(other) <= end(self)
    }

    /// Returns the offset in the BAR for I/O submission queue `id`, or `None` if it does not fit.
    ///
    /// The queues are laid out in order from queue 1, and each starts on a page boundary.
    pub fn sq_offset(self, id: u16, queue_bytes: usize) -> Option<u64> {
        let stride = u32::try_from(queue_bytes)
            .ok()?
            .checked_next_multiple_of(PAGE_SIZE)?;
        let offset = u64::from(stride).checked_mul(id.checked_sub(1)?.into())?;
        if !self.holds_sqs || offset.checked_add(stride.into())? > self.size {
            return None;
        }
        self.offset.checked_add(offset)
    }
}
