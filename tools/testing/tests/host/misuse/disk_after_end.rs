// SPDX-License-Identifier: GPL-2.0

//! A disk's data is borrowed from the request, and cannot be used after that has ended.
//!
//! error: [E0505] cannot move out of `done` because it is borrowed

use kernel_ext::block::{
    mq::*,
    Status, //
};

pub fn complete<T: Operations>(done: CompletedRequest<'_, T>) {
    let disk = done.disk();
    done.fail(Status::IoError);
    #[cfg(misuse)]
    disk.is_some();
}
