// SPDX-License-Identifier: GPL-2.0

//! A request that has failed cannot take the place of one that has succeeded.
//!
//! error: [E0596] cannot borrow data in dereference

use kernel_ext::block::mq::*;

pub fn swap<'q, T: Operations>(
    mut good: SucceededRequest<'q, T>,
    mut failed: CompletedRequest<'q, T>,
) {
    #[cfg(misuse)]
    core::mem::swap(&mut *good, &mut failed);
    good.end(None);
}
