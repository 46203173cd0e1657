// SPDX-License-Identifier: GPL-2.0

//! Checks the exact names of subsystems and namespaces, and the rules for duplicate identifiers.

use nvme_proto::{
    block::Nsid,
    identify::*,
    quirks::Quirks,
    subsystem::*, //
};
use proptest::prelude::*;

use crate::drive::{
    data,
    Drive, //
};

const GENERATED_NQN: &[u8] = b"nqn.2014.08.org.nvmexpress:1b361af4lab0                \
                         QEMU NVMe Ctrl                          ";

fn controller(fields: &[(usize, &[u8])]) -> ControllerInfo {
    Drive::qemu().with_controller(fields).controller()
}

fn subsystem(fields: &[(usize, &[u8])]) -> SubsystemInfo {
    SubsystemInfo::new(&controller(fields), Quirks::default())
}

/// Makes identifiers whose bytes count up from the given values. Zero omits an identifier.
fn ids(uuid: u8, nguid: u8, eui64: u8) -> NamespaceIds {
    fn id<const N: usize>(first: u8) -> [u8; N] {
        std::array::from_fn(|n| if first == 0 { 0 } else { first + n as u8 })
    }
    NamespaceIds {
        uuid: id(uuid),
        nguid: id(nguid),
        eui64: id(eui64),
        csi: 0,
    }
}

fn identity(nsid: u32, ids: NamespaceIds, shared: bool) -> NamespaceIdentity {
    let nsid = Nsid::new(nsid).unwrap();
    NamespaceIdentity { nsid, ids, shared }
}

fn wwid(ids: NamespaceIds, subsystem: &SubsystemInfo) -> String {
    ids.wwid(subsystem, Nsid::new(0x1a).unwrap()).to_string()
}

#[test]
fn subsystem_names() {
    for (reported, nqn, lacks_nqn) in [
        (&b"nqn.x \n\xff\0y"[..], &b"nqn.x \n\xff"[..], false),
        (&[b'n'; 222], &[b'n'; 222], false),
        (&[b'n'; 223], GENERATED_NQN, true),
        (b"", GENERATED_NQN, true),
    ] {
        let found = subsystem(&[(768, reported)]);
        assert_eq!((found.nqn(), found.lacks_nqn), (nqn, lacks_nqn));
    }

    let ignored = SubsystemInfo::new(&controller(&[(768, b"nqn.x")]), Quirks::IGNORE_DEV_SUBNQN);
    assert_eq!((ignored.nqn(), ignored.lacks_nqn), (GENERATED_NQN, false));
    assert_eq!(subsystem(&[(8, &[0])]).nqn(), &GENERATED_NQN[..39]);

    for (version, lacks_nqn) in [(0x1_0200, false), (0x1_0201, true)] {
        let mut drive = Drive::qemu();
        drive.version = version;
        let found = SubsystemInfo::new(&drive.controller(), Quirks::default());
        assert_eq!(found.lacks_nqn, lacks_nqn);
    }
}

#[test]
fn strings_keep_their_padding_up_to_a_nul() {
    let found = controller(&[(4, b"a\n\xff \0b")]);
    assert_eq!(found.serial.until_nul(), b"a\n\xff ");
    assert_eq!(found.firmware.until_nul(), b"11.1.4  ");
}

#[test]
fn type_names() {
    for (value, names) in [
        (0, ("reserved", "none", "nvm")),
        (1, ("io", "ddc", "nvm")),
        (2, ("discovery", "cdc", "discovery")),
        (3, ("admin", "reserved", "nvm")),
        (4, ("reserved", "reserved", "nvm")),
    ] {
        let fields = [(111, &[value][..]), (1806, &[value])];
        let (found, subsystem) = (controller(&fields), subsystem(&fields));
        assert_eq!(
            (
                found.type_name(),
                found.discovery_type_name(),
                subsystem.type_name()
            ),
            names
        );
    }
}

#[test]
fn joining_a_subsystem() {
    let named = subsystem(&[(768, b"nqn.x")]);
    assert!(named.is_same_as(&subsystem(&[(768, b"nqn.x\0y"), (4, b"other")])));
    assert!(!named.is_same_as(&subsystem(&[(768, b"nqn.xy")])));
    let discovery = subsystem(&[(768, b"nqn.2014-08.org.nvmexpress.discovery")]);
    assert!(!discovery.is_same_as(&discovery));
    assert_eq!(discovery.type_name(), "discovery");

    let (lone, peer) = (controller(&[]), controller(&[(76, &[2, 0, 5])]));
    assert_eq!(SubsystemInfo::check_join(&lone, []), Ok(()));
    assert_eq!(
        SubsystemInfo::check_join(&lone, [1]),
        Err(JoinError::SingleController)
    );
    assert_eq!(SubsystemInfo::check_join(&peer, [0, 1]), Ok(()));
    assert_eq!(
        SubsystemInfo::check_join(&peer, [0, 5]),
        Err(JoinError::DuplicateId(5))
    );
}

