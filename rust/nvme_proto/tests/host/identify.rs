// SPDX-License-Identifier: GPL-2.0

//! Checks that Identify data is parsed correctly, and that no data can make a scan endless.

use std::collections::BTreeSet;

use nvme_proto::{
    block::Nsid,
    identify::*,
    status::RetryDelays, //
};
use proptest::{
    collection::{
        btree_set,
        vec, //
    },
    prelude::*, //
};

use crate::drive::{
    data,
    Drive, //
};

/// Reads an Active Namespace ID list whose pages come from `page`. Returns the NSIDs and the number
/// of pages read.
fn walk(mut page: impl FnMut(u32) -> Vec<u32>) -> (Vec<u32>, usize) {
    let (mut list, mut found, mut pages) = (ActiveList::default(), Vec::new(), 0);
    while let Some(Identify::ActiveList { after }) = list.request() {
        pages += 1;
        assert!(pages <= 64, "the walk does not end");
        let entries = page(after.map_or(0, Nsid::get));
        let bytes: Vec<_> = entries.iter().flat_map(|id| id.to_le_bytes()).collect();
        found.extend(list.parse(&data(&[(0, &bytes)])).map(Nsid::get));
    }
    (found, pages)
}

/// Encodes and parses a descriptor list from `(NIDT, NID)` pairs.
fn descriptors(list: &[(u8, &[u8])]) -> Option<IdDescriptors> {
    let encode = |&(kind, id): &(u8, &[u8])| [&[kind, id.len() as u8, 0, 0], id].concat();
    let bytes: Vec<_> = list.iter().flat_map(encode).take(4096).collect();
    Some(IdDescriptors::parse(&data(&[(0, &bytes)])))
}

fn with_descriptors(mut drive: Drive, list: &[(u8, &[u8])]) -> NamespaceInfo {
    drive.extra.descriptors = descriptors(list);
    drive.namespace().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, ..crate::config() })]

    #[test]
    fn a_valid_active_list_is_read_completely(active in btree_set(1..u32::MAX, 0..2200)) {
        let (found, pages) = walk(|after| active.range(after + 1..).take(1024).copied().collect());
        prop_assert_eq!(pages, active.len() / 1024 + 1);
        prop_assert_eq!(found, Vec::from_iter(active));
    }

    #[test]
    fn an_unsorted_page_that_repeats_yields_each_nsid_once(
        page in vec(prop_oneof![9 => 1..600u32, 1 => Just(u32::MAX)], 1024),
    ) {
        let valid = BTreeSet::from_iter(page.iter().copied().filter(|&id| id != u32::MAX));
        prop_assert_eq!(walk(|_| page.clone()), (Vec::from_iter(valid), 2));
    }
}

#[test]
fn scans_are_bounded() {
    assert_eq!(walk(|after| vec![after + 1; 1024]).1, 64);
    assert_eq!(walk(|_| vec![u32::MAX; 1024]), (vec![], 1));
    assert_eq!(walk(|_| vec![3, 0, 7]), (vec![3], 1));

    let nsids = |nn: u32| {
        let drive = Drive::qemu().with_controller(&[(516, &nn.to_le_bytes())]);
        Vec::from_iter(drive.controller().possible_nsids().map(Nsid::get))
    };
    assert_eq!(nsids(3), [1, 2, 3]);
    assert_eq!(nsids(u32::MAX).len(), 4096);
}

