// SPDX-License-Identifier: GPL-2.0

//! A request that has been requeued belongs to blk-mq, and cannot be ended.
//!
//! error: [E0382] use of moved value: `done`

use kernel_ext::block::{
    mq::*,
    Status, //
};

pub fn complete<T: Operations>(done: CompletedRequest<'_, T>) {
    done.requeue(0);
    #[cfg(misuse)]
    done.fail(Status::IoError);
}
