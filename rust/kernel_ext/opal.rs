// SPDX-License-Identifier: GPL-2.0

//! Self-encrypting drives, through the kernel's Opal library.
//!
//! C header: [`include/linux/sed-opal.h`](srctree/include/linux/sed-opal.h)

use crate::{
    bindings,
    user::Ioctl, //
};
use core::ptr::{
    self,
    NonNull, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};

/// Where in a drive a message goes.
#[derive(Clone, Copy)]
pub struct Channel {
    /// The security protocol.
    pub protocol: u8,
    /// A value that the protocol defines.
    pub specific: u16,
}

/// Carries messages to a drive and back. Each method returns zero, or the drive's own error code.
pub trait Transport: Send + Sync {
    /// Sends `message`.
    fn send(&self, channel: Channel, message: &[u8]) -> Result<u16>;

    /// Fills `message`.
    fn receive(&self, channel: Channel, message: &mut [u8]) -> Result<u16>;
}

/// A drive that speaks Opal, and the keys that have been saved for it.
///
/// # Invariants
///
/// `raw` is a `struct opal_dev` that this value owns, whose data is what `_transport` points to.
pub struct Opal<T> {
    raw: NonNull<c_void>,
    _transport: Arc<T>,
}

// SAFETY: The library has its own lock, and a `Transport` is `Send` and `Sync`.
unsafe impl<T: Transport> Send for Opal<T> {}
// SAFETY: As above.
unsafe impl<T: Transport> Sync for Opal<T> {}

/// Tells whether `call` is one for [`Opal::ioctl`]. None is in a kernel without the library.
pub fn is_ioctl(call: Ioctl) -> bool {
    // SAFETY: Always safe to call.
    unsafe { bindings::is_sed_ioctl(call.number) }
}

impl<T: Transport> Opal<T> {
    /// Asks the drive, and returns `None` unless both it and the kernel have Opal.
    pub fn discover(transport: Arc<T>) -> Option<Self> {
        let data = Arc::as_ptr(&transport).cast_mut().cast();
        // SAFETY: `data` is what the callback needs, and is kept until the result has been freed.
        let raw = unsafe { bindings::init_opal_dev(data, Some(Self::transfer)) };
        // INVARIANT: Made above.
        Some(Self {
            raw: NonNull::new(raw)?,
            _transport: transport,
        })
    }

    /// Unlocks the ranges whose keys have been saved, and returns whether all of them opened.
    pub fn unlock(&self) -> bool {
        // SAFETY: It is valid by the type invariant.
        !unsafe { bindings::opal_unlock_from_suspend(self.raw.as_ptr()) }
    }

    /// Serves `call`, or refuses it as the library does if `this` is `None`.
    pub fn ioctl(this: Option<&Self>, call: Ioctl) -> Result<u32> {
        // The library takes the size and the direction of the argument from the number.
        if !is_ioctl(call) {
            return Err(ENOTTY);
        }
        let raw = this.map_or(ptr::null_mut(), |this| this.raw.as_ptr());
        let arg = call.arg.as_const_ptr().addr();
        // SAFETY: `raw` is null or valid, the number is one of the library's, and it checks `arg`.
        let result = unsafe { bindings::sed_ioctl(raw, call.number, arg) };
        to_result(result).map(|()| result as u32)
    }

    /// # Safety
    ///
    /// The library must be calling, with the data from [`Self::discover`].
    unsafe extern "C" fn transfer(
        data: *mut c_void,
        specific: u16,
        protocol: u8,
        buffer: *mut c_void,
        len: usize,
        sends: bool,
    ) -> c_int {
        // SAFETY: The data is a live `T`. The library lends this call a buffer of `len` bytes,
        // which it has cleared or filled.
        let (transport, message) = unsafe {
            (
                &*data.cast::<T>(),
                core::slice::from_raw_parts_mut(buffer.cast(), len),
            )
        };
        let channel = Channel { protocol, specific };
        if sends {
            transport.send(channel, message)
        } else {
            transport.receive(channel, message)
        }
        .map_or_else(Error::to_errno, c_int::from)
    }
}

impl<T> Drop for Opal<T> {
    fn drop(&mut self) {
        // SAFETY: It is ours by the type invariant.
        unsafe { bindings::free_opal_dev(self.raw.as_ptr()) }
    }
}
