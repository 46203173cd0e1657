// SPDX-License-Identifier: GPL-2.0

//! The file `power/pm_qos_latency_tolerance_us`, which limits how long a device may take to leave a
//! power-saving state.
//!
//! C header: [`include/linux/pm_qos.h`](srctree/include/linux/pm_qos.h)

use super::Device;
use crate::{
    bindings,
    device::{
        as_raw,
        drvdata, //
    }, //
};
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};

/// The driver's data for a device that can trade latency for power.
///
/// # Examples
///
/// ```
/// use kernel::sync::{atomic::{Atomic, Relaxed}, Arc};
/// use kernel_ext::class::{Class, Device, LatencyTolerance, Registration};
///
/// struct Limit(Atomic<u32>);
///
/// impl LatencyTolerance for Limit {
///     fn set_latency_tolerance(&self, limit_us: Option<u32>) {
///         self.0.store(limit_us.unwrap_or(u32::MAX), Relaxed);
///     }
/// }
///
/// # static CLASS: Class = Class::new(c"example", None);
/// # let class = Registration::new(&CLASS)?;
/// let limit = Arc::new(Limit(Atomic::new(0)), GFP_KERNEL)?;
/// let mut device = Device::new(&class, None, fmt!("example0"), None, limit.clone(), &[])?;
/// device.expose_latency_tolerance(100)?;
/// assert_eq!(limit.0.load(Relaxed), 100);
///
/// examples::sh(c"echo 7 >/sys/class/example/example0/power/pm_qos_latency_tolerance_us")?;
/// assert_eq!(limit.0.load(Relaxed), 7);
/// device.hide_latency_tolerance();
/// assert_eq!(limit.0.load(Relaxed), u32::MAX);
/// # Ok::<(), Error>(())
/// ```
pub trait LatencyTolerance {
    /// Applies a limit in microseconds, or `None` for no limit. It may sleep.
    ///
    /// The PM core holds one global lock around these calls, for all devices.
    fn set_latency_tolerance(&self, limit_us: Option<u32>);
}

impl<T> Device<T> {
    /// Removes the file, if it exists. This makes one last call, which lifts the limit.
    pub fn hide_latency_tolerance(&mut self) {
        if core::mem::take(&mut self.has_tolerance) {
            // SAFETY: `added` keeps the device registered. `has_tolerance` was set, so only this
            // call frees the user's PM QoS request.
            unsafe { bindings::dev_pm_qos_hide_latency_tolerance(as_raw(&self.added.dev)) };
        }
    }
}

impl<T: LatencyTolerance + Send + Sync + 'static> Device<Arc<T>> {
    /// Adds the file, with `limit_us` as its initial value. Does nothing if it exists.
    pub fn expose_latency_tolerance(&mut self, limit_us: u32) -> Result {
        if core::mem::replace(&mut self.has_tolerance, true) {
            return Ok(());
        }
        let dev = as_raw(&self.added.dev);
        let limit = limit_us.try_into().unwrap_or(i32::MAX);
        // SAFETY: `added` keeps the device registered. The PM core reads this field only for a
        // latency tolerance request. Only the file makes those, and it does not exist yet.
        unsafe { (*dev).power.set_latency_tolerance = Some(Self::tolerance_callback) };
        // SAFETY: `added` keeps the device registered, and its callback was set above.
        to_result(unsafe { bindings::dev_pm_qos_update_user_latency_tolerance(dev, limit) })?;
        // SAFETY: `added` keeps the device registered. `has_tolerance` was clear, so it does not
        // have the file.
        to_result(unsafe { bindings::dev_pm_qos_expose_latency_tolerance(dev) })
    }

    /// # Safety
    ///
    /// `dev` must be the device of a `Self`, and must not have been deleted.
    unsafe extern "C" fn tolerance_callback(dev: *mut bindings::device, value: i32) {
        // SAFETY: The `drvdata` of a `Device<Arc<T>>` is an `Arc<T>`. Deleting the device ends its
        // PM QoS requests, and `Added` frees the data only after that.
        let data = unsafe { drvdata::<Arc<T>>(dev) };
        // Neither "auto", which is negative, nor "any", which is `i32::MAX`, sets a limit.
        data.set_latency_tolerance(value.try_into().ok().filter(|_| value != i32::MAX));
    }
}
