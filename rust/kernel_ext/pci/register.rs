// SPDX-License-Identifier: GPL-2.0

//! An MMIO register whose offset is checked once, and not on each access.

use super::Binding;
use kernel::{
    io::{
        Io,
        IoBackend,
        IoBase,
        Mmio,
        MmioBackend,
        MmioRaw, //
    },
    sync::Arc,
};

/// A 32-bit register in the BAR of a [`Binding`].
///
/// # Invariants
///
/// `place` is aligned, and lies in the BAR that `_binding` keeps mapped.
pub struct Register {
    place: MmioRaw<u32>,
    _binding: Arc<Binding>,
}

impl Register {
    /// Returns the register at `offset`, or `None` if that is misaligned or beyond the BAR.
    pub fn new(binding: &Arc<Binding>, offset: usize) -> Option<Self> {
        let bar = binding.bar().as_view();
        let place = MmioBackend::as_ptr(bar)
            .cast::<u32>()
            .wrapping_byte_add(offset);
        let fits = offset.checked_add(size_of::<u32>())? <= bar.size();
        // INVARIANT: The condition checks the bounds and the alignment.
        (fits && place.is_aligned()).then(|| Self {
            place: MmioRaw::new(place.addr()),
            _binding: binding.clone(),
        })
    }

    /// Writes the register. The write is ordered after all earlier writes to memory.
    #[inline(always)]
    pub fn write(&self, value: u32) {
        // SAFETY: By the type invariant `place` is an aligned address in a BAR, which `_binding`
        // keeps mapped while `self` is borrowed.
        unsafe { Mmio::from_raw(self.place) }.write_val(value);
    }
}
