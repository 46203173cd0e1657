// SPDX-License-Identifier: GPL-2.0

//! A driver can neither write to its completion ring nor read an entry twice.
//!
//! error: [E0616] is private

use kernel_ext::block::mq::*;

pub fn forge(reader: &mut CqReader) {
    let head = *reader.head();
    #[cfg(misuse)]
    reader.ring().entries.entries()[0][3].set(1 << 16);
    #[cfg(misuse)]
    drop(core::mem::replace(&mut reader.head, head));
}