#[test]
fn controller_fields() {
    let info = Drive::qemu().controller();
    assert_eq!((info.vendor_id, info.subsystem_vendor_id), (0x1b36, 0x1af4));
    assert_eq!(
        format!(
            "{}|{}|{}|{}",
            info.model, info.serial, info.firmware, info.version
        ),
        "QEMU NVMe Ctrl|lab0|11.1.4|1.4.0"
    );
    assert_eq!(info.firmware.padded(), b"11.1.4  ");
    assert_eq!(
        (info.controller_type, info.abort_limit),
        (ControllerType::Io, 4)
    );
    assert!(info.has_sgls && info.has_shadow_doorbells && !info.is_multi_controller);

    let info = Drive::qemu()
        .with_controller(&[
            (64, b"a\n\0\\\xff \0 "),
            (76, &[2, 0, 0x34, 0x12]),
            (111, &[3]),
            (128, &[1, 0, 2, 0, 0, 3]),
            (256, &[0xff, 0xfe, 0xff]),
            (536, &[0xfc]),
        ])
        .controller();
    assert_eq!(info.firmware.to_string(), r"a\x0a\x00\x5c\xff");
    assert_eq!(info.controller_id, 0x1234);
    assert_eq!(info.retry_delays, RetryDelays([1, 2, 0x300]));
    assert_eq!(
        (info.controller_type, info.abort_limit),
        (ControllerType::Admin, 256)
    );
    assert!(!info.has_sgls && !info.has_shadow_doorbells && info.is_multi_controller);
    assert!(!info.supports(Identify::NvmController));
}

#[test]
fn shutdown_waits_for_the_drive_within_bounds() {
    for (rtd3e, min_secs, ms) in [
        (0, 5, 5000),
        (8_900_000, 5, 8000),
        (u32::MAX, 5, 60_000),
        (u32::MAX, 90, 90_000),
        (0, u32::MAX, u32::MAX),
    ] {
        let drive = Drive::qemu().with_controller(&[(88, &rtd3e.to_le_bytes())]);
        assert_eq!(drive.controller().shutdown_timeout_ms(min_secs), ms);
    }
}

#[test]
fn old_controllers_are_asked_only_what_they_understand() {
    let nsid = Nsid::new(1).unwrap();
    let all = [
        (0, Identify::Namespace(nsid)),
        (1, Identify::Controller),
        (2, Identify::ActiveList { after: None }),
        (3, Identify::Descriptors(nsid)),
        (5, Identify::NvmNamespace(nsid)),
        (6, Identify::NvmController),
        (8, Identify::IndependentNamespace(nsid)),
    ];
    for (version, cap_high, expected) in [
        (0x1_0000, 0, &[0, 1][..]),
        (0x1_0100, 0, &[0, 1, 2]),
        (0x1_0201, 0, &[0, 1, 2, 5, 6]),
        (0x1_0200, 1 << 11, &[0, 1, 2, 3, 5, 6]),
        (0x1_0300, 0, &[0, 1, 2, 3, 5, 6]),
        (0x1_0400, 1 << 28, &[0, 1, 2, 3, 5, 6, 8]),
        (0x2_0000, 0, &[0, 1, 2, 3, 5, 6, 8]),
    ] {
        let mut drive = Drive::qemu();
        (drive.version, drive.cap_high) = (version, cap_high);
        let info = drive.controller();
        let asked = all.iter().filter(|(_, what)| info.supports(*what));
        assert_eq!(Vec::from_iter(asked.map(|(cns, _)| *cns)), expected);
    }
}

#[test]
fn descriptors_come_before_identify_namespace() {
    let drive = |version| {
        let mut drive = Drive::qemu().with_namespace(&[(104, &[0xa; 16]), (120, &[0xb; 8])]);
        drive.version = version;
        drive
    };
    let ids = |version, list: &[(u8, &[u8])]| {
        let ids = with_descriptors(drive(version), list).ids;
        (ids.eui64[7], ids.nguid[15], ids.uuid[15])
    };
    let all = [(9, &[9; 5][..]), (1, &[1; 8]), (2, &[2; 16]), (3, &[3; 16])];
    assert_eq!(ids(0x1_0400, &all), (1, 2, 3));
    assert_eq!(ids(0x1_0200, &[]), (0xb, 0xa, 0));
    assert_eq!(ids(0x1_0100, &[]), (0xb, 0, 0));
    assert_eq!(ids(0x1_0000, &[]), (0, 0, 0));
}

