// SPDX-License-Identifier: GPL-2.0

//! The calls that change or restore a function's Command register and interrupt setup.
//!
//! The PCI core has no lock for that. Allocating vectors rewrites the register that has Bus Master
//! Enable, and enabling or disabling a function can change its INTx interrupt number.

use super::Binding;
use crate::{
    atomic::InlineAccess,
    bindings, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::{
        atomic::Atomic,
        MutexGuard, //
    }, //
};

/// The part of a [`Binding`] that a [`Setup`] locks.
#[derive(Default)]
pub(super) struct SetupState {
    /// Whether an [`IrqVectors`](super::IrqVectors) exists.
    pub(super) has_vectors: bool,
    /// How many of the device's enable counts are this driver's.
    enable_count: u32,
}

/// Exclusive access to the setup of a function. It nests inside `Binding::dma`.
///
/// # Invariants
///
/// `state` is the guard of `binding.setup`.
pub(super) struct Setup<'a> {
    binding: &'a Binding,
    pub(super) state: MutexGuard<'a, SetupState>,
}

impl<'a> Setup<'a> {
    pub(super) fn lock(binding: &'a Binding) -> Self {
        Self {
            binding,
            state: binding.setup.lock(),
        }
    }

    /// Enables the function's memory space. Calls nest.
    pub(super) fn enable(&mut self) -> Result {
        let count = self.state.enable_count.checked_add(1).ok_or(EOVERFLOW)?;
        // SAFETY: `binding` keeps the device bound to this driver, and its setup is locked.
        to_result(unsafe { bindings::pci_enable_device_mem(self.binding.as_raw()) })?;
        self.state.enable_count = count;
        Ok(())
    }

    /// Undoes one [`Self::enable`], if there is one to undo.
    pub(super) fn disable(&mut self) {
        if let Some(count) = self.state.enable_count.checked_sub(1) {
            self.state.enable_count = count;
            // SAFETY: The driver held an enable count, and the device's setup is locked.
            unsafe { bindings::pci_disable_device(self.binding.as_raw()) };
        }
    }

    /// Saves the function's configuration.
    pub(super) fn save(&mut self) {
        // SAFETY: `binding` keeps the device bound to this driver. Its setup is locked, and so does
        // not change while it is saved.
        unsafe { bindings::pci_save_state(self.binding.as_raw()) };
    }

    /// Turns bus mastering off, also in the saved configuration, which the PCI core restores by
    /// itself when the system resumes.
    pub(super) fn clear_master(&mut self) {
        const COMMAND: usize = bindings::PCI_COMMAND as usize / 4;

        let dev = self.binding.as_raw();
        // SAFETY: `binding` keeps the device bound to this driver. Its setup is locked, so none of
        // the driver's calls writes an older value back.
        unsafe { bindings::pci_clear_master(dev) };
        // SAFETY: `binding` holds a reference to the device.
        let saved = unsafe { &raw mut (*dev).saved_config_space[COMMAND] };
        // SAFETY: This is an aligned word of the device. The PCI core may save or restore it at the
        // same time, around a reset of its own, but only as a whole word.
        let saved = unsafe { Atomic::from_ptr(saved) };
        saved.write_once(saved.read_once() & !bindings::PCI_COMMAND_MASTER);
    }

    /// Restores the saved configuration, but with bus mastering off.
    pub(super) fn restore(&mut self) {
        self.clear_master();
        // SAFETY: `binding` keeps the device bound to this driver. Its setup is locked, and so does
        // not change while it is restored.
        unsafe { bindings::pci_restore_state(self.binding.as_raw()) };
    }
}
