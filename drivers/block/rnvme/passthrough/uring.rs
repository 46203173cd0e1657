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
use core::num::NonZeroU32;
use kernel::prelude::*;
use kernel_ext::block::mq::UringCmd;
use nvme_proto::passthrough::Length;

impl Target<'_> {
    #[inline(always)]
    pub(super) fn submit_uring(&self, uring: &mut UringCmd<'_>, is_vectored: bool) -> Result {
        if !is_vectored && self.submit_plain_transfer(uring)? {
            return Ok(());
        }
        self.submit_any(uring, is_vectored)
    }

    /// Submits the command if it is a Read or a Write of exactly a registered buffer, with nothing
    /// else to it, and returns whether it was.
    #[inline(always)]
    fn submit_plain_transfer(&self, uring: &mut UringCmd<'_>) -> Result<bool> {
        let fields: uapi::nvme_uring_cmd = uring.payload()?;
        let command = self.command(&fields)?;
        let data = u64::from(fields.data_len);
        let format = self.namespace.and_then(|it| it.summary().plain_format());
        let is_plain = fields.metadata_len == 0
            && fields.timeout_ms == 0
            && format.and_then(|it| Length::of_plain_transfer(&command, it.block_size))
                == Some(data);
        let Some(len) = NonZeroU32::new(fields.data_len).filter(|_| is_plain) else {
            return Ok(false);
        };
        let length = Length::Blocks { data, metadata: 0 };
        let effects = self.authorize(&command, length)?;
        if !effects.is_plain() {
            return Ok(false);
        }
        let pdu = self.request(command, length, 0).pdu;
        self.queue
            .submit_registered(uring, pdu, command.sends_data(), (fields.addr, len))
    }

    /// It takes a copy of its own, and so relies on no check that was made of an earlier one.
    #[inline(never)]
    fn submit_any(&self, uring: &mut UringCmd<'_>, is_vectored: bool) -> Result {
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
        let request = self.request(command, length, timeout);
        if effects.is_plain() && !self.is_impatient(timeout) {
            return self.queue.submit_uring(uring, request, buffers);
        }

        // Someone has to wait for the command, which only one of the ring's workers can.
        if !uring.may_block() {
            return Err(EAGAIN);
        }
        let memory = self.queue.pin_uring(uring, buffers)?;
        let ended = self.run(request, effects, &memory, timeout)?;
        drop(memory);
        uring.complete::<Nvme>(&ended)
    }
}
