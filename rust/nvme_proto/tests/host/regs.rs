// SPDX-License-Identifier: GPL-2.0

//! Tests of the registers and of the doorbell offsets.

use nvme_proto::{
    doorbell::Doorbells,
    regs::*,
    ring::QueueDepth, //
};
use proptest::prelude::*;

#[test]
fn configuration() {
    let cc = |high| Cc::new(Cap::from_halves(0, high));
    assert_eq!(cc(0x0000_0020).map(Cc::raw), Ok(0x0046_0000));
    assert_eq!(cc(0x1840_0820).map(Cc::raw), Ok(0x0046_0060));
    assert_eq!(cc(0x0001_0020), Err(CapError::PageSize { shift: 13 }));

    let enabled = cc(0x20).unwrap().enabled();
    assert_eq!(enabled.raw(), 0x0046_0001);
    assert_eq!(enabled.shutting_down().raw(), 0x0046_4001);
    assert_eq!(enabled.shutting_down().disabled().raw(), 0x0046_0000);
    assert_eq!(Aqa::DEFAULT.raw(), 0x001f_001f);
}

#[test]
fn controller_status() {
    assert_eq!(Csts::from_raw(u32::MAX), None);

    let cap = Cap::from_halves(0, 0x10);
    for (raw, expected) in [
        (0x01, [true, false, false, false]),
        (0x06, [false, true, false, false]),
        (0x08, [false, false, true, false]),
        (0x1c, [false, false, false, true]),
    ] {
        let csts = Csts::from_raw(raw).unwrap();
        let reset = csts.subsystem_was_reset(cap);
        assert_eq!(
            [csts.is_ready(), csts.is_fatal(), csts.is_shut_down(), reset],
            expected
        );
        assert!(!csts.subsystem_was_reset(Cap::from_halves(0, 0)));
    }
}

#[test]
fn ready_timeout() {
    let ms = |to: u32, crto: Option<u32>| {
        Cap::from_halves(to << 24, 0).ready_timeout_ms(crto.map(Crto::from_raw))
    };
    assert_eq!([0, 15, 255].map(|to| ms(to, None)), [1000, 8000, 128_000]);
    assert_eq!(ms(15, Some(0xffff_0000)), 8000);
    assert_eq!(ms(15, Some(0xffff)), 32_768_000);
    assert_eq!(
        [1 << 27, 1 << 28].map(|high| Cap::from_halves(0, high).has_crto()),
        [true, false]
    );
}

#[test]
fn queue_depth() {
    let depth = |mqes, wanted| {
        Cap::from_halves(mqes, 0)
            .io_queue_depth(wanted, Default::default())
            .map(QueueDepth::slots)
    };
    assert_eq!(depth(2047, 1024), Ok(1024));
    assert_eq!(depth(1, 1024), Ok(2));
    assert_eq!(depth(2047, 0), Ok(2));
    assert_eq!(depth(0xffff, u32::MAX), Ok(65536));
    assert_eq!(depth(0x1_0000, 1024), Err(CapError::QueueSize));
}

proptest! {
    #![proptest_config(crate::config())]

    #[test]
    fn exactly_the_doorbells_within_the_bar_exist(
        dstrd in 0..16u32,
        pairs in prop_oneof![0..4usize, 0..70_000usize],
        excess in -1..2isize,
    ) {
        let stride = 4usize << dstrd;
        let bar_len = (0x1000 + 2 * pairs * stride).saturating_add_signed(excess);
        let doorbells = Doorbells::new(Cap::from_halves(0, dstrd), bar_len);
        let Some(last) = pairs.checked_sub(1 + usize::from(excess < 0)) else {
            prop_assert_eq!(doorbells, Err(CapError::BarSize));
            return Ok(());
        };
        let (doorbells, last) = (doorbells.unwrap(), last.min(65535));
        prop_assert_eq!(usize::from(doorbells.max_io_queues()), last);
        prop_assert_eq!(doorbells.shadow_dwords(last as u16) * 4, 2 * (last + 1) * stride);

        for id in [0, last] {
            let pair = doorbells.pair(id as u16).unwrap();
            for (bell, nth) in [(pair.submission, 2 * id), (pair.completion, 2 * id + 1)] {
                prop_assert_eq!(bell.offset(), 0x1000 + nth * stride);
                prop_assert_eq!(bell.shadow_index() * 4, nth * stride);
            }
        }
        if let Ok(beyond) = u16::try_from(last + 1) {
            prop_assert_eq!(doorbells.pair(beyond), None);
        }
    }
}

#[test]
fn subsystem_reset_register() {
    assert_eq!((NSSR, NSSR_RESET), (0x20, 0x4e56_4d65));
    assert!(Cap::from_halves(0, 0x10).has_subsystem_reset());
    assert!(!Cap::from_halves(!0, !0x10).has_subsystem_reset());
}
