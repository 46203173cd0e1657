// SPDX-License-Identifier: GPL-2.0

//! Tests of zoned namespaces: their limits, commands and reports.

use nvme_proto::{
    block::LbaRange,
    command::Command,
    identify::*,
    limits::*,
    passthrough::EffectsLog,
    zone::*, //
};
use proptest::prelude::*;

use crate::{
    commands::{
        check,
        nsid, //
    },
    drive::{
        data,
        random_page,
        Drive,
        HOST, //
    },
};

/// Returns a drive whose zones have 8192 blocks, unless `fields` override that.
fn zoned(fields: &[(usize, &[u8])], zasl: u8, can_append: bool) -> Drive {
    let effects = EffectsLog::new(Some(&data(&[(1024 + 4 * 0x7d, &[can_append.into()])])));
    let controller = ZonedController::parse(&data(&[(0, &[zasl])]), effects);
    let namespace = data(&[&[(4, &[0xff; 8][..]), (2816, &[0, 0x20])], fields].concat());
    let mut drive = Drive::qemu();
    drive.extra.descriptors = Some(IdDescriptors::parse(&data(&[(0, &[4, 1, 0, 0, 2])])));
    drive.extra.zones = Some(ZonedNamespace::parse(&namespace, &data(&[]), &controller));
    drive
}

#[test]
fn limits() {
    let found = |mar: u32, mor: u32, zasl| {
        let limits = zoned(
            &[(4, &mar.to_le_bytes()), (8, &mor.to_le_bytes())],
            zasl,
            true,
        )
        .limits();
        let zones = limits.zones.unwrap();
        (
            limits.chunk_sectors,
            zones.max_active,
            zones.max_open,
            zones.max_append_sectors,
        )
    };
    assert_eq!(found(5, 3, 2), (8192, 6, 4, 32));
    assert_eq!(found(u32::MAX, u32::MAX, 0), (8192, 0, 0, 1024));
    assert_eq!(found(3, 5, 0), (8192, 4, 4, 1024));
    assert_eq!(found(1 << 31, 1 << 20, 0), (8192, 65536, 65536, 1024));
}

#[test]
fn zones_that_linux_cannot_use() {
    let reason = |fields| zoned(fields, 0, true).limits_on(&HOST).unwrap_err();
    assert_eq!(reason(&[(0, &[2])]), Unsupported::ZoneCharacteristics(2));
    assert_eq!(reason(&[(2817, &[0])]), Unsupported::ZoneSize(0));
    assert_eq!(reason(&[(2817, &[3])]), Unsupported::ZoneSize(0x300));
    assert_eq!(
        reason(&[(2817, &[0, 0, 0, 1])]),
        Unsupported::ZoneSize(1 << 32)
    );
    let host = HostLimits {
        has_zones: false,
        ..HOST
    };
    assert_eq!(
        zoned(&[], 0, true).limits_on(&host),
        Err(Unsupported::Zoned)
    );
}

#[test]
fn there_can_be_too_many_zones() {
    let with_zones = |count: u64| {
        let blocks = (count * 8192).to_le_bytes();
        let drive = zoned(&[], 0, true).with_namespace(&[(0, &blocks)]);
        drive.limits_on(&HOST).err()
    };
    assert_eq!(with_zones(1 << 22), None);
    assert_eq!(
        with_zones((1 << 22) + 1),
        Some(Unsupported::ZoneCount((1 << 22) + 1))
    );
}

#[test]
fn without_append_it_is_read_only() {
    let read_only = |can_append| {
        zoned(&[], 0, can_append)
            .namespace()
            .unwrap()
            .attributes
            .read_only
    };
    assert_eq!([true, false].map(read_only), [false, true]);
}

#[test]
fn commands() {
    const LBA: u64 = 0x1_0000_2000;

    let at = |opcode, cdw12, cdw13| {
        [
            (0, opcode),
            (1, 7),
            (10, 0x2000),
            (11, 1),
            (12, cdw12),
            (13, cdw13),
        ]
    };
    let mut append = Command::write(nsid(), LbaRange::new(LBA, 8).unwrap());
    append.make_append();
    check(append, &at(0x7d, 7, 0));
    check(
        Command::report_zones(nsid(), LBA, 128),
        &at(0x7a, 31, 0x1_0000),
    );
    for (action, cdw13) in [
        (ZoneAction::Close, 1),
        (ZoneAction::Finish, 2),
        (ZoneAction::Open, 3),
        (ZoneAction::Reset, 4),
        (ZoneAction::ResetAll, 0x104),
    ] {
        check(
            Command::manage_zone(nsid(), LBA, action),
            &at(0x79, 0, cdw13),
        );
    }
    let identify = |nsid, cns| [(0, 6), (1, nsid), (10, cns), (11, 0x0200_0000)];
    check(
        Command::identify(Identify::ZonedNamespace(nsid())),
        &identify(7, 5),
    );
    check(
        Command::identify(Identify::ZonedController),
        &identify(0, 6),
    );
    assert_eq!(
        [1, 63, 64, u32::MAX].map(|zones| report_bytes(zones, 4096)),
        [128, 4096, 4096, 4096]
    );
}

#[test]
fn an_invalid_zone_descriptor_is_refused() {
    // Zone 1 has 100 blocks and is closed. Its capacity is 80 blocks, and 30 have been written.
    let sound = [
        (0, &[1][..]),
        (64, &[2, 0x40]),
        (72, &[80]),
        (80, &[100]),
        (88, &[130]),
    ];
    let parse = |at, byte| {
        let report = data(&[&sound[..], &[(at, &[byte])]].concat());
        let zones = parse_report(&report, 100, 100)
            .map(|parsed| parsed.map(|zone| (zone.state, zone.capacity, zone.written)));
        Vec::from_iter(zones)
    };
    assert_eq!(parse(0, 1), [Some((ZoneState::Closed, 80, 30))]);
    assert_eq!(parse(65, 0xe0), [Some((ZoneState::Full, 80, 100))]);
    assert_eq!(parse(0, 0), []);
    for (at, byte) in [(64, 1), (65, 0x50), (72, 101), (80, 0), (88, 99), (88, 201)] {
        assert_eq!(parse(at, byte), [None], "byte {at}");
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn a_report_has_no_more_zones_than_fit(
        report in random_page(), len in 0..=4096usize, start: u64, size: u64,
    ) {
        let zones = parse_report(&report[..len], start, size);
        prop_assert!(zones.count() <= (len / 64).saturating_sub(1));
    }
}
