// SPDX-License-Identifier: GPL-2.0

//! Finding a driver's data for a device, without relying on the device lock.
//!
//! Xen's PCI front end calls the error handlers without that lock. The device's own `drvdata` may
//! then not be set yet, or be about to be freed, so the callbacks cannot use it.

use super::Driver;
use crate::{
    bindings,
    registry::{
        self,
        Key, //
    },
};
use core::ptr;
use kernel::{
    device, new_mutex,
    prelude::*,
    sync::{
        Arc,
        Mutex, //
    },
};

/// Keeps a driver's data for one device where [`Self::with`] finds it.
///
/// The value under the mutex is `None` during probe, and again once unbinding has started.
pub(super) struct DriverData<T> {
    data: Arc<Mutex<Option<T>>>,
    _entry: registry::Entry,
}

impl<T: Driver> DriverData<T> {
    /// Registers what `probe` returns for `dev`. Nothing can fail once `probe` has succeeded.
    pub(super) fn new(dev: &device::Device, probe: impl FnOnce() -> Result<T>) -> Result<Self> {
        let data = Arc::pin_init(new_mutex!(None), GFP_KERNEL)?;
        let _entry = registry::Entry::new(Key::PciDevice(ptr::from_ref(dev).addr()), data.clone())?;
        let driver = probe()?;
        *data.lock() = Some(driver);
        Ok(Self { data, _entry })
    }

    /// Calls `f` with the data of the device at `dev`, if it has any. Calls are serialised.
    ///
    /// `dev` is only used as a key, and is not dereferenced.
    pub(super) fn with<R>(dev: *mut bindings::device, f: impl FnOnce(&T) -> R) -> Option<R> {
        let driver = registry::get::<Mutex<Option<T>>>(Key::PciDevice(dev.addr()))?;
        let guard = driver.lock();
        (*guard).as_ref().map(f)
    }

    /// Waits for a running [`Self::with`], and removes the data so that later calls find none.
    pub(super) fn take(&self) -> Option<T> {
        self.data.lock().take()
    }
}
