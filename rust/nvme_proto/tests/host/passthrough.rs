// SPDX-License-Identifier: GPL-2.0

//! Tests of passthrough commands: their validation, effects and permissions.

use nvme_proto::{
    block::Nsid,
    command::*,
    identify::*,
    passthrough::*, //
};
use proptest::prelude::*;

use crate::{
    commands::check,
    drive::{
        data,
        random_page,
        Drive, //
    }, //
};

const PRACT: u16 = 0x2000;

fn nsid() -> Nsid {
    Nsid::new(7).unwrap()
}

/// Returns the effects of `opcode` if the log has `entry` for it and nothing else.
fn effects(queue: QueueType, opcode: u8, entry: u32) -> Effects {
    let offset = usize::from(opcode) * 4 + if queue == QueueType::Io { 1024 } else { 0 };
    EffectsLog::new(Some(&data(&[(offset, &entry.to_le_bytes())]))).get(queue, opcode)
}

fn command(opcode: u8, cdw10: u32) -> Command {
    let dwords = [cdw10, 0, 0, 0, 0, 0];
    UserCommand {
        opcode,
        cdw10_to_15: dwords,
        ..Default::default()
    }
    .command(None)
    .unwrap()
}

/// Returns a drive whose LBA format 1 is the current one.
pub(crate) fn formatted(lbads: u8, ms: u16, extended: bool) -> Drive {
    let flbas = [if extended { 0x11 } else { 0x01 }];
    Drive::qemu().with_namespace(&[(26, &flbas), (132, &ms.to_le_bytes()), (134, &[lbads])])
}

/// Returns the same drive as [`formatted`], with Type 1 protection if the metadata has room for it.
pub(crate) fn protected(lbads: u8, ms: u16, extended: bool) -> Drive {
    formatted(lbads, ms, extended).with_namespace(&[(29, &[u8::from(ms >= 8)])])
}

/// Returns the data and metadata lengths of a Read through `NVME_IOCTL_SUBMIT_IO`.
fn lengths(
    drive: &Drive,
    nblocks: u16,
    control: u16,
    metadata: u64,
) -> Result<(u32, u32), InvalidCommand> {
    let io = UserIo {
        opcode: 2,
        nblocks,
        control,
        metadata,
        ..Default::default()
    };
    let transfer = io.transfer(nsid(), drive.namespace().unwrap().lba_format)?;
    Ok((transfer.data_len, transfer.metadata_len))
}

#[test]
fn user_commands() {
    let dwords = [10, 11, 12, 13, 14, 15];
    let user = UserCommand {
        opcode: 0xc1,
        flags: 0,
        nsid: 7,
        cdw2: 2,
        cdw3: 3,
        cdw10_to_15: dwords,
    };
    let command = user.command(Some(nsid())).unwrap();
    let mut expected = vec![(0, 0xc1), (1, 7), (2, 2), (3, 3)];
    expected.extend(dwords.map(|n| (n as usize, n)));
    check(command, &expected);
    assert_eq!(
        (command.cdw10_to_15(), command.sends_data()),
        (dwords, true)
    );

    assert_eq!(user.command(None), Ok(command));
    assert_eq!(user.command(Nsid::new(8)), Err(InvalidCommand::Namespace));
    assert_eq!(
        UserCommand {
            flags: 0x40,
            ..user
        }
        .command(None),
        Err(InvalidCommand::Flags)
    );
}

#[test]
fn submit_io_command() {
    let io = UserIo {
        opcode: 5,
        flags: 0,
        control: 0x4000,
        nblocks: 3,
        metadata: 0,
        slba: 0x11_0000_0010,
        dsmgmt: 13,
        reftag: 14,
        apptag: 0xaaaa,
        appmask: 0xbbbb,
    };
    let lba_format = Drive::qemu().namespace().unwrap().lba_format;
    check(
        io.transfer(nsid(), lba_format).unwrap().command,
        &[
            (0, 5),
            (1, 7),
            (10, 0x10),
            (11, 0x11),
            (12, 0x4000_0003),
            (13, 13),
            (14, 14),
            (15, 0xbbbb_aaaa),
        ],
    );
    assert_eq!(
        UserIo { flags: 1, ..io }.transfer(nsid(), lba_format),
        Err(InvalidCommand::Flags)
    );
    let accepted =
        (0..=255).filter(|&opcode| UserIo { opcode, ..io }.transfer(nsid(), lba_format).is_ok());
    assert_eq!(Vec::from_iter(accepted), [1, 2, 5]);
}

