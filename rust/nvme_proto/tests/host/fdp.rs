// SPDX-License-Identifier: GPL-2.0

//! Tests of Flexible Data Placement.

use nvme_proto::{
    block::LbaRange,
    command::Command,
    fdp::*, //
};
use proptest::prelude::*;

use crate::{
    commands::{
        check,
        nsid, //
    },
    drive::{
        data,
        random_page, //
    },
};

#[test]
fn commands() {
    check(Command::get_fdp(3), &[(0, 0x0a), (10, 0x1d), (11, 3)]);
    check(
        Command::get_ruh_status(nsid(), 80),
        &[(0, 0x12), (1, 7), (10, 1), (11, 19)],
    );
    let mut write = Command::write(nsid(), LbaRange::new(0, 8).unwrap());
    write.set_placement_id(0x1234);
    check(write, &[(0, 1), (1, 7), (12, 0x20_0007), (13, 0x1234_0000)]);
}

#[test]
fn a_search_skips_descriptors_up_to_the_active_one() {
    let read = |offset| [(0, 0x02), (10, 0xf_0020), (11, 0x3_0000), (12, offset)];
    let entry = |size: u8, groups: u8| data(&[(0, &[size]), (4, &[groups]), (19, &[1])]);
    assert_eq!(ConfigSearch::new(3, 0x100), None);

    let first = ConfigSearch::new(3, 0x101).unwrap();
    check(Command::get_log(first.log()), &read(16));
    let SearchStep::Next(second) = first.step(&entry(96, 9)) else {
        panic!("the second descriptor is the active one");
    };
    check(Command::get_log(second.log()), &read(112));
    assert_eq!(
        second.step(&entry(64, 1)),
        SearchStep::ReclaimUnitSize(1 << 24)
    );
    for (size, groups) in [(64, 2), (0, 1), (66, 1)] {
        assert_eq!(second.step(&entry(size, groups)), SearchStep::Unusable);
    }
}

#[test]
fn identifiers_end_with_the_count_or_the_data() {
    let list = data(&[
        (14, &[3]),
        (16, &[5]),
        (48, &[0, 1]),
        (80, &[9]),
        (112, &[1]),
    ]);
    assert_eq!(Vec::from_iter(placement_ids(&list)), [5, 256, 9]);
    assert_eq!(Vec::from_iter(placement_ids(&list[..111])), [5, 256]);
    assert_eq!([4096, 1 << 20].map(ruh_status_bytes), [4096, 16 + 255 * 32]);
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn any_log_ends_a_search(entry in random_page(), result in any::<u32>()) {
        let next = |search: &ConfigSearch| match search.step(&entry) {
            SearchStep::Next(next) => Some(next),
            _ => None,
        };
        let steps = std::iter::successors(ConfigSearch::new(1, result), next);
        prop_assert!(steps.take(257).count() <= 256);
    }
}
