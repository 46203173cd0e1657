// SPDX-License-Identifier: GPL-2.0

//! The Controller Memory Buffer (CMB): memory on the drive that the host accesses through a BAR.
//! The driver can place I/O submission queues there.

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

    /// Returns the offset of the buffer in its BAR (OFST), or `None` if the driver cannot place
    /// submission queues in it.
    pub fn sq_area_offset(self) -> Option<u64> {
        // The C driver uses only buffers whose size is a multiple of this. Drives with other sizes
        // are therefore untested under Linux.
        const SIZE_MULTIPLE: u64 = 2 << 20;

        let supports_sqs = bit(self.size, 0);
        if !supports_sqs || self.bytes(self.size)? % SIZE_MULTIPLE != 0 {
            return None;
        }
        self.bytes(self.location)
    }

    /// Returns the offset in the BAR for I/O submission queue `id`, or `None` if it does not fit.
    ///
    /// The queues are laid out in order from queue 1, and each starts on a page boundary.
    pub fn sq_offset(self, id: u16, queue_bytes: usize) -> Option<u64> {
        let stride = u32::try_from(queue_bytes)
            .ok()?
            .checked_next_multiple_of(PAGE_SIZE)?;
        let offset = u64::from(stride).checked_mul(id.checked_sub(1)?.into())?;
        if offset.checked_add(stride.into())? > self.bytes(self.size)? {
            return None;
        }
        self.sq_area_offset()?.checked_add(offset)
    }
}