#[test]
fn submit_io_lengths() {
    let bad = Err(InvalidCommand::Metadata);
    for (ms, extended, control, metadata, expected) in [
        (0, false, 0, 1, Ok((1024, 0))),
        (0, false, PRACT, 4, bad),
        (8, false, 0, 4, Ok((1024, 16))),
        (8, false, 0, 0, bad),
        (8, false, 0, 6, bad),
        (8, false, PRACT, 0, Ok((1024, 0))),
        (8, true, PRACT, 0, Ok((1024, 0))),
        (8, true, PRACT, 4, bad),
        (8, true, 0, 0, Ok((1040, 0))),
        (16, true, PRACT, 0, Ok((1056, 0))),
    ] {
        assert_eq!(
            lengths(&protected(9, ms, extended), 1, control, metadata),
            expected
        );
    }

    let large = formatted(16, 0, false);
    assert_eq!(lengths(&large, 0xfffe, 0, 0), Ok((0xffff_0000, 0)));
    assert_eq!(lengths(&large, 0xffff, 0, 0), Err(InvalidCommand::Length));
    assert_eq!(
        lengths(&formatted(200, 0, false), 0, 0, 0),
        Err(InvalidCommand::Length)
    );
}

#[test]
fn size_of_protection_information() {
    for (ms, ctratt, pic, elbaf, is_stripped) in [
        (16, 0x80, 0, 0x100u32, true),
        (16, 0x00, 0, 0x100, false),
        (8, 0x80, 0, 0x100, false),
        (16, 0x80, 0, 0x101, false),
        (16, 0x80, 0, 0x080, false),
        (16, 0x80, 8, 0x580, true),
        (16, 0x80, 0, 0x580, false),
    ] {
        let mut drive = protected(9, ms, true).with_controller(&[(97, &[ctratt])]);
        let nvm = data(&[(8, &[pic]), (16, &elbaf.to_le_bytes())]);
        drive.extra.nvm = Some(NvmNamespace::parse(&nvm));
        assert_eq!(
            lengths(&drive, 0, PRACT, 0) == Ok((512, 0)),
            is_stripped,
            "{elbaf:#x}"
        );
    }
}

#[test]
fn lba_format_and_nuse_of_an_unsupported_namespace() {
    let drive = formatted(12, 64, true);
    let found = drive.namespace().unwrap();
    assert_eq!(
        drive.limits_on(&crate::drive::HOST),
        Err(Unsupported::Metadata(64))
    );
    assert_eq!(
        (
            found.lba_format.block_shift,
            found.lba_format.metadata_bytes
        ),
        (12, 64)
    );

    assert_eq!(drive.with_namespace(&[(16, &[9])]).namespace(), Ok(found));
    assert_eq!(
        NamespaceInfo::blocks_in_use(&data(&[(16, &[9, 0, 0, 0, 1])])),
        0x1_0000_0009
    );
}

#[test]
fn log_commands() {
    for (log, bytes, nsid, cdw10, cdw14) in [
        (LogPage::Smart, 512, !0, 0x007f_0002, 0),
        (LogPage::FirmwareSlots, 512, !0, 0x007f_0003, 0),
        (LogPage::ChangedNamespaces, 4096, !0, 0x03ff_0004, 0),
        (
            LogPage::Effects { csi: 2 },
            4096,
            0,
            0x03ff_0005,
            0x0200_0000,
        ),
    ] {
        assert_eq!(log.bytes(), bytes);
        check(
            Command::get_log(log),
            &[(0, 2), (1, nsid), (10, cdw10), (14, cdw14)],
        );
    }
    for (lpa, has_log) in [(0x02, true), (0xfd, false)] {
        let drive = Drive::qemu().with_controller(&[(261, &[lpa])]);
        assert_eq!(drive.controller().has_effects_log, has_log);
    }
}

#[test]
fn freezes_and_rescans() {
    use QueueType::*;

    let actions = |e: Effects| (e.needs_freeze(), e.needs_rescan(), e.changes_controller());
    for (queue, opcode, entry, expected) in [
        (Admin, 0xff, 0x0_0003, (false, false, false)),
        (Admin, 0xff, 0x1_0000, (true, false, false)),
        (Admin, 0xff, 0x1_4000, (false, false, false)),
        (Admin, 0x15, 0x0_0004, (true, true, false)),
        (Admin, 0x15, 0x0_0008, (false, true, false)),
        (Admin, 0x10, 0x0_0010, (false, false, true)),
        (Admin, 0x80, 0x0_4000, (true, true, false)),
        (Admin, 0x81, 0x2_0001, (true, false, false)),
        (Admin, 0x82, 0x2_0001, (false, false, false)),
        (Io, 0xff, 0x7_0004, (false, true, false)),
    ] {
        assert_eq!(
            actions(effects(queue, opcode, entry)),
            expected,
            "{opcode:#x} {entry:#x}"
        );
    }

    let without_log = EffectsLog::new(None);
    assert_eq!(actions(without_log.get(Admin, 0x80)), (true, true, false));
    assert_eq!(actions(without_log.get(Admin, 0x84)), (true, true, false));
    assert_eq!(actions(without_log.get(Io, 0x80)), (false, false, false));
}

