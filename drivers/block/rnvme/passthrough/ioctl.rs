// SPDX-License-Identifier: GPL-2.0

//! The ioctls.

use super::{
    buffer,
    fit,
    metadata,
    status_of,
    uapi,
    Target, //
};
use crate::{
    controller::Controller,
    io::Nvme,
    namespace::Namespace, //
};
use kernel::{
    prelude::*,
    sync::Arc,
    time::Msecs,
    uaccess::{
        UserPtr,
        UserSlice, //
    },
};
use kernel_ext::{
    block::mq::{
        Handle,
        UserBuffer,
        UserMetadata, //
    },
    opal,
    user::{
        self,
        Ioctl, //
    },
};
use nvme_proto::{
    command::Command,
    passthrough::UserIo, //
};

pub(super) fn on_controller(controller: &Arc<Controller>, call: Ioctl) -> Result<u32> {
    let privileged = || user::is_admin().then_some(()).ok_or(EACCES);
    match call.number {
        uapi::IO => {
            let namespace = controller.only_namespace()?;
            let queue = namespace.handle().ok_or(ENXIO)?;
            Target::io(&namespace, queue, call.access).pass(call.arg, Form::Narrow)
        }
        uapi::RESET => privileged().and_then(|()| controller.reset()).map(|()| 0),
        uapi::SUBSYSTEM_RESET => privileged()
            .and_then(|()| controller.reset_subsystem())
            .map(|()| 0),
        uapi::RESCAN => privileged().map(|()| controller.request_scan()).map(|()| 0),
        _ => on_any_node(controller, call),
    }
}

pub(super) fn on_namespace(
    namespace: &Namespace,
    queue: &Handle<Nvme>,
    call: Ioctl,
) -> Result<u32> {
    let target = Target::io(namespace, queue, call.access);
    match call.number {
        uapi::ID => Ok(namespace.nsid().get()),
        uapi::IO => target.pass(call.arg, Form::Narrow),
        uapi::IO64 => target.pass(call.arg, Form::Wide),
        uapi::IO64_VEC => target.pass(call.arg, Form::Vectored),
        uapi::SUBMIT_IO => target.submit_io(namespace, call.arg),
        #[cfg(CONFIG_COMPAT_FOR_U64_ALIGNMENT)]
        uapi::SUBMIT_IO_PACKED => target.submit_io(namespace, call.arg),
        _ if opal::is_ioctl(call) => namespace.controller().opal_ioctl(call),
        _ => on_any_node(namespace.controller(), call),
    }
}

fn on_any_node(controller: &Arc<Controller>, call: Ioctl) -> Result<u32> {
    let form = match call.number {
        uapi::ADMIN => Form::Narrow,
        uapi::ADMIN64 => Form::Wide,
        _ => return Err(ENOTTY),
    };
    Target::admin(controller, call.access)?.pass(call.arg, form)
}

/// The variants of a passthrough ioctl.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// With a result of 32 bits.
    Narrow,
    /// With a result of 64 bits.
    Wide,
    /// The same, and with `iovec`s for a buffer.
    Vectored,
}

/// Reads the first `len` bytes of a `T`, which has `N`. The rest is zero.
fn read<T: FromBytes, const N: usize>(from: UserPtr, len: usize) -> Result<T> {
    let mut bytes = [0; N];
    UserSlice::new(from, len)
        .reader()
        .read_slice(bytes.get_mut(..len).ok_or(EINVAL)?)?;
    T::read_from_prefix(&bytes)
        .map(|(value, _)| value)
        .map_err(|_| EINVAL)
}

fn write(to: UserPtr, offset: usize, bytes: &[u8]) -> Result {
    UserSlice::new(to.wrapping_byte_add(offset), bytes.len())
        .writer()
        .write_slice(bytes)
}

impl Target<'_> {
    fn pass(&self, arg: UserPtr, form: Form) -> Result<u32> {
        const NARROW: usize = size_of::<uapi::nvme_uring_cmd>();
        const WIDE: usize = uapi::RESULT64 + size_of::<u64>();

        // Reading all of it fails a structure that ends too early before its command is sent.
        let fields = read::<_, WIDE>(arg, if form == Form::Narrow { NARROW } else { WIDE })?;
        let command = self.command(&fields)?;
        let (status, result) = self.send(
            command,
            buffer(fields.addr, fields.data_len, form == Form::Vectored),
            metadata(fields.metadata, fields.metadata_len),
            fields.timeout_ms,
        )?;
        match form {
            Form::Narrow => write(arg, uapi::RESULT32, &(result as u32).to_ne_bytes())?,
            Form::Wide | Form::Vectored => write(arg, uapi::RESULT64, &result.to_ne_bytes())?,
        }
        Ok(status.into())
    }

    fn submit_io(&self, namespace: &Namespace, arg: UserPtr) -> Result<u32> {
        const SIZE: usize = size_of::<uapi::nvme_user_io>();

        let fields: uapi::nvme_user_io = read::<_, SIZE>(arg, uapi::USER_IO_FIELDS)?;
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
        let buffer = buffer(fields.addr, transfer.data_len, false);
        let metadata = metadata(io.metadata, transfer.metadata_len);
        self.send(transfer.command, buffer, metadata, 0)
            .map(|(status, _)| status.into())
    }

    /// Sends `command`, and returns its status and its result.
    fn send(
        &self,
        command: Command,
        buffer: Option<UserBuffer>,
        metadata: Option<UserMetadata>,
        timeout: Msecs,
    ) -> Result<(u16, u64)> {
        let length = self.length_of(&command);
        let effects = self.authorize(&command, length)?;
        // To an ioctl, a null pointer means that there is no buffer.
        let buffer = buffer.filter(|it| it.address != 0);
        let memory = self.queue.pin(fit(&command, length, buffer, metadata)?)?;
        let request = self.request(command, length, timeout);
        let ended = self.run(request, effects, &memory, timeout)?;
        Ok((status_of(&ended)?, ended.pdu.result))
    }
}
