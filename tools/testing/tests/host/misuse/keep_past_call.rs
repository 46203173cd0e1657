// SPDX-License-Identifier: GPL-2.0

//! A request cannot outlive the call that brought it.
//!
//! error: [E0521] borrowed data escapes outside of function

use kernel_ext::block::mq::*;

pub fn queue_rq<'r, T: Operations>(
    request: Request<'r, T>,
    kept: &mut RequestList<'static, T>,
    local: &mut RequestList<'r, T>,
) {
    #[cfg(misuse)]
    let local = kept;
    local.push(request);
}
