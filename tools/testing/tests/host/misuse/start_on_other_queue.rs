// SPDX-License-Identifier: GPL-2.0

//! A request cannot be started on another hardware queue, whose dispatch ends sooner.
//!
//! error: lifetime may not live long enough

use kernel_ext::block::mq::*;

pub fn start<'outer: 'inner, 'inner, T: Operations>(
    own: &Dispatch<'outer, T>,
    other: &Dispatch<'inner, T>,
    request: Request<'outer, T>,
) {
    #[cfg(misuse)]
    let own = other;
    if let Some(mut sq) = own.lock_sq() {
        sq.start(request, |_, _, _| {});
    }
}
