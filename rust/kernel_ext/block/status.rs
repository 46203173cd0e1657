// SPDX-License-Identifier: GPL-2.0

//! The status with which a request fails.

use crate::bindings;

/// A `blk_status_t` other than success, for which a driver with a device needs a
/// [`SucceededRequest`](super::mq::SucceededRequest).
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    /// The device does not support the operation.
    NotSupported = bindings::BLK_STS_NOTSUPP,
    /// A thinly provisioned device is full.
    NoSpace = bindings::BLK_STS_NOSPC,
    /// The request did not reach the device.
    Transport = bindings::BLK_STS_TRANSPORT,
    /// The device cannot serve the request, by any path.
    Target = bindings::BLK_STS_TARGET,
    /// Another host holds a reservation.
    ReservationConflict = bindings::BLK_STS_RESV_CONFLICT,
    /// The medium cannot be read or written.
    Medium = bindings::BLK_STS_MEDIUM,
    /// Protection information did not match.
    Protection = bindings::BLK_STS_PROTECTION,
    /// A resource is temporarily exhausted. Return the request to blk-mq to have it retried.
    Resource = bindings::BLK_STS_RESOURCE,
    /// Any other failure.
    IoError = bindings::BLK_STS_IOERR,
    /// Too many zones are open.
    ZoneOpenResource = bindings::BLK_STS_ZONE_OPEN_RESOURCE,
    /// Too many zones are active.
    ZoneActiveResource = bindings::BLK_STS_ZONE_ACTIVE_RESOURCE,
    /// The request is malformed.
    Invalid = bindings::BLK_STS_INVAL,
}

impl Status {
    #[inline(always)]
    pub(crate) fn as_raw(self) -> bindings::blk_status_t {
        self as bindings::blk_status_t
    }
}
