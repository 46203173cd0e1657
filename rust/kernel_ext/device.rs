// SPDX-License-Identifier: GPL-2.0

//! Devices that are known to be registered.
//!
//! A reference to a `kernel::device::Device` keeps only its memory. The device may leave sysfs at
//! any time, and the driver core takes no lock against that when it adds a child or walks a
//! device's path for a uevent.
//!
//! C header: [`include/linux/device.h`](srctree/include/linux/device.h)

use crate::{
    bindings,
    pci::Binding,
    sysfs, //
};
use core::{
    mem::offset_of,
    ops::Deref,
    ptr, //
};
use kernel::{
    device::{
        Device,
        DeviceContext, //
    },
    error::to_result,
    faux,
    fmt::Arguments,
    prelude::*,
    str::CString,
    sync::Arc,
};

/// The owner of a device's registration.
///
/// # Safety
///
/// [`Self::device`] must always return the same device. That and all its ancestors must stay in
/// sysfs until `self` is dropped.
pub(crate) unsafe trait Owner: Send + Sync {
    fn device(&self) -> &Device;
}

// SAFETY: The unbind waits for the binding. The driver core unbinds a device before it removes it
// from sysfs, and the PCI core removes a bridge only after the devices behind it.
unsafe impl Owner for Binding {
    fn device(&self) -> &Device {
        Binding::device(self)
    }
}

/// A faux device whose parent is the root of the faux bus.
struct Faux(faux::Registration);

// SAFETY: The registration removes the device only when it is dropped, and the root of the bus is
// never removed.
unsafe impl Owner for Faux {
    #[allow(clippy::useless_asref, reason = "on Linux 7.2 the first call suffices")]
    fn device(&self) -> &Device {
        self.0.as_ref().as_ref()
    }
}

/// Keeps a device and its ancestors registered, and so can be the parent of another device.
///
/// Each child holds a clone, so a parent is always deleted after its children. Dropping the last
/// clone deletes the device, which sleeps, or lets the unbind of a PCI function finish.
///
/// # Examples
///
/// ```
/// use kernel_ext::{class, device::RegisteredDevice};
///
/// static CLASS: class::Class = class::Class::new(c"example", None);
///
/// let class = class::Registration::new(&CLASS)?;
/// let parent = RegisteredDevice::faux(c"parent")?;
/// let child = class::Device::new(&class, Some(&parent), fmt!("child"), None, (), &[])?;
///
/// examples::sh(c"cat /sys/kernel/uevent_seqnum >/tmp/seqnum")?;
/// child.registered().send_change_uevent(fmt!("REASON=example"))?;
/// examples::sh(c"test $(cat /sys/kernel/uevent_seqnum) -gt $(cat /tmp/seqnum)")?;
///
/// // The parent stays for as long as it has a child.
/// drop(parent);
/// examples::sh(c"test -d /sys/devices/faux/parent/example/child")?;
/// drop(child);
/// examples::sh(c"test ! -e /sys/devices/faux/parent")?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct RegisteredDevice(pub(crate) Arc<dyn Owner>);

impl RegisteredDevice {
    /// Adds `/sys/devices/faux/<name>`, as a parent for a driver that has no hardware.
    pub fn faux(name: &CStr) -> Result<Self> {
        sysfs::check_name(name.to_bytes_with_nul())?;
        let owner: Arc<Faux> = Arc::new(Faux(faux::Registration::new(name, None)?), GFP_KERNEL)?;
        Ok(Self(owner))
    }

    /// Sends a `change` uevent with one more `variable`, as in `NAME=value`.
    ///
    /// Fails with [`EINVAL`] if that is longer than 255 bytes.
    pub fn send_change_uevent(&self, variable: Arguments<'_>) -> Result {
        let variable = CString::try_from_fmt(variable)?;
        check_uevent_variable(&variable)?;
        let mut variables = [variable.as_char_ptr().cast_mut(), ptr::null_mut()];
        let action = bindings::kobject_action_KOBJ_CHANGE;
        // SAFETY: `self` keeps every kobject on the device's path in sysfs. The list holds one C
        // string, ends with null, and is only read.
        to_result(unsafe {
            bindings::kobject_uevent_env(kobject_of(self), action, variables.as_mut_ptr())
        })
    }
}

impl From<Arc<Binding>> for RegisteredDevice {
    fn from(binding: Arc<Binding>) -> Self {
        Self(binding)
    }
}

impl Deref for RegisteredDevice {
    type Target = Device;

    fn deref(&self) -> &Device {
        self.0.device()
    }
}

/// Refuses a variable that could fill a uevent's buffer, about which the kernel would warn.
pub(crate) fn check_uevent_variable(variable: &CStr) -> Result {
    if variable.to_bytes_with_nul().len() > 256 {
        return Err(EINVAL);
    }
    Ok(())
}

/// Returns the `struct device` that `dev` wraps. The `kernel` crate's own method is private.
pub(crate) fn as_raw<Ctx: DeviceContext>(dev: &Device<Ctx>) -> *mut bindings::device {
    ptr::from_ref(dev).cast_mut().cast()
}

pub(crate) fn kobject_of(dev: &Device) -> *mut bindings::kobject {
    as_raw(dev)
        .wrapping_byte_add(offset_of!(bindings::device, kobj))
        .cast()
}

/// Returns the driver's data for a device.
///
/// # Safety
///
/// `dev` must be a valid device whose `drvdata` points to a `T` that stays shared throughout `'a`.
pub(crate) unsafe fn drvdata<'a, T>(dev: *mut bindings::device) -> &'a T {
    // SAFETY: The caller passes a valid device.
    let data = unsafe { bindings::dev_get_drvdata(dev) };
    // SAFETY: The caller guarantees that this is a `T`, and that it lives for `'a`.
    unsafe { &*data.cast() }
}
