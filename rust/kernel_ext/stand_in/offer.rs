// SPDX-License-Identifier: GPL-2.0

//! The operations that a driver offers to its stand-ins.

use crate::{
    bindings,
    module_param::Param,
    pci,
    sysfs::{
        Input,
        Output,
        Page, //
    }, //
};
use core::{
    marker::PhantomData,
    ptr, //
};
use kernel::{
    error::from_result,
    prelude::*,
    sync::atomic::{
        AtomicFlag,
        Relaxed, //
    },
    types::ForeignOwnable,
    ThisModule, //
};

/// A PCI driver that a stand-in can register.
pub trait Driver: pci::Driver {
    /// The driver's name on the bus.
    const NAME: &'static CStr;

    /// Returns the parameters that stand-ins may set, which are the `PARAMS` of each
    /// [`module_params!`](crate::module_params).
    fn params() -> impl Iterator<Item = &'static Param>;

    /// Creates the data that all devices share. It is called each time that a stand-in registers
    /// the driver, after the stand-in has set the parameters.
    fn shared() -> Result<Self::Shared>;
}

/// Lets stand-ins set this module's parameters and register `T`, until this module is unloaded.
///
/// The stand-ins import a symbol of this module, so it cannot be unloaded before them. A parameter
/// that has been set by now overrides theirs. Fails with [`EBUSY`] if there is an offer already.
pub fn offer<T: Driver>() -> Result {
    static IS_OFFERED: AtomicFlag = AtomicFlag::new(false);

    // A stand-in would otherwise detach one driver with the operations of another.
    if IS_OFFERED.xchg(true, Relaxed) {
        return Err(EBUSY);
    }
    for param in T::params() {
        param.is_given.store(param.is_set.load(Relaxed), Relaxed);
    }
    // SAFETY: The table is static and the only one, and it does what `stand_in.h` requires.
    unsafe { bindings::stand_in_offer(Callbacks::<T>::OPS) };
    Ok(())
}

/// Names a stand-in as the module that open files keep loaded, until this is dropped.
struct Owner(());

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: The function accepts null, which means that there is no owner.
        unsafe { bindings::stand_in_set_owner(ptr::null_mut()) };
    }
}

/// A driver that a stand-in has registered.
#[pin_data]
struct Attached<T: Driver> {
    #[pin]
    driver: pci::Registration<T>,
    owner: Owner,
}

struct Callbacks<T>(PhantomData<T>);

impl<T: Driver> Callbacks<T> {
    const OPS: &'static bindings::kernel_ext_stand_in_ops = &bindings::kernel_ext_stand_in_ops {
        attach: Some(Self::attach),
        detach: Some(Self::detach),
        get: Some(Self::get),
        set: Some(Self::set),
        inherit_default: Some(Self::inherit_default),
    };

    fn register(owner: Owner, module: &'static ThisModule) -> Result<Pin<KBox<Attached<T>>>> {
        let shared = T::shared()?;
        let init = try_pin_init!(Attached {
            owner,
            driver <- pci::Registration::new(T::NAME, module, shared),
        });
        KBox::pin_init(init, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// `owner` must be the calling module. If this succeeds, that module must pass the result to
    /// `detach` before it is freed.
    unsafe extern "C" fn attach(owner: *mut bindings::module) -> *mut c_void {
        // SAFETY: `owner` is the calling module. The `Owner` below clears it again, here or in
        // `detach`, before that module is freed.
        unsafe { bindings::stand_in_set_owner(owner) };
        // SAFETY: `owner` is the `THIS_MODULE` of the stand-in, which is to own the driver.
        let module = unsafe { ThisModule::from_ptr(owner) };
        // SAFETY: This extends the reference to `'static`, but `register` only copies the pointer
        // out of it, so it is not used after the call.
        let module = unsafe { &*ptr::from_ref(&module) };
        Self::register(Owner(()), module).map_or_else(Error::to_ptr, ForeignOwnable::into_foreign)
    }

    /// # Safety
    ///
    /// `handle` must come from a successful `attach`, and must not be used again.
    unsafe extern "C" fn detach(handle: *mut c_void) {
        // SAFETY: `attach` made the handle with `into_foreign`, and this is its last use.
        drop(unsafe { Pin::<KBox<Attached<T>>>::from_foreign(handle) });
    }

    fn find(name: &CStr) -> Result<&'static Param> {
        T::params()
            .find(|param| param.name.to_bytes_with_nul() == name.to_bytes_with_nul())
            .ok_or(ENOENT)
    }

    /// # Safety
    ///
    /// `name` must be a C string, and `page` that of a read from sysfs.
    unsafe extern "C" fn get(name: *const c_char, page: *mut c_char) -> c_int {
        // SAFETY: The stand-in passes the name of one of its parameters, which is a C string.
        let name = unsafe { CStr::from_char_ptr(name) };
        // SAFETY: The stand-in passes on the zeroed page that sysfs has given only to it.
        let page = unsafe { &mut *page.cast::<Page>() };
        Output::fill(page, |output| Self::find(name)?.show(output)) as c_int
    }

    /// # Safety
    ///
    /// `name` must be a C string, and `text` null or a C string.
    unsafe extern "C" fn set(name: *const c_char, text: *const c_char, inherit: bool) -> c_int {
        // SAFETY: The stand-in passes the name of one of its parameters, which is a C string.
        let name = unsafe { CStr::from_char_ptr(name) };
        // SAFETY: The text is a C string unless it is null, and lasts for this call.
        let text = (!text.is_null()).then(|| Input(unsafe { CStr::from_char_ptr(text) }));
        from_result(|| store(Self::find(name)?, text, inherit))
    }

    /// # Safety
    ///
    /// `name` must be a C string.
    unsafe extern "C" fn inherit_default(name: *const c_char) -> c_int {
        // SAFETY: The stand-in passes the name of one of its parameters, which is a C string.
        let param = Self::find(unsafe { CStr::from_char_ptr(name) });
        from_result(|| store(param?, Some(Input(param?.default)), true))
    }
}

/// Sets `param`, unless it is to `inherit` the value and this module was loaded with its own.
fn store(param: &Param, text: Option<Input<'_>>, inherit: bool) -> Result<c_int> {
    if !(inherit && param.is_given.load(Relaxed)) {
        param.set(text)?;
    }
    Ok(0)
}
