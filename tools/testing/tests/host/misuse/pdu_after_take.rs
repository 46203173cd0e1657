// SPDX-License-Identifier: GPL-2.0

//! The PDU of a request in flight is borrowed only while the table owns the request.
//!
//! error: [E0499] cannot borrow `*cq` as mutable more than once

use kernel_ext::block::mq::*;

pub fn timeout<T: Operations>(cq: &mut CqGuard<'_, T>, id: CommandId) {
    let pdu = cq.pdu_mut(id);
    drop(cq.pop());
    #[cfg(misuse)]
    pdu.copied();
}
