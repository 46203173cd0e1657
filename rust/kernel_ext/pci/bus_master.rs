// SPDX-License-Identifier: GPL-2.0

//! Turning a function's DMA off and on.
//!
//! A request can be cancelled only with a [`DmaOff`]. The device may still have the addresses of
//! its buffers then, so bus mastering comes back only through a [`DmaAllowed`].
//!
//! # Examples
//!
//! ```
//! use kernel_ext::pci::DmaAllowed;
//!
//! # let function = examples::Function::edu()?;
//! # let binding = function.binding();
//! // Bit 2 of the Command register is Bus Master Enable.
//! let is_master = c"cd /sys/bus/pci/drivers/examples/0*
//!     test $(($(od -An -j4 -N1 -tu1 config) & 4)) = 4";
//!
//! binding.enable()?;
//! assert!(examples::sh(is_master).is_err());
//! DmaAllowed::after_reset(binding).ok_or(EBUSY)?.set_master();
//! assert!(examples::sh(is_master).is_ok());
//! let _off = binding.disable();
//! assert!(examples::sh(is_master).is_err());
//! # Ok::<(), Error>(())
//! ```

use super::{
    setup::Setup,
    Binding, //
};
use crate::bindings;
use core::{
    cell::Cell,
    ptr, //
};
use kernel::{
    io::Io,
    sync::MutexGuard, //
};

/// Bits of a 32-bit register in the [register BAR](super::Driver::BAR).
#[derive(Clone, Copy)]
pub struct RegisterBits {
    /// The register's offset in bytes.
    pub offset: usize,
    /// The bits.
    pub mask: u32,
}

/// The part of a [`Binding`] that is locked around each change of bus mastering.
#[derive(Default)]
pub(super) struct DmaState {
    /// Whether the binding holds an enable count of the device.
    pub(super) is_enabled: bool,
    /// Whether a command has been cancelled, and the device has not been seen reset since.
    needs_reset: Cell<bool>,
}

/// Proof that a device cannot do DMA. Bus mastering cannot be turned on while this exists.
///
/// # Invariants
///
/// `state` is the guard of `binding.dma`, and bus mastering was turned off under it.
pub struct DmaOff<'a> {
    binding: &'a Binding,
    state: MutexGuard<'a, DmaState>,
}

impl<'a> DmaOff<'a> {
    /// Turns bus mastering off.
    pub(super) fn new(binding: &'a Binding) -> Self {
        let state = binding.dma.lock();
        Setup::lock(binding).clear_master();
        // Read from configuration space, so that the device's posted writes arrive before we go on.
        binding.is_present();
        // INVARIANT: Bus mastering was turned off above, under this guard.
        Self { binding, state }
    }

    pub(super) fn state(&mut self) -> &mut DmaState {
        &mut self.state
    }

    /// Returns whether this proof is about the device of `binding`.
    pub(crate) fn is_for(&self, binding: &Binding) -> bool {
        ptr::eq(self.binding, binding)
    }

    /// Records that the device has a command whose buffers are going to be freed.
    pub(crate) fn require_reset(&self) {
        self.state.needs_reset.set(true);
    }
}

/// Proof that a device has no command that was cancelled since it was bound. None can be cancelled
/// while this exists.
///
/// # Invariants
///
/// `_state` is the guard of `binding.dma`, and its `needs_reset` is clear.
pub struct DmaAllowed<'a> {
    binding: &'a Binding,
    _state: MutexGuard<'a, DmaState>,
}

impl<'a> DmaAllowed<'a> {
    /// Returns the proof if the device's [registers](super::Driver::ZERO_AFTER_RESET) show that it
    /// has been reset.
    pub fn after_reset(binding: &'a Binding) -> Option<Self> {
        let (state, bar) = (binding.dma.lock(), binding.bar().ok()?);
        let is_zero = |bits: &RegisterBits| {
            bar.try_read32(bits.offset)
                .is_ok_and(|value| value & bits.mask == 0)
        };
        if !binding.zero_after_reset.iter().all(is_zero) {
            return None;
        }
        state.needs_reset.set(false);
        Self::new(binding, state)
    }

    /// Returns the proof if no command has been cancelled since the last [`Self::after_reset`].
    ///
    /// The device may still have commands from firmware, another kernel or an earlier bind.
    pub fn without_reset(binding: &'a Binding) -> Option<Self> {
        Self::new(binding, binding.dma.lock())
    }

    fn new(binding: &'a Binding, state: MutexGuard<'a, DmaState>) -> Option<Self> {
        // INVARIANT: Both callers pass the guard of `binding.dma`.
        (!state.needs_reset.get()).then_some(Self {
            binding,
            _state: state,
        })
    }

    /// Turns bus mastering on, so that the device can start DMA.
    pub fn set_master(self) {
        let _setup = Setup::lock(self.binding);
        // SAFETY: `binding` keeps the device bound to this driver, and its setup is locked. By the
        // type invariants no `DmaOff` exists, and the device has no command whose buffers this
        // binding has freed.
        unsafe { bindings::pci_set_master(self.binding.as_raw()) };
    }
}
