// SPDX-License-Identifier: GPL-2.0

//! The names of the device classes, which the C driver's `nvme-core` also wants.

use crate::base::params;
use kernel::{
    prelude::*,
    sync::{
        atomic::{
            Acquire,
            AtomicFlag,
            Release, //
        },
        Arc, //
    }, //
};
use kernel_ext::{
    class::Class,
    module, //
};

/// The names that rnvme gives its device classes and its controllers.
pub(crate) struct Names {
    pub(crate) controller: Class,
    pub(super) subsystem: Class,
    pub(super) generic: Class,
    /// The lowest C in `nvmeC`.
    pub(super) first_instance: u32,
}

/// The variable that each uevent of a controller has.
const TRANSPORT: Option<&CStr> = Some(c"NVME_TRTYPE=pcie");

/// The names that tools look for.
static STANDARD: Names = Names {
    controller: Class::new(c"nvme", TRANSPORT),
    subsystem: Class::new(c"nvme-subsystem", None),
    generic: Class::new(c"nvme-generic", None),
    first_instance: 0,
};

/// The names for running beside `nvme-core`. Devices are still called `nvme*`, so that udev's rules
/// match them, but have numbers that `nvme-core` will not reach.
static BESIDE: Names = Names {
    controller: Class::new(c"rnvme", TRANSPORT),
    subsystem: Class::new(c"rnvme-subsystem", None),
    generic: Class::new(c"rnvme-generic", None),
    first_instance: 1000,
};

/// Whether a [`NamesGuard`] exists. The stand-in for `nvme` can be loaded again before the last
/// controller from its previous load has been freed, and with it the classes.
static HAS_GUARD: AtomicFlag = AtomicFlag::new(false);

/// The exclusive right to register the classes. It must outlive their registrations.
///
/// Simply trying to register them is no option, because a duplicate name prints a stack trace.
pub(crate) struct NamesGuard {
    pub(crate) names: &'static Names,
    /// Keeps `nvme-core` from being loaded, unless rnvme runs beside it.
    #[cfg(CONFIG_MODULES)]
    _nvme_core: Option<Pin<KBox<module::LoadBlocker>>>,
}

impl NamesGuard {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let is_beside = params::BESIDE.get();
        // This comes first, so that `nvme-core` cannot be loaded after the check below.
        #[cfg(CONFIG_MODULES)]
        let exclusion = if is_beside {
            None
        } else {
            Some(module::LoadBlocker::new(c"nvme_core", || {
                pr_notice!("nvme-core cannot be loaded while rnvme owns the NVMe device names\n");
            })?)
        };
        // `nvme-core` exports this symbol, whether it is a module or built in.
        if !is_beside && module::is_exported(c"nvme_wq") {
            pr_err!("nvme-core owns the NVMe device names: unload it, or load with beside=1\n");
            return Err(EBUSY);
        }
        if HAS_GUARD.xchg(true, Acquire) {
            return Err(EBUSY);
        }
        let guard = Self {
            names: if is_beside { &BESIDE } else { &STANDARD },
            #[cfg(CONFIG_MODULES)]
            _nvme_core: exclusion,
        };
        Ok(Arc::new(guard, GFP_KERNEL)?)
    }
}

impl Drop for NamesGuard {
    fn drop(&mut self) {
        HAS_GUARD.store(false, Release);
    }
}
