// SPDX-License-Identifier: GPL-2.0

//! The Controller Memory Buffer: memory on the drive that one of its BARs shows.

use crate::{
    bit,
    PAGE_SIZE, //
};

/// The registers that describe a Controller Memory Buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cmb {
    /// CMBLOC.
    pub location: u32,
    /// CMBSZ.
    pub size: u32,
}

impl Cmb {
    /// Returns the number of the BAR (BIR).
    pub fn bar(self) -> u8 {
        self.location as u8 & 0b111
    }

    /// Converts a field that counts in the buffer's units (SZU), unless those are reserved.
    fn bytes(self, field: u32) -> Option<u64> {
        let unit = (self.size >> 8) & 0xf;
        let shift = unit.saturating_mul(4).saturating_add(12);
        (unit <= 6).then(|| u64::from(field >> 12).wrapping_shl(shift))
    }

    /// Returns where the buffer starts in its BAR (OFST), if it takes submission queues (SQS).
    pub fn start_for_queues(self) -> Option<u64> {
        // The C driver uses no other size, so no drive has had to show that one works.
        const TRIED_UNIT: u64 = 2 << 20;

        let is_tried = self.bytes(self.size)? % TRIED_UNIT == 0;
        self.bytes(self.location)
            .filter(|_| bit(self.size, 0) && is_tried)
    }

    /// Returns where in the BAR the ring of I/O queue `id` goes, if there is room for it.
    pub fn place(self, id: u16, ring_bytes: usize) -> Option<u64> {
        let room = u32::try_from(ring_bytes)
            .ok()?
            .checked_next_multiple_of(PAGE_SIZE)?;
        let before = u64::from(room).checked_mul(id.checked_sub(1)?.into())?;
        let fits = before.checked_add(room.into())? <= self.bytes(self.size)?;
        self.start_for_queues()?
            .checked_add(before)
            .filter(|_| fits)
    }
}
