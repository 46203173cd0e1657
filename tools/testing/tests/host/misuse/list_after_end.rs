// SPDX-License-Identifier: GPL-2.0

//! A descriptor is freed when its request ends, and cannot be written afterwards.
//!
//! error: [E0505] cannot move out of `request` because it is borrowed

use kernel_ext::block::{
    mq::*,
    Status, //
};

pub fn discard<T: DmaOperations>(mut request: Request<'_, T>) {
    let list = request.extents().1.alloc(ListSize::Small);
    request.fail(Status::IoError);
    #[cfg(misuse)]
    list.map(|mut list| list.put(0, 0));
}
