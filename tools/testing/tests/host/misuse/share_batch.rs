// SPDX-License-Identifier: GPL-2.0

//! A batch has no lock, so it cannot be shared with another thread.
//!
//! error: [E0277] cannot be shared between threads safely

use kernel_ext::block::mq::*;

fn send(_: impl Send) {}

pub fn poll<T: Operations>(hw: &HwQueue<T>, batch: &Batch) {
    send(hw);
    #[cfg(misuse)]
    send(batch);
}
