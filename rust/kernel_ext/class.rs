// SPDX-License-Identifier: GPL-2.0

//! Device classes.
//!
//! C header: [`include/linux/device/class.h`](srctree/include/linux/device/class.h)

mod latency;
mod mirror;

pub use latency::LatencyTolerance;

use crate::{
    bindings,
    chrdev::DeviceNumber,
    sysfs::{
        Attribute,
        Group,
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
    str::CString,
    sync::Arc,
};
use mirror::Mirror;

/// Another driver's class, in whose directory the devices of a [`Class`] are also listed.
pub struct MirrorTarget {
    /// The path below `/sys`, as in `class/block`.
    pub directory: &'static CStr,
    /// The module that registers the class. It may be loaded and unloaded at any time.
    pub module: &'static CStr,
}

/// A class of devices.
///
/// It must be static, because log messages about a device use the name of its class even after both
/// have been unregistered.
#[repr(C)]
pub struct Class {
    /// This comes first, so that the callback can cast a device's `class` pointer to `Self`.
    raw: bindings::class,
    name: &'static CStr,
    /// A variable to add to every uevent.
    variable: Option<&'static CStr>,
    mirror: Option<MirrorTarget>,
}

// SAFETY: A `Class` is never written, and points only to a function and to static strings.
unsafe impl Sync for Class {}

impl Class {
    /// Describes the class that appears as `/sys/class/<name>`.
    ///
    /// `variable`, as in `NAME=value`, is added to every uevent of its devices.
    pub const fn new(name: &'static CStr, variable: Option<&'static CStr>) -> Self {
        let raw = bindings::class {
            name: kernel::str::as_char_ptr_in_const_context(name),
            dev_uevent: Some(Self::uevent_callback),
            ..pin_init::zeroed()
        };
        Self {
            raw,
            name,
            variable,
            mirror: None,
        }
    }

    /// Also lists each device in `target`, unless that has a device of the same name.
    pub const fn mirrored_in(mut self, target: MirrorTarget) -> Self {
        self.mirror = Some(target);
        self
    }

    /// Returns the name.
    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// # Safety
    ///
    /// The caller must be the driver core, building the uevent `env` for a device of a `Class`.
    unsafe extern "C" fn uevent_callback(
        dev: *const bindings::device,
        env: *mut bindings::kobj_uevent_env,
    ) -> c_int {
        // SAFETY: The driver core passes a valid device of this class, whose `class` points to the
        // first field of a static `Class`.
        let class = unsafe { &*(*dev).class.cast::<Self>() };
        let Some(variable) = class.variable else {
            return 0;
        };
        // SAFETY: The driver core passes the `env` that it is building, and the format takes one C
        // string.
        unsafe { bindings::add_uevent_var(env, c"%s".as_char_ptr(), variable.as_char_ptr()) }
    }
}

/// Keeps a [`Class`] registered.
///
/// # Invariants
///
/// This value registered `class`.
pub struct Registration {
    class: &'static Class,
    mirror: Option<Mirror>,
}

impl Registration {
    /// Registers `class`, which fails if its name is taken.
    pub fn new(class: &'static Class) -> Result<Arc<Self>> {
        let mirror = class.mirror.as_ref().map(Mirror::new).transpose()?;
        // SAFETY: The class is static, and the driver core does not write to it.
        to_result(unsafe { bindings::class_register(&class.raw) })?;
        // INVARIANT: The class was registered above.
        Ok(Arc::new(Self { class, mirror }, GFP_KERNEL)?)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we registered the class. It has no devices left, because
        // each `Device` holds a reference to `self`.
        unsafe { bindings::class_unregister(&self.class.raw) }
    }
}

/// A device of a class, with attributes that work on a `T`.
///
/// Dropping it waits for attribute callbacks that are running.
///
/// # Invariants
///
/// `raw` is a device that this value registered, with `data` as its `drvdata`.
pub struct Device<T> {
    raw: NonNull<bindings::device>,
    /// Whether the device has the file `power/pm_qos_latency_tolerance_us`.
    has_tolerance: bool,
    /// Bit `n` is set if [`Self::update_attributes`] has added attribute `n` of its list.
    optional_files: u32,
    _groups: Groups<T>,
    data: KBox<T>,
    class: Arc<Registration>,
}

// SAFETY: Any thread may unregister a device, and the bounds make the other fields `Send`.
unsafe impl<T: Send + Sync> Send for Device<T> {}
// SAFETY: A shared reference gives only a `device::Device`, which is `Sync`.
unsafe impl<T: Send + Sync> Sync for Device<T> {}

impl<T: Send + Sync + 'static> Device<T> {
    /// Adds a device, with a node in `/dev` if it has a `number`.
    pub fn new(
        class: &Arc<Registration>,
        parent: Option<&device::Device>,
        name: kernel::fmt::Arguments<'_>,
        number: Option<DeviceNumber>,
        data: T,
        attributes: &'static [Group<T>],
    ) -> Result<Self> {
        let name = CString::try_from_fmt(name)?;
        let (groups, data) = (
            Groups::new(attributes, &data)?,
            KBox::new(data, GFP_KERNEL)?,
        );
        // SAFETY: The class is registered, `parent` is null or a valid device, and the format takes
        // one C string. The class, `groups` and `data` are kept until the device is deleted.
        let raw = from_err_ptr(unsafe {
            bindings::device_create_with_groups(
                &class.class.raw,
                parent.map_or(ptr::null_mut(), as_raw),
                number.map_or(0, |number| number.0),
                ptr::from_ref::<T>(&data).cast_mut().cast(),
                groups.as_ptr(),
                c"%s".as_char_ptr(),
                name.as_char_ptr(),
            )
        })?;
        // INVARIANT: The device was registered above, with this `drvdata`.
        let this = Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            has_tolerance: false,
            optional_files: 0,
            _groups: groups,
            data,
            class: class.clone(),
        };
        if let Some(mirror) = &class.mirror {
            // SAFETY: The device is ours, and nothing in this crate renames it.
            unsafe { mirror.add(this.as_ref()) }?;
        }
        Ok(this)
    }

    /// Adds and removes files, so that the device has exactly those of `attributes` whose
    /// [condition](Attribute::only_if) holds now.
    ///
    /// Pass the same list of at most 32 attributes each time. Removing a file waits for its running
    /// callbacks.
    pub fn update_attributes(&mut self, attributes: &'static [Attribute<T>]) -> Result {
        for (attribute, index) in attributes.iter().zip(0..u32::MAX) {
            let bit = 1u32.checked_shl(index).ok_or(EINVAL)?;
            let (dev, raw) = (self.raw.as_ptr(), attribute.as_raw());
            match (self.optional_files & bit != 0, attribute.exists(&self.data)) {
                // SAFETY: By the type invariant the device is registered with a `T` as its
                // `drvdata`, as the attribute needs. The attribute is static, and its file is
                // removed with the device at the latest.
                (false, true) => to_result(unsafe { bindings::device_create_file(dev, raw) })?,
                // SAFETY: The device is registered by the type invariant, and the attribute is
                // static.
                (true, false) => unsafe { bindings::device_remove_file(dev, raw) },
                _ => continue,
            }
            self.optional_files ^= bit;
        }
        Ok(())
    }

    /// Adds a symbolic link to `target`, which has the name of `target`.
    pub fn add_link(&self, target: &device::Device) -> Result {
        let (name, target) = (target.name().as_char_ptr(), as_raw(target));
        // SAFETY: This device is registered by the type invariant, and `target` is a valid
        // reference. The function fails cleanly if `target` is not in sysfs.
        to_result(unsafe {
            bindings::sysfs_create_link(
                &raw mut (*self.raw.as_ptr()).kobj,
                &raw mut (*target).kobj,
                name,
            )
        })
    }

    /// Undoes [`Self::add_link`].
    pub fn remove_link(&self, target: &device::Device) {
        let name = target.name().as_char_ptr();
        // SAFETY: This device is registered by the type invariant, and the name is a C string.
        unsafe { bindings::sysfs_remove_link(&raw mut (*self.raw.as_ptr()).kobj, name) }
    }
}

