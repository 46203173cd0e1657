// SPDX-License-Identifier: GPL-2.0

//! Tests of the Host Memory Buffer and the Controller Memory Buffer.

use nvme_proto::{
    command::Command,
    host_memory::*,
    regs::Cmb, //
};
use proptest::prelude::*;

use crate::{
    commands::check,
    drive::Drive, //
};

fn needs([hmpre, hmmin, hmminds]: [u32; 3], hmmaxd: u16) -> Option<Needs> {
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
fn pieces(needs: Needs, limit: u32, largest: u32) -> Option<Vec<u32>> {
    let mut pieces = Vec::new();
    let total = needs.gather(limit, |pages| {
        let fits = pages <= largest;
        if fits {
            pieces.push(pages);
        }
        fits
    })?;
    assert_eq!(total, pieces.iter().sum());
    Some(pieces)
}

#[test]
fn hmb_chunks_are_as_large_as_the_allocator_allows() {
    let gather = |sizes, most, limit, largest| pieces(needs(sizes, most).unwrap(), limit, largest);
    assert_eq!(needs([0, 8, 0], 0), None);
    assert_eq!(gather([100, 0, 0], 0, 999, 999), Some(vec![100]));
    assert_eq!(gather([100, 0, 0], 0, 40, 999), Some(vec![40]));
    assert_eq!(gather([100, 0, 0], 0, 999, 63), Some(vec![32, 32, 32, 4]));
    assert_eq!(gather([100, 0, 8], 0, 999, 63), Some(vec![32, 32, 32, 8]));
    assert_eq!(gather([100, 0, 8], 0, 100, 63), Some(vec![32, 32, 32]));
    assert_eq!(gather([100, 64, 0], 2, 999, 63), Some(vec![32, 32]));
    assert_eq!(gather([100, 65, 0], 2, 999, 63), None);
    assert_eq!(gather([100, 41, 0], 0, 40, 999), None);
    assert_eq!(gather([100, 0, 0], 0, 0, 999), None);
    assert_eq!(gather([100, 0, 0], 0, 999, 0), None);
}

#[test]
fn host_memory_commands() {
    let offer = |is_returned| {
        Command::lend_host_memory(Offer {
            pages: 77,
            list: 0x12_3456_7000,
            pieces: 3,
            is_returned,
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
    check(offer(false), &dwords(1));
    check(offer(true), &dwords(3));
    check(Command::recall_host_memory(), &[(0, 9), (10, 0x0d)]);
}

#[test]
fn queues_take_whole_pages_of_the_cmb() {
    // A buffer of two 1 MiB units, which starts 1 MiB into BAR 2.
    let cmb = |flags: u32| Cmb {
        location: 0x1002,
        size: 0x2000 | flags,
    };
    assert_eq!(cmb(0x201).bar(), 2);
    let places = [0, 1, 2, 32, 33].map(|id| cmb(0x201).place(id, 0xffc0));
    assert_eq!(
        places,
        [
            None,
            Some(0x10_0000),
            Some(0x11_0000),
            Some(0x2f_0000),
            None
        ]
    );
    assert_eq!(
        cmb(0x21e).place(1, 64),
        None,
        "the buffer supports everything but submission queues"
    );
    assert_eq!(cmb(0x701).place(1, 64), None, "the size unit is reserved");
    assert_eq!(cmb(0x101).place(1, 64), None, "the buffer has only 128 KiB");
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn an_hmb_keeps_to_every_limit(
        sizes in [prop_oneof![1..5000u32, Just(u32::MAX)], prop_oneof![0..5000u32, Just(u32::MAX)], prop_oneof![0..70u32, Just(u32::MAX)]],
        most in 0..20u16,
        limit in prop_oneof![0..5000u32, Just(u32::MAX)],
        largest in 0..2000u32,
    ) {
        if let Some(pieces) = pieces(needs(sizes, most).unwrap(), limit, largest) {
            let most = if most == 0 { MAX_PIECES } else { most };
            prop_assert!((1..=most.into()).contains(&pieces.len()));
            prop_assert!(pieces.iter().all(|&pages| pages >= sizes[2].max(1)));
            prop_assert!((sizes[1]..=limit).contains(&pieces.iter().sum()));
        }
    }
}
