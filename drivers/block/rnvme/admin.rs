// SPDX-License-Identifier: GPL-2.0

//! The commands that the driver sends on its own behalf.

mod discover;

use crate::{
    controller::Controller,
    io::{
        Nvme,
        Pdu, //
    },
};
pub(crate) use discover::Found;
use kernel::{
    fmt,
    page::PAGE_SIZE,
    prelude::*,
    time::Msecs, //
};
use kernel_ext::{
    block::mq::{
        Buffer,
        RequestQueue,
        Tag, //
    },
    time::{
        self,
        Deadline, //
    },
};
use nvme_proto::{
    command::{
        Command,
        HostBehavior,
        Log, //
    },
    identify::{
        self,
        ControllerInfo,
        Identify, //
    },
    status::Status,
};

/// Why a command did not succeed.
#[derive(Clone, Copy)]
pub(crate) enum AdminError {
    /// The controller answered with an error. It is still working.
    Refused(Status),
    /// There was no answer. `ECANCELED` says that the controller is disabled.
    Failed(Error),
}

impl From<Error> for AdminError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<AdminError> for Error {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Refused(_) => EIO,
            AdminError::Failed(error) => error,
        }
    }
}

impl fmt::Display for AdminError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(status) => write!(f, "{status}"),
            Self::Failed(error) => write!(f, "{error:?}"),
        }
    }
}

/// Separates a refusal, which the caller can live with, from a failure, which it cannot.
pub(crate) fn answer<T>(result: Result<T, AdminError>) -> Result<Result<T, Status>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(AdminError::Refused(status)) => Ok(Err(status)),
        Err(AdminError::Failed(error)) => Err(error),
    }
}

/// Repeats `attempt` for a while if memory is short, where a failure would cost the use of a disk.
pub(crate) fn persist<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    const PATIENCE: Msecs = 10_000;

    let check = || Some(attempt()).filter(|result| !matches!(result, Err(ENOMEM)));
    Deadline::after(PATIENCE).poll(check).unwrap_or(Err(ENOMEM))
}

/// A queue, which is the admin queue for all but a few commands, and what the last one brought back.
pub(crate) struct Admin<'a> {
    queue: &'a RequestQueue<Nvme>,
    tag: Tag,
    data: KVec<u8>,
}

fn execute(
    queue: &RequestQueue<Nvme>,
    tag: Tag,
    command: Command,
    buffer: Buffer<'_>,
) -> Result<u32, AdminError> {
    let ended = queue.execute(Pdu::new(command), buffer, tag)?;
    match (ended.pdu.status, ended.result) {
        (status, Ok(())) if status.is_success() => Ok(ended.pdu.result as u32),
        (status, Ok(())) => Err(AdminError::Refused(status)),
        (Status::HOST_ABORTED | Status::HOST_PATH_ERROR, Err(_)) => Err(ECANCELED.into()),
        (_, Err(error)) => Err(error.into()),
    }
}

/// Returns a buffer that shares its pages with nothing, since an IOMMU opens whole pages to a drive.
fn zeroed(len: usize) -> Result<KVec<u8>> {
    let room = len.checked_next_multiple_of(PAGE_SIZE).ok_or(ENOMEM)?;
    let mut buffer = KVec::zeroed(room, GFP_KERNEL)?;
    buffer.truncate(len);
    Ok(buffer)
}

impl<'a> Admin<'a> {
    /// For commands that a user asks for, and that take their turn with the user's own.
    pub(crate) fn new(queue: &'a RequestQueue<Nvme>) -> Self {
        Self {
            queue,
            tag: Tag::Shared,
            data: KVec::new(),
        }
    }

    /// For the commands that keep the controller going, which must never wait behind a user's.
    pub(crate) fn reserved(admin_queue: &'a RequestQueue<Nvme>) -> Self {
        Self {
            tag: Tag::Reserved,
            ..Self::new(admin_queue)
        }
    }

    /// Runs a command that has no data, and returns its result.
    pub(crate) fn run(&self, command: Command) -> Result<u32, AdminError> {
        execute(self.queue, self.tag, command, Buffer::None)
    }

    pub(crate) fn read(&mut self, command: Command, len: usize) -> Result<&[u8], AdminError> {
        self.data = zeroed(len)?;
        execute(self.queue, self.tag, command, Buffer::In(&mut self.data))?;
        Ok(&self.data)
    }

    pub(crate) fn write(&self, command: Command, bytes: &[u8]) -> Result<u32, AdminError> {
        let mut data = zeroed(bytes.len())?;
        data.iter_mut()
            .zip(bytes)
            .for_each(|(to, from)| *to = *from);
        execute(self.queue, self.tag, command, Buffer::Out(&data))
    }

    pub(crate) fn identify(&mut self, what: Identify) -> Result<&identify::Data, AdminError> {
        let data = self.read(Command::identify(what), identify::DATA_SIZE)?;
        Ok(data.first_chunk().ok_or(EINVAL)?)
    }

    pub(crate) fn log(&mut self, log: Log) -> Result<&[u8], AdminError> {
        self.read(Command::get_log(log), log.bytes())
    }

    /// Sets the features that a reset clears. The controller works even if it refuses them.
    pub(crate) fn set_features(&self, controller: &Controller, info: &ControllerInfo) -> Result {
        let check = |feature: &str, result| {
            if let Err(status) = answer(result)? {
                dev_warn!(
                    controller.device(),
                    "cannot set {}: {}\n",
                    feature,
                    AdminError::Refused(status)
                );
            }
            Ok::<_, Error>(())
        };
        if info.has_timestamp {
            let now = time::wall_clock_ms().to_le_bytes();
            check("the clock", self.write(Command::set_timestamp(), &now))?;
        }
        if let Some(behavior) = HostBehavior::new(info) {
            check(
                "the host's behaviour",
                self.write(Command::set_host_behavior(), behavior.as_bytes()),
            )?;
        }
        if let Some(command) = Command::enable_notices(info) {
            check("which events are sent", self.run(command))?;
        }
        Ok(())
    }
}
