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

/// The fields of a Security Send or Security Receive command that select the recipient.
#[derive(Clone, Copy)]
pub struct SecurityProtocol {
    /// The security protocol.
    pub protocol: u8,
    /// The protocol-specific field, which for TCG is the ComID.
    pub specific: u16,
}

/// Sends security commands to a drive. Each method returns zero, or the drive's own error code.
pub trait Transport: Send + Sync {
    /// Sends `message` with Security Send.
    fn send(&self, protocol: SecurityProtocol, message: &[u8]) -> Result<u16>;

    /// Fills `message` with Security Receive.
    fn receive(&self, protocol: SecurityProtocol, message: &mut [u8]) -> Result<u16>;
}

/// A drive that supports Opal, and the keys that have been saved for it.
///
/// # Examples
///
/// ```
/// use kernel::sync::{atomic::{Atomic, Relaxed}, Arc};
/// use kernel_ext::opal::{Opal, SecurityProtocol, Transport};
///
/// /// A drive that has no security protocol, and records which was asked for.
/// struct Plain(Atomic<u32>);
///
/// impl Transport for Plain {
///     fn send(&self, _protocol: SecurityProtocol, _message: &[u8]) -> Result<u16> {
///         Err(EINVAL)
///     }
///
///     fn receive(&self, protocol: SecurityProtocol, _message: &mut [u8]) -> Result<u16> {
///         self.0.store(protocol.protocol.into(), Relaxed);
///         Err(EINVAL)
///     }
/// }
///
/// // Level 0 Discovery uses security protocol 1.
/// let drive = Arc::new(Plain(Atomic::new(0)), GFP_KERNEL)?;
/// assert!(Opal::discover(drive.clone()).is_none());
/// assert_eq!(drive.0.load(Relaxed), 1);
/// # Ok::<(), Error>(())
/// ```
///
/// # Invariants
///
/// `raw` is a `struct opal_dev` that this value owns, whose data is what `_transport` points to.
pub struct Opal<T> {
    raw: NonNull<c_void>,
    _transport: Arc<T>,
}

// SAFETY: Any thread may use and free an `opal_dev`, and a `Transport` is `Send` and `Sync`.
unsafe impl<T: Transport> Send for Opal<T> {}
// SAFETY: The library serialises calls with the `opal_dev`'s own mutex, and a `Transport` is
// `Sync`.
unsafe impl<T: Transport> Sync for Opal<T> {}

/// Returns whether `call` is an Opal ioctl. In a kernel without the library, none is.
pub fn is_ioctl(call: Ioctl) -> bool {
    // SAFETY: The function only compares the number, and accepts any value.
    unsafe { bindings::is_sed_ioctl(call.number) }
}

impl<T: Transport> Opal<T> {
    /// Runs Opal discovery. Returns `None` unless both the drive and the kernel support Opal.
    pub fn discover(transport: Arc<T>) -> Option<Self> {
        let data = Arc::as_ptr(&transport).cast_mut().cast();
        // SAFETY: `data` points to the `T` that `transfer` expects, and the result keeps it alive
        // until the `opal_dev` has been freed.
        let raw = unsafe { bindings::init_opal_dev(data, Some(Self::transfer)) };
        // INVARIANT: The `opal_dev` was created above, with `transport` as its data.
        Some(Self {
            raw: NonNull::new(raw)?,
            _transport: transport,
        })
    }

    /// Unlocks the ranges whose keys have been saved, and returns whether that worked for all.
    pub fn unlock(&self) -> bool {
        // SAFETY: By the type invariant `raw` is a live `opal_dev`.
        !unsafe { bindings::opal_unlock_from_suspend(self.raw.as_ptr()) }
    }

    /// Handles an Opal ioctl. If `this` is `None`, the library chooses the error.
    pub fn ioctl(this: Option<&Self>, call: Ioctl) -> Result<u32> {
        // The library takes the size and the direction of the argument from the number.
        if !is_ioctl(call) {
            return Err(ENOTTY);
        }
        let raw = this.map_or(ptr::null_mut(), |this| this.raw.as_ptr());
        let arg = call.arg.as_const_ptr().addr();
        // SAFETY: `raw` is null or a live `opal_dev`, and the library accepts both. The number is
        // one of its own, as checked above, and it treats `arg` as a user pointer.
        let result = unsafe { bindings::sed_ioctl(raw, call.number, arg) };
        to_result(result).map(|()| result as u32)
    }

    /// # Safety
    ///
    /// Only the Opal library may call this, with the `data` from [`Self::discover`].
    unsafe extern "C" fn transfer(
        data: *mut c_void,
        specific: u16,
        protocol: u8,
        buffer: *mut c_void,
        len: usize,
        sends: bool,
    ) -> c_int {
        // SAFETY: `data` points to the `T` that `_transport` keeps alive.
        let transport = unsafe { &*data.cast::<T>() };
        // SAFETY: The library gives this call exclusive use of a buffer of `len` bytes, which it
        // has initialised.
        let message = unsafe { core::slice::from_raw_parts_mut(buffer.cast(), len) };
        let protocol = SecurityProtocol { protocol, specific };
        if sends {
            transport.send(protocol, message)
        } else {
            transport.receive(protocol, message)
        }
        .map_or_else(Error::to_errno, c_int::from)
    }
}

impl<T> Drop for Opal<T> {
    fn drop(&mut self) {
        // SAFETY: By the type invariant we own the `opal_dev`, and this is its last use.
        unsafe { bindings::free_opal_dev(self.raw.as_ptr()) }
    }
}
