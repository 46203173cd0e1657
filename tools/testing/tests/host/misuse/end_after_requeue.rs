// SPDX-License-Identifier: GPL-2.0

//! A request that has been requeued is blk-mq's again.
//!
//! error: [E0382] use of moved value: `done`

use kernel_ext::block::{
    mq::*,
    Status, //
};

pub fn complete<T: Operations>(done: Done<'_, T>) {
    done.requeue(0);
    #[cfg(misuse)]
    done.end(Status::Ok);
}
