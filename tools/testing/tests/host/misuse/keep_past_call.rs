// SPDX-License-Identifier: GPL-2.0

//! A request cannot outlive the `queue_rq` call that it was passed to.
//!
//! error: lifetime may not live long enough

use kernel_ext::block::mq::*;

pub fn queue_rq<'r, T: Operations>(
    request: Request<'r, T>,
    kept: &mut Option<Request<'static, T>>,
    local: &mut Option<Request<'r, T>>,
) {
    #[cfg(misuse)]
    let local = kept;
    *local = Some(request);
}
