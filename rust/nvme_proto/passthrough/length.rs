// SPDX-License-Identifier: GPL-2.0

//! The number of bytes that a passthrough command makes the controller transfer.
//!
//! PRPs carry no length. If the buffer is shorter than the transfer, the controller accesses memory
//! beyond it. If the host builds PRPs for more than the transfer, the two can disagree on whether
//! PRP2 points at data or at a PRP list. The host must therefore derive the length from the
//! command's fields, as the controller does.

use crate::{
    bit,
    block::BlockSize,
    command::{
        feature,
        opcode::{
            admin,
            io, //
        },
        Command,
    },
    identify::{
        self,
        LbaFormat, //
    },
    zone,
};

/// The length of the data that a command transfers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataLength {
    /// The command is vendor specific, or its length depends on something that the host does not
    /// know.
    Unknown,
    /// This many bytes. Tools often pass a larger buffer, of which only this much may be mapped.
    Bytes(u64),
    /// A data structure of this many bytes. A buffer of any other size is an error.
    Structure(u32),
    /// This many bytes of Dataset Management ranges. Some drives read on to the end of the page.
    Ranges(u32),
    /// Logical blocks. Format NVM can change their size, and with it this length.
    Blocks {
        /// The bytes in the data buffer, including any metadata that is interleaved with the data.
        data: u64,
        /// The bytes in the separate metadata buffer.
        metadata: u32,
    },
}

/// Returns the length of `count` entries of `size` bytes, where the count is 0's based.
fn entries(count: u32, size: u64) -> DataLength {
    DataLength::Bytes(u64::from(count).saturating_add(1).saturating_mul(size))
}

/// Returns the length of a 0's based number of dwords.
fn dwords(count: u32) -> DataLength {
    entries(count, 4)
}

impl DataLength {
    /// Returns the length for an admin command.
    pub fn of_admin(command: &Command) -> Self {
        const PAGE: DataLength = DataLength::Bytes(4096);

        let [cdw10, cdw11, cdw12, ..] = command.cdw10_to_15();
        match command.opcode() {
            admin::IDENTIFY => Self::Structure(identify::DATA_SIZE as u32),
            // The number of dwords is split into NUMDU and NUMDL.
            admin::GET_LOG_PAGE => dwords((cdw11 << 16) | (cdw10 >> 16)),
            admin::FIRMWARE_DOWNLOAD => dwords(cdw10),
            admin::GET_LBA_STATUS => dwords(cdw12),
            admin::SECURITY_SEND | admin::SECURITY_RECEIVE => Self::Bytes(cdw11.into()),
            admin::NAMESPACE_ATTACHMENT => PAGE,
            // Only the Create operation has data.
            admin::NAMESPACE_MANAGEMENT if cdw10 & 0xf == 0 => PAGE,
            // Return Parameters of the Identify and Streams directives, and Get Status of Streams.
            admin::DIRECTIVE_RECEIVE if matches!(cdw11 as u16, 0x001 | 0x101 | 0x102) => {
                dwords(cdw10)
            }
            // With Select set to "supported capabilities", the answer is in the completion.
            admin::GET_FEATURES if (cdw10 >> 8) & 0b111 == 0b011 => Self::Bytes(0),
            admin::GET_FEATURES | admin::SET_FEATURES => Self::of_feature(command),
            _ => Self::Unknown,
        }
    }

    /// Returns the length for Get Features or Set Features.
    fn of_feature(command: &Command) -> Self {
        const LBA_RANGE_TYPE: u8 = 0x03;
        const PREDICTABLE_LATENCY_CONFIG: u8 = 0x13;
        const HOST_IDENTIFIER: u8 = 0x81;

        let [cdw10, cdw11, ..] = command.cdw10_to_15();
        Self::Bytes(match cdw10 as u8 {
            LBA_RANGE_TYPE => 4096,
            feature::HOST_MEMORY_BUFFER if !command.sends_data() => 4096,
            feature::AUTONOMOUS_POWER_STATES => 256,
            feature::TIMESTAMP => 8,
            PREDICTABLE_LATENCY_CONFIG | feature::HOST_BEHAVIOR => 512,
            // EXHID selects the 128-bit identifier.
            HOST_IDENTIFIER if bit(cdw11, 0) => 16,
            HOST_IDENTIFIER => 8,
            _ => return Self::Unknown,
        })
    }

