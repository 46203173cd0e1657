// SPDX-License-Identifier: GPL-2.0

//! `power/pm_qos_latency_tolerance_us`: how slowly a device may wake from saving power.
//!
//! C header: [`include/linux/pm_qos.h`](srctree/include/linux/pm_qos.h)

use super::Device;
use crate::bindings;
use kernel::{
    error::to_result,
    prelude::*,
    sync::Arc, //
};

/// The data of a device that trades latency for power.
pub trait LatencyTolerance {
    /// Takes on a limit in microseconds, or `None` for no limit. It may sleep.
    ///
    /// One lock is held around these calls for all devices.
    fn set_latency_tolerance(&self, limit_us: Option<u32>);
}

impl<T> Device<T> {
    /// Takes the file away, if it is there. That lifts the limit with one last call.
    pub fn withdraw_latency_tolerance(&mut self) {
        if core::mem::take(&mut self.has_tolerance) {
            // SAFETY: It is registered by the type invariant. Nothing else frees the user's request.
            unsafe { bindings::dev_pm_qos_hide_latency_tolerance(self.raw.as_ptr()) };
        }
    }
}

impl<T: LatencyTolerance + Send + Sync + 'static> Device<Arc<T>> {
    /// Lets users set the tolerance, which starts at `limit_us`, unless they can already.
    pub fn offer_latency_tolerance(&mut self, limit_us: u32) -> Result {
        if core::mem::replace(&mut self.has_tolerance, true) {
            return Ok(());
        }
        let (dev, limit) = (self.raw.as_ptr(), limit_us.try_into().unwrap_or(i32::MAX));
        // SAFETY: The device is registered. The field is read only on behalf of a request for a
        // tolerance. Only the file makes those, and it is not there.
        unsafe { (*dev).power.set_latency_tolerance = Some(Self::tolerance_callback) };
        // SAFETY: The device is registered, and has the callback.
        to_result(unsafe { bindings::dev_pm_qos_update_user_latency_tolerance(dev, limit) })
            // SAFETY: The device is registered, and does not have the file.
            .and_then(|()| to_result(unsafe { bindings::dev_pm_qos_expose_latency_tolerance(dev) }))
    }

    /// # Safety
    ///
    /// `dev` must be that of a `Self`, and not deleted yet.
    unsafe extern "C" fn tolerance_callback(dev: *mut bindings::device, value: i32) {
        // SAFETY: By the caller's promise. Deleting a device ends its requests, and the data is
        // dropped after that.
        let data = unsafe { &*bindings::dev_get_drvdata(dev).cast::<Arc<T>>() };
        // "auto" is negative, and "any" the largest value.
        data.set_latency_tolerance(value.try_into().ok().filter(|_| value != i32::MAX));
    }
}
