// SPDX-License-Identifier: GPL-2.0

//! Sending one command from kernel memory, and waiting for it.

use crate::io::{
    Nvme,
    Pdu, //
};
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
        TagPool, //
    },
    compat::ECANCELED,
    time::Deadline, //
};
use nvme_proto::{
    command::{
        Command,
        LogPage, //
    },
    identify::{
        self,
        Identify, //
    },
    status::Status, //
};

/// Why a command did not succeed.
#[derive(Clone, Copy)]
pub(crate) enum CommandError {
    /// The controller completed it with an error status, and so is still working.
    Status(Status),
    /// The controller did not complete it. `ECANCELED` means that the controller is disabled.
    Errno(Error),
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        Self::Errno(error)
    }
}

impl From<CommandError> for Error {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Status(_) => EIO,
            CommandError::Errno(error) => error,
        }
    }
}

impl fmt::Display for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "{status}"),
            Self::Errno(error) => write!(f, "{error:?}"),
        }
    }
}

/// Moves an error status into an inner `Result`, so that `?` passes on only an errno.
///
/// Callers can often do without a command that the controller rejects, but not without a
/// controller.
pub(crate) fn split_status<T>(result: Result<T, CommandError>) -> Result<Result<T, Status>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(CommandError::Status(status)) => Ok(Err(status)),
        Err(CommandError::Errno(error)) => Err(error),
    }
}

/// Repeats `attempt` for up to ten seconds while it fails with `ENOMEM`.
///
/// This is for commands whose failure would leave a disk unusable.
pub(crate) fn retry_enomem<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    const LIMIT: Msecs = 10_000;

    let result = Deadline::after(LIMIT).poll(|| match attempt() {
        Err(ENOMEM) => None,
        result => Some(result),
    });
    result.unwrap_or(Err(ENOMEM))
}

/// Sends synchronous commands to the admin queue, or to the queue of a namespace.
pub(crate) struct CommandSender<'a> {
    queue: &'a RequestQueue<Nvme>,
    tag: TagPool,
    /// The data of the last [`Self::read`], which the caller borrows.
    data: KVec<u8>,
}

impl<'a> CommandSender<'a> {
    /// Returns a sender whose commands compete for tags with those from user space.
    pub(crate) fn new(queue: &'a RequestQueue<Nvme>) -> Self {
        Self {
            queue,
            tag: TagPool::Shared,
            data: KVec::new(),
        }
    }

    /// Returns a sender that uses the admin queue's reserved tags, so that no user can delay it.
    pub(crate) fn reserved(admin_queue: &'a RequestQueue<Nvme>) -> Self {
        Self {
            tag: TagPool::Reserved,
            ..Self::new(admin_queue)
        }
    }

    /// As [`Self::reserved`], but it leaves the reserved tags alone while there are others.
    pub(crate) fn with_any_tag(admin_queue: &'a RequestQueue<Nvme>) -> Self {
        Self {
            tag: TagPool::Either,
            ..Self::new(admin_queue)
        }
    }

    /// Sends a command that has no data, and returns dword 0 of its completion.
    pub(crate) fn run(&self, command: Command) -> Result<u32, CommandError> {
        execute(self.queue, self.tag, command, Buffer::None)
    }

    /// Sends a command that returns `len` bytes.
    pub(crate) fn read(&mut self, command: Command, len: usize) -> Result<&[u8], CommandError> {
        self.data = dma_buffer(len)?;
        execute(self.queue, self.tag, command, Buffer::In(&mut self.data))?;
        Ok(&self.data)
    }

    /// Returns the data of the last [`Self::read`].
    pub(crate) fn into_data(self) -> KVec<u8> {
        self.data
    }

    /// Sends a command with a copy of `bytes`, and returns dword 0 of its completion.
    pub(crate) fn write(&self, command: Command, bytes: &[u8]) -> Result<u32, CommandError> {
        let mut data = dma_buffer(bytes.len())?;
        for (to, from) in data.iter_mut().zip(bytes) {
            *to = *from;
        }
        execute(self.queue, self.tag, command, Buffer::Out(&data))
    }

    pub(crate) fn get_log(&mut self, log: LogPage) -> Result<&[u8], CommandError> {
        self.read(Command::get_log(log), log.bytes())
    }

    pub(crate) fn identify(&mut self, what: Identify) -> Result<&identify::Data, CommandError> {
        let data = self.read(Command::identify(what), identify::DATA_SIZE)?;
        Ok(data.first_chunk().ok_or(EINVAL)?)
    }

    /// Reads and parses an Identify data structure, or returns `None` if the controller has none.
    pub(super) fn identify_if_supported<T>(
        &mut self,
        info: &identify::ControllerInfo,
        what: Identify,
        parse: fn(&identify::Data) -> T,
    ) -> Result<Option<T>, CommandError> {
        if !info.supports(what) {
            return Ok(None);
        }
        Ok(Some(parse(self.identify(what)?)))
    }
}

fn execute(
    queue: &RequestQueue<Nvme>,
    tag: TagPool,
    command: Command,
    buffer: Buffer<'_>,
) -> Result<u32, CommandError> {
    let ended = queue.execute(Pdu::new(command), buffer, tag)?;
    match (ended.pdu.status, ended.result) {
        (status, Ok(())) if status.is_success() => Ok(ended.pdu.result as u32),
        (status, Ok(())) => Err(CommandError::Status(status)),
        (Status::HOST_ABORTED | Status::HOST_PATH_ERROR, Err(_)) => Err(ECANCELED.into()),
        (_, Err(error)) => Err(error.into()),
    }
}

/// Returns a zeroed buffer that has its pages to itself, since an IOMMU maps whole pages.
fn dma_buffer(len: usize) -> Result<KVec<u8>> {
    let capacity = len.checked_next_multiple_of(PAGE_SIZE).ok_or(ENOMEM)?;
    let mut buffer = KVec::from_elem(0, capacity, GFP_KERNEL)?;
    buffer.truncate(len);
    Ok(buffer)
}
