// SPDX-License-Identifier: GPL-2.0

//! Tests of the transfer lengths that are derived from passthrough commands.

use nvme_proto::{
    block::BlockSize,
    command::Command,
    identify::{
        LbaFormat,
        NvmNamespace, //
    },
    passthrough::{
        DataLength::{
            self,
            *, //
        },
        UserCommand,
    },
};
use proptest::prelude::*;

use crate::{
    drive::{
        data,
        Drive, //
    },
    passthrough::{
        formatted,
        protected, //
    },
};

const PRACT: u32 = 1 << 29;
const ZONED: u8 = 2;

fn command(opcode: u8, [cdw10, cdw11, cdw12, cdw13]: [u32; 4]) -> Command {
    let user = UserCommand {
        opcode,
        cdw10_to_15: [cdw10, cdw11, cdw12, cdw13, 0, 0],
        ..Default::default()
    };
    user.command(None).unwrap()
}

fn lba_format(drive: &Drive) -> LbaFormat {
    drive.namespace().unwrap().lba_format
}

fn blocks(data: u64, metadata: u32) -> DataLength {
    Blocks { data, metadata }
}

#[test]
fn admin_commands() {
    for (opcode, dwords, expected) in [
        (0x06, [0xff, 0, 0, 0], Structure(4096)),
        (0x02, [0x007f_0002, 0, 0, 0], Bytes(512)),
        (0x02, [0xffff_0002, 0x7777_ffff, 0, 0], Bytes(1 << 34)),
        (0x11, [1023, 7, 0, 0], Bytes(4096)),
        (0x86, [9, 9, 15, 0], Bytes(64)),
        (0x81, [9, 2048, 0, 0], Bytes(2048)),
        (0x82, [9, 0, 0, 0], Bytes(0)),
        (0x15, [1, 0, 0, 0], Bytes(4096)),
        (0x0d, [0, 0, 0, 0], Bytes(4096)),
        (0x0d, [1, 0, 0, 0], Unknown),
        (0x1a, [7, 0x101, 0, 0], Bytes(32)),
        (0x1a, [0, 0x103, 0, 0], Unknown),
        (0x0a, [0x00c, 0, 0, 0], Bytes(256)),
        (0x0a, [0x30c, 0, 0, 0], Bytes(0)),
        (0x0a, [0x00d, 0, 0, 0], Bytes(4096)),
        (0x09, [0x081, 1, 0, 0], Bytes(16)),
        (0x09, [0x0c0, 0, 0, 0], Unknown),
        (0xc2, [1, 1, 1, 1], Unknown),
    ] {
        let found = DataLength::of_admin(&command(opcode, dwords));
        assert_eq!(found, expected, "{opcode:#x} {dwords:x?}");
    }
}

#[test]
fn io_commands() {
    let lba_format = lba_format(&formatted(12, 0, false));
    for (csi, opcode, dwords, expected) in [
        (0, 0x00, [1, 1, 1, 1], Bytes(0)),
        (0, 0x0c, [1, 1, 1, 1], Bytes(0)),
        (0, 0x05, [0, 0, 0xc000_ffff, 0], blocks(1 << 28, 0)),
        (0, 0x09, [0x1ff, 0, 0, 0], Ranges(4096)),
        (0, 0x0d, [0; 4], Bytes(16)),
        (0, 0x11, [0; 4], Bytes(16)),
        (0, 0x15, [0; 4], Bytes(8)),
        (0, 0x0e, [5, 1, 0, 0], Bytes(24)),
        (0, 0x12, [1, 5, 0, 0], Bytes(24)),
        (0, 0x1d, [0x3_0001, 0, 0, 0], Bytes(8)),
        (0, 0x1d, [0x3_00ff, 0, 0, 0], Unknown),
        (0, 0x19, [0, 0, 0x002, 0], Bytes(96)),
        (0, 0x19, [0, 0, 0x102, 0], Bytes(120)),
        (0, 0x19, [0, 0, 0x202, 0], Unknown),
        (0, 0x7d, [0; 4], Unknown),
        (ZONED, 0x7d, [0, 0, 1, 0], blocks(8192, 0)),
        (ZONED, 0x7a, [0, 0, 31, 0], Bytes(128)),
        (ZONED, 0x79, [0, 0, 0, 0x104], Bytes(0)),
        (ZONED, 0x79, [0, 0, 0, 0x10], Unknown),
        (1, 0x02, [0; 4], Unknown),
        (0, 0x42, [0; 4], Unknown),
        (0, 0x80, [0; 4], Unknown),
    ] {
        let found = DataLength::of_io(&command(opcode, dwords), csi, lba_format);
        assert_eq!(found, expected, "{opcode:#x} {dwords:x?}");
    }
}

#[test]
fn pract_omits_metadata_only_if_it_is_all_protection_information() {
    let mut storage_tag = protected(9, 16, true).with_controller(&[(97, &[0x80])]);
    storage_tag.extra.nvm = Some(NvmNamespace::parse(&data(&[(16, &[0x90])])));
    for (drive, opcode, expected) in [
        (protected(9, 8, false), 2, blocks(1024, 0)),
        (protected(9, 8, true), 2, blocks(1024, 0)),
        (protected(9, 16, false), 2, blocks(1024, 32)),
        (protected(9, 8, false), 5, blocks(1024, 16)),
        (formatted(9, 8, false), 2, blocks(1024, 16)),
        (formatted(9, 8, true), 1, blocks(1040, 0)),
        (storage_tag, 2, Unknown),
    ] {
        let found = DataLength::of_io(
            &command(opcode, [0, 0, PRACT | 1, 0]),
            0,
            lba_format(&drive),
        );
        assert_eq!(found, expected, "{:?}", lba_format(&drive));
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn the_fast_path_gives_the_same_length(shift in 9..=16u8, opcode in 0..8u8, dwords: [u32; 4]) {
        let (command, size) = (command(opcode, dwords), BlockSize::from_shift(shift).unwrap());
        let slow_path = DataLength::of_io(&command, 0, lba_format(&formatted(shift, 0, false)));
        match DataLength::of_read_write(&command, size) {
            Some(bytes) => prop_assert_eq!(slow_path, blocks(bytes, 0)),
            None => prop_assert!(opcode != 1 && opcode != 2),
        }
    }
}
