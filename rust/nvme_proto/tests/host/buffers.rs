// SPDX-License-Identifier: GPL-2.0

//! Tests of the Host Memory Buffer and the Controller Memory Buffer.

use nvme_proto::{
    command::Command,
    host_memory::*,
    regs::{
        Cmb,
        CmbRegion, //
    }, //
};
use proptest::prelude::*;

use crate::{
    commands::check,
    drive::Drive, //
};

fn requirements([hmpre, hmmin, hmminds]: [u32; 3], hmmaxd: u16) -> Option<HmbRequirements> {
    let drive = Drive::qemu().with_controller(&[
        (272, &hmpre.to_le_bytes()),
        (276, &hmmin.to_le_bytes()),
        (332, &hmminds.to_le_bytes()),
        (336, &hmmaxd.to_le_bytes()),
    ]);
    drive.controller().host_memory
}

/// Returns the chunk sizes from an allocator that fails above `largest` pages, or `None` if they
/// add up to less than the controller's minimum.
fn chunks(requirements: HmbRequirements, limit: u32, largest: u32) -> Option<Vec<u32>> {
    let mut chunks = Vec::new();
    let total = requirements.allocate_chunks(limit, |pages| {
        let fits = pages <= largest;
        if fits {
            chunks.push(pages);
        }
        fits
    })?;
    assert_eq!(total, chunks.iter().sum());
    Some(chunks)
}

#[test]
fn hmb_chunks_are_as_large_as_the_allocator_allows() {
    let allocate_chunks =
        |sizes, most, limit, largest| chunks(requirements(sizes, most).unwrap(), limit, largest);
    assert_eq!(requirements([0, 8, 0], 0), None);
    assert_eq!(allocate_chunks([100, 0, 0], 0, 999, 999), Some(vec![100]));
    assert_eq!(allocate_chunks([100, 0, 0], 0, 40, 999), Some(vec![40]));
    assert_eq!(
        allocate_chunks([100, 0, 0], 0, 999, 63),
        Some(vec![32, 32, 32, 4])
    );
    assert_eq!(
        allocate_chunks([100, 0, 8], 0, 999, 63),
        Some(vec![32, 32, 32, 8])
    );
    assert_eq!(
        allocate_chunks([100, 0, 8], 0, 100, 63),
        Some(vec![32, 32, 32])
    );
    assert_eq!(
        allocate_chunks([100, 64, 0], 2, 999, 63),
        Some(vec![32, 32])
    );
    assert_eq!(allocate_chunks([100, 65, 0], 2, 999, 63), None);
    assert_eq!(allocate_chunks([100, 41, 0], 0, 40, 999), None);
    assert_eq!(allocate_chunks([100, 0, 0], 0, 0, 999), None);
    assert_eq!(allocate_chunks([100, 0, 0], 0, 999, 0), None);
}

#[test]
fn host_memory_commands() {
    let enable = |memory_return| {
        Command::enable_hmb(HmbConfig {
            pages: 77,
            descriptor_list: 0x12_3456_7000,
            chunks: 3,
            memory_return,
        })
    };
    let dwords = |flags| {
        [
            (0, 9),
            (10, 0x0d),
            (11, flags),
            (12, 77),
            (13, 0x3456_7000),
            (14, 0x12),
            (15, 3),
        ]
    };
    check(enable(false), &dwords(1));
    check(enable(true), &dwords(3));
    check(Command::disable_hmb(), &[(0, 9), (10, 0x0d)]);
}

/// Returns the usable part of a buffer whose BAR has 4 MiB, if 8 KiB of BAR 0 are registers.
fn cmb(location: u32, size: u32) -> Option<CmbRegion> {
    Cmb { location, size }.region(4 << 20, 0x2000)
}

#[test]
fn queues_take_whole_pages_of_the_cmb() {
    // A buffer of two 1 MiB units, which starts 1 MiB into BAR 2.
    let region = cmb(0x1002, 0x2201).unwrap();
    assert_eq!(region.bar, 2);
    let offsets = [0, 1, 2, 32, 33].map(|id| region.sq_offset(id, 0xffc0));
    assert_eq!(
        offsets,
        [
            None,
            Some(0x10_0000),
            Some(0x11_0000),
            Some(0x2f_0000),
            None
        ]
    );
    assert_eq!(
        cmb(0x1002, 0x221e).unwrap().sq_offset(1, 64),
        None,
        "the buffer supports everything but submission queues"
    );
}

#[test]
fn only_a_cmb_within_its_bar_and_clear_of_the_registers_is_used() {
    let place = |location, size| cmb(location, size).map(|it| (it.offset, it.size));
    assert_eq!(place(0x1002, 0x2701), None, "the size unit is reserved");
    assert_eq!(place(0x1002, 0x2101), None, "it has only 128 KiB");
    assert_eq!(place(0x0002, 0x0201), None, "it is empty");
    assert_eq!(place(0x4002, 0x2201), None, "it starts at the BAR's end");
    assert_eq!(place(0xffff_f002, 0xffff_f601), None, "it is far beyond");
    assert_eq!(place(0x0000, 0x20_0001), None, "it covers the registers");
    assert_eq!(place(0x1000, 0x20_0001), None, "it covers the doorbells");
    assert_eq!(place(0x2000, 0x20_0001), Some((0x2000, 2 << 20)));
    assert_eq!(place(0x2002, 0x9201), Some((2 << 20, 2 << 20)));
    assert_eq!(place(0x3002, 0x2201), Some((3 << 20, 1 << 20)));
}

#[test]
fn a_cmb_holds_data_only_if_it_does_in_both_directions() {
    let holds_data = |flags: u32| cmb(2, 0x2200 | flags).unwrap().holds_data;
    assert_eq!(
        [0x07, 0x0f, 0x17, 0x18].map(holds_data),
        [false, false, false, true]
    );
}

#[test]
fn a_cmb_that_has_moved_or_shrunk_does_not_contain_the_old_one() {
    let old = cmb(0x1002, 0x2201).unwrap();
    let contains_old = |location, size| cmb(location, size).unwrap().contains(old);
    assert!(contains_old(0x1002, 0x2218));
    assert!(contains_old(0x0002, 0x4201));
    assert!(!contains_old(0x0002, 0x2201));
    assert!(!contains_old(0x2002, 0x2201));
    assert!(!contains_old(0x1004, 0x2201));
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn an_hmb_keeps_to_every_limit(
        sizes in [
            prop_oneof![1..5000u32, Just(u32::MAX)],
            prop_oneof![0..5000u32, Just(u32::MAX)],
            prop_oneof![0..70u32, Just(u32::MAX)],
        ],
        most in 0..20u16,
        limit in prop_oneof![0..5000u32, Just(u32::MAX)],
        largest in 0..2000u32,
    ) {
        if let Some(chunks) = chunks(requirements(sizes, most).unwrap(), limit, largest) {
            let most = if most == 0 { MAX_CHUNKS } else { most };
            prop_assert!((1..=most.into()).contains(&chunks.len()));
            prop_assert!(chunks.iter().all(|&pages| pages >= sizes[2].max(1)));
            prop_assert!((sizes[1]..=limit).contains(&chunks.iter().sum()));
        }
    }
}
