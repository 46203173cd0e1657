// SPDX-License-Identifier: GPL-2.0

//! A request that is only borrowed cannot be swapped out of its list.
//!
//! error: [E0521] borrowed data escapes outside of

use kernel_ext::block::mq::*;

pub fn queue_rqs<'r, T: Operations>(list: &mut RequestList<'r, T>, own: &mut Request<'r, T>) {
    list.accept_while(|lent| {
        #[cfg(misuse)]
        core::mem::swap(lent, own);
        lent.is_fua() == own.is_fua()
    });
}
