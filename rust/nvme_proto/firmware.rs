// SPDX-License-Identifier: GPL-2.0

//! The "Firmware Slot Information" log.

use crate::identify::Text;

/// The size of the log page in bytes.
pub(crate) const SLOTS_SIZE: usize = 512;

/// Returns the revision that runs, or `None` if the log names none or new firmware awaits a reset.
pub fn running_revision(page: &[u8]) -> Option<Text<8>> {
    // AFI. Slots count from one, and so line up with the words of the page.
    let slots = page.first()?;
    let (current, next) = (slots & 0b111, (slots >> 4) & 0b111);
    if current == 0 || (next != 0 && next != current) {
        return None;
    }
    let revision = page.get(usize::from(current).saturating_mul(8)..)?;
    revision.first_chunk().copied().map(Text)
}
