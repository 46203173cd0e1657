// SPDX-License-Identifier: GPL-2.0

//! Commands that come through io_uring. They cause no freeze and no scan.

use super::{
    metadata,
    request,
    uapi,
    Target, //
};
use kernel::prelude::*;
use kernel_ext::block::mq::{
    UringCmd,
    UserBuffer, //
};

impl Target<'_> {
    #[inline(always)]
    pub(super) fn submit_uring(&self, uring: &mut UringCmd<'_>, is_vectored: bool) -> Result {
        let fields: uapi::nvme_uring_cmd = uring.payload()?;
        let command = self.command(&fields)?;
        self.authorize(&command)?;

        let buffer = (fields.data_len != 0).then_some(UserBuffer {
            address: fields.addr,
            len: fields.data_len,
            is_vectored,
        });
        let metadata = metadata(fields.metadata, fields.metadata_len);
        self.queue
            .submit_uring(uring, request(command, buffer, metadata, fields.timeout_ms))
    }
}