    /// Returns the length for an I/O command on a namespace with Command Set Identifier `csi` and
    /// the given LBA format.
    pub fn of_io(command: &Command, csi: u8, format: LbaFormat) -> Self {
        let [cdw10, cdw11, cdw12, cdw13, ..] = command.cdw10_to_15();
        let is_zoned = csi == zone::CSI;
        if csi != 0 && !is_zoned {
            return Self::Unknown;
        }
        match command.opcode() {
            opcode if io::is_vendor_specific(opcode) => Self::Unknown,
            // Bits 1:0 of an opcode give the direction of the transfer, and zero means "no data".
            opcode if opcode & 0b11 == 0 => Self::Bytes(0),
            io::READ | io::WRITE | io::COMPARE => Self::of_blocks(command, format),
            io::ZONE_APPEND if is_zoned => Self::of_blocks(command, format),
            // The number of ranges is 0's based, and each range has 16 bytes.
            io::DATASET_MANAGEMENT => Self::Ranges((cdw10 & 0xff).saturating_add(1) << 4),
            io::RESERVATION_REGISTER | io::RESERVATION_ACQUIRE => Self::Bytes(16),
            io::RESERVATION_RELEASE => Self::Bytes(8),
            io::RESERVATION_REPORT => dwords(cdw10),
            io::IO_MANAGEMENT_RECEIVE => dwords(cdw11),
            // Reclaim Unit Handle Update, with a list of 2-byte Placement Identifiers.
            io::IO_MANAGEMENT_SEND if cdw10 as u8 == 1 => entries(cdw10 >> 16, 2),
            // Only the source ranges of descriptor formats 0 and 1 are known, which have 32 and 40
            // bytes. Later formats can name other namespaces.
            io::COPY if (cdw12 >> 8) & 0xf == 0 => entries(cdw12 & 0xff, 32),
            io::COPY if (cdw12 >> 8) & 0xf == 1 => entries(cdw12 & 0xff, 40),
            io::ZONE_MANAGEMENT_RECEIVE if is_zoned => dwords(cdw12),
            // The actions Close, Finish, Open, Reset, Offline and Flush Explicit ZRWA Range.
            io::ZONE_MANAGEMENT_SEND if is_zoned && matches!(cdw13 as u8, 1..=5 | 0x11) => {
                Self::Bytes(0)
            }
            _ => Self::Unknown,
        }
    }

    /// Returns the length for a command that transfers the number of blocks in its NLB field.
    fn of_blocks(command: &Command, format: LbaFormat) -> Self {
        let Some(size) = BlockSize::from_shift(format.block_shift) else {
            return Self::Unknown;
        };
        let [_, _, cdw12, ..] = command.cdw10_to_15();
        let blocks = (cdw12 & 0xffff).saturating_add(1);
        // With PRACT the controller inserts and strips protection information itself. If that is
        // all of the metadata, no metadata is transferred. This does not apply to Compare.
        let has_pract = bit(cdw12, 29) && format.is_protected() && command.opcode() != io::COMPARE;
        let per_block = match format.metadata_bytes {
            _ if has_pract && format.protection_fills_metadata => 0,
            // Protection information in a format that Linux does not support has 8 or 16 bytes, so
            // it might be all of the metadata.
            8 | 16 if has_pract && format.has_unknown_protection => return Self::Unknown,
            bytes => u32::from(bytes),
        };
        let metadata = blocks.saturating_mul(per_block);
        let data = u64::from(blocks).saturating_mul(size.bytes().into());
        if format.is_extended {
            let data = data.saturating_add(metadata.into());
            return Self::Blocks { data, metadata: 0 };
        }
        Self::Blocks { data, metadata }
    }

    /// Returns the length in bytes of a Read or a Write, and `None` for any other command.
    ///
    /// This is the fast path of [`Self::of_io`], for a namespace without metadata.
    #[inline(always)]
    pub fn of_read_write(command: &Command, size: BlockSize) -> Option<u64> {
        let [_, _, cdw12, ..] = command.cdw10_to_15();
        let blocks = u64::from(cdw12 as u16).wrapping_add(1);
        matches!(command.opcode(), io::READ | io::WRITE)
            .then(|| blocks.wrapping_shl(size.shift().into()))
    }
}
