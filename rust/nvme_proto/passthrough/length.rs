// SPDX-License-Identifier: GPL-2.0

//! How many bytes a command makes the controller transfer.
//!
//! PRPs carry no length. If a buffer is too short, the controller runs on past it. If the host
//! describes more than the controller transfers, they can disagree on whether PRP2 points at data
//! or at a list. So the host has to know the length from the command, as the controller does.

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
        Layout, //
    },
    zone,
};

/// The length of a command's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// It is the vendor's business, or depends on something that the host does not know.
    Unknown,
    /// So many bytes. Tools often bring a larger buffer, whose rest the controller must not get.
    Bytes(u64),
    /// A structure of this size, for which a buffer of any other is a mistake.
    Structure(u32),
    /// So many bytes of ranges. Some drives read on to the end of the page.
    Ranges(u32),
    /// Logical blocks, whose size a Format can change.
    Blocks {
        /// The data, with any metadata that is interleaved with it.
        data: u64,
        /// The metadata that has a buffer of its own.
        metadata: u32,
    },
}

/// Returns the length of `count` entries of `size` bytes, where the count is 0's based.
fn entries(count: u32, size: u64) -> Length {
    Length::Bytes(u64::from(count).saturating_add(1).saturating_mul(size))
}

fn dwords(count: u32) -> Length {
    entries(count, 4)
}

impl Length {
    /// Returns the length for an admin command.
    pub fn of_admin(command: &Command) -> Self {
        const PAGE: Length = Length::Bytes(4096);

        let [cdw10, cdw11, cdw12, ..] = command.dwords();
        match command.opcode() {
            admin::IDENTIFY => Self::Structure(identify::DATA_SIZE as u32),
            admin::GET_LOG_PAGE => dwords((cdw11 << 16) | (cdw10 >> 16)),
            admin::FIRMWARE_DOWNLOAD => dwords(cdw10),
            admin::GET_LBA_STATUS => dwords(cdw12),
            admin::SECURITY_SEND | admin::SECURITY_RECEIVE => Self::Bytes(cdw11.into()),
            admin::NAMESPACE_ATTACHMENT => PAGE,
            // Create.
            admin::NAMESPACE_MANAGEMENT if cdw10 & 0xf == 0 => PAGE,
            // The parameters of Identify and of Streams, and the status of Streams.
            admin::DIRECTIVE_RECEIVE if matches!(cdw11 as u16, 0x001 | 0x101 | 0x102) => {
                dwords(cdw10)
            }
            // A feature's capabilities come in the result.
            admin::GET_FEATURES if (cdw10 >> 8) & 0b111 == 0b011 => Self::Bytes(0),
            admin::GET_FEATURES | admin::SET_FEATURES => Self::of_feature(command),
            _ => Self::Unknown,
        }
    }

    fn of_feature(command: &Command) -> Self {
        const LBA_RANGE_TYPE: u8 = 0x03;
        const TIMESTAMP: u8 = 0x0e;
        const PREDICTABLE_LATENCY_CONFIG: u8 = 0x13;
        const HOST_IDENTIFIER: u8 = 0x81;

        let [cdw10, cdw11, ..] = command.dwords();
        Self::Bytes(match cdw10 as u8 {
            LBA_RANGE_TYPE => 4096,
            feature::HOST_MEMORY_BUFFER if !command.sends_data() => 4096,
            feature::AUTONOMOUS_POWER_STATES => 256,
            TIMESTAMP => 8,
            PREDICTABLE_LATENCY_CONFIG | feature::HOST_BEHAVIOR => 512,
            HOST_IDENTIFIER if bit(cdw11, 0) => 16,
            HOST_IDENTIFIER => 8,
            _ => return Self::Unknown,
        })
    }

    /// Returns the length for an I/O command, on a namespace of command set `csi` with `layout`.
    pub fn of_io(command: &Command, csi: u8, layout: Layout) -> Self {
        let [cdw10, cdw11, cdw12, cdw13, ..] = command.dwords();
        let is_zoned = csi == zone::CSI;
        match command.opcode() {
            _ if csi != 0 && !is_zoned => Self::Unknown,
            opcode if io::is_vendor_specific(opcode) => Self::Unknown,
            // The lowest two bits of an opcode are the direction of its data.
            opcode if opcode & 0b11 == 0 => Self::Bytes(0),
            io::READ | io::WRITE | io::COMPARE => Self::of_blocks(command, layout),
            io::ZONE_APPEND if is_zoned => Self::of_blocks(command, layout),
            io::DATASET_MANAGEMENT => Self::Ranges((cdw10 & 0xff).saturating_add(1) << 4),
            io::RESERVATION_REGISTER | io::RESERVATION_ACQUIRE => Self::Bytes(16),
            io::RESERVATION_RELEASE => Self::Bytes(8),
            io::RESERVATION_REPORT => dwords(cdw10),
            io::IO_MANAGEMENT_RECEIVE => dwords(cdw11),
            // Reclaim Unit Handle Update.
            io::IO_MANAGEMENT_SEND if cdw10 as u8 == 1 => entries(cdw10 >> 16, 2),
            // The later descriptor formats can name other namespaces.
            io::COPY if (cdw12 >> 8) & 0xf == 0 => entries(cdw12 & 0xff, 32),
            io::COPY if (cdw12 >> 8) & 0xf == 1 => entries(cdw12 & 0xff, 40),
            io::ZONE_MANAGEMENT_RECEIVE if is_zoned => dwords(cdw12),
            // From Close to Offline, and Flush Explicit ZRWA Range.
            io::ZONE_MANAGEMENT_SEND if is_zoned && matches!(cdw13 as u8, 1..=5 | 0x11) => {
                Self::Bytes(0)
            }
            _ => Self::Unknown,
        }
    }

    fn of_blocks(command: &Command, layout: Layout) -> Self {
        let Some(size) = BlockSize::from_shift(layout.block_shift) else {
            return Self::Unknown;
        };
        let [_, _, cdw12, ..] = command.dwords();
        let blocks = (cdw12 & 0xffff).saturating_add(1);
        // With PRACT the controller adds and strips protection information itself. That leaves
        // nothing to transfer if it is all of the metadata. Compare has no such action.
        let has_action = bit(cdw12, 29) && layout.is_protected() && command.opcode() != io::COMPARE;
        let per_block = match layout.metadata_bytes {
            _ if has_action && layout.protection_fills_metadata => 0,
            // A kind of protection that Linux does not use may fill it too.
            8 | 16 if has_action && layout.has_unknown_protection => return Self::Unknown,
            bytes => u32::from(bytes),
        };
        let metadata = blocks.saturating_mul(per_block);
        let data = u64::from(blocks).saturating_mul(size.bytes().into());
        if layout.is_extended {
            let data = data.saturating_add(metadata.into());
            return Self::Blocks { data, metadata: 0 };
        }
        Self::Blocks { data, metadata }
    }

    /// A short cut to [`Self::of_io`] for a Read or a Write, where blocks have no metadata.
    #[inline(always)]
    pub fn of_plain_transfer(command: &Command, size: BlockSize) -> Option<u64> {
        let [_, _, cdw12, ..] = command.dwords();
        let blocks = u64::from(cdw12 as u16).wrapping_add(1);
        matches!(command.opcode(), io::READ | io::WRITE)
            .then(|| blocks.wrapping_shl(size.shift().into()))
    }
}
