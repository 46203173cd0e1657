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
    device::{
        as_raw,
        check_uevent_variable,
        kobject_of,
        Owner,
        RegisteredDevice, //
    },
    sysfs::{
        self,
        Attribute,
        Group,
        Groups, //
    },
};
use core::ptr;
use kernel::{
    device,
    error::{
        from_err_ptr,
        to_result, //
    },
    prelude::*,
    str::CString,
    sync::{
        aref::ARef,
        Arc, //
    },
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
/// Only a static one can be registered, because log messages about a device use the name of its
/// class even after both have been unregistered.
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
        // SAFETY: The driver core passes a valid device, whose class never changes.
        let class = unsafe { (*dev).class };
        // SAFETY: A class with this callback is the first field of a static `Class`.
        let class = unsafe { &*class.cast::<Self>() };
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
    /// Registers `class`, which fails if its name is invalid or taken.
    pub fn new(class: &'static Class) -> Result<Arc<Self>> {
        sysfs::check_name(class.name.to_bytes_with_nul())?;
        class.variable.map_or(Ok(()), check_uevent_variable)?;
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
        // each `Added` holds a reference to `self`.
        unsafe { bindings::class_unregister(&self.class.raw) }
    }
}

/// A device that is in sysfs, and all that it needs until it is deleted.
///
/// # Invariants
///
/// This value registered `dev` below `_parent`, with `data` as its `drvdata`.
struct Added<T: 'static> {
    dev: ARef<device::Device>,
    _groups: Groups<T>,
    data: KBox<T>,
    class: Arc<Registration>,
    _parent: Option<RegisteredDevice>,
}

// SAFETY: Only `drop` deletes the device. `_parent` keeps its ancestors, and without a parent they
// are directories that are never removed while they have children.
unsafe impl<T: Send + Sync> Owner for Added<T> {
    fn device(&self) -> &device::Device {
        &self.dev
    }
}

impl<T> Drop for Added<T> {
    fn drop(&mut self) {
        if let Some(mirror) = &self.class.mirror {
            mirror.remove(&self.dev);
        }
        // SAFETY: By the type invariant we registered the device, and only this call deletes it.
        unsafe { bindings::device_unregister(as_raw(&self.dev)) }
    }
}

/// A device of a class, with attributes that work on a `T`.
///
/// It is deleted once this value and every [`RegisteredDevice`] for it have been dropped. That
/// waits for attribute callbacks that are running.
///
/// # Examples
///
/// ```
/// use kernel_ext::class::{Class, Device, Registration};
///
/// static CLASS: Class = Class::new(c"example", Some(c"COLOUR=red"));
///
/// let class = Registration::new(&CLASS)?;
/// let add = |parent, name: &str| Device::new(&class, parent, fmt!("{name}"), None, (), &[]);
/// let parent = add(None, "parent")?.registered();
/// let child = add(Some(&parent), "child")?;
/// assert_eq!(add(None, "..").err(), Some(EINVAL));
///
/// let link = child.add_link(&parent)?;
/// assert_eq!(child.add_link(&parent).err(), Some(EEXIST));
/// examples::sh(c"grep -x COLOUR=red /sys/class/example/child/parent/uevent")?;
/// drop(link);
/// examples::sh(c"test ! -e /sys/class/example/child/parent")?;
/// # Ok::<(), Error>(())
/// ```
pub struct Device<T: 'static> {
    added: Arc<Added<T>>,
    /// Whether the device has the file `power/pm_qos_latency_tolerance_us`.
    has_tolerance: bool,
    /// The list of [`Self::update_attributes`], once that has been called.
    optional: Option<&'static [Attribute<T>]>,
    /// Bit `n` is set if the device has attribute `n` of that list.
    optional_files: u32,
}

