// SPDX-License-Identifier: GPL-2.0

//! Keeping this module loaded.

use super::this_module;
use crate::{
    bindings,
    stand_in::InUse, //
};
use kernel::prelude::*;

/// Keeps this module, and its stand-in if it has one, from being unloaded.
///
/// It only makes `rmmod` fail. Waiting for the module's running code remains the job of its exit.
///
/// # Examples
///
/// ```
/// examples::sh(c"cat /sys/module/examples/refcnt >/tmp/refcnt")?;
/// let reference = kernel_ext::module::ModuleRef::new()?;
/// examples::sh(c"grep -x $(($(cat /tmp/refcnt) + 1)) /sys/module/examples/refcnt")?;
/// drop(reference);
/// examples::sh(c"grep -xf /tmp/refcnt /sys/module/examples/refcnt")?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// This value holds one reference count of the module.
pub struct ModuleRef {
    _stand_in: InUse,
}

impl ModuleRef {
    /// Fails if either module is being unloaded.
    pub fn new() -> Result<Self> {
        let stand_in = InUse::new()?;
        // SAFETY: The pointer is null, or is the module whose code is running.
        if !unsafe { bindings::try_module_get(this_module()) } {
            return Err(ENXIO);
        }
        // INVARIANT: The count was taken above.
        Ok(Self {
            _stand_in: stand_in,
        })
    }
}

impl Drop for ModuleRef {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we hold a reference count.
        unsafe { bindings::module_put(this_module()) }
    }
}
