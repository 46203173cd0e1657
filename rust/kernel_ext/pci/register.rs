// SPDX-License-Identifier: GPL-2.0

//! An MMIO register whose offset is checked once, and not on each access.

use super::Binding;
use crate::{
    bindings,
    compat::pci::mapping, //
};
use kernel::sync::Arc;

/// A 32-bit register in the BAR of a [`Binding`].
///
/// # Examples
///
/// ```
/// use examples::edu;
/// use kernel::io::Io;
/// use kernel_ext::pci::Register;
///
/// # let function = examples::Function::edu()?;
/// # let binding = function.binding();
/// assert!(Register::new(binding, edu::LIVENESS + 1).is_none());
/// assert!(Register::new(binding, binding.bar_len()).is_none());
///
/// binding.enable()?;
/// Register::new(binding, edu::LIVENESS).ok_or(EINVAL)?.write(1);
/// assert_eq!(binding.bar()?.try_read32(edu::LIVENESS)?, !1);
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// `address` is aligned, and lies in the BAR that `_binding` keeps mapped.
pub struct Register {
    address: usize,
    _binding: Arc<Binding>,
}

impl Register {
    /// Returns the register at `offset`, or `None` if that is misaligned or beyond the BAR.
    pub fn new(binding: &Arc<Binding>, offset: usize) -> Option<Self> {
        let (start, len) = mapping(binding.bar().ok()?);
        let address = start.checked_add(offset)?;
        let fits = offset.checked_add(size_of::<u32>())? <= len;
        // INVARIANT: The condition checks the bounds and the alignment.
        (fits && address.checked_rem(align_of::<u32>()) == Some(0)).then(|| Self {
            address,
            _binding: binding.clone(),
        })
    }

    /// Writes the register. The write is ordered after all earlier writes to memory.
    #[inline(always)]
    pub fn write(&self, value: u32) {
        // SAFETY: By the type invariant this is an aligned address in a BAR, which `_binding` keeps
        // mapped while `self` is borrowed.
        unsafe { bindings::writel(value, self.address as *mut _) }
    }
}
