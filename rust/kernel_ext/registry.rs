// SPDX-License-Identifier: GPL-2.0

//! Static tables in which a C callback finds a driver's data by a number.
//!
//! `kernel::xarray::XArray` cannot be a `static`, and holds values of one type. These tables are
//! defined in C, and are shared by all types that a module registers.

use crate::bindings;
use core::{
    any::TypeId,
    ptr, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};

/// One of the module's tables.
///
/// # Invariants
///
/// Every value in a table points to an `Entry` that a [`Registered`] owns.
#[derive(Clone, Copy)]
pub(crate) enum Registry {
    /// The character devices that can be opened, by device number.
    CharDevices,
    /// The PCI devices that are bound, by the address of their `struct device`.
    PciDevices,
}

#[repr(C)]
struct Entry<T> {
    /// The id of `T`. It comes first, so that a lookup can read it before it knows the type.
    type_id: TypeId,
    data: Arc<T>,
}

impl Registry {
    fn as_raw(self) -> *mut bindings::xarray {
        match self {
            // SAFETY: The shim only returns the address of a static.
            Self::CharDevices => unsafe { bindings::char_nodes() },
            // SAFETY: The shim only returns the address of a static.
            Self::PciDevices => unsafe { bindings::bound_devices() },
        }
    }

    /// Stores `data` under `key` until the result is dropped. Fails if the key is in use.
    pub(crate) fn insert<T: Send + Sync + 'static>(
        self,
        key: usize,
        data: Arc<T>,
    ) -> Result<Registered<T>> {
        let type_id = TypeId::of::<T>();
        let entry = KBox::new(Entry { type_id, data }, GFP_KERNEL)?;
        let raw = ptr::from_ref::<Entry<T>>(&entry).cast_mut().cast();
        let table = self.as_raw();
        // SAFETY: The table is a static XArray, and is locked around the insertion. The entry is
        // aligned like a pointer, so the XArray does not take it for one of its own.
        to_result(unsafe {
            bindings::xa_lock(table);
            let result = bindings::__xa_insert(table, key, raw, bindings::GFP_KERNEL);
            bindings::xa_unlock(table);
            result
        })?;
        // INVARIANT: The entry was inserted above, and the result owns it.
        Ok(Registered {
            registry: self,
            key,
            entry,
        })
    }

    /// Returns the data under `key`, if there is any and it is a `T`.
    pub(crate) fn get<T: 'static>(self, key: usize) -> Option<Arc<T>> {
        let table = self.as_raw();
        // SAFETY: The table is a static XArray. By the type invariant a value in it is an `Entry`,
        // which starts with its type id. `Registered` erases an entry before it frees it, and
        // cannot do so while we hold the lock.
        unsafe {
            bindings::xa_lock(table);
            let entry = bindings::xa_load(table, key);
            let data = (entry.cast::<TypeId>().as_ref() == Some(&TypeId::of::<T>()))
                .then(|| (*entry.cast::<Entry<T>>()).data.clone());
            bindings::xa_unlock(table);
            data
        }
    }
}

/// Keeps a value in a [`Registry`].
///
/// # Invariants
///
/// `registry` points to `entry` at `key`.
pub(crate) struct Registered<T> {
    registry: Registry,
    key: usize,
    entry: KBox<Entry<T>>,
}

impl<T> Registered<T> {
    pub(crate) fn data(&self) -> &T {
        &self.entry.data
    }
}

impl<T> Drop for Registered<T> {
    fn drop(&mut self) {
        // SAFETY: The table is a static XArray, and by the type invariant the entry at `key` is
        // ours to erase.
        unsafe { bindings::xa_erase(self.registry.as_raw(), self.key) };
    }
}
