// SPDX-License-Identifier: GPL-2.0

//! A register whose place is checked once, and not at each access.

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

/// A register of 32 bits in a function's BAR.
///
/// # Invariants
///
/// `place` is aligned, and lies in the BAR that `_binding` keeps mapped.
pub struct Register {
    place: MmioRaw<u32>,
    _binding: Arc<Binding>,
}

impl Register {
    /// Returns `None` if `offset` is misaligned or beyond the BAR.
    pub fn new(binding: &Arc<Binding>, offset: usize) -> Option<Self> {
        let bar = binding.bar().as_view();
        let place = MmioBackend::as_ptr(bar)
            .cast::<u32>()
            .wrapping_byte_add(offset);
        let fits = offset.checked_add(size_of::<u32>())? <= bar.size();
        // INVARIANT: Checked here.
        (fits && place.is_aligned()).then(|| Self {
            place: MmioRaw::new(place.addr()),
            _binding: binding.clone(),
        })
    }

    /// Writes the register, after all earlier writes to memory.
    #[inline(always)]
    pub fn write(&self, value: u32) {
        // SAFETY: By the type invariant, it is valid MMIO for as long as `self` is borrowed.
        unsafe { Mmio::from_raw(self.place) }.write_val(value);
    }
}