#[test]
fn a_bad_descriptor_ends_the_list() {
    let (eui64, uuid) = ((1, &[1; 8][..]), (3, &[3; 16][..]));
    assert_ne!(descriptors(&[eui64, uuid]), descriptors(&[eui64]));
    for bad in [(2, &[2; 15][..]), (2, &[2; 255]), (4, &[0; 2]), (9, &[])] {
        assert_eq!(descriptors(&[eui64, bad, uuid]), descriptors(&[eui64]));
    }

    // The UUID ends exactly at the end of the data in the first case, and one byte later in the
    // second.
    for (filler, expected) in [(232, descriptors(&[uuid])), (233, descriptors(&[]))] {
        let mut list = vec![(9, &[9; 252][..]); 15];
        list.extend([(9, &[9; 255][..filler]), uuid]);
        assert_eq!(descriptors(&list), expected);
    }
}

#[test]
fn formats() {
    let format = |fields: &[(usize, &[u8])]| {
        let format = Drive::qemu()
            .with_namespace(fields)
            .namespace()
            .unwrap()
            .format;
        format.map(|format| (format.block_size.bytes(), format.sectors))
    };
    assert_eq!(format(&[]), Ok((512, 1 << 21)));
    assert_eq!(format(&[(26, &[4])]), Ok((4096, 1 << 24)));
    assert_eq!(
        format(&[(25, &[63, 0x6f]), (382, &[16])]),
        Ok((65536, 1 << 28))
    );
    assert_eq!(
        format(&[(26, &[8]), (82, &[1]), (162, &[9])]),
        Ok((512, 1 << 21))
    );
    assert_eq!(format(&[(26, &[8])]), Err(Unsupported::FormatIndex(8)));
    assert_eq!(format(&[(26, &[1])]), Ok((512, 1 << 21)));
    assert_eq!(format(&[(130, &[8])]), Err(Unsupported::BlockSize(8)));
    assert_eq!(format(&[(130, &[17])]), Err(Unsupported::BlockSize(17)));
    assert_eq!(format(&[(6, &[0x40])]), Err(Unsupported::Capacity));
    assert_eq!(format(&[(7, &[0x80])]), Err(Unsupported::Capacity));
}

#[test]
fn a_command_set_that_is_not_understood_gets_no_block_io() {
    let refusal = |list: &[(u8, &[u8])]| with_descriptors(Drive::qemu(), list).format.err();
    assert_eq!(refusal(&[(4, &[0])]), None);
    assert_eq!(refusal(&[(4, &[1])]), Some(Unsupported::CommandSet(1)));
    assert_eq!(refusal(&[(4, &[2])]), Some(Unsupported::Zoned));
    assert_eq!(refusal(&[]), Some(Unsupported::UnknownCommandSet));

    let mut nvm_only = Drive::qemu();
    nvm_only.cap_high = 0x20;
    assert!(with_descriptors(nvm_only, &[]).format.is_ok());
}

#[test]
fn attributes() {
    let flags = |drive: &Drive| {
        let found = drive.namespace()?.attributes;
        Ok((found.shared, found.read_only, found.rotational))
    };
    let mut drive = Drive::qemu().with_namespace(&[(30, &[1])]);
    assert_eq!(flags(&drive), Ok((true, false, false)));
    assert_eq!(
        flags(&Drive::qemu().with_namespace(&[(99, &[1])])),
        Ok((false, true, false))
    );

    let independent = data(&[(0, &[0x10]), (8, &[1]), (14, &[1])]);
    drive.extra.attributes = Some(NamespaceAttributes::parse(&independent));
    assert_eq!(flags(&drive), Ok((false, true, true)));

    drive.extra.attributes = Some(NamespaceAttributes::parse(&data(&[])));
    assert_eq!(flags(&drive), Err(Unavailable::NotReady));
    // NCAP is looked at only once the namespace is ready.
    let mut drive = drive.with_namespace(&[(8, &[0; 8])]);
    assert_eq!(flags(&drive), Err(Unavailable::NotReady));
    drive.extra.attributes = Some(NamespaceAttributes::parse(&independent));
    assert_eq!(flags(&drive), Err(Unavailable::Inactive));
}

#[test]
fn only_ncap_tells_whether_a_namespace_is_inactive() {
    assert!(NamespaceInfo::is_inactive(&data(&[])));
    for offset in 0..4096 {
        let absent = NamespaceInfo::is_inactive(&data(&[(offset, &[1])]));
        assert_eq!(absent, !(8..16).contains(&offset), "byte {offset}");
    }
}
