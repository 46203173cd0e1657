// SPDX-License-Identifier: GPL-2.0

//! Only an entry of the completion ring takes a request out of the table while DMA is on.
//!
//! error: [E0624] is private

use kernel_ext::block::mq::*;

pub fn timeout<T: Operations>(cq: &mut CqGuard<'_, T>, id: CommandId) {
    drop(cq.pop());
    #[cfg(misuse)]
    drop((cq.take(id).is_some(), cq.take_direct(id)));
}
