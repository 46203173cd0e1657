// SPDX-License-Identifier: GPL-2.0

//! A request cannot end twice.
//!
//! error: [E0382] use of moved value: `done`

use kernel_ext::block::{
    mq::*,
    Status, //
};

pub fn complete<T: Operations>(done: CompletedRequest<'_, T>) {
    #[cfg(misuse)]
    done.fail(Status::Medium);
    done.fail(Status::IoError);
}
