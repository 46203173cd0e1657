// SPDX-License-Identifier: GPL-2.0

//! Passthrough commands that come through io_uring.

use super::{
    buffers,
    context::CommandContext,
    uapi,
    Passthrough, //
};
use crate::io::{
    self,
    IoNamespace,
    Nvme, //
};
use core::num::NonZeroU32;
use kernel::prelude::*;
use kernel_ext::{
    block::mq::{
        QueueRef,
        UringCmd, //
    },
    user::Access, //
};
use nvme_proto::passthrough::DataLength;

/// Serves a command on a controller's node.
pub(crate) fn admin_command(
    passthrough: &Passthrough,
    uring: &mut UringCmd<'_, Nvme>,
    access: Access,
) -> Result {
    let is_vectored = match uring.op()? {
        uapi::URING_ADMIN => false,
        uapi::URING_ADMIN_VEC => true,
        _ => return Err(ENOTTY),
    };
    submit_slow(
        &CommandContext::admin(passthrough, access)?,
        uring,
        is_vectored,
    )
}

/// Serves a command on a namespace's generic node.
#[inline(always)]
pub(crate) fn io_command(
    passthrough: &Passthrough,
    namespace: &IoNamespace,
    queue: &QueueRef<Nvme>,
    uring: &mut UringCmd<'_, Nvme>,
    access: Access,
) -> Result {
    let is_vectored = match uring.op()? {
        uapi::URING_IO => false,
        uapi::URING_IO_VEC => true,
        _ => return Err(ENOTTY),
    };
    let context = CommandContext::io(passthrough, namespace, queue, access);
    if !is_vectored && try_submit_fast(&context, namespace, uring)? {
        return Ok(());
    }
    submit_slow(&context, uring, is_vectored)
}

/// As [`io_command`], but only if the command can take the fast path. Returns whether it could.
#[inline(always)]
pub(crate) fn try_io_command(
    passthrough: &Passthrough,
    namespace: &IoNamespace,
    queue: &QueueRef<Nvme>,
    uring: &mut UringCmd<'_, Nvme>,
    access: Access,
) -> Result<bool> {
    let context = CommandContext::io(passthrough, namespace, queue, access);
    Ok(uring.op()? == uapi::URING_IO && try_submit_fast(&context, namespace, uring)?)
}

/// Submits the command if it can take the fast path, and returns whether it did.
///
/// That path is for a Read or a Write with a registered buffer of exactly the right length, with no
/// metadata, no timeout and no effects. Such a command usually needs no request.
#[inline(always)]
fn try_submit_fast(
    context: &CommandContext<'_>,
    namespace: &IoNamespace,
    uring: &mut UringCmd<'_, Nvme>,
) -> Result<bool> {
    let fields: uapi::nvme_uring_cmd = uring.payload()?;
    let command = context.command(&fields)?;
    let (data, packed) = (u64::from(fields.data_len), namespace.packed_format());
    let is_simple = fields.metadata_len == 0
        && fields.timeout_ms == 0
        && packed.fast_path_length(&command) == Some(data);
    let (true, Some(len)) = (is_simple, NonZeroU32::new(fields.data_len)) else {
        return Ok(false);
    };
    let length = DataLength::Blocks { data, metadata: 0 };
    if !context.authorize(&command, length)?.needs_no_action() {
        return Ok(false);
    }
    let pdu = context.request(command, length, 0).pdu;
    let (queue, buffer) = (context.queue, (fields.addr, len.get()));
    if io::try_submit_direct(namespace, packed, queue, uring, pdu, buffer) {
        return Ok(true);
    }
    queue.submit_registered(uring, pdu, command.sends_data(), (fields.addr, len))
}

/// Submits any command.
///
/// User space can change the ring's entry at any time. So this makes its own copy of the entry, and
/// relies on no check that the fast path has made of an earlier copy.
#[inline(never)]
fn submit_slow(
    context: &CommandContext<'_>,
    uring: &mut UringCmd<'_, Nvme>,
    is_vectored: bool,
) -> Result {
    let fields: uapi::nvme_uring_cmd = uring.payload()?;
    let command = context.command(&fields)?;
    let length = context.length_of(&command);
    let effects = context.authorize(&command, length)?;
    let buffers = buffers::fit_to_transfer(
        &command,
        length,
        buffers::data(fields.addr, fields.data_len, is_vectored),
        buffers::metadata(fields.metadata, fields.metadata_len),
    )?;
    let timeout = fields.timeout_ms;
    let request = context.request(command, length, timeout);
    if effects.needs_no_action() && !context.is_short_timeout(timeout) {
        return context.queue.submit_uring(uring, request, buffers);
    }

    // A task has to wait for this command. `EAGAIN` makes io_uring call again from a worker.
    if !uring.may_block() {
        return Err(EAGAIN);
    }
    let memory = context.queue.pin_uring(uring, buffers)?;
    let ended = context.run(request, effects, &memory, timeout)?;
    drop(memory);
    uring.complete(&ended)
}
