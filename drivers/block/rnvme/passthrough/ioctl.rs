// SPDX-License-Identifier: GPL-2.0

//! The passthrough ioctls. One that sends a command returns that command's NVMe status.

use super::{
    buffers,
    context::CommandContext,
    uapi,
    Passthrough, //
};
use crate::io::{
    user_status,
    IoNamespace,
    Nvme, //
};
use kernel::{
    prelude::*,
    time::Msecs,
    uaccess::{
        UserPtr,
        UserSlice, //
    }, //
};
use kernel_ext::{
    block::mq::{
        QueueRef,
        UserBuffer,
        UserMetadata, //
    },
    opal,
    user::{
        self,
        Ioctl, //
    }, //
};
use nvme_proto::{
    command::Command,
    passthrough::UserIo, //
};

/// Serves an ioctl on a namespace's block device or generic device.
pub(crate) fn on_namespace(
    passthrough: &Passthrough,
    namespace: &IoNamespace,
    queue: &QueueRef<Nvme>,
    ioctl: Ioctl,
) -> Result<u32> {
    let context = CommandContext::io(passthrough, namespace, queue, ioctl.access);
    match ioctl.number {
        uapi::ID => Ok(namespace.nsid().get()),
        uapi::IO => passthru_cmd(&context, ioctl.arg, Variant::Result32),
        uapi::IO64 => passthru_cmd(&context, ioctl.arg, Variant::Result64),
        uapi::IO64_VEC => passthru_cmd(&context, ioctl.arg, Variant::Vectored),
        uapi::SUBMIT_IO => submit_io(&context, namespace, ioctl.arg),
        #[cfg(CONFIG_COMPAT_FOR_U64_ALIGNMENT)]
        uapi::SUBMIT_IO_PACKED => submit_io(&context, namespace, ioctl.arg),
        _ if opal::is_ioctl(ioctl) => passthrough.commands.opal.ioctl(ioctl),
        _ => admin_command(passthrough, ioctl),
    }
}

/// Serves the ioctls that send an admin command, which every node has. Others give `ENOTTY`.
pub(crate) fn admin_command(passthrough: &Passthrough, ioctl: Ioctl) -> Result<u32> {
    let variant = match ioctl.number {
        uapi::ADMIN => Variant::Result32,
        uapi::ADMIN64 => Variant::Result64,
        _ => return Err(ENOTTY),
    };
    passthru_cmd(
        &CommandContext::admin(passthrough, ioctl.access)?,
        ioctl.arg,
        variant,
    )
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Variant {
    /// The argument is a `struct nvme_passthru_cmd`.
    Result32,
    /// It is a `struct nvme_passthru_cmd64`.
    Result64,
    /// It is a `struct nvme_passthru_cmd64` whose buffer is an array of `iovec`s.
    Vectored,
}

fn passthru_cmd(context: &CommandContext<'_>, arg: UserPtr, variant: Variant) -> Result<u32> {
    const SIZE32: usize = size_of::<uapi::nvme_uring_cmd>();
    const SIZE64: usize = uapi::RESULT64 + size_of::<u64>();

    // The result field is read too, so that a truncated structure fails before the command is sent.
    let size = if variant == Variant::Result32 {
        SIZE32
    } else {
        SIZE64
    };
    let fields = copy_from_user::<_, SIZE64>(arg, size)?;
    let (status, result) = send(
        context,
        context.command(&fields)?,
        buffers::data(fields.addr, fields.data_len, variant == Variant::Vectored),
        buffers::metadata(fields.metadata, fields.metadata_len),
        fields.timeout_ms,
    )?;
    if variant == Variant::Result32 {
        copy_to_user(arg, uapi::RESULT32, &(result as u32).to_ne_bytes())?;
    } else {
        copy_to_user(arg, uapi::RESULT64, &result.to_ne_bytes())?;
    }
    Ok(status.into())
}

/// Serves `NVME_IOCTL_SUBMIT_IO`, whose buffer lengths follow from the number of blocks.
fn submit_io(context: &CommandContext<'_>, namespace: &IoNamespace, arg: UserPtr) -> Result<u32> {
    const SIZE: usize = size_of::<uapi::nvme_user_io>();

    let fields: uapi::nvme_user_io = copy_from_user::<_, SIZE>(arg, uapi::USER_IO_FIELDS)?;
    let io = UserIo {
        opcode: fields.opcode,
        flags: fields.flags,
        control: fields.control,
        nblocks: fields.nblocks,
        metadata: user::address(fields.metadata),
        slba: fields.slba,
        dsmgmt: fields.dsmgmt,
        reftag: fields.reftag,
        apptag: fields.apptag,
        appmask: fields.appmask,
    };
    let transfer = io
        .transfer(namespace.nsid(), namespace.layout())
        .map_err(|_| EINVAL)?;
    let data = buffers::data(fields.addr, transfer.data_len, false);
    let metadata = buffers::metadata(io.metadata, transfer.metadata_len);
    let (status, _) = send(context, transfer.command, data, metadata, 0)?;
    Ok(status.into())
}

/// Sends `command`, and returns its status and its result.
fn send(
    context: &CommandContext<'_>,
    command: Command,
    data: Option<UserBuffer>,
    metadata: Option<UserMetadata>,
    timeout: Msecs,
) -> Result<(u16, u64)> {
    let length = context.length_of(&command);
    let effects = context.authorize(&command, length)?;
    // In an ioctl, unlike in io_uring, a null pointer means that there is no buffer.
    let data = data.filter(|buffer| buffer.address != 0);
    let memory = context
        .queue
        .pin(buffers::fit_to_transfer(&command, length, data, metadata)?)?;
    let request = context.request(command, length, timeout);
    let ended = context.run(request, effects, &memory, timeout)?;
    Ok((user_status(&ended)?, ended.pdu.result))
}

/// Copies `len` bytes into a zeroed buffer of `N` bytes, and returns the `T` at its start.
fn copy_from_user<T: FromBytes, const N: usize>(from: UserPtr, len: usize) -> Result<T> {
    let mut bytes = [0; N];
    UserSlice::new(from, len)
        .reader()
        .read_slice(bytes.get_mut(..len).ok_or(EINVAL)?)?;
    let (value, _) = T::read_from_prefix(&bytes).map_err(|_| EINVAL)?;
    Ok(value)
}

fn copy_to_user(to: UserPtr, offset: usize, bytes: &[u8]) -> Result {
    UserSlice::new(to.wrapping_byte_add(offset), bytes.len())
        .writer()
        .write_slice(bytes)
}
