// SPDX-License-Identifier: GPL-2.0

//! Running a PCI driver under the name of another module.
//!
//! A *stand-in* is a small module with the name of one that the driver replaces. modprobe, udev and
//! the kernel apply to it whatever has been configured for that name. It passes its parameters on
//! to the driver, which is registered for as long as the stand-in is loaded.
//!
//! C header: `stand_in/stand_in.h`

#[cfg(MODULE)]
mod offer;

#[cfg(MODULE)]
pub use offer::{
    offer,
    Driver, //
};

use crate::bindings;
use kernel::prelude::*;

/// Keeps the stand-in that has registered the driver, if there is one, from being unloaded.
///
/// Each open file holds one, so that `rmmod` cannot unbind a device that is in use.
///
/// # Examples
///
/// ```
/// use kernel_ext::stand_in::InUse;
///
/// // No stand-in has registered a driver, so there is none that could be unloading.
/// assert!(InUse::new().is_ok());
/// ```
pub struct InUse(());

impl InUse {
    /// Fails if the stand-in is being unloaded.
    pub fn new() -> Result<Self> {
        // SAFETY: The function has no preconditions, and takes its own lock.
        if unsafe { bindings::stand_in_get() } {
            Ok(Self(()))
        } else {
            Err(ENXIO)
        }
    }

    /// Takes back a value that was forgotten.
    ///
    /// # Safety
    ///
    /// Each call must match one value that was given to [`core::mem::forget`].
    pub(crate) unsafe fn reclaim() -> Self {
        Self(())
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        // SAFETY: Each `InUse` stands for one successful `stand_in_get`, which this call undoes.
        unsafe { bindings::stand_in_put() }
    }
}
