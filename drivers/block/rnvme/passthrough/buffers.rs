// SPDX-License-Identifier: GPL-2.0

//! Checking the buffers that a user names against the amount that the command transfers.

use kernel::prelude::*;
use kernel_ext::{
    block::mq::{
        TransferLength,
        UserBuffer,
        UserBuffers,
        UserMetadata, //
    },
    user, //
};
use nvme_proto::{
    command::Command,
    passthrough::DataLength, //
};

/// Returns the data buffer, unless its length is zero. If it `is_vectored`, `len` counts `iovec`s.
#[inline]
pub(super) fn data(address: u64, len: u32, is_vectored: bool) -> Option<UserBuffer> {
    (len != 0).then_some(UserBuffer {
        address,
        len,
        is_vectored,
        transfer: TransferLength::Whole,
    })
}

/// Returns the metadata buffer, unless its address or its length is zero.
#[inline]
pub(super) fn metadata(address: u64, len: u32) -> Option<UserMetadata> {
    let len = len.try_into().ok()?;
    (user::address(address) != 0).then_some(UserMetadata { address, len })
}

/// Decides how much of `data` the drive gets for a `command` that transfers `length`.
///
/// This fails if a buffer is missing or the metadata are too short. The length of the data is
/// checked when they are pinned, since that of a vectored buffer is not known before.
pub(super) fn fit_to_transfer(
    command: &Command,
    length: DataLength,
    data: Option<UserBuffer>,
    metadata: Option<UserMetadata>,
) -> Result<UserBuffers> {
    let first = |bytes: u64| {
        bytes
            .try_into()
            .map(TransferLength::First)
            .map_err(|_| EINVAL)
    };
    let require = |transfer| match data {
        Some(buffer) => Ok(Some(UserBuffer { transfer, ..buffer })),
        None => Err(EINVAL),
    };
    let data = match length {
        DataLength::Unknown => data,
        DataLength::Bytes(0) => None,
        DataLength::Bytes(bytes) => require(first(bytes)?)?,
        DataLength::Structure(bytes) => require(TransferLength::Exactly(bytes))?,
        DataLength::Ranges(bytes) => require(TransferLength::First(bytes))?,
        DataLength::Blocks {
            data: data_bytes,
            metadata: metadata_bytes,
        } => {
            if metadata.map_or(0, |buffer| buffer.len.get()) < metadata_bytes {
                return Err(EINVAL);
            }
            require(first(data_bytes)?)?
        }
    };
    Ok(UserBuffers {
        is_write: command.sends_data(),
        data,
        metadata,
        // Some drives read a whole page of ranges, whatever their number is.
        must_bounce: matches!(length, DataLength::Ranges(_)),
    })
}
