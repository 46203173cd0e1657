// SPDX-License-Identifier: GPL-2.0

//! Tests of metadata and protection information.

use nvme_proto::{
    block::LbaRange,
    command::Command,
    data::*,
    identify::*,
    limits::*,
    protection::*, //
};
use proptest::prelude::*;

use crate::{
    commands::{
        check,
        nsid, //
    },
    drive::{
        data,
        Drive,
        HOST, //
    },
    prp_sgl_reader::Memory,
};

const EXTENDED: u8 = 0x10;
const FIRST: u8 = 0x08;
const CRC64: u16 = 2 << 7;

/// An integrity profile: the metadata size and, with protection, the guard type, the offset of the
/// protection information and the tag size.
type Profile = Option<(u16, Option<(GuardType, u16, u8)>)>;

fn profile(
    host: &HostLimits,
    ms: u16,
    flbas: u8,
    dps: u8,
    elbaf: u16,
) -> Result<Profile, Unsupported> {
    let mut drive = Drive::qemu()
        .with_controller(&[(97, &[0x80])])
        .with_namespace(&[(26, &[flbas]), (29, &[dps]), (128, &ms.to_le_bytes())]);
    drive.extra.nvm = Some(NvmNamespace::parse(&data(&[(12, &elbaf.to_le_bytes())])));
    Ok(drive.limits_on(host)?.integrity.map(|metadata| {
        let protection = metadata
            .protection
            .map(|pi| (pi.guard, metadata.protection_offset(), pi.tag_bytes()));
        (metadata.bytes, protection)
    }))
}

#[test]
fn separate_metadata_gets_a_profile() {
    let found = |ms, dps, elbaf| profile(&HOST, ms, 0, dps, elbaf).unwrap().unwrap();
    assert_eq!(found(8, 0, 0), (8, None));
    assert_eq!(found(8, 1, 0), (8, Some((GuardType::Crc16, 0, 2))));
    assert_eq!(found(64, 2, 0), (64, Some((GuardType::Crc16, 56, 2))));
    assert_eq!(
        found(64, FIRST | 3, 0),
        (64, Some((GuardType::Crc16, 0, 6)))
    );
    assert_eq!(found(64, 3, CRC64), (64, Some((GuardType::Crc64, 48, 8))));
    assert_eq!(found(8, 1, CRC64), (8, None), "the guard does not fit");
    assert_eq!(found(16, 1, CRC64 | 16), (16, None), "it has a storage tag");
    assert_eq!(found(8, 4, 0), (8, None), "the type is reserved");

    let host = HostLimits {
        has_protection_offsets: false,
        ..HOST
    };
    assert_eq!(profile(&host, 64, 0, 1, 0), Ok(Some((64, None))));
    assert_eq!(
        profile(&host, 64, 0, FIRST | 1, 0),
        profile(&HOST, 64, 0, FIRST | 1, 0)
    );
}

#[test]
fn without_a_profile_metadata_must_be_only_protection_information() {
    let bare = HostLimits {
        has_metadata: false,
        ..HOST
    };
    for (host, flbas) in [(&HOST, EXTENDED), (&bare, 0)] {
        assert_eq!(profile(host, 8, flbas, 1, 0), Ok(None));
        assert_eq!(profile(host, 16, flbas, 1, CRC64), Ok(None));
        assert_eq!(
            profile(host, 16, flbas, 1, 0),
            Err(Unsupported::Metadata(16))
        );
        assert_eq!(profile(host, 8, flbas, 0, 0), Err(Unsupported::Metadata(8)));
    }
    assert_eq!(
        profile(&HOST, 256, 0, 1, 0),
        Err(Unsupported::Metadata(256))
    );
}

#[test]
fn prinfo_and_tags() {
    let range = LbaRange::new(0x7_1234_5566_7788, 1).unwrap();
    let all = PrInfo {
        pract: false,
        guard: true,
        reference_tag: true,
        application_tag: Some(0xabcd),
    };
    let generated = PrInfo {
        pract: true,
        ..PrInfo::default()
    };
    let [write, mut append] = [Command::write(nsid(), range); 2];
    append.make_append();
    for (mut command, guard, has_reference_tag, prinfo, [cdw3, cdw12, cdw14, cdw15]) in [
        (
            write,
            GuardType::Crc16,
            true,
            all,
            [0, 0x1c00_0000, 0x5566_7788, 0xffff_abcd],
        ),
        (
            write,
            GuardType::Crc64,
            true,
            generated,
            [0x1234, 0x2000_0000, 0x5566_7788, 0],
        ),
        (
            write,
            GuardType::Crc64,
            false,
            all,
            [0, 0x1800_0000, 0, 0xffff_abcd],
        ),
        (write, GuardType::Crc16, true, PrInfo::default(), [0; 4]),
        (
            append,
            GuardType::Crc16,
            true,
            generated,
            [0, 0x2200_0000, 0x5566_7788, 0],
        ),
        (
            append,
            GuardType::Crc16,
            false,
            generated,
            [0, 0x2000_0000, 0, 0],
        ),
    ] {
        command.set_prinfo(
            Protection {
                guard,
                has_reference_tag,
            },
            prinfo,
        );
        let fixed = [
            (0, command.opcode().into()),
            (1, 7),
            (10, 0x5566_7788),
            (11, 0x7_1234),
        ];
        check(
            command,
            &[fixed, [(3, cdw3), (12, cdw12), (14, cdw14), (15, cdw15)]].concat(),
        );
    }
}

#[test]
fn an_sgl_for_metadata_needs_one_for_data() {
    let segment = Segment {
        address: 0x1000,
        len: 8,
    };
    let pointer =
        |wants_length| MetadataPointer::build(&[segment], wants_length, &mut Memory::default());
    let mut command = Command::default().with_data(prp::single(segment).unwrap());
    assert!(!command.set_metadata(pointer(true).unwrap()));
    assert!(command.set_metadata(pointer(false).unwrap()));
    check(command, &[(4, 0x1000), (6, 0x1000)]);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_controller_finds_all_of_the_metadata(
        pieces in prop::collection::vec((0..1u64 << 40, 1..4096u32), 1..=16),
        wants_length: bool,
    ) {
        let segment = |&(at, len): &(u64, u32)| Segment { address: at * 4, len };
        let segments = Vec::from_iter(pieces.iter().map(segment));
        let mut memory = Memory::default();
        match MetadataPointer::build(&segments, wants_length, &mut memory) {
            Err(error) => prop_assert_eq!((error, segments.len()), (BuildError::ListFull, 16)),
            Ok(pointer) => {
                let mut command = Command::default().with_data(sgl::single(segments[0]).unwrap());
                prop_assert!(command.set_metadata(pointer));
                prop_assert_eq!(memory.lists.is_empty(), segments.len() == 1 && !wants_length);
                prop_assert_eq!(memory.metadata(&command, segments[0].len), segments);
            }
        }
    }
}
