// SPDX-License-Identifier: GPL-2.0

//! A request that has been started may complete at any time, so it cannot be used any more.
//!
//! error: [E0382] borrow of moved value: `request`

use kernel_ext::block::mq::*;

pub fn start<'r, T: Operations>(sq: &mut SqGuard<'_, 'r, T>, request: Request<'r, T>) {
    request.extent();
    sq.start(request, |_, _, _| {});
    #[cfg(misuse)]
    request.extent();
}
