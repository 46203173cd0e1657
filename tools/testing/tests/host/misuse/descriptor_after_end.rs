// SPDX-License-Identifier: GPL-2.0

//! A descriptor is freed when its request ends, and cannot be written afterwards.
//!
//! error: [E0505] cannot move out of `request` because it is borrowed

use kernel_ext::block::{
    mq::*,
    Status, //
};

pub fn discard<T: DmaOperations>(mut request: Request<'_, T>) {
    let descriptor = request.extents().1.alloc(DescriptorSize::Small);
    request.fail(Status::IoError);
    #[cfg(misuse)]
    descriptor.map(|mut descriptor| descriptor.put(0, 0));
}
