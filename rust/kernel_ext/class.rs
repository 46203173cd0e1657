// SPDX-License-Identifier: GPL-2.0

//! Device classes.
//!
//! C header: [`include/linux/device/class.h`](srctree/include/linux/device/class.h)

use crate::{
    bindings,
    sysfs::{
        Attribute,
        Groups, //
    },
};
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    device,
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    sync::Arc,
};

/// A class of devices.
///
/// It has to be static, because a device names its class in log messages even after both have
/// been unregistered.
pub struct Class(bindings::class);

// SAFETY: It is immutable, and points only to a static string.
unsafe impl Sync for Class {}

impl Class {
    /// Describes the class that appears as `/sys/class/<name>`.
    pub const fn new(name: &'static CStr) -> Self {
        Self(bindings::class {
            name: kernel::str::as_char_ptr_in_const_context(name),
            ..pin_init::zeroed()
        })
    }
}

/// Keeps a [`Class`] registered.
///
/// # Invariants
///
/// This value registered the class.
pub struct Registration(&'static Class);

impl Registration {
    /// Registers `class`, which fails if its name is taken.
    pub fn new(class: &'static Class) -> Result<Arc<Self>> {
        // SAFETY: The class is valid for good, and the driver core does not write to it.
        to_result(unsafe { bindings::class_register(&class.0) })?;
        // INVARIANT: Registered above.
        Ok(Arc::new(Self(class), GFP_KERNEL)?)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: It is registered by the type invariant, and each `Device` holds a reference.
        unsafe { bindings::class_unregister(&self.0 .0) }
    }
}

/// A device of a class, with attributes that work on a `T`.
///
/// Dropping it waits for attribute callbacks that are running.
///
/// # Invariants
///
/// `raw` is a device that this value registered.
pub struct Device<T> {
    raw: NonNull<bindings::device>,
    _groups: Groups<T>,
    _data: KBox<T>,
    _class: Arc<Registration>,
}

// SAFETY: A device is tied to no thread, and the other fields are `Send` under these bounds.
unsafe impl<T: Send + Sync> Send for Device<T> {}
// SAFETY: A shared reference gives only a `device::Device`, which is `Sync`.
unsafe impl<T: Send + Sync> Sync for Device<T> {}

impl<T: Send + Sync + 'static> Device<T> {
    /// Adds a device below `parent`.
    pub fn new(
        class: &Arc<Registration>,
        parent: &device::Device,
        name: &CStr,
        data: T,
        attributes: &'static [Attribute<T>],
    ) -> Result<Self> {
        let (groups, data) = (Groups::new(attributes)?, KBox::new(data, GFP_KERNEL)?);
        // SAFETY: The class is registered, `parent` wraps a valid device, and the format takes
        // one C string. The class, `groups` and `data` are kept until the device is deleted.
        let raw = from_err_ptr(unsafe {
            bindings::device_create_with_groups(
                &class.0 .0,
                ptr::from_ref(parent).cast_mut().cast(),
                0,
                ptr::from_ref::<T>(&data).cast_mut().cast(),
                groups.as_ptr(),
                c"%s".as_char_ptr(),
                name.as_char_ptr(),
            )
        })?;
        // INVARIANT: Registered above.
        Ok(Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            _groups: groups,
            _data: data,
            _class: class.clone(),
        })
    }
}

impl<T> AsRef<device::Device> for Device<T> {
    fn as_ref(&self) -> &device::Device {
        // SAFETY: The registration holds a reference for as long as `self` lives.
        unsafe { device::Device::from_raw(self.raw.as_ptr()) }
    }
}

impl<T> Drop for Device<T> {
    fn drop(&mut self) {
        // SAFETY: It is registered by the type invariant.
        unsafe { bindings::device_unregister(self.raw.as_ptr()) }
    }
}
