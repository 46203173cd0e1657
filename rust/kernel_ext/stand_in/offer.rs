// SPDX-License-Identifier: GPL-2.0

//! What stand-ins can ask of the driver.

use crate::{
    bindings,
    module_param::setting,
    pci, //
};
use core::{
    marker::PhantomData,
    ptr, //
};
use kernel::{
    prelude::*,
    types::ForeignOwnable,
    ThisModule, //
};

/// A PCI driver that a stand-in can register.
pub trait Driver: pci::Driver {
    /// The driver's name on the bus.
    const NAME: &'static CStr;

    /// Makes what the devices share, each time that the stand-in has set its parameters.
    fn shared() -> Result<Self::Shared>;
}

/// Lets stand-ins set this module's parameters and register `T`, until this module is unloaded.
///
/// They import a symbol of this module, so it outlasts them.
pub fn offer<T: Driver>() {
    // SAFETY: The table is static, and each function has the contract that the header states.
    unsafe { bindings::stand_in_offer(Callbacks::<T>::OPS) }
}

type Attached<T> = Pin<KBox<pci::Registration<T>>>;

struct Callbacks<T>(PhantomData<T>);

impl<T: Driver> Callbacks<T> {
    const OPS: &'static bindings::kernel_ext_stand_in_ops = &bindings::kernel_ext_stand_in_ops {
        attach: Some(Self::attach),
        detach: Some(Self::detach),
        get: Some(setting::get),
        set: Some(setting::set),
        inherit: Some(setting::inherit),
        inherit_default: Some(setting::inherit_default),
    };

    fn register(owner: &'static ThisModule) -> Result<Attached<T>> {
        let registration = pci::Registration::new(T::NAME, owner, T::shared()?);
        KBox::pin_init(registration, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// `owner` must be the calling module. It must give a handle to `detach` before it is freed.
    unsafe extern "C" fn attach(owner: *mut bindings::module) -> *mut c_void {
        // SAFETY: `owner` is valid until it is cleared again, below or in `detach`.
        unsafe { bindings::stand_in_set_owner(owner) };
        // SAFETY: It is the `THIS_MODULE` of the module that is to own the driver.
        let module = unsafe { ThisModule::from_ptr(owner) };
        // SAFETY: `register` keeps only the pointer within, so the reference ends with the call.
        let module = unsafe { &*ptr::from_ref(&module) };
        match Self::register(module) {
            Ok(attached) => attached.into_foreign(),
            Err(error) => {
                // SAFETY: Null stands for no owner.
                unsafe { bindings::stand_in_set_owner(ptr::null_mut()) };
                error.to_ptr()
            }
        }
    }

    /// # Safety
    ///
    /// `handle` must come from a successful `attach`, and must not be used again.
    unsafe extern "C" fn detach(handle: *mut c_void) {
        // SAFETY: `attach` made the handle with `into_foreign`, and this is its last use.
        drop(unsafe { Attached::<T>::from_foreign(handle) });
        // SAFETY: Null stands for no owner.
        unsafe { bindings::stand_in_set_owner(ptr::null_mut()) };
    }
}
