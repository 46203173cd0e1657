// SPDX-License-Identifier: GPL-2.0

//! Finding a driver's data for a device, without relying on the device lock.
//!
//! Xen's PCI front end calls the error handlers without that lock. The device's own driver data
//! may then not be set yet, or be on its way to being freed.

use super::Driver;
use crate::bindings;
use core::{
    any::TypeId,
    ptr, //
};
use kernel::{
    device,
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
};

/// What the table of bound devices points to.
#[repr(C)]
struct Entry<T> {
    /// First, so that it can be read before `T` is known. A module may have several drivers.
    kind: TypeId,
    /// `None` during probe, and from the start of unbinding.
    driver: Arc<Mutex<Option<T>>>,
}

/// Keeps a driver's data for one device where [`Self::with`] finds it.
///
/// # Invariants
///
/// The table of bound devices points to `entry` at `key`.
pub(super) struct Bound<T> {
    key: usize,
    entry: KBox<Entry<T>>,
}

impl<T: Driver> Bound<T> {
    /// Enters what `probe` returns for `dev`. Nothing fails after that has succeeded.
    pub(super) fn new(dev: &device::Device, probe: impl FnOnce() -> Result<T>) -> Result<Self> {
        let entry = Entry {
            kind: TypeId::of::<T>(),
            driver: Arc::pin_init(new_mutex!(None), GFP_KERNEL)?,
        };
        let (key, entry) = (ptr::from_ref(dev).addr(), KBox::new(entry, GFP_KERNEL)?);
        let raw = ptr::from_ref::<Entry<T>>(&entry).cast_mut().cast();
        // SAFETY: The table is static and is locked around the insertion. The entry is aligned
        // like a pointer, and is kept until `drop` has erased it.
        to_result(unsafe {
            let table = bindings::bound_devices();
            bindings::xa_lock(table);
            let result = bindings::__xa_insert(table, key, raw, bindings::GFP_KERNEL);
            bindings::xa_unlock(table);
            result
        })?;
        // INVARIANT: Inserted above.
        let this = Self { key, entry };
        let driver = probe()?;
        *this.entry.driver.lock() = Some(driver);
        Ok(this)
    }

    /// Calls `f` with the data of the device at `dev`, if it has any. Calls take turns.
    pub(super) fn with<R>(dev: *mut bindings::device, f: impl FnOnce(&T) -> R) -> Option<R> {
        // SAFETY: The table is static. An entry cannot be erased, and so freed, while it is locked.
        // Each starts with the id of its type.
        let driver = unsafe {
            let table = bindings::bound_devices();
            bindings::xa_lock(table);
            let entry = bindings::xa_load(table, dev.addr());
            let driver = (entry.cast::<TypeId>().as_ref() == Some(&TypeId::of::<T>()))
                .then(|| (*entry.cast::<Entry<T>>()).driver.clone());
            bindings::xa_unlock(table);
            driver
        }?;
        let guard = driver.lock();
        (*guard).as_ref().map(f)
    }

    /// Waits for a call that is running, and takes the data away from later ones.
    pub(super) fn take(&self) -> Option<T> {
        self.entry.driver.lock().take()
    }
}

impl<T> Drop for Bound<T> {
    fn drop(&mut self) {
        // SAFETY: The table is static, and the entry is ours by the type invariant.
        unsafe { bindings::xa_erase(bindings::bound_devices(), self.key) };
    }
}
