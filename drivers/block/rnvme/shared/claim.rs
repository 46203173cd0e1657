// SPDX-License-Identifier: GPL-2.0

//! Making sure that the names of the device classes are free.
//!
//! Finding out by registering a class would print a stack trace.

use kernel::{
    prelude::*,
    sync::atomic::{
        Acquire,
        AtomicFlag,
        Release, //
    },
};
use kernel_ext::module;

/// The stand-in for `nvme` can be loaded again before the last controller of its previous load has
/// been freed, and with it the classes.
static IS_CLAIMED: AtomicFlag = AtomicFlag::new(false);

/// The right to register the classes.
pub(super) struct Claim {
    /// Keeps nvme-core from registering them too. Beside it, rnvme uses other names.
    #[cfg(CONFIG_MODULES)]
    _c_driver: Option<Pin<KBox<module::Exclusion>>>,
}

impl Claim {
    pub(super) fn new(is_beside: bool) -> Result<Self> {
        // First, so that nvme-core cannot arrive after the check below.
        #[cfg(CONFIG_MODULES)]
        let exclusion = if is_beside {
            None
        } else {
            Some(module::Exclusion::new(c"nvme_core", || {
                pr_notice!("nvme-core cannot be loaded while rnvme owns the NVMe device names\n");
            })?)
        };
        if !is_beside && module::is_exported(c"nvme_wq") {
            pr_err!("nvme-core owns the NVMe device names: unload it, or load with beside=1\n");
            return Err(EBUSY);
        }
        if IS_CLAIMED.xchg(true, Acquire) {
            return Err(EBUSY);
        }
        Ok(Self {
            #[cfg(CONFIG_MODULES)]
            _c_driver: exclusion,
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        IS_CLAIMED.store(false, Release);
    }
}
