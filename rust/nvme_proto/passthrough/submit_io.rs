// SPDX-License-Identifier: GPL-2.0

//! `NVME_IOCTL_SUBMIT_IO`, for which the driver derives the buffer lengths from the block count.

use super::{
    DataLength,
    InvalidCommand, //
};
use crate::{
    bit,
    block::Nsid,
    command::{
        opcode::io as opcode,
        Command, //
    },
    identify::LbaFormat, //
};

/// The fields of `struct nvme_user_io`, without the address of the data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UserIo {
    /// Read, Write or Compare.
    pub opcode: u8,
    /// Must be zero.
    pub flags: u8,
    /// The upper half of dword 12.
    pub control: u16,
    /// The number of blocks, 0's based.
    pub nblocks: u16,
    /// The user address of the metadata, truncated to 32 bits for a 32-bit caller.
    pub metadata: u64,
    /// The first block.
    pub slba: u64,
    /// Dword 13.
    pub dsmgmt: u32,
    /// The initial reference tag.
    pub reftag: u32,
    /// The application tag.
    pub apptag: u16,
    /// The bits of the application tag that are checked.
    pub appmask: u16,
}

/// The command for a [`UserIo`], and the lengths of its buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserTransfer {
    /// The command.
    pub command: Command,
    /// The bytes in the data buffer, including any metadata that is interleaved with the data.
    pub data_len: u32,
    /// The bytes in the separate metadata buffer.
    pub metadata_len: u32,
}

impl UserIo {
    /// Validates the fields, and makes the command for namespace `nsid` with the given LBA format.
    pub fn transfer(&self, nsid: Nsid, format: LbaFormat) -> Result<UserTransfer, InvalidCommand> {
        if self.flags != 0 {
            return Err(InvalidCommand::Flags);
        }
        if !matches!(self.opcode, opcode::READ | opcode::WRITE | opcode::COMPARE) {
            return Err(InvalidCommand::Opcode);
        }

        let dwords = [
            self.slba as u32,
            (self.slba >> 32) as u32,
            (u32::from(self.control) << 16) | u32::from(self.nblocks),
            self.dsmgmt,
            self.reftag,
            (u32::from(self.appmask) << 16) | u32::from(self.apptag),
        ];
        let command = Command::from_dwords(self.opcode, nsid.get(), [0; 2], dwords);
        let DataLength::Blocks { data, metadata } = DataLength::of_io(&command, 0, format) else {
            return Err(InvalidCommand::Length);
        };
        // An unneeded metadata pointer is ignored, as in the C driver. It is an error only if PRACT
        // (bit 13 of `control`) is set and leaves no metadata to transfer.
        let forbids_pointer = bit(self.control, 13)
            && (format.metadata_bytes == 0 || format.protection_fills_metadata);
        let is_valid = match metadata {
            0 => self.metadata == 0 || !forbids_pointer,
            _ => self.metadata != 0 && self.metadata & 3 == 0,
        };
        if !is_valid {
            return Err(InvalidCommand::Metadata);
        }
        Ok(UserTransfer {
            command,
            data_len: data.try_into().map_err(|_| InvalidCommand::Length)?,
            metadata_len: metadata,
        })
    }
}