#[test]
fn wwids() {
    let qemu = subsystem(&[]);
    let generated = "nvme.1b36-6c616230-51454d55204e564d65204374726c-0000001a";
    for (ids, expected) in [
        (
            ids(1, 0xa0, 0xf0),
            "uuid.01020304-0506-0708-090a-0b0c0d0e0f10",
        ),
        (ids(0, 0xa0, 0xf0), "eui.a0a1a2a3a4a5a6a7a8a9aaabacadaeaf"),
        (ids(0, 0, 1), "eui.0102030405060708"),
        (ids(0, 0, 0), generated),
        (ids(1, 2, 3).cleared(), generated),
    ] {
        assert_eq!(wwid(ids, &qemu), expected);
    }

    let odd = subsystem(&[(0, &[0xe, 0]), (4, b" \0\n\0"), (24, &[0; 14])]);
    assert_eq!(wwid(ids(0, 0, 0), &odd), "nvme.000e-20000a--0000001a");
}

#[test]
fn identifier_attributes() {
    let all = ids(1, 0xa0, 9);
    let nguid = "a0a1a2a3-a4a5-a6a7-a8a9-aaabacadaeaf";
    let uuid = |ids: NamespaceIds| ids.uuid_attribute().unwrap().to_string();
    assert_eq!(uuid(all), "01020304-0506-0708-090a-0b0c0d0e0f10");
    assert_eq!(uuid(ids(0, 0xa0, 0)), nguid);
    assert_eq!(all.nguid_attribute().unwrap().to_string(), nguid);
    assert_eq!(
        all.eui_attribute().unwrap().to_string(),
        "09 0a 0b 0c 0d 0e 0f 10"
    );
    assert!(ids(0, 0, 1).uuid_attribute().is_none());
    assert!(ids(1, 0, 1).nguid_attribute().is_none());
    assert!(ids(1, 1, 0).eui_attribute().is_none());

    assert_eq!(all.unique_id(), Some(&all.nguid[..]));
    assert_eq!(ids(1, 0, 9).unique_id(), Some(&all.eui64[..]));
    assert_eq!(ids(1, 0, 0).unique_id(), None);
    assert_eq!(NamespaceIds { csi: 2, ..all }.cleared().csi, 2);
}

#[test]
fn eui64_of_identify_namespace_is_unused_with_the_independent_structure() {
    let mut drive = Drive::qemu().with_namespace(&[(120, &[7; 8])]);
    assert_eq!(drive.namespace().unwrap().ids.eui64, [7; 8]);
    drive.extra.attributes = Some(NamespaceAttributes::parse(&data(&[(14, &[1])])));
    assert_eq!(drive.namespace().unwrap().ids.eui64, [0; 8]);
}

#[test]
fn duplicates_in_other_subsystems() {
    use DuplicateAction::*;

    let others = [ids(0, 0, 0), ids(1, 2, 3)];
    for (ids, shared, cmic, expected) in [
        (ids(0, 0, 0), true, 2, KeepIds),
        (ids(2, 1, 4), true, 2, KeepIds),
        (ids(1, 9, 9), false, 2, ClearIds),
        (ids(9, 2, 9), true, 0, ClearIds),
        (ids(9, 9, 3), true, 2, IgnoreNamespace),
    ] {
        let subsystem = subsystem(&[(76, &[cmic])]);
        assert_eq!(
            identity(1, ids, shared).check_other_subsystems(&subsystem, others),
            expected
        );
    }
}

#[test]
fn duplicates_in_one_subsystem() {
    use IdConflict::*;

    let (none, a, b) = (ids(0, 0, 0), ids(1, 0, 0), ids(2, 0, 0));
    let siblings = [
        (identity(1, a, true), "shared"),
        (identity(2, none, false), "private"),
    ];
    for (new, expected) in [
        (identity(3, none, false), Ok(None)),
        (identity(3, a, true), Err(IdsTaken)),
        (identity(1, a, true), Ok(Some("shared"))),
        (identity(1, b, true), Err(IdsDiffer)),
        (identity(1, a, false), Err(NotShared)),
        (identity(2, b, false), Ok(None)),
    ] {
        assert_eq!(
            new.find_in_subsystem(&controller(&[(256, &[0])]), siblings),
            expected
        );
    }
    // OACS, CMIC and CTRATT can each make a private NSID unique.
    for field in [(256, &[8][..]), (76, &[8]), (96, &[4])] {
        let controller = controller(&[(256, &[0]), field]);
        assert_eq!(
            identity(2, b, false).find_in_subsystem(&controller, siblings),
            Err(NotShared)
        );
    }
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn any_drive_has_usable_names(drive in Drive::arbitrary()) {
        let subsystem = SubsystemInfo::new(&drive.controller(), Quirks::default());
        prop_assert!((1..223).contains(&subsystem.nqn().len()));
        prop_assert!(!subsystem.nqn().contains(&0));

        let found = drive.namespace().map(|namespace| namespace.ids).unwrap_or_default();
        for name in [wwid(found, &subsystem), wwid(found.cleared(), &subsystem)] {
            prop_assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)));
        }
    }
}
