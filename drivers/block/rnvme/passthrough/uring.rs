// SPDX-License-Identifier: GPL-2.0

//! Commands that come through io_uring.

use super::{
    buffer,
    fit,
    metadata,
    uapi,
    Target, //
};
use crate::io::Nvme;
use kernel::prelude::*;
use kernel_ext::block::mq::{
    UringCmd,
    UserBuffers, //
};
use nvme_proto::{
    command::Command,
    passthrough::Effects, //
};

impl Target<'_> {
    #[inline(always)]
    pub(super) fn submit_uring(&self, uring: &mut UringCmd<'_>, is_vectored: bool) -> Result {
        let fields: uapi::nvme_uring_cmd = uring.payload()?;
        let command = self.command(&fields)?;
        let length = self.length_of(&command);
        let effects = self.authorize(&command, length)?;
        let buffers = fit(
            &command,
            length,
            buffer(fields.addr, fields.data_len, is_vectored),
            metadata(fields.metadata, fields.metadata_len),
        )?;
        let timeout = fields.timeout_ms;
        if !effects.is_plain() || self.is_impatient(timeout) {
            return self.run_like_an_ioctl(uring, command, effects, buffers, timeout);
        }
        self.queue
            .submit_uring(uring, self.request(command, timeout), buffers)
    }

    /// Serves a command that someone has to wait for, in one of the ring's workers.
    #[inline(never)]
    fn run_like_an_ioctl(
        &self,
        uring: &mut UringCmd<'_>,
        command: Command,
        effects: Effects,
        buffers: UserBuffers,
        timeout: u32,
    ) -> Result {
        if !uring.may_block() {
            return Err(EAGAIN);
        }
        let memory = self.queue.pin_uring(uring, buffers)?;
        let ended = self.run(command, effects, &memory, timeout)?;
        drop(memory);
        uring.complete::<Nvme>(&ended)
    }
}
