// SPDX-License-Identifier: GPL-2.0

//! The operations that a driver offers to its stand-ins.

use crate::{
    bindings,
    module_param::inherit,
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

    /// Creates the data that all devices share. It is called each time that a stand-in registers
    /// the driver, after the stand-in has set the parameters.
    fn shared() -> Result<Self::Shared>;
}

/// Lets stand-ins set this module's parameters and register `T`, until this module is unloaded.
///
/// The stand-ins import a symbol of this module, so it cannot be unloaded before them.
pub fn offer<T: Driver>() {
    // SAFETY: The table is static, and each function in it does what `stand_in.h` requires.
    unsafe { bindings::stand_in_offer(Callbacks::<T>::OPS) }
}

type Attached<T> = Pin<KBox<pci::Registration<T>>>;

struct Callbacks<T>(PhantomData<T>);

impl<T: Driver> Callbacks<T> {
    const OPS: &'static bindings::kernel_ext_stand_in_ops = &bindings::kernel_ext_stand_in_ops {
        attach: Some(Self::attach),
        detach: Some(Self::detach),
        get: Some(inherit::get),
        set: Some(inherit::set),
        inherit: Some(inherit::inherit),
        inherit_default: Some(inherit::inherit_default),
    };

    fn register(owner: &'static ThisModule) -> Result<Attached<T>> {
        let registration = pci::Registration::new(T::NAME, owner, T::shared()?);
        KBox::pin_init(registration, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// `owner` must be the calling module. If this succeeds, that module must pass the result to
    /// `detach` before it is freed.
    unsafe extern "C" fn attach(owner: *mut bindings::module) -> *mut c_void {
        // SAFETY: `owner` is the calling module, and is cleared again below or in `detach`, before
        // that module is freed.
        unsafe { bindings::stand_in_set_owner(owner) };
        // SAFETY: `owner` is the `THIS_MODULE` of the stand-in, which is to own the driver.
        let module = unsafe { ThisModule::from_ptr(owner) };
        // SAFETY: This extends the reference to `'static`, but `register` only copies the pointer
        // out of it, so it is not used after the call.
        let module = unsafe { &*ptr::from_ref(&module) };
        match Self::register(module) {
            Ok(attached) => attached.into_foreign(),
            Err(error) => {
                // SAFETY: The function accepts null, which means that there is no owner.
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
        // SAFETY: The function accepts null, which means that there is no owner.
        unsafe { bindings::stand_in_set_owner(ptr::null_mut()) };
    }
}
