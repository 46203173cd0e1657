// SPDX-License-Identifier: GPL-2.0

//! A request that the device has failed, or that was cancelled, cannot end with success.
//!
//! error: [E0624] method `end` is private

use kernel_ext::block::{
    mq::*,
    Status, //
};

pub fn complete<T: Operations>(failed: CompletedRequest<'_, T>) {
    #[cfg(misuse)]
    return failed.end(Ok(()));
    failed.fail(Status::IoError);
}
