// SPDX-License-Identifier: GPL-2.0

//! A request stays in the thread that blk-mq gave it to.
//!
//! error: [E0277] cannot be sent between threads safely

use kernel_ext::block::mq::*;

fn send(_: impl Send) {}

pub fn queue_rq<T: Operations>(request: Request<'_, T>) {
    send(request.extent());
    #[cfg(misuse)]
    send(request);
}
