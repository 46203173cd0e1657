// SPDX-License-Identifier: GPL-2.0

//! Keeping another module from being loaded.

use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*,
    types::Opaque, //
};

/// Makes every attempt to load one module fail with `EBUSY`, before that module's init runs.
///
/// # Invariants
///
/// `block` is registered, unless registering it has just failed.
#[repr(C)]
pub struct LoadBlocker {
    /// This comes first, so that the callback can cast its argument to `Self`.
    block: Opaque<bindings::notifier_block>,
    name: &'static CStr,
    on_refusal: fn(),
}

// SAFETY: Any thread may unregister the notifier, and the other fields are static.
unsafe impl Send for LoadBlocker {}
// SAFETY: Only the notifier chain touches the block, under its own lock.
unsafe impl Sync for LoadBlocker {}

impl LoadBlocker {
    /// Blocks the module `name`, and calls `on_refusal` for each attempt to load it. A module that
    /// is already loaded is not affected.
    pub fn new(name: &'static CStr, on_refusal: fn()) -> Result<Pin<KBox<Self>>> {
        let block = Opaque::new(bindings::notifier_block {
            notifier_call: Some(Self::callback),
            ..pin_init::zeroed()
        });
        let this = Self {
            block,
            name,
            on_refusal,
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
        // SAFETY: The module notifier chain passes a valid `struct module`.
        let name = unsafe { &raw const (*module.cast::<bindings::module>()).name };
        // SAFETY: A module's name is NUL-terminated, and `this.name` is a `CStr`.
        let is_blocked = unsafe { bindings::strcmp(name.cast(), this.name.as_char_ptr()) } == 0;
        if !is_blocked || state != bindings::module_state_MODULE_STATE_COMING as c_ulong {
            return bindings::NOTIFY_DONE as c_int;
        }
        (this.on_refusal)();
        REFUSED
    }
}

/// `notifier_from_errno(-EBUSY)`.
const REFUSED: c_int =
    (bindings::NOTIFY_STOP_MASK | (bindings::NOTIFY_OK + bindings::EBUSY)) as c_int;

impl Drop for LoadBlocker {
    fn drop(&mut self) {
        // SAFETY: The block is pinned and initialised. If it is not registered, the call does
        // nothing.
        unsafe { bindings::unregister_module_notifier(self.block.get()) };
    }
}
