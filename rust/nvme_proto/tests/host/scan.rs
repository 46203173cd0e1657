// SPDX-License-Identifier: GPL-2.0

//! Tests of how a rescan recognises a namespace, and of when a scan is repeated.

use nvme_proto::{
    identify::*,
    quirks::Quirks,
    scan::*,
    status::Status, //
};
use proptest::{
    collection::vec,
    prelude::*, //
};

use crate::drive::{
    data,
    Drive, //
};

fn serial(text: &[u8], before: usize, padding: u8) -> AsciiString<20> {
    let mut field = [padding; 20];
    field[before..][..text.len()].copy_from_slice(text);
    let drive = Drive::qemu().with_controller(&[(4, &field)]);
    drive.controller().serial
}

/// Makes identifiers that repeat the given bytes. Zero omits an identifier.
fn ids([eui64, nguid, uuid]: [u8; 3]) -> NamespaceIds {
    NamespaceIds {
        eui64: [eui64; 8],
        nguid: [nguid; 16],
        uuid: [uuid; 16],
        csi: 0,
    }
}

fn of_command_set(csi: u8) -> Drive {
    let mut drive = Drive::qemu();
    drive.extra.descriptors = Some(IdDescriptors::parse(&data(&[(0, &[4, 1, 0, 0, csi])])));
    drive
}

#[test]
fn only_a_namespace_with_blocks_needs_a_capacity() {
    let format = |csi| {
        let drive = of_command_set(csi).with_namespace(&[(0, &[0; 4096])]);
        drive.namespace().map(|found| found.format)
    };
    assert_eq!(format(0), Err(Unavailable::Inactive));
    assert_eq!(format(1), Ok(Err(Unsupported::CommandSet(1))));
    assert_eq!(format(2), Err(Unavailable::Inactive));
}

#[test]
fn a_failed_zoned_identify_keeps_the_lba_format() {
    let (mut drive, status) = (of_command_set(2), Status::from_raw(0x4002));
    drive.extra.zones_error = Some(status);
    let found = drive.namespace().unwrap();
    assert_eq!(found.format, Err(Unsupported::ZonedIdentifyFailed(status)));
    assert_eq!(found.lba_format.block_shift, 9);
}

#[test]
fn a_failed_independent_identify_changes_no_identity() {
    let found = |version, eui64: u8, is_answered: bool| {
        let mut drive = Drive::qemu().with_namespace(&[(120, &[eui64])]);
        drive.version = version;
        drive.extra.attributes =
            is_answered.then(|| NamespaceAttributes::parse(&data(&[(14, &[1])])));
        drive.namespace().unwrap()
    };
    let is_same =
        |old: NamespaceInfo, new: NamespaceInfo| new.matches_ids(&old.ids, Quirks::default());
    let (old, recent) = (0x1_0400, 0x2_0000);
    assert!(is_same(found(recent, 1, true), found(recent, 1, false)));
    assert!(is_same(found(recent, 1, false), found(recent, 1, true)));
    assert!(!is_same(found(recent, 1, false), found(recent, 2, true)));
    assert!(!is_same(found(old, 0, false), found(old, 1, false)));
}

#[test]
fn transient_and_not_ready_statuses() {
    let kind = |raw| {
        let status = Status::from_raw(raw);
        (status.is_transient(), status.means_not_ready())
    };
    for code in [0x1d, 0x24, 0x82, 0x84] {
        assert_eq!(kind(code), (true, true));
        assert_eq!(kind(code | 0x4000), (false, false));
    }
    assert_eq!(kind(0x06), (true, false));
    for raw in [0x00, 0x01, 0x02, 0x0b, 0x12c, 0x4006] {
        assert_eq!(kind(raw), (false, false));
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn serial_numbers_differ_by_their_text_alone(
        texts in ["[AB]( ?[AB]){0,2}", "[AB]( ?[AB]){0,2}"],
        before in [0..10usize, 0..10usize],
        padding in [prop_oneof![Just(0), Just(b' ')], prop_oneof![Just(0), Just(b' ')]],
    ) {
        let [a, b] = [0, 1].map(|n| serial(texts[n].as_bytes(), before[n], padding[n]));
        prop_assert_eq!(a.is_same_as(&b), texts[0] == texts[1]);
    }

    #[test]
    fn identifiers_match_if_one_is_shared_and_none_differs(
        a in [0..3u8, 0..3, 0..3],
        b in [0..3u8, 0..3, 0..3],
    ) {
        let both: Vec<_> = a.iter().zip(&b).filter(|(&a, &b)| a != 0 && b != 0).collect();
        let expected = match both.len() {
            0 => a == b,
            _ => both.iter().all(|(a, b)| a == b),
        };
        prop_assert_eq!(ids(a).is_same_as(&ids(b)), expected);
        let zoned = NamespaceIds { csi: 2, ..ids(b) };
        prop_assert!(!ids(a).is_same_as(&zoned));
    }

    #[test]
    fn failures_are_retried_a_few_times_and_waiting_never_ends(
        results in vec(any::<(bool, bool)>(), 0..100),
    ) {
        let (mut backoff, mut retries) = (Backoff::default(), 0);
        for (has_failed, has_unready_namespace) in results {
            match backoff.next(ScanResult { has_failed, has_unready_namespace }) {
                Some((ScanScope::All, ms)) => {
                    prop_assert!(has_failed);
                    prop_assert_eq!(Some(&ms), [4000, 8000, 16_000, 32_000].get(retries));
                    retries += 1;
                }
                next => {
                    prop_assert!(!has_failed || retries == 4);
                    prop_assert_eq!(next.is_some(), has_unready_namespace);
                    prop_assert!(next.is_none_or(|(_, ms)| (1000..=16_000).contains(&ms)));
                }
            }
        }
    }
}
