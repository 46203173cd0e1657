// SPDX-License-Identifier: GPL-2.0

//! The "Firmware Slot Information" log.

use crate::identify::AsciiString;

/// The size of the log page in bytes.
pub(crate) const SLOTS_SIZE: usize = 512;

/// Returns the revision of the running firmware.
///
/// Returns `None` if the log names no active slot, or if another slot will be activated at the next
/// reset.
pub fn running_revision(page: &[u8]) -> Option<AsciiString<8>> {
    // Active Firmware Info (AFI). Slots count from 1, and the revision of slot N is at byte 8 * N.
    let afi = page.first()?;
    let (current, next) = (afi & 0b111, (afi >> 4) & 0b111);
    if current == 0 || (next != 0 && next != current) {
        return None;
    }
    let revision = page.get(usize::from(current).saturating_mul(8)..)?;
    revision.first_chunk().copied().map(AsciiString)
}