fn as_raw(dev: &device::Device) -> *mut bindings::device {
    ptr::from_ref(dev).cast_mut().cast()
}

/// Sends a `change` uevent for `dev`, with one more `variable`, as in `NAME=value`.
pub fn send_change_uevent(dev: &device::Device, variable: kernel::fmt::Arguments<'_>) -> Result {
    let variable = CString::try_from_fmt(variable)?;
    let mut variables = [variable.as_char_ptr().cast_mut(), ptr::null_mut()];
    let action = bindings::kobject_action_KOBJ_CHANGE;
    // SAFETY: `dev` is a valid reference. The list holds one C string, ends with null, and is only
    // read.
    to_result(unsafe {
        bindings::kobject_uevent_env(&raw mut (*as_raw(dev)).kobj, action, variables.as_mut_ptr())
    })
}

impl<T> AsRef<device::Device> for Device<T> {
    fn as_ref(&self) -> &device::Device {
        // SAFETY: By the type invariant the device is registered, which holds a reference to it
        // until `self` is dropped.
        unsafe { device::Device::from_raw(self.raw.as_ptr()) }
    }
}

impl<T> Drop for Device<T> {
    fn drop(&mut self) {
        if let Some(mirror) = &self.class.mirror {
            mirror.remove(self.as_ref());
        }
        self.hide_latency_tolerance();
        // SAFETY: By the type invariant we registered the device, and this is its last use.
        unsafe { bindings::device_unregister(self.raw.as_ptr()) }
    }
}
