// SPDX-License-Identifier: GPL-2.0

//! The names of the device classes, which the C driver's `nvme-core` also wants, and what else it
//! takes to run beside that module.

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
    class::{
        Class,
        MirrorTarget, //
    },
    module,
    sysfs::foreign, //
};

/// The names that rnvme gives its device classes and its controllers.
pub(crate) struct Names {
    pub(crate) controller: Class,
    pub(super) subsystem: Class,
    pub(super) generic: Class,
    /// The lowest C in `nvmeC`.
    pub(super) first_instance: u32,
    is_beside: bool,
}

impl Names {
    /// Returns whether `nvme-core` has a controller or a subsystem with the number `instance`.
    pub(super) fn c_has_instance(&self, instance: u32) -> Result<bool> {
        Ok(self.is_beside
            && (foreign::exists(fmt!("class/nvme/nvme{}", instance))?
                || foreign::exists(fmt!("class/nvme-subsystem/nvme-subsys{}", instance))?))
    }

    /// Returns whether `nvme-core` has the subsystem `nqn`, through any transport.
    pub(super) fn c_has_subsystem(&self, nqn: &[u8]) -> Result<bool> {
        // Unlike the directory of the class, this one lists none of our subsystems.
        let directory = c"devices/virtual/nvme-subsystem";
        Ok(self.is_beside && foreign::any_shows(directory, c"subsysnqn", nqn)?)
    }
}

const NVME_CORE: &CStr = c"nvme_core";

const fn of_nvme_core(directory: &'static CStr) -> MirrorTarget {
    MirrorTarget {
        directory,
        module: NVME_CORE,
    }
}

/// The variable that each uevent of a controller has.
const TRANSPORT: Option<&CStr> = Some(c"NVME_TRTYPE=pcie");

/// The names that tools look for.
static STANDARD: Names = Names {
    controller: Class::new(c"nvme", TRANSPORT),
    subsystem: Class::new(c"nvme-subsystem", None),
    generic: Class::new(c"nvme-generic", None),
    first_instance: 0,
    is_beside: false,
};

/// The names for running beside `nvme-core`. Devices are still called `nvme*`, so that udev's rules
/// match them, but have numbers that `nvme-core` reaches only with a thousand controllers. They are
/// also listed in its classes, where libnvme looks.
static BESIDE: Names = Names {
    controller: Class::new(c"rnvme", TRANSPORT).mirrored_in(of_nvme_core(c"class/nvme")),
    subsystem: Class::new(c"rnvme-subsystem", None)
        .mirrored_in(of_nvme_core(c"class/nvme-subsystem")),
    generic: Class::new(c"rnvme-generic", None).mirrored_in(of_nvme_core(c"class/nvme-generic")),
    first_instance: 1000,
    is_beside: true,
};

/// Keeps `nvme-core` from being loaded.
#[cfg(CONFIG_MODULES)]
struct Exclusion;

#[cfg(CONFIG_MODULES)]
impl module::Observer for Exclusion {
    fn coming(&self) -> Result {
        pr_notice!("nvme-core cannot be loaded while rnvme owns the NVMe device names\n");
        Err(EBUSY)
    }
}

/// Returns whether `nvme-core` has its classes, or is about to register them.
fn is_nvme_core_present() -> Result<bool> {
    // It exports this symbol, whether it is a module or built in.
    if module::is_exported(c"nvme_wq") {
        return Ok(true);
    }
    // The symbol is not found during the module's init and exit. With `as_nvme`, the module of this
    // name is the stand-in.
    Ok(!params::AS_NVME.get() && foreign::exists(fmt!("module/nvme_core/initstate"))?)
}

/// Whether a [`NamesGuard`] exists. The stand-in for `nvme` can be loaded again before the last
/// controller from its previous load has been freed, and with it the classes.
static HAS_GUARD: AtomicFlag = AtomicFlag::new(false);

/// The exclusive right to register the classes. It must outlive their registrations.
///
/// Simply trying to register them is no option, because a duplicate name prints a stack trace.
pub(crate) struct NamesGuard {
    pub(crate) names: &'static Names,
    /// `None` if rnvme runs beside `nvme-core`.
    #[cfg(CONFIG_MODULES)]
    _nvme_core: Option<Pin<KBox<module::Notifier<Exclusion>>>>,
}

impl NamesGuard {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let is_beside = params::BESIDE.get();
        // This comes first, so that `nvme-core` cannot be loaded after the check below.
        #[cfg(CONFIG_MODULES)]
        let exclusion = if is_beside {
            None
        } else {
            Some(module::Notifier::new(NVME_CORE, Exclusion)?)
        };
        if !is_beside && is_nvme_core_present()? {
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