#[test]
fn what_a_format_applies_to() {
    for (opcode, named, fna, expected) in [
        (0x80, 7, 0xfe, true),
        (0x80, !0, 0xfe, true),
        (0x80, 8, 0xfe, false),
        (0x80, 8, 0x01, true),
        (0x84, 7, 0x01, false),
    ] {
        let user = UserCommand {
            opcode,
            nsid: named,
            ..Default::default()
        };
        let all = Drive::qemu()
            .with_controller(&[(524, &[fna])])
            .controller()
            .formats_all;
        assert_eq!(
            user.command(None).unwrap().formats_namespace(nsid(), all),
            expected
        );
    }
}

#[test]
fn admin_permissions() {
    for opcode in 0..=255 {
        let effects = effects(QueueType::Admin, opcode, 1);
        for (low, flag) in (0..=255).flat_map(|low| [(low, false), (low, true)]) {
            let expected = match (opcode, low) {
                (6, 0 | 1 | 5 | 6 | 8) => Permission::Allowed,
                (9, 0x07 | 0x0c | 0x0d | 0x0f | 0x16) => Permission::Refused,
                _ => Permission::NeedsCapSysAdmin,
            };
            let access = Access {
                queue: QueueType::Admin,
                through_partition: flag,
                open_for_write: flag,
            };
            assert_eq!(
                access.permission(
                    &command(opcode, 0x8000_0100 | low),
                    effects,
                    DataLength::Unknown
                ),
                expected
            );
        }
    }
}

#[test]
fn io_permissions() {
    // `reader` and `writer` say whether an unprivileged caller may send the command with the whole
    // disk open for reading or for writing.
    for (opcode, entry, reader, writer) in [
        (0x02, 0x0000_0001, true, true),
        (0x02, 0xffff_0001, true, true),
        (0x02, 0x0000_0000, false, false),
        (0x02, 0x0000_0005, false, false),
        (0x02, 0x0000_0021, false, false),
        (0x02, 0x0000_4001, false, false),
        (0x00, 0x0000_0003, false, true),
        (0x05, 0x0000_0001, false, true),
        (0x04, 0x0000_0001, false, true),
        (0x08, 0x0000_0001, false, true),
        (0x7e, 0x0000_0001, true, true),
        (0x7f, 0x0000_0001, false, false),
        (0x82, 0x0000_0001, false, false),
    ] {
        for (through_partition, open_for_write, is_allowed) in [
            (false, false, reader),
            (false, true, writer),
            (true, true, false),
        ] {
            let access = Access {
                queue: QueueType::Io,
                through_partition,
                open_for_write,
            };
            let (command, effects) = (command(opcode, 0), effects(QueueType::Io, opcode, entry));
            assert_eq!(
                access.permission(&command, effects, DataLength::Unknown),
                Permission::NeedsCapSysAdmin
            );
            let found = access.permission(&command, effects, DataLength::Bytes(0));
            let expected = if is_allowed {
                Permission::Allowed
            } else {
                Permission::NeedsCapSysAdmin
            };
            assert_eq!(found, expected, "{opcode:#x} {entry:#x} {access:?}");
        }
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn no_log_freezes_io_or_lets_a_reader_write(page in random_page()) {
        let log = EffectsLog::new(Some(&page));
        prop_assert!((0..=255).all(|opcode| !log.get(QueueType::Io, opcode).needs_freeze()));

        let queue = QueueType::Io;
        let reader = Access { queue, through_partition: false, open_for_write: false };
        for opcode in [0x01, 0x04, 0x08, 0x09] {
            let effects = log.get(queue, opcode);
            let found = reader.permission(&command(opcode, 0), effects, DataLength::Bytes(0));
            prop_assert_eq!(found, Permission::NeedsCapSysAdmin);
        }
    }

    #[test]
    fn submit_io_lengths_never_wrap(lbads in 0..20u8, ms: u16, extended: bool, nblocks: u16) {
        let bytes = (u64::from(nblocks) + 1) * ((1 << lbads) + u64::from(ms));
        match lengths(&formatted(lbads, ms, extended), nblocks, 0, 4) {
            Ok((data, metadata)) => prop_assert_eq!(u64::from(data) + u64::from(metadata), bytes),
            Err(_) => prop_assert!(bytes >= 1 << 32 || !(9..=16).contains(&lbads)),
        }
    }
}
