// SPDX-License-Identifier: GPL-2.0

//! No status makes a request succeed that has never reached the device.
//!
//! error: [E0599] no variant or associated item named `Ok`

use kernel_ext::block::{
    mq::*,
    Status, //
};

pub fn queue_rq<T: Operations>(request: Request<'_, T>) {
    #[cfg(misuse)]
    return request.fail(Status::Ok);
    request.fail(Status::IoError);
}