impl<T: Send + Sync> Device<T> {
    /// Adds a device, with a node in `/dev` if it has a `number`.
    ///
    /// Fails with [`EINVAL`] if a name is not a file name, and with [`EEXIST`] if one is taken.
    pub fn new(
        class: &Arc<Registration>,
        parent: Option<&RegisteredDevice>,
        name: kernel::fmt::Arguments<'_>,
        number: Option<DeviceNumber>,
        data: T,
        attributes: &'static [Group<T>],
    ) -> Result<Self> {
        let name = sysfs::file_name(name)?;
        let data = KBox::new(data, GFP_KERNEL)?;
        let groups = Groups::new(attributes, &data)?;
        // SAFETY: The class is registered, the parent is null or registered, and the format takes
        // one C string. `Added` keeps both, with `groups` and `data`, until the device is deleted.
        let raw = from_err_ptr(unsafe {
            bindings::device_create_with_groups(
                &class.class.raw,
                parent.map_or(ptr::null_mut(), |parent| as_raw(parent)),
                number.map_or(0, |number| number.0),
                ptr::from_ref::<T>(&data).cast_mut().cast(),
                groups.as_ptr(),
                c"%s".as_char_ptr(),
                name.as_char_ptr(),
            )
        })?;
        // INVARIANT: The device was registered above, with this parent and this `drvdata`.
        let added = Added {
            // SAFETY: The registration holds a reference to the new device.
            dev: unsafe { device::Device::get_device(raw) },
            _groups: groups,
            data,
            class: class.clone(),
            _parent: parent.cloned(),
        };
        if let Some(mirror) = &class.mirror {
            mirror.add(&added.dev, name)?;
        }
        Ok(Self {
            added: Arc::new(added, GFP_KERNEL)?,
            has_tolerance: false,
            optional: None,
            optional_files: 0,
        })
    }

    /// Returns what a child of this device needs, or the sender of a uevent.
    pub fn registered(&self) -> RegisteredDevice {
        RegisteredDevice(self.added.clone())
    }

    /// Adds and removes files, so that the device has exactly those of `attributes` whose
    /// [condition](Attribute::only_if) holds now. Removing a file waits for its running callbacks.
    ///
    /// Fails with [`EINVAL`] if the list has more than 32 attributes, or is not that of the first
    /// call.
    pub fn update_attributes(&mut self, attributes: &'static [Attribute<T>]) -> Result {
        if !ptr::eq(*self.optional.get_or_insert(attributes), attributes) {
            return Err(EINVAL);
        }
        for (attribute, index) in attributes.iter().zip(0..u32::MAX) {
            let bit = 1u32.checked_shl(index).ok_or(EINVAL)?;
            let (dev, raw) = (as_raw(&self.added.dev), attribute.as_raw()?);
            let has_file = self.optional_files & bit != 0;
            match (has_file, attribute.exists(&self.added.data)) {
                // SAFETY: `added` keeps the device registered with a `T` as its `drvdata`, as the
                // attribute needs. The attribute is static, and its file is removed with the device
                // at the latest.
                (false, true) => to_result(unsafe { bindings::device_create_file(dev, raw) })?,
                // SAFETY: `added` keeps the device registered, and an earlier call added this file.
                (true, false) => unsafe { bindings::device_remove_file(dev, raw) },
                _ => continue,
            }
            self.optional_files ^= bit;
        }
        Ok(())
    }

    /// Adds a symbolic link to `target`, which has the name of `target`.
    ///
    /// Fails with [`EEXIST`] if that name is taken.
    pub fn add_link(&self, target: &RegisteredDevice) -> Result<Link> {
        let name = CString::try_from(target.name())?;
        let (directory, target) = (kobject_of(&self.added.dev), kobject_of(target));
        // SAFETY: Both devices are registered, and the name is a C string, which sysfs copies.
        to_result(unsafe {
            bindings::sysfs_create_link_nowarn(directory, target, name.as_char_ptr())
        })?;
        // INVARIANT: The link was added above.
        Ok(Link {
            directory: self.registered(),
            name,
        })
    }
}

impl<T> Drop for Device<T> {
    fn drop(&mut self) {
        self.hide_latency_tolerance();
    }
}

/// A symbolic link from [`Device::add_link`]. It keeps that device registered, but not its target.
///
/// # Invariants
///
/// This value has added the link `name` to `directory`.
pub struct Link {
    directory: RegisteredDevice,
    name: CString,
}

impl Drop for Link {
    fn drop(&mut self) {
        // SAFETY: The device is registered, and by the type invariant the name is that of our link.
        unsafe { bindings::sysfs_remove_link(kobject_of(&self.directory), self.name.as_char_ptr()) }
    }
}
