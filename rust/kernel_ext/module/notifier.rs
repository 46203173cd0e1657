// SPDX-License-Identifier: GPL-2.0

//! Learning that another module is being loaded, and refusing it.

use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

/// What a [`Notifier`] calls. Both methods may sleep.
pub trait Observer: Send + Sync + 'static {
    /// Runs before the module's init. An error makes the load fail with that error.
    fn coming(&self) -> Result {
        Ok(())
    }

    /// Runs after the module's init has succeeded.
    fn live(&self) {}
}

/// Tells an [`Observer`] of each attempt to load one module.
///
/// # Examples
///
/// This is only compiled. KUnit runs a module's tests from within the notifier chain, where adding
/// a notifier would deadlock.
///
/// ```
/// use kernel_ext::module::{Notifier, Observer};
///
/// # #[allow(dead_code)]
/// struct Refuse;
///
/// impl Observer for Refuse {
///     fn coming(&self) -> Result {
///         Err(EBUSY)
///     }
/// }
///
/// # #[allow(dead_code)]
/// fn keep_out(module: &'static CStr) -> Result<Pin<KBox<Notifier<Refuse>>>> {
///     Notifier::new(module, Refuse)
/// }
/// ```
///
/// # Invariants
///
/// `block` is registered, unless registering it has just failed.
#[repr(C)]
pub struct Notifier<T> {
    /// This comes first, so that the callback can cast its argument to `Self`.
    block: Opaque<bindings::notifier_block>,
    name: &'static CStr,
    observer: T,
}

// SAFETY: Any thread may unregister the notifier, and an `Observer` is `Send`.
unsafe impl<T: Observer> Send for Notifier<T> {}
// SAFETY: Only the notifier chain touches the block, under its own lock. An `Observer` is `Sync`.
unsafe impl<T: Observer> Sync for Notifier<T> {}

impl<T: Observer> Notifier<T> {
    /// Watches for the module `name`. If that is already loaded, `observer` is not told.
    pub fn new(name: &'static CStr, observer: T) -> Result<Pin<KBox<Self>>> {
        let block = Opaque::new(bindings::notifier_block {
            notifier_call: Some(Self::callback),
            ..pin_init::zeroed()
        });
        let this = Self {
            block,
            name,
            observer,
        };
        let this = KBox::pin(this, GFP_KERNEL)?;
        // SAFETY: The block is pinned, and is unregistered before it is freed.
        // INVARIANT: This call registers the block.
        to_result(unsafe { bindings::register_module_notifier(this.block.get()) })?;
        Ok(this)
    }

    /// # Safety
    ///
    /// Only the module notifier chain may call this, for the block of a `Self`.
    unsafe extern "C" fn callback(
        block: *mut bindings::notifier_block,
        state: c_ulong,
        module: *mut c_void,
    ) -> c_int {
        // SAFETY: The block is the first field, and unregistering waits for this call.
        let this = unsafe { &*block.cast::<Self>() };
        // SAFETY: The module notifier chain passes a valid `struct module`, whose name is fixed.
        let name = unsafe { (*module.cast::<bindings::module>()).name };
        if !name.starts_with(this.name.to_bytes_with_nul()) {
            return bindings::NOTIFY_DONE as c_int;
        }
        if state == bindings::module_state_MODULE_STATE_LIVE as c_ulong {
            this.observer.live();
        } else if state == bindings::module_state_MODULE_STATE_COMING as c_ulong {
            if let Err(error) = this.observer.coming() {
                return notifier_from_errno(error);
            }
        }
        bindings::NOTIFY_DONE as c_int
    }
}

fn notifier_from_errno(error: Error) -> c_int {
    let code = (bindings::NOTIFY_OK as c_int).wrapping_sub(error.to_errno());
    bindings::NOTIFY_STOP_MASK as c_int | code
}

impl<T> Drop for Notifier<T> {
    fn drop(&mut self) {
        // SAFETY: The block is pinned and initialised. If it is not registered, the call does
        // nothing.
        unsafe { bindings::unregister_module_notifier(self.block.get()) };
    }
}
