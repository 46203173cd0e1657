// SPDX-License-Identifier: GPL-2.0

//! A request that may have gone to another CPU cannot end here too.
//!
//! error: [E0382] use of moved value: `done`

use kernel_ext::block::mq::*;

pub fn complete<T: Operations>(done: SucceededRequest<'_, T>) {
    match done.complete_remote() {
        Some(here) => here.end(None),
        #[cfg(misuse)]
        None => done.end(None),
        _ => {}
    }
}
